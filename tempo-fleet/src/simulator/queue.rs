//! One first-in, first-out queue, through which messages flow as a fluid. Times are in seconds.

use std::{collections::VecDeque, ops::Range};

/// Messages that arrived evenly from one time on.
struct Cohort {
    since: f64,
    spacing: f64,
    count: f64,
}

/// What left the queue in a span.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Outflow {
    pub(super) served: f64,
    /// Those of the served that waited too long.
    pub(super) late: f64,
    pub(super) dropped: f64,
}

pub(super) struct Queue {
    /// The longest wait that is not late.
    patience: f64,
    cohorts: VecDeque<Cohort>,
    backlog: f64,
}

impl Queue {
    pub(super) fn new(patience: f64) -> Self {
        Self { patience, cohorts: VecDeque::new(), backlog: 0.0 }
    }

    pub(super) fn backlog(&self) -> f64 {
        self.backlog
    }

    /// Lets `arrived` messages come evenly over a span, while `capacity` a second are served.
    /// Arrivals that would leave more than `room` waiting are dropped.
    pub(super) fn flow(
        &mut self,
        span: Range<f64>,
        arrived: f64,
        capacity: f64,
        room: f64,
    ) -> Outflow {
        let length = span.end - span.start;
        let count = arrived.min((room + capacity * length - self.backlog).max(0.0));
        if count > 0.0 {
            self.cohorts.push_back(Cohort { since: span.start, spacing: length / count, count });
        }
        let mut outflow = Outflow { dropped: arrived - count, ..Outflow::default() };
        let mut budget = capacity * length;
        while budget > 0.0
            && let Some(cohort) = self.cohorts.front_mut()
        {
            let taken = cohort.count.min(budget);
            let first_wait = span.start + outflow.served / capacity - cohort.since;
            let last_wait = first_wait + taken * (1.0 / capacity - cohort.spacing);
            outflow.late += taken * fraction_above(self.patience, first_wait, last_wait);
            outflow.served += taken;
            budget -= taken;
            cohort.since += taken * cohort.spacing;
            cohort.count -= taken;
            self.cohorts.pop_front_if(|cohort| cohort.count <= 0.0);
        }
        // Rounding must not leave a trace of backlog in an empty queue.
        let left = (self.backlog + count - outflow.served).max(0.0);
        self.backlog = if self.cohorts.is_empty() { 0.0 } else { left };
        outflow
    }
}

/// The fraction of a straight line between two values that is above a limit.
fn fraction_above(limit: f64, first: f64, last: f64) -> f64 {
    let (low, high) = (first.min(last), first.max(last));
    if high <= limit { 0.0 } else { ((high - limit) / (high - low)).min(1.0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overload_makes_late_exactly_those_behind_a_long_enough_queue() {
        // Twice the capacity comes for 10 s, so a message that arrives at t waits for t.
        let mut queue = Queue::new(2.5);
        let outflows = (0..30).map(f64::from).map(|at| {
            queue.flow(at..at + 1.0, if at < 10.0 { 200.0 } else { 0.0 }, 100.0, f64::INFINITY)
        });
        let (served, late) = outflows.fold((0.0, 0.0), |(s, l), o| (s + o.served, l + o.late));
        assert_eq!(served, 2000.0);
        assert!((late - 1500.0).abs() < 1e-6, "{late}");
    }

    #[test]
    fn what_does_not_fit_is_dropped() {
        let mut queue = Queue::new(10.0);
        let outflow = queue.flow(0.0..1.0, 100.0, 10.0, 30.0);
        assert_eq!(outflow, Outflow { served: 10.0, late: 0.0, dropped: 60.0 });
        assert_eq!(queue.backlog(), 30.0);
    }
}
