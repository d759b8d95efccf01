//! Decides logins, and does what is slow about that on threads that yield to the workers.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;
use std::{io, thread};

use parking_lot::RwLock;
use tempo_core::time::{self, Nanos, nanos};

use super::users::Glance;
use super::{Pass, User, Users};
use crate::config::{Config, ConfigError};
use crate::connection::Connection;
use crate::control::yield_to_everybody;
use crate::protocol::{Credentials, Violation};

/// The logins that may wait for each thread. A guess: a fleet that reconnects at once, in about a
/// fifth of a second of signature checks.
const WAITING: usize = 4096;

pub(super) type Outcome = Result<Arc<User>, Violation>;
type Check = Box<dyn FnOnce() + Send>;

pub(crate) struct Logins {
    users: RwLock<Arc<Users>>,
    /// It stays set after a reload, for the connections that are still closing.
    screens_deliveries: AtomicBool,
    timeout: RwLock<Duration>,
    /// `None` if nobody has to log in.
    checkers: Option<Checkers>,
}

/// Two, so that guessing at passwords does not hold up the NKeys, which are far quicker.
struct Checkers {
    hashes: SyncSender<Check>,
    signatures: SyncSender<Check>,
}

impl Logins {
    pub fn new(users: Users, timeout: Duration) -> io::Result<Self> {
        let checkers = match users.is_empty() {
            true => None,
            false => Some(Checkers {
                hashes: checker("tempo-bcrypt")?,
                signatures: checker("tempo-nkeys")?,
            }),
        };
        let screens_deliveries = users.screens_deliveries.into();
        Ok(Self {
            users: Arc::new(users).into(),
            screens_deliveries,
            timeout: timeout.into(),
            checkers,
        })
    }

    /// The users that would follow the present ones under `config`.
    pub fn successors(&self, config: &Config) -> Result<Users, ConfigError> {
        self.users().followed_by(config)
    }

    /// Takes on [`successors`](Self::successors). Says whether that has revoked anybody.
    pub fn replace(&self, next: Users) -> bool {
        self.screens_deliveries.fetch_or(next.screens_deliveries, SeqCst);
        let next = Arc::new(next);
        let earlier = std::mem::replace(&mut *self.users.write(), Arc::clone(&next));
        earlier.give_way_to(&next)
    }

    fn users(&self) -> Arc<Users> {
        Arc::clone(&self.users.read())
    }

    /// For the clients that connect from now on.
    pub fn set_timeout(&self, timeout: Duration) {
        *self.timeout.write() = timeout;
    }

    fn timeout(&self) -> Duration {
        *self.timeout.read()
    }

    pub fn are_needed(&self) -> bool {
        self.checkers.is_some()
    }

    /// Whether any user's permissions have a say in a delivery.
    pub fn screen_deliveries(&self) -> bool {
        self.screens_deliveries.load(SeqCst)
    }

    /// The pass for a client that connects `now`, if it needs one.
    pub fn pass(&self, now: Nanos) -> Option<Box<Pass>> {
        let deadline = now + nanos(self.timeout());
        self.are_needed().then(|| Box::new(Pass::new(self.users().has_nkeys(), deadline)))
    }

    /// The user that a password or a token proves, for the monitoring port's runtime.
    pub async fn check(&self, credentials: Credentials) -> Option<Arc<User>> {
        let (sender, outcome) = tokio::sync::oneshot::channel();
        let credentials = Credentials { nkey: None, ..credentials };
        let pass = self.pass(time::now())?;
        match self.begin(credentials, &pass, move |outcome| drop(sender.send(outcome))) {
            Some(outcome) => outcome.ok(),
            None => tokio::time::timeout(self.timeout(), outcome).await.ok()?.ok()?.ok(),
        }
    }

    /// The user that a client's certificate stands for, if any.
    pub(super) fn certified(&self, client: &Connection) -> Option<Arc<User>> {
        let socket = client.output().socket.clone()?;
        self.users().certified(&socket.certified_names())
    }

    /// Returns the outcome, or else has it handed to `later` on another thread.
    pub(super) fn begin(
        &self,
        credentials: Credentials,
        pass: &Pass,
        later: impl FnOnce(Outcome) + Send + 'static,
    ) -> Option<Outcome> {
        let checkers = self.checkers.as_ref().expect("there are passes only if there are users");
        let (users, deadline) = (self.users(), pass.deadline);
        let checker = match users.glance(&credentials) {
            Glance::Decided(user) => return Some(user.ok_or(Violation::WrongCredentials)),
            Glance::NeedsHashing => &checkers.hashes,
            // It connected before a reload brought the first NKey, so it had nothing to sign.
            Glance::NeedsSignatureCheck if pass.challenge().nonce.is_none() => {
                return Some(Err(Violation::WrongCredentials));
            }
            Glance::NeedsSignatureCheck => &checkers.signatures,
        };

        let nonce = pass.challenge().nonce.unwrap_or_default().to_owned();
        let check = move || {
            later(match time::now() < deadline {
                true => users.examine(&credentials, &nonce).ok_or(Violation::WrongCredentials),
                false => Err(Violation::LoginTimedOut),
            })
        };
        checker.try_send(Box::new(check)).err().map(|_| Err(Violation::TooManyLogins))
    }
}

/// Starts a thread that ends with its queue. Nobody waits for it, since a hash can take very long.
fn checker(name: &str) -> io::Result<SyncSender<Check>> {
    let (queue, checks) = mpsc::sync_channel::<Check>(WAITING);
    thread::Builder::new().name(name.to_owned()).spawn(move || {
        yield_to_everybody();
        checks.into_iter().for_each(|check| check());
    })?;
    Ok(queue)
}
