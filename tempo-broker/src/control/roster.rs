//! A broker's topics and what each gets. It does no I/O, and a change can be tried on a clone.

use std::num::NonZeroUsize;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tempo_admission::{Allotment, Capacity, Controller, Demand, Event, Reason, Refusal};

use super::answers::{Origin, TopicStatus, Verdict, abridge};
use super::calibration::Uncalibrated;
use super::ports::Ports;
use super::quota;
use super::saved::SavedTopic;
use crate::config::{self, Config, Limits, MIN_UNRESERVED_SHARE, TopicConfig};
use crate::topics::{Ceiling, QUEUE_MEMORY_DIVISOR, Reservation};

#[derive(Clone)]
pub(super) struct Roster {
    limits: Limits,
    ports: Ports,
    capacity: Result<Arc<Capacity>, Uncalibrated>,
    controller: Controller,
    /// In the controller's order: the configuration's, then the others as they were added.
    topics: Vec<Arc<TopicConfig>>,
    configured: usize,
    /// Saved topics that the configuration has since ruled out. They reserve nothing.
    set_aside: Vec<(SavedTopic, Allotment)>,
}

/// One topic of a [`Roster`].
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub topic: &'a TopicConfig,
    pub origin: Origin,
    pub got: &'a Allotment,
    ports: Ports,
}

impl Roster {
    /// The topics of a validated configuration, whether or not they fit.
    pub fn new(config: &Config, capacity: Result<Arc<Capacity>, Uncalibrated>) -> Self {
        let room = room(&config.limits, config.worker_count());
        let ports = Ports::of(config);
        let demands = config.topics.iter().map(|topic| demand(topic, ports)).collect();
        Self {
            limits: config.limits.clone(),
            ports,
            controller: controller(&capacity, room, demands),
            capacity,
            topics: config.topics.iter().cloned().map(Arc::new).collect(),
            configured: config.topics.len(),
            set_aside: Vec::new(),
        }
    }

    /// Takes back topics that were added at run time, whether or not they fit. Returns the names of
    /// those that have given way to a configured topic of the same name.
    pub fn restore(&mut self, mut saved: Vec<SavedTopic>) -> Vec<String> {
        let names: HashSet<_> = self.topics.iter().map(|topic| &topic.name).collect();
        let replaced = saved.extract_if(.., |saved| names.contains(&saved.topic.name));
        let replaced = replaced.map(|saved| saved.topic.name.clone()).collect();

        let configured: Vec<_> = self.topics.iter().map(|topic| &**topic).collect();
        let candidates: Vec<_> = saved.iter().map(|saved| &*saved.topic).collect();
        let clashes = config::clashes(&configured, &candidates, &self.limits);
        let mut demands = self.demands();
        for (saved, clash) in saved.into_iter().zip(clashes) {
            if let Some(clash) = clash {
                let flaw = format!("it is set aside and reserves nothing, because of {clash}");
                let nothing = Allotment {
                    share: 0.0,
                    lent: 0.0,
                    predicted_rate: None,
                    max_rate: None,
                    headroom: None,
                    shortfall: Some(invalid(&saved.topic, flaw)),
                };
                self.set_aside.push((saved, nothing));
            } else {
                demands.push(Demand {
                    saved_share: Some(saved.share),
                    ..demand(&saved.topic, self.ports)
                });
                self.topics.push(saved.topic);
            }
        }
        self.controller = self.controller.with_demands(demands);
        replaced
    }

