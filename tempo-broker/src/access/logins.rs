//! Decides logins by the present users, and replaces those at a reload.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tempo_core::rcu;
use tempo_core::time::{self, Nanos, nanos};

use super::checker::{Applicant, Check, Queue};
use super::users::Glance;
use super::{Edition, Pass, User, Users};
use crate::config::{Config, ConfigError};
use crate::connection::Connection;
use crate::handover::format;
use crate::hub::Hub;
use crate::job::{Context, Kind, Task};
use crate::protocol::{Credentials, Violation};
use crate::topics::Topics;

pub(super) type Outcome = Result<Arc<User>, Violation>;

pub(crate) struct Logins {
    users: RwLock<Arc<Users>>,
    edition: AtomicU32,
    timeout: RwLock<Duration>,
    pub(super) queue: Mutex<Queue>,
    checker: Task,
}

impl Logins {
    pub fn new(users: Users, timeout: Duration, topics: &Topics) -> Self {
        Self {
            edition: if users.is_empty() { Edition::NONE.0 } else { Edition::STEP }.into(),
            users: Arc::new(users).into(),
            timeout: timeout.into(),
            queue: Mutex::default(),
            checker: topics.unreserved_task(Kind::Check(Box::default())),
        }
    }

    /// The users that would follow the present ones under `config`.
    pub fn successors(&self, config: &Config) -> Result<Users, ConfigError> {
        self.users().followed_by(config)
    }

    /// Takes on [`successors`](Self::successors), and returns once no turn goes by earlier rights.
    /// Says whether anybody's have changed. If so, the readers must be woken to review them.
    pub fn replace(&self, next: Users) -> bool {
        let next = Arc::new(next);
        let earlier = std::mem::replace(&mut *self.users.write(), Arc::clone(&next));
        let edition = Edition(self.edition().0 + Edition::STEP);
        let has_changed = earlier.give_way_to(&next, edition);
        if has_changed {
            self.edition.store(edition.0, SeqCst);
            rcu::synchronize();
        }
        has_changed
    }

    pub(super) fn users(&self) -> Arc<Users> {
        Arc::clone(&self.users.read())
    }

    /// For the clients that connect from now on.
    pub fn set_timeout(&self, timeout: Duration) {
        *self.timeout.write() = timeout;
    }

    fn timeout(&self) -> Duration {
        *self.timeout.read()
    }

    #[inline]
    pub fn edition(&self) -> Edition {
        Edition(self.edition.load(SeqCst))
    }

    pub fn are_needed(&self) -> bool {
        self.edition() != Edition::NONE
    }

    /// The pass for a client that connects `now`, if it needs one.
    pub fn pass(&self, now: Nanos) -> Option<Box<Pass>> {
        self.are_needed().then(|| Pass::new(self.users().has_nkeys(), self.deadline(now)).into())
    }

    pub fn salt(&self) -> [u8; 16] {
        self.users().salt
    }

    /// The pass for a client of an earlier broker, and whether the client may stay.
    pub fn resume(
        &self,
        earlier: Option<format::Pass>,
        has_connected: bool,
        cx: &Context,
    ) -> (Option<Box<Pass>>, bool) {
        let Some(mut pass) = self.pass(cx.now) else { return (None, true) };
        let Some(earlier) = earlier else { return (Some(pass), false) };
        // Otherwise its CONNECT is still to be read, and is judged anew.
        let login = earlier.login.as_ref().filter(|_| has_connected);
        let user = login.and_then(|login| self.users().recognise(login));
        let may_stay = user.is_some() || !has_connected;
        pass.resume(earlier, user, cx);
        (Some(pass), may_stay)
    }

    fn deadline(&self, now: Nanos) -> Nanos {
        now + nanos(self.timeout())
    }

    /// The user that a password or a token proves, for the monitoring port's runtime.
    pub async fn check(
        &self,
        credentials: Credentials,
        peer: IpAddr,
        hub: &Hub,
    ) -> Option<Arc<User>> {
        let (sender, outcome) = tokio::sync::oneshot::channel();
        let report = Box::new(move |outcome, _: &Hub| drop(sender.send(outcome)));
        let applicant = Applicant { peer, deadline: self.deadline(time::now()), report };
        let decided = self.begin(&credentials, None, applicant, hub);
        drop(credentials);
        match decided {
            Some(outcome) => outcome.ok(),
            None => tokio::time::timeout(self.timeout(), outcome).await.ok()?.ok()?.ok(),
        }
    }

    /// The user that a client's certificate stands for, if any.
    pub(super) fn certified(&self, client: &Connection) -> Option<Arc<User>> {
        let socket = client.output().socket.clone()?;
        self.users().certified(&socket.certified_names())
    }

    /// Returns the outcome, or else leaves it to the checker to report.
    pub(super) fn begin(
        &self,
        credentials: &Credentials,
        nonce: Option<&str>,
        applicant: Applicant,
        hub: &Hub,
    ) -> Option<Outcome> {
        let attempt = match self.users().glance(credentials, nonce) {
            Glance::Decided(user) => return Some(user.ok_or(Violation::WrongCredentials)),
            Glance::NeedsHashing(attempt) => attempt,
        };
        let displaced = self.queue.lock().push(Check { applicant, attempt });
        if let Some(displaced) = displaced {
            (displaced.applicant.report)(Err(Violation::TooManyLogins), hub);
        }
        hub.scheduler.wake(&self.checker, time::now());
        None
    }
}
