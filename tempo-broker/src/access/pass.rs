//! One connection's login, and what it permits.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use data_encoding::BASE64URL_NOPAD;
use parking_lot::Mutex;
use tempo_core::rcu::Pin;
use tempo_core::time::{self, Nanos};

use super::checker::Applicant;
use super::grants::Grants;
use super::logins::Outcome;
use super::rights::Screening;
use super::{Edition, Rights, Screen, Shortlist, User};
use crate::connection::Connection;
use crate::handover::format;
use crate::hub::{Hub, Subscription};
use crate::job::{Context, cost};
use crate::protocol::{Challenge, Credentials, Violation};

pub(crate) struct Pass {
    /// What the client must sign to prove an NKey.
    nonce: Option<Box<str>>,
    /// When it must have logged in.
    pub deadline: Nanos,
    is_presented: AtomicBool,
    outcome: OnceLock<Outcome>,
    grants: Mutex<Option<Box<Grants>>>,
    /// Only its reader takes this lock.
    pub review: Mutex<Review>,
}

/// How far a connection's subscriptions have been held against the rights of one edition.
#[derive(Default)]
pub(crate) struct Review {
    pub edition: Edition,
    /// The sid to go on from, unless that is done.
    pub next: Option<Box<[u8]>>,
}

/// Whether a client may publish to a subject.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leave {
    Always,
    /// This one message, which answers a request.
    Once,
    Denied,
}

impl Pass {
    pub(super) fn new(has_nonce: bool, deadline: Nanos) -> Self {
        Self {
            nonce: has_nonce.then(|| BASE64URL_NOPAD.encode(&random()).into()),
            deadline,
            is_presented: AtomicBool::new(false),
            outcome: OnceLock::new(),
            grants: Mutex::default(),
            review: Mutex::default(),
        }
    }

    pub fn hand_over(&self, hub: &Hub) -> format::Pass {
        let grants = self.grants.lock();
        format::Pass {
            nonce: self.nonce.clone(),
            responses: grants.as_ref().map(|it| (it.responses.max, it.responses.expires)),
            login: self.user().and_then(|user| hub.logins.users().login_of(user)),
            grants: grants.iter().flat_map(|it| it.hand_over(time::now())).collect(),
        }
    }

    pub(super) fn resume(&mut self, earlier: format::Pass, user: Option<Arc<User>>, cx: &Context) {
        self.nonce = earlier.nonce;
        let Some(user) = user else { return };
        let responses = user.rights(cx.pin).and_then(|rights| rights.responses);
        if let Some(responses) =
            responses.filter(|it| Some((it.max, it.expires)) == earlier.responses)
        {
            let (memory, most) = (&cx.hub.subscription_memory, cx.limits().max_pending);
            let grants = self.grants.get_mut().insert(Grants::new(responses, memory, most).into());
            for (reply, messages, left) in earlier.grants {
                grants.insert(&reply, messages, cx.now + left);
            }
        }
        self.outcome = Ok(user).into();
    }

