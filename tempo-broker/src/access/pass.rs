//! One connection's login, and what it permits.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use data_encoding::BASE64URL_NOPAD;
use parking_lot::Mutex;
use tempo_core::time::{self, Nanos};

use super::User;
use super::grants::Grants;
use super::logins::Outcome;
use super::permissions::Permissions;
use crate::connection::Connection;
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
        }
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
        cx: &Context,
    ) -> Result<bool, Violation> {
        if !self.is_presented.swap(true, Relaxed) {
            if let Some(user) = cx.hub.logins.certified(owner) {
                self.outcome.get_or_init(|| Ok(user));
                return Ok(true);
            }
            let (hub, owner) = (Arc::downgrade(&cx.worker.hub), Arc::downgrade(owner));
            let later = move |outcome| {
                if let (Some(hub), Some(owner)) = (hub.upgrade(), owner.upgrade())
                    && let Some(pass) = &owner.pass
                {
                    pass.outcome.get_or_init(|| outcome);
                    hub.scheduler.wake(owner.reader(), time::now());
                }
            };
            if let Some(outcome) = cx.hub.logins.begin(Credentials::parse(json)?, self, later) {
                self.outcome.get_or_init(|| outcome);
            }
        }
        // A reload may have revoked the user while it was being checked. The reader then closes it.
        self.outcome.get().map_or(Ok(false), |outcome| outcome.clone().map(|it| !it.is_revoked()))
    }

    /// Whether [`leave_to_publish`](Self::leave_to_publish) has to be asked.
    pub fn limits_publishing(&self) -> bool {
        self.permissions().is_none_or(Permissions::limits_publishing)
    }

    #[inline]
    pub fn leave_to_publish(&self, subject: &[u8], now: Nanos) -> Leave {
        if self.may_publish(subject) {
            Leave::Always
        } else if self.grants.lock().as_mut().is_some_and(|grants| grants.spend(subject, now)) {
            Leave::Once
        } else {
            Leave::Denied
        }
    }

    /// Whether its lists let it publish to `subject`, asked or not.
    #[inline]
    pub fn may_publish(&self, subject: &[u8]) -> bool {
        self.permissions().is_some_and(|it| it.may_publish(subject))
    }

    pub fn may_subscribe(&self, pattern: &[u8], queue: Option<&[u8]>) -> bool {
        self.permissions().is_some_and(|it| it.may_subscribe(pattern, queue))
    }

    /// Whether a subscription that was allowed may have a message on `subject`.
    #[inline]
    pub fn may_hear(&self, subject: &[u8], queue: Option<&[u8]>) -> bool {
        self.permissions().is_some_and(|it| it.may_hear(subject, queue))
    }

    /// Notes that the client is sent so many `requests`, which it may be allowed to answer.
    pub fn is_asked(&self, reply: &[u8], requests: usize, cx: &mut Context) {
        if let Some(permissions) = self.permissions()
            && let Some(responses) = permissions.responses
            && !permissions.may_publish(reply)
        {
            cx.spend(cost::RECEIVER);
            let (memory, most) = (&cx.hub.subscription_memory, cx.limits().max_pending);
            let mut grants = self.grants.lock();
            let grants = grants.get_or_insert_with(|| Grants::new(responses, memory, most).into());
            grants.add(reply, requests, cx.now);
        }
    }

    #[inline]
    fn permissions(&self) -> Option<&Permissions> {
        self.user().map(|user| &user.permissions)
    }
}

pub(super) fn random() -> [u8; 16] {
    let mut bytes = [0; _];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
