//! Carries out the roster's decisions, and holds them against what the broker achieves.

use std::sync::Arc;
use std::time::Instant;

use tempo_admission::{Event, Monitor, Reading, Work};

use super::answers::{Removal, TopicStatus, Verdict, abridge};
use super::calibration::Uncalibrated;
use super::events::{Announcer, Events};
use super::fitter::{Fitter, News};
use super::plan::Opening;
use super::reload::{self, ReloadError};
use super::roster::{Entry, Roster};
use super::saved::{SavedTopicsError, TopicsFile};
use super::taper::Taper;
use crate::config::{Config, Limits, TopicConfig};
use crate::hub::Hub;
use crate::stats::TopicStats;

pub(crate) struct Steward {
    hub: Arc<Hub>,
    roster: Roster,
    file: Option<TopicsFile>,
    fitter: Fitter,
    monitor: Monitor,
    announcer: Announcer,
    taper: Option<Taper>,
    started: Instant,
}

impl Steward {
    pub(super) fn new(hub: Arc<Hub>, Opening { roster, fitter, monitor, file }: Opening) -> Self {
        let (announcer, started) = (Announcer::default(), Instant::now());
        Self { hub, roster, file, fitter, monitor, announcer, taper: None, started }
    }

    pub fn check(&mut self, topic: &TopicConfig) -> Verdict {
        self.prepare_for([topic]);
        self.roster.check(topic)
    }

    /// Takes on the topics and limits of a validated `config`.
    pub fn reload(&mut self, config: &Config) -> Result<(), ReloadError> {
        self.prepare_for(&config.topics);
        let next = reload::succeed(&self.roster, config)?;
        reload::check_memory(&self.hub, &config.limits)?;
        self.save(&next)?;
        self.roster = next;
        self.taper_to(config.limits.clone());
        self.hub.topics.plan_unreserved(&config.unreserved);
        self.apply();
        Ok(())
    }

    pub fn taper_to(&mut self, limits: Limits) {
        let now = Instant::now();
        self.taper = Taper::new(limits, now).advance(&self.hub, now);
        if self.taper.is_some() {
            tracing::info!("A lower memory or max_pending waits for clients that need the old one");
        }
    }

    pub fn add(&mut self, topic: TopicConfig) -> Verdict {
        let (mut verdict, name) = (self.check(&topic), topic.name.clone());
        if let Some(refusal) = verdict.refusal() {
            let event = Event::Refused { topic: abridge(&name), refusal };
            // A statement of its own, so that a log which leaves out repeats still shows other events.
            tracing::warn!(event = event.kind(), "{event}");
            self.announcer.tell(&event, &self.hub);
            return verdict;
        }
        if self.roster.find(&name).is_none() {
            let mut next = self.roster.clone();
            next.add(topic);
            if let Err(error) = self.commit(next) {
                return verdict.fail(format!("it fits, but could not be saved: {error}"));
            }
            tracing::info!(topic = name, share = verdict.share, "Added a topic");
            if self.file.is_none() {
                verdict.reason += "; it is not saved, because the broker has no state folder \
                                   of its own (see --state-dir)";
            }
        }
        let is_configured = self.roster.find(&name).is_some_and(Entry::is_configured);
        Verdict { saved: Some(self.file.is_some() || is_configured), ..verdict }
    }

    pub fn remove(&mut self, name: &str) -> Removal {
        let mut next = self.roster.clone();
        let outcome = next.remove(name).and_then(|()| {
            self.commit(next).map_err(|error| format!("its removal could not be saved: {error}"))
        });
        if let Err(reason) = outcome {
            return Removal { removed: false, reason };
        }
        tracing::info!(topic = name, "Removed a topic");
        Removal { removed: true, reason: "its share is free again".to_owned() }
    }

    pub fn topics(&self) -> Vec<TopicStatus> {
        self.roster.entries().map(Entry::status).collect()
    }

    pub fn events(&mut self) -> Events {
        self.announcer.subscribe(self.roster.shortfalls().collect())
    }

    pub(super) fn roster(&self) -> &Roster {
        &self.roster
    }

    pub(super) fn close(&mut self) {
        self.file = None;
    }

    pub(super) fn begin(&mut self) {
        if let Some(news) = self.fitter.inspect() {
            self.learn(news);
        }
        self.announcer.announce(&self.roster.clashes().collect::<Vec<_>>(), &self.hub);
        self.tick();
    }

    pub(super) fn tick(&mut self) {
        self.taper = self.taper.take().and_then(|taper| taper.advance(&self.hub, Instant::now()));
        if let Some(news) = self.fitter.poll(|| self.monitor.take_refit()) {
            self.learn(news);
        }
        let stats = self.hub.stats();
        let readings = stats.topics.iter().map(|topic| (&*topic.name, reading(topic)));
        let events =
            self.monitor.observe(self.started.elapsed(), self.roster.controller(), readings);
        self.announcer.greet_newcomers(self.roster.shortfalls(), &self.hub);
        self.announcer.announce(&events, &self.hub);
    }

    /// Does not leave a first calibration to the background, if `topics` need it.
    fn prepare_for<'a>(&mut self, topics: impl IntoIterator<Item = &'a TopicConfig>) {
        if topics.into_iter().any(|topic| topic.rate.is_some())
            && !self.roster.is_calibrated()
            && let Some(news) = self.fitter.hurry()
        {
            self.learn(news);
        }
    }

    /// Saves first, so that a change which would not outlive a crash is not made at all.
    fn commit(&mut self, next: Roster) -> Result<(), SavedTopicsError> {
        self.save(&next)?;
        self.roster = next;
        self.apply();
        Ok(())
    }

    fn save(&mut self, next: &Roster) -> Result<(), SavedTopicsError> {
        if let Some(file) = &mut self.file {
            file.save(next.to_save())
                .inspect_err(|error| tracing::error!("Cannot save the topics: {error}"))?;
        }
        Ok(())
    }

    fn apply(&self) {
        let applied = self.hub.topics.apply(&self.roster.reservations());
        applied.expect("the controller's shares are above zero, and fit together");
    }

    fn learn(&mut self, news: News) {
        match news {
            News::Calibrated(capacity, samples) => {
                tracing::info!(samples = samples.len(), "Admitting rates by a new calibration");
                let transports = self.roster.ports().transports();
                self.monitor.calibrate(Arc::clone(&capacity), samples, &transports);
                self.roster.recalibrate(Ok(capacity));
            }
            News::Refitted(capacity) => {
                tracing::debug!("Corrected the calibration by live traffic");
                self.roster.refit(capacity);
            }
            News::Uncalibrated(why) => {
                if let Uncalibrated::Unusable(flaw) = &why {
                    tracing::error!("Cannot use the calibration: {flaw}");
                }
                // Promises that were made by a good calibration outlast its file.
                if self.roster.is_calibrated() {
                    return;
                }
                self.roster.recalibrate(Err(why));
            }
        }
        self.apply();
    }
}

fn reading(topic: &TopicStats) -> Reading {
    Reading {
        work: Work {
            messages: topic.received as f64,
            bytes: topic.received_bytes as f64,
            batches: topic.batches as f64,
            copies: topic.copies as f64,
            copied_bytes: topic.copied_bytes as f64,
            turns: topic.usage.turns as f64,
            writes: topic.writes as f64,
        },
        replies: topic.replies,
        time_used: topic.usage.time_used,
        dropped: topic.lost(),
        conforming: topic.usage.conforming,
        stable: topic.usage.stable,
    }
}
