//! One user, for as long as its name and its secret stay the same.

use std::sync::Arc;

use tempo_core::rcu::{self, Pin, Rcu};

use super::verifier::Verifier;
use super::{Edition, Rights};
use crate::config::UserConfig;

pub(crate) struct User {
    pub name: Box<str>,
    pub(super) verifier: Verifier,
    /// Empty once it is revoked.
    rights: Rcu<Rights>,
}

impl User {
    pub(super) fn new(entry: &UserConfig, verifier: Verifier) -> Arc<Self> {
        let rights = Rcu::new(Some(Rights::new(entry, Edition::NONE)));
        Arc::new(Self { name: entry.name.as_str().into(), verifier, rights })
    }

    #[inline]
    pub fn rights<'a>(&'a self, pin: &'a Pin) -> Option<&'a Rights> {
        self.rights.load(pin)
    }

    /// Gives it the rights of `entry`, or revokes it.
    pub(super) fn follow(&self, entry: Option<&UserConfig>, since: Edition) {
        self.rights.store(entry.map(|it| Rights::new(it, since)), &rcu::pin());
    }

    pub fn is_revoked(&self) -> bool {
        self.rights(&rcu::pin()).is_none()
    }

    pub fn is_admin(&self) -> bool {
        self.rights(&rcu::pin()).is_some_and(|rights| rights.is_admin)
    }

    pub fn may_monitor(&self) -> bool {
        self.rights(&rcu::pin()).is_some_and(|rights| rights.may_monitor)
    }
}