    /// The same added topics, after those of another validated configuration.
    pub fn reconfigured(&self, config: &Config) -> Self {
        let present: HashMap<_, _> =
            self.topics.iter().zip(self.demands()).map(|it| (&it.0.name, it)).collect();
        // A topic that stays as it is keeps the standing of one that has been promised its rate.
        let demand = |topic: &TopicConfig| match present.get(&topic.name) {
            Some((old, demand)) if old.means_the_same_as(topic) => demand.clone(),
            _ => demand(topic, self.ports),
        };
        let room = room(&config.limits, self.controller.limits().workers);
        let mut next = Self {
            ports: self.ports,
            limits: config.limits.clone(),
            capacity: self.capacity.clone(),
            controller: self.controller.within(room, config.topics.iter().map(demand).collect()),
            topics: config.topics.iter().cloned().map(Arc::new).collect(),
            configured: config.topics.len(),
            set_aside: Vec::new(),
        };
        next.restore(self.to_save());
        next
    }

    pub fn controller(&self) -> &Controller {
        &self.controller
    }

    pub fn ports(&self) -> Ports {
        self.ports
    }

    pub fn is_calibrated(&self) -> bool {
        self.capacity.is_ok()
    }

    pub fn recalibrate(&mut self, capacity: Result<Arc<Capacity>, Uncalibrated>) {
        self.controller = controller(&capacity, *self.controller.limits(), self.demands());
        self.capacity = capacity;
    }

    pub fn refit(&mut self, capacity: Arc<Capacity>) {
        self.controller.refit(capacity);
    }

    pub fn check(&self, topic: &TopicConfig) -> Verdict {
        if let Some(entry) = self.find(&topic.name) {
            return entry.verdict_on_another(topic);
        }
        let served: Vec<_> = self.topics.iter().map(|it| &**it).chain([topic]).collect();
        let aside: Vec<_> = self.set_aside.iter().map(|it| &*it.0.topic).chain([topic]).collect();
        let added = [&served[self.configured..self.topics.len()], &aside].concat();
        let follows_rules = |()| {
            config::check_topics(&served, Some(&self.limits))
                .and_then(|()| config::check_topics(&aside, None))
                .map_err(|error| error.to_string())
        };
        let validity =
            quota::check(&added).and_then(follows_rules).map_err(|flaw| invalid(topic, flaw));
        match validity.and_then(|()| self.controller.check(&demand(topic, self.ports))) {
            Ok(admission) => Verdict::admit(admission.share, admission.max_rate, "it fits"),
            Err(refusal) => refusal.into(),
        }
    }

    /// Adds a new topic that [`check`](Self::check) has admitted.
    pub fn add(&mut self, topic: TopicConfig) {
        self.controller.add(demand(&topic, self.ports)).expect("the topic was checked");
        self.topics.push(Arc::new(topic));
    }

    /// Removes a topic that was added at run time, or says why not.
    pub fn remove(&mut self, name: &str) -> Result<(), String> {
        match self.find(name).map(|entry| entry.origin) {
            None => Err(format!("there is no topic called {:?}", abridge(name))),
            Some(Origin::Config) => Err(format!(
                "topic {name:?} comes from the configuration; remove it there, and reload"
            )),
            Some(Origin::Added) => {
                self.controller.remove(name);
                self.topics.retain(|topic| topic.name != name);
                self.set_aside.retain(|(saved, _)| saved.topic.name != name);
                Ok(())
            }
        }
    }

