//! Frames, such as PONG, that go out after everything routed before them, and hold nothing back.
//!
//! Fences cut time into epochs. Whatever is on its way to the wire holds a ticket of the epoch in
//! which it set out, and a fence is due once its epoch and all earlier ones have none left.

use std::collections::VecDeque;

/// A claim on one epoch. It must be given back.
#[derive(PartialEq, Eq)]
#[must_use]
pub(crate) struct Ticket(u64);

#[derive(Default)]
pub(super) struct Fences {
    /// The epochs that a fence has ended, oldest first.
    ended: VecDeque<Ended>,
    /// The number of the oldest of them.
    first: u64,
    /// The tickets of the current epoch.
    tickets: usize,
}

struct Ended {
    tickets: usize,
    frames: Vec<u8>,
}

impl Fences {
    pub fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        Ticket(self.first + self.ended.len() as u64)
    }

    /// Another ticket of the same epoch.
    pub fn duplicate(&mut self, ticket: &Ticket) -> Ticket {
        *self.tickets_of(ticket) += 1;
        Ticket(ticket.0)
    }

    pub fn give_back(&mut self, ticket: Ticket) {
        *self.tickets_of(&ticket) -= 1;
    }

    pub fn put_up(&mut self, frame: &[u8]) {
        match self.ended.back_mut() {
            Some(last) if self.tickets == 0 => last.frames.extend_from_slice(frame),
            _ => {
                let tickets = std::mem::take(&mut self.tickets);
                self.ended.push_back(Ended { tickets, frames: frame.to_vec() });
            }
        }
    }

    pub fn is_due(&self) -> bool {
        self.ended.front().is_some_and(|epoch| epoch.tickets == 0)
    }

    pub fn take_due(&mut self) -> Option<Vec<u8>> {
        let due = self.ended.pop_front_if(|epoch| epoch.tickets == 0)?;
        self.first += 1;
        if self.ended.is_empty() {
            self.ended = VecDeque::new();
        }
        Some(due.frames)
    }

    /// Whether no fence stands and no ticket is out.
    pub fn is_clear(&self) -> bool {
        self.ended.is_empty() && self.tickets == 0
    }

    fn tickets_of(&mut self, ticket: &Ticket) -> &mut usize {
        match self.ended.get_mut((ticket.0 - self.first) as usize) {
            Some(epoch) => &mut epoch.tickets,
            None => &mut self.tickets,
        }
    }
}
