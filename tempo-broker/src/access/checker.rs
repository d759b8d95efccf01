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
use super::verifier::{Attempt, Fingerprint};
use crate::hub::Hub;
use crate::job::Context;
use crate::protocol::Violation;

/// The logins that may wait. A guess at a fleet that reconnects within the time of one hash.
const WAITING: usize = 4096;

pub(super) type Report = Box<dyn FnOnce(Outcome, &Hub) + Send>;

/// A login that needs a hash.
pub(super) struct Check {
    pub applicant: Applicant,
    pub attempt: Attempt,
}

/// Who waits for the outcome.
pub(super) struct Applicant {
    pub peer: IpAddr,
    pub deadline: Nanos,
    pub report: Report,
}

impl Check {
    /// A hash that has begun outlasts the deadline, or under overload none would ever end. A late
    /// match is remembered for the client's next try.
    fn without_hashing(&self, now: Nanos, is_stopping: bool) -> Option<Outcome> {
        if is_stopping || (now >= self.applicant.deadline && self.attempt.is_at_rest()) {
            return Some(Err(Violation::LoginTimedOut));
        }
        self.attempt.recognised().map(Ok)
    }

    /// One IPv6 host has a whole /64 to choose its address from.
    fn origin(&self) -> IpAddr {
        match self.applicant.peer.to_canonical() {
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

    /// Sends those that are like the one that was just hashed to the back.
    fn rotate(&mut self, origin: IpAddr, name: Option<Fingerprint>, token: Option<Fingerprint>) {
        self.0.make_contiguous().sort_by_cached_key(|check| {
            let is_twin = token.is_some() && check.attempt.token() == token;
            (is_twin || check.origin() == origin).then(|| check.attempt.name == name)
        });
    }

    /// Takes back a token that has more hashes to try. It stays ahead of its like, since its match
    /// may spare them theirs.
    fn put_back(&mut self, check: Check) {
        let (origin, token) = (check.origin(), check.attempt.token());
        self.0.push_front(check);
        self.rotate(origin, None, token);
    }
}

#[derive(Default)]
pub(crate) struct Checker {
    current: Option<Check>,
}

impl Checker {
    pub fn run(&mut self, cx: &mut Context) -> Next {
        let (hub, now) = (cx.hub, cx.now);
        let Some(check) = self.current.take().or_else(|| hub.logins.queue.lock().0.pop_front())
        else {
            return Next::Wait;
        };
        self.current = cx.as_unreserved(|| step(check, hub, now));
        Next::Again
    }
}

/// Returns the check if it is in the middle of a hash.
fn step(mut check: Check, hub: &Hub, now: Nanos) -> Option<Check> {
    if let Some(outcome) = check.without_hashing(now, hub.shutdown.has_begun()) {
        (check.applicant.report)(outcome, hub);
        return None;
    }
    match check.attempt.step() {
        Poll::Pending if !check.attempt.is_at_rest() => return Some(check),
        Poll::Pending => hub.logins.queue.lock().put_back(check),
        Poll::Ready(user) => {
            hub.logins.queue.lock().rotate(check.origin(), check.attempt.name, None);
            (check.applicant.report)(user.ok_or(Violation::WrongCredentials), hub);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(peer: &str, name: &str) -> Check {
        let attempt = Attempt::new(Some(name), "", Fingerprint::of("", b""), None).padded_to(4);
        let applicant =
            Applicant { peer: peer.parse().unwrap(), deadline: 0, report: Box::new(|_, _| ()) };
        Check { applicant, attempt }
    }

    fn is_named(check: &Check, name: &str) -> bool {
        check.attempt.name == Some(Fingerprint::of(name, b""))
    }

    #[test]
    fn the_deadline_spares_a_hash_that_has_begun() {
        let mut late = check("192.0.2.1", "a");
        assert!(matches!(late.without_hashing(1, false), Some(Err(Violation::LoginTimedOut))));
        assert!(late.attempt.step().is_pending());
        assert!(late.without_hashing(1, false).is_none());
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
            queue.rotate(check.origin(), check.attempt.name, None);
            ["a", "b", "c"].into_iter().find(|name| is_named(&check, name))
        });
        assert_eq!(String::from_iter(served), "acbaa");
    }

    #[test]
    fn a_crowd_that_fills_the_queue_makes_room_for_another() {
        let mut queue = Queue::default();
        let displaced = (0..WAITING + 9).filter_map(|_| queue.push(check("192.0.2.1", "crowd")));
        assert_eq!(displaced.count(), 9);
        let displaced = queue.push(check("192.0.2.2", "other")).unwrap();
        assert!(is_named(&displaced, "crowd"));
    }
}
