//! Brings reloaded limits into force, without making a culprit of a client that kept the old ones.

use std::time::Instant;

use tempo_core::{rcu, time};

use crate::config::{Limits, MIN_PAYLOADS_IN_MEMORY};
use crate::hub::{self, Hub};

/// Limits that are not wholly in force yet.
pub(super) struct Taper {
    wanted: Limits,
    /// Backlogs are waited for until then. One that is still there is not a passing one.
    deadline: Instant,
}

/// What the clients have under the limits in force.
#[derive(Default)]
struct Held {
    memory: usize,
    longest_backlog: usize,
    max_payload: usize,
}

impl Taper {
    pub fn new(wanted: Limits, now: Instant) -> Self {
        Self { deadline: now + wanted.write_deadline, wanted }
    }

    /// Puts in force what can be. Returns itself if that is not yet all.
    pub fn advance(self, hub: &Hub, now: Instant) -> Option<Self> {
        // Subscriptions do not drain away, so they must not grow into memory that is about to go.
        hub.subscription_memory.set_limit(hub::subscription_memory(&self.wanted));
        let present = hub.limits();
        if self.wanted.max_payload < present.max_payload {
            // A client that is being accepted under the old one must be among those measured.
            hub.set_limits(Limits { max_payload: self.wanted.max_payload, ..present.clone() });
            rcu::synchronize();
        }
        let limits = self.next(&present, &Held::in_hub(hub), now);
        let is_done = limits == self.wanted;
        hub.set_limits(limits);
        (!is_done).then_some(self)
    }

    fn next(&self, present: &Limits, held: &Held, now: Instant) -> Limits {
        let step = |present: usize, wanted: usize, held: usize, least: usize| {
            // Half leaves room for what is on its way.
            let may_fall = held <= wanted / 2 || now >= self.deadline;
            wanted.max(if may_fall { least.min(present) } else { present })
        };
        let (wanted, message) = (&self.wanted, held.max_payload);
        Limits {
            memory: step(
                present.memory,
                wanted.memory,
                held.memory,
                MIN_PAYLOADS_IN_MEMORY * message,
            ),
            max_pending: step(
                present.max_pending,
                wanted.max_pending,
                held.longest_backlog,
                message,
            ),
            ..wanted.clone()
        }
    }
}

impl Held {
    fn in_hub(hub: &Hub) -> Self {
        // Copied, so that the acceptor does not wait while each output is locked.
        let connections = Vec::from_iter(hub.connections.read().iter().map(|it| it.1.clone()));
        let (mut held, now) = (Self { memory: hub.buffers.used(), ..Self::default() }, time::now());
        for connection in connections {
            held.longest_backlog = held.longest_backlog.max(connection.hoard(now).bytes);
            held.max_payload = held.max_payload.max(connection.clearance.max_payload());
        }
        held
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_rise_at_once_and_fall_when_nobody_depends_on_them() {
        let limits = |memory, max_pending| Limits { memory, max_pending, ..Limits::default() };
        for (wanted, (memory, longest_backlog, max_payload), is_late, expected) in [
            ((2000, 200), (1000, 100, 100), false, (2000, 200)),
            ((100, 10), (50, 5, 10), false, (100, 10)),
            ((100, 10), (51, 5, 10), false, (1000, 10)),
            ((100, 10), (50, 6, 10), false, (100, 100)),
            ((100, 10), (1000, 100, 10), true, (100, 10)),
            ((100, 10), (0, 0, 50), true, (200, 50)),
        ] {
            let start = Instant::now();
            let taper = Taper::new(limits(wanted.0, wanted.1), start);
            let held = Held { memory, longest_backlog, max_payload };
            let now = if is_late { taper.deadline } else { start };
            assert_eq!(taper.next(&limits(1000, 100), &held, now), limits(expected.0, expected.1));
        }
    }
}
