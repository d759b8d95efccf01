//! The job of hashing secrets: one login after another, and one round of bcrypt in a turn.
//!
//! It is a single unreserved task. So however many logins wait, they take nothing from a reserved
//! topic and at most one worker from the rest, and no flood keeps them from their share.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv6Addr};
use std::task::Poll;

use tempo_core::Next;
use tempo_core::time::Nanos;

use super::logins::Outcome;
use super::users::Glance;
use super::verifier::Attempt;
use crate::hub::Hub;
use crate::job::Context;
use crate::protocol::{Credentials, Violation};

/// The logins that may wait. A guess at a fleet that reconnects within the time of one hash.
const WAITING: usize = 4096;

pub(super) type Report = Box<dyn FnOnce(Outcome, &Hub) + Send>;

/// A login that needs a hash.
pub(super) struct Check {
    pub credentials: Credentials,
    pub peer: IpAddr,
    pub deadline: Nanos,
    pub report: Report,
}

impl Check {
    /// One IPv6 host has a whole /64 to choose its address from.
    fn origin(&self) -> IpAddr {
        match self.peer.to_canonical() {
            IpAddr::V6(peer) => Ipv6Addr::from_bits(peer.to_bits() >> 64 << 64).into(),
            peer => peer,
        }
    }
}

/// Addresses take turns, and so do the names that are tried from one address.
#[derive(Default)]
pub(super) struct Queue(VecDeque<Check>);

impl Queue {
    /// If it is full, one makes room. That is chosen at random, so it is likely to be a crowd's.
    pub fn push(&mut self, check: Check) -> Option<Check> {
        self.0.push_back(check);
        (self.0.len() > WAITING).then(|| self.0.remove(fastrand::usize(..WAITING)))?
    }

    /// Sends those that are like the one that was just `hashed` to the back.
    fn rotate(&mut self, hashed: &Check) {
        let (origin, name) = (hashed.origin(), &hashed.credentials.user);
        self.0.make_contiguous().sort_by_cached_key(|check| {
            (check.origin() == origin).then(|| check.credentials.user == *name)
        });
    }
}

#[derive(Default)]
pub(crate) struct Checker {
    current: Option<(Check, Option<Attempt>)>,
}

impl Checker {
    pub fn run(&mut self, cx: &mut Context) -> Next {
        let (hub, now) = (cx.hub, cx.now);
        let next = || Some((hub.logins.queue.lock().0.pop_front()?, None));
        let Some((check, mut attempt)) = self.current.take().or_else(next) else {
            return Next::Wait;
        };
        cx.as_unreserved(|| match step(&check, &mut attempt, hub, now) {
            Poll::Pending => self.current = Some((check, attempt)),
            Poll::Ready(outcome) => {
                if attempt.is_some() {
                    hub.logins.queue.lock().rotate(&check);
                }
                (check.report)(outcome, hub);
            }
        });
        Next::Again
    }
}

fn step(check: &Check, attempt: &mut Option<Attempt>, hub: &Hub, now: Nanos) -> Poll<Outcome> {
    if now >= check.deadline || hub.shutdown.has_begun() {
        return Poll::Ready(Err(Violation::LoginTimedOut));
    }
    let user = match attempt {
        Some(attempt) => attempt.step(),
        // The hash may have been matched while this login waited.
        None => match hub.logins.users().glance(&check.credentials, None) {
            Glance::Decided(user) => Poll::Ready(user),
            Glance::NeedsHashing(fresh) => attempt.insert(fresh).step(),
        },
    };
    user.map(|user| user.ok_or(Violation::WrongCredentials))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(peer: &str, name: &str) -> Check {
        let credentials = Credentials { user: Some(name.into()), ..Credentials::default() };
        Check { credentials, peer: peer.parse().unwrap(), deadline: 0, report: Box::new(|_, _| ()) }
    }

    #[test]
    fn addresses_take_turns_and_so_do_the_names_of_one() {
        let mut queue = Queue::default();
        let crowd = [("2001:db8::1", "a"), ("2001:db8::2", "a"), ("2001:db8::3", "a")];
        for (peer, name) in crowd.into_iter().chain([("2001:db8::1", "b"), ("192.0.2.1", "c")]) {
            assert!(queue.push(check(peer, name)).is_none());
        }
        let served = std::iter::from_fn(|| {
            let check = queue.0.pop_front()?;
            queue.rotate(&check);
            check.credentials.user
        });
        assert_eq!(String::from_iter(served), "acbaa");
    }

    #[test]
    fn a_crowd_that_fills_the_queue_makes_room_for_another() {
        let mut queue = Queue::default();
        let displaced = (0..WAITING + 9).filter_map(|_| queue.push(check("192.0.2.1", "crowd")));
        assert_eq!(displaced.count(), 9);
        let displaced = queue.push(check("192.0.2.2", "other")).unwrap();
        assert_eq!(displaced.credentials.user.unwrap(), "crowd");
    }
}
