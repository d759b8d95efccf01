//! Keeps one connection's flows in order across a change of topics.
//!
//! The flow of a new [`Term`] takes messages at once, so that the connection is still read. But it is
//! held until the flows of the terms before it have been routed.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::mem;

use foldhash::HashMap;

use super::outlet::Outlet;
use crate::job::{Context, cost};
use crate::topics::{Generation, Table, Term};

#[derive(Default)]
pub(super) struct Succession {
    /// The generation that the flows' terms have been compared with.
    reviewed: Generation,
    /// The flows whose terms have ended, and when. The first to end is last.
    ended: Vec<(Generation, Term)>,
    /// The first to begin is first.
    held: VecDeque<Term>,
}

impl Succession {
    /// Notes which terms have ended in `topics`, drops their flows once those are done, and releases
    /// the ones that waited for that. Returns whether the topics had changed.
    pub fn follow(
        &mut self,
        topics: &Table,
        outlets: &mut HashMap<Term, Outlet>,
        cx: &mut Context,
    ) -> bool {
        let has_changed = mem::replace(&mut self.reviewed, topics.generation) != topics.generation;
        if has_changed {
            cx.spend(outlets.len() * cost::LOOKUP);
            let ended = outlets.keys().filter_map(|&term| Some((topics.end_of(term)?, term)));
            self.ended = ended.collect();
            self.ended.sort_unstable_by_key(|&(at, _)| Reverse(at));
        }
        while let Some((_, done)) =
            self.ended.pop_if(|(_, term)| outlets.get(term).is_none_or(Outlet::is_idle))
        {
            outlets.remove(&done);
        }
        while let Some(&term) = self.held.front().filter(|&&term| !self.must_wait(term)) {
            self.held.pop_front();
            if let Some(outlet) = outlets.get_mut(&term) {
                outlet.release(cx);
            }
        }
        has_changed
    }

    pub fn must_wait(&self, term: Term) -> bool {
        self.ended.last().is_some_and(|&(at, _)| at <= term.began)
    }

    /// Says whether the flow of `term` has to wait, and if so sees to its release.
    pub fn hold(&mut self, term: Term) -> bool {
        let must_wait = self.must_wait(term);
        if must_wait {
            self.held.insert(self.held.partition_point(|held| held.began <= term.began), term);
        }
        must_wait
    }
}
