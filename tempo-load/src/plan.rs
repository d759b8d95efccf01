//! Works out which connections a workload needs, and what each of them does.

use std::collections::HashMap;

use crate::frames::inbox;
use crate::inbox::Inbox;
use crate::stamp::Stamp;
use crate::{Clients, Spread, Stream, Workload};

/// What one connection does.
#[derive(Default)]
pub struct Role {
    /// Its `SUB` commands.
    pub script: String,
    last_sid: usize,
    /// The first message of each stream that it publishes.
    pub publishes: Vec<Stamp>,
    pub inboxes: Vec<Inbox>,
    pub read_rate: Option<u64>,
    carries_probe: bool,
    carries_bulk: bool,
}

/// Connections of different urgency run on different threads, and the more urgent preempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Bulk,
    /// Carries probes among other traffic: must be prompt, but must not delay pure probes.
    Mixed,
    Probe,
}

impl Role {
    pub fn urgency(&self) -> Urgency {
        match (self.carries_probe, self.carries_bulk) {
            (false, _) => Urgency::Bulk,
            (true, true) => Urgency::Mixed,
            (true, false) => Urgency::Probe,
        }
    }

    fn subscribe(&mut self, interest: &str) {
        self.last_sid += 1;
        self.script += &format!("SUB {interest} {}\r\n", self.last_sid);
    }
}

/// One role for each connection that `workload` needs.
pub fn roles(workload: &Workload) -> Vec<Role> {
    let mut cast = Cast::default();
    for (index, stream) in workload.streams.iter().enumerate() {
        let subject = &stream.subject;
        let everything =
            if stream.subjects == 1 { subject.clone() } else { format!("{subject}.*") };
        cast.assign(stream, &stream.publishers, |role, member| {
            role.publishes.push(Stamp::first(index, member));
            if stream.is_answered() {
                role.subscribe(&format!("{}.*", inbox(subject, member)));
                role.inboxes.push(Inbox::requester(index, stream));
            }
        });
        cast.assign(stream, &stream.subscribers, |role, member| {
            role.inboxes.push(Inbox::subscriber(index, stream));
            role.last_sid += if stream.distinct_sids { member } else { 0 };
            match stream.spread {
                Spread::Everyone => role.subscribe(&everything),
                Spread::Queue => role.subscribe(&format!("{everything} workers")),
                Spread::BySubject => {
                    for owned in (member as u32..stream.subjects).step_by(stream.subscribers.count)
                    {
                        role.subscribe(&stream.nth_subject(owned));
                    }
                }
            }
        });
        cast.assign(stream, &stream.bystanders, |role, member| {
            role.inboxes.push(Inbox::bystander(index));
            role.last_sid +=
                if stream.distinct_sids { stream.subscribers.count + member } else { 0 };
            role.subscribe(&everything);
        });
    }
    if !workload.decoys.is_empty() {
        let holder = cast.roles.push_mut(Role::default());
        workload.decoys.iter().for_each(|pattern| holder.subscribe(pattern));
    }
    cast.roles
}

#[derive(Default)]
struct Cast<'a> {
    roles: Vec<Role>,
    /// The role of each member of each named group.
    named: HashMap<(&'a str, usize), usize>,
}

impl<'a> Cast<'a> {
    /// Gives every member of `group` a part in `stream`.
    fn assign(
        &mut self,
        stream: &Stream,
        group: &'a Clients,
        mut part: impl FnMut(&mut Role, usize),
    ) {
        for member in 0..group.count {
            let fresh = self.roles.len();
            let index = group
                .name
                .as_deref()
                .map_or(fresh, |name| *self.named.entry((name, member)).or_insert(fresh));
            if index == fresh {
                self.roles.push(Role::default());
            }
            let role = &mut self.roles[index];
            role.read_rate = role.read_rate.or(group.read_rate);
            role.carries_probe |= stream.probe;
            role.carries_bulk |= !stream.probe;
            part(role, member);
        }
    }
}
