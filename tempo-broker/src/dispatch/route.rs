//! The subscribers of one subject, kept for as long as a turn's messages go there.

use std::sync::Arc;

use smallvec::SmallVec;
use tempo_core::rcu::Pin;

use crate::connection::Connection;
use crate::hub::{Hub, Subscription};
use crate::job::{Context, cost};
use crate::routing::{Group, Matches};

type Subscriber = Arc<Connection>;

#[derive(Default)]
pub(super) struct Route<'t> {
    /// Empty, which no subject is, if there is no route yet.
    pub subject: &'t [u8],
    audiences: Matches<'t, Subscriber>,
    /// Sorted by name: members who subscribed with different patterns are still one group.
    groups: SmallVec<[&'t Group<Subscriber>; 4]>,
    /// How many copies each message makes.
    pub fan_out: usize,
    /// Worked out when a message is first repeated.
    pub shape: Option<Shape>,
}

/// What decides whether repeated messages can be routed together.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// Each must go by itself: to a queue group, or to a connection twice.
    OneByOne,
    /// They need so many different framings, counting a sid again when it comes back.
    Together { framings: usize, longest_sid: usize },
}

impl<'t> Route<'t> {
    #[inline]
    pub fn find(&mut self, subject: &'t [u8], hub: &'t Hub, pin: &'t Pin, cx: &mut Context) {
        let wildcards = hub.subscriptions.find(subject, &mut self.audiences, pin);
        cx.spend(cost::LOOKUP * (1 + wildcards));
        (self.subject, self.shape, self.fan_out) = (subject, None, 0);
        self.groups.clear();
        for audience in &self.audiences {
            self.fan_out += audience.plain.len() + audience.groups.len();
            for group in audience.groups.segments().flatten() {
                self.groups.push(group);
            }
        }
        if self.audiences.len() > 1 {
            self.groups.sort_by_key(|group| &group.name);
        }
    }

    #[inline]
    pub fn plain(&self) -> impl Iterator<Item = &'t Arc<Subscription>> {
        self.audiences.iter().flat_map(|audience| audience.plain.segments()).flatten()
    }

    #[inline]
    pub fn groups(&self) -> impl Iterator<Item = Members<'_, 't>> {
        self.groups.chunk_by(|one, other| one.name == other.name).map(Members)
    }
}

/// The members of one queue group that match the subject.
pub(super) struct Members<'r, 't>(&'r [&'t Group<Subscriber>]);

impl<'t> Members<'_, 't> {
    pub fn len(&self) -> usize {
        self.0.iter().map(|group| group.members.len()).sum()
    }

    /// The same for as long as the group has a member with its first pattern.
    fn identity(&self) -> usize {
        Arc::as_ptr(&self.0[0].name).addr()
    }

    #[inline]
    fn all(&self) -> impl Iterator<Item = &'t Arc<Subscription>> {
        self.0.iter().flat_map(|group| group.members.segments()).flatten()
    }
}

/// Whose turn it is in the queue groups that one worker has served lately. A group that has lost
/// its place here goes on from a random member, which is as even in the long run.
pub(super) struct Rota {
    places: [(usize, usize); 64],
    random: fastrand::Rng,
}

impl Default for Rota {
    fn default() -> Self {
        Self { places: [(0, 0); _], random: fastrand::Rng::new() }
    }
}

impl Rota {
    /// Offers a message to one member after another, until `take` accepts it.
    #[inline]
    pub fn offer<'t>(
        &mut self,
        members: &Members<'_, 't>,
        mut take: impl FnMut(&'t Arc<Subscription>) -> bool,
    ) -> bool {
        let (len, identity) = (members.len(), members.identity());
        // Allocations are aligned, so the lowest bits of the address say nothing.
        let (group, next) = &mut self.places[(identity >> 5) % self.places.len()];
        if *group != identity {
            (*group, *next) = (identity, self.random.usize(..len));
        }
        // Skipping goes a segment at a time.
        let first = if *next < len { *next } else { 0 };
        *next = first;
        members.all().skip(first).chain(members.all().take(first)).any(|member| {
            *next = if *next + 1 < len { *next + 1 } else { 0 };
            take(member)
        })
    }
}