    pub fn find(&self, name: &str) -> Option<Entry<'_>> {
        self.entries().find(|entry| entry.topic.name == name)
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let aside = self.set_aside.iter();
        let aside = aside.map(|(saved, got)| Entry {
            topic: &saved.topic,
            origin: Origin::Added,
            got,
            ports: self.ports,
        });
        self.served().chain(aside)
    }

    pub fn unreserved_share(&self) -> f64 {
        MIN_UNRESERVED_SHARE + self.controller.allocation().free_share
    }

    /// An event for each topic that is not guaranteed now.
    pub fn shortfalls(&self) -> impl Iterator<Item = Event> {
        self.entries().filter_map(Entry::shortfall)
    }

    /// The same for those that are set aside, of which the controller knows nothing.
    pub fn clashes(&self) -> impl Iterator<Item = Event> {
        self.entries().skip(self.topics.len()).filter_map(Entry::shortfall)
    }

    /// What the workers need to know.
    pub fn reservations(&self) -> Vec<Reservation> {
        let reservation = |Entry { topic, got, .. }| Reservation {
            name: topic.name.clone(),
            subjects: topic.subjects.clone(),
            share: got.scheduled_share(),
            replies: topic.replies,
            when_slow: topic.when_slow,
            rate: topic.rate.filter(|_| got.is_guaranteed()),
            ceiling: Ceiling { messages: topic.rate_limit, bytes: topic.bandwidth_limit },
        };
        self.served().map(reservation).collect()
    }

    /// What the next run needs to know.
    pub fn to_save(&self) -> Vec<SavedTopic> {
        let added = self.topics.iter().zip(self.controller.topics()).skip(self.configured);
        let added = added.map(|(topic, (demand, got))| SavedTopic {
            topic: Arc::clone(topic),
            share: demand.saved_share.unwrap_or(got.share),
        });
        added.chain(self.set_aside.iter().map(|(saved, _)| saved.clone())).collect()
    }

    fn served(&self) -> impl Iterator<Item = Entry<'_>> {
        let topics = self.topics.iter().zip(&self.controller.allocation().topics);
        topics.enumerate().map(|(index, (topic, got))| {
            let origin = if index < self.configured { Origin::Config } else { Origin::Added };
            Entry { topic, origin, got, ports: self.ports }
        })
    }

    fn demands(&self) -> Vec<Demand> {
        self.controller.topics().map(|(demand, _)| demand.clone()).collect()
    }
}

impl Entry<'_> {
    pub fn status(self) -> TopicStatus {
        let shape = self.ports.load(self.topic).map(|load| load.shape);
        TopicStatus::new(self.topic, shape, self.origin, self.got)
    }

    pub fn is_configured(self) -> bool {
        self.origin == Origin::Config
    }

    fn shortfall(self) -> Option<Event> {
        let refusal = self.got.shortfall.clone()?;
        Some(Event::NotGuaranteed {
            topic: self.topic.name.clone(),
            share: self.got.share,
            refusal,
        })
    }

    /// Asking again for what is there changes nothing, so a request can safely be repeated.
    fn verdict_on_another(self, topic: &TopicConfig) -> Verdict {
        let (name, got) = (&topic.name, self.got);
        if !self.topic.means_the_same_as(topic) {
            let flaw = format!("topic {name:?} exists with other settings; remove it first");
            return invalid(topic, flaw).into();
        }
        match got.shortfall.clone().map(Verdict::from) {
            None => Verdict::admit(got.share, got.max_rate, "it is there already"),
            Some(verdict) => {
                let reason = format!("it is there already, but not guaranteed: {}", verdict.reason);
                Verdict { reason, ..verdict }
            }
        }
    }
}

fn room(limits: &Limits, workers: NonZeroUsize) -> tempo_admission::Limits {
    tempo_admission::Limits {
        workers,
        queue_memory: limits.memory / QUEUE_MEMORY_DIVISOR,
        bandwidth: limits.bandwidth,
        unreserved_share: MIN_UNRESERVED_SHARE,
    }
}

fn controller(
    capacity: &Result<Arc<Capacity>, Uncalibrated>,
    room: tempo_admission::Limits,
    demands: Vec<Demand>,
) -> Controller {
    match capacity {
        Ok(capacity) => Controller::new(Arc::clone(capacity), room, demands),
        Err(why) => Controller::uncalibrated(why.to_string(), room, demands),
    }
}

fn demand(topic: &TopicConfig, ports: Ports) -> Demand {
    Demand {
        name: topic.name.clone(),
        share: topic.share,
        load: ports.load(topic),
        saved_share: None,
    }
}

fn invalid(topic: &TopicConfig, flaw: String) -> Refusal {
    Refusal { reason: Reason::Invalid { flaw: abridge(&flaw) }, max_rate: topic.rate.map(|_| 0) }
}