    pub fn challenge(&self) -> Challenge<'_> {
        Challenge { nonce: self.nonce.as_deref() }
    }

    #[inline]
    pub fn user(&self) -> Option<&User> {
        self.outcome.get()?.as_deref().ok()
    }

    /// Logs `owner` in by its certificate or its `CONNECT`, and says whether that is done. If it
    /// is not, its reader is woken when it should ask again.
    pub fn present(
        &self,
        json: &[u8],
        owner: &Arc<Connection>,
        cx: &mut Context,
    ) -> Result<bool, Violation> {
        if !self.is_presented.swap(true, Relaxed) {
            if let Some(user) = cx.hub.logins.certified(owner) {
                self.outcome.get_or_init(|| Ok(user));
                return Ok(true);
            }
            let (hub, peer, owner) = (cx.hub, owner.peer().ip(), Arc::downgrade(owner));
            let report = Box::new(move |outcome, hub: &Hub| {
                if let Some(owner) = owner.upgrade()
                    && let Some(pass) = &owner.pass
                {
                    pass.outcome.get_or_init(|| outcome);
                    hub.scheduler.wake(owner.reader(), time::now());
                }
            });
            let credentials = Credentials::parse(json)?;
            let applicant = Applicant { peer, deadline: self.deadline, report };
            let nonce = self.nonce.as_deref();
            if let Some(outcome) =
                cx.as_unreserved(|| hub.logins.begin(&credentials, nonce, applicant, hub))
            {
                self.outcome.get_or_init(|| outcome);
            }
        }
        // A reload may have revoked the user while it was being checked. The reader then closes it.
        self.outcome.get().map_or(Ok(false), |outcome| outcome.clone().map(|it| !it.is_revoked()))
    }

    /// It has none before it has logged in, or after its user has been revoked.
    #[inline]
    pub fn rights<'a>(&'a self, pin: &'a Pin) -> Option<&'a Rights> {
        self.user()?.rights(pin)
    }

    /// Whether it may publish to `subject`, by `rules` that were its own when the turn began.
    #[inline(always)]
    pub fn leave_to_publish<'a>(
        &self,
        rules: Option<&mut Shortlist<'a>>,
        subject: &'a [u8],
        now: Nanos,
    ) -> Leave {
        let Some(rules) = rules else { return Leave::Denied };
        if rules.may_publish(subject) {
            Leave::Always
        } else if self.spend_grant(rules.rights, subject, now) {
            Leave::Once
        } else {
            Leave::Denied
        }
    }

    /// A grant lapses if a reload changes `allow_responses`, or denies its subject.
    #[inline(never)]
    fn spend_grant(&self, rights: &Rights, subject: &[u8], now: Nanos) -> bool {
        self.grants.lock().as_mut().is_some_and(|grants| {
            rights.may_answer(subject) == Some(grants.responses) && grants.spend(subject, now)
        })
    }

    /// Drops the grants that have lapsed, so that a later reload does not bring them back.
    pub fn review_grants(&self, pin: &Pin) {
        let responses = self.rights(pin).and_then(|rights| rights.responses);
        self.grants.lock().take_if(|grants| Some(grants.responses) != responses);
    }

    /// Whether the present rights allow `subscription`. If so, it is stamped with their edition.
    pub fn approve(&self, subscription: &Subscription, hub: &Hub, pin: &Pin) -> bool {
        let (pattern, queue) = (subscription.pattern(), subscription.queue());
        let edition = hub.logins.edition();
        let rights = self.rights(pin).filter(|rights| rights.may_subscribe(pattern, queue));
        let stamp =
            |it: &&Rights| edition.max(it.since).allow(subscription, it.screening(pattern, queue));
        rights.inspect(stamp).is_some()
    }

    /// Whether `subscription` may have a message on `subject`.
    #[inline]
    pub fn may_hear<'t>(
        &'t self,
        subscription: &'t Subscription,
        subject: &[u8],
        edition: Edition,
        screen: &mut Screen<'t>,
        pin: &'t Pin,
    ) -> bool {
        let queue = subscription.queue();
        self.rights(pin).is_some_and(|rights| {
            let stamped = edition.screening_of(subscription).filter(|_| rights.since <= edition);
            if let Some(Screening::OneRule(place)) = stamped {
                screen.0 = Some((subscription, rights.denial(place)));
            }
            // After a reload, its reader may not have come to it yet.
            (stamped.is_some() || rights.may_subscribe(subscription.pattern(), queue))
                && rights.lets_through(subject, queue, stamped.unwrap_or(Screening::Everything))
        })
    }

    /// Notes that the client is sent so many `requests`, which it may be allowed to answer. Those of
    /// its own user allow nothing, or it could name any subject to itself.
    pub fn is_asked(&self, asker: &Connection, reply: &[u8], requests: usize, cx: &mut Context) {
        if let Some(rights) = self.rights(cx.pin)
            && let Some(responses) = rights.may_answer(reply)
            && !rights.may_publish(reply)
            && asker.user().map(|it| &it.name) != self.user().map(|it| &it.name)
        {
            cx.spend(cost::RECEIVER);
            let (memory, most) = (&cx.hub.subscription_memory, cx.limits().max_pending);
            let mut grants = self.grants.lock();
            grants.take_if(|grants| grants.responses != responses);
            let grants = grants.get_or_insert_with(|| Grants::new(responses, memory, most).into());
            grants.add(reply, requests, cx.now);
        }
    }
}

pub(super) fn random() -> [u8; 16] {
    let mut bytes = [0; _];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
