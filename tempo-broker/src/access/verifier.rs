//! Checks a password or a token, in a time that says nothing about it.

use std::sync::{Arc, OnceLock};
use std::task::Poll;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::User;
use super::bcrypt::{Bcrypt, Hash};

/// Stands for a secret in comparisons. All have one length, so a secret's own does not show.
#[derive(Clone, Copy)]
pub(super) struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub fn of(secret: &str, salt: &[u8]) -> Self {
        Self(Sha256::new().chain_update(salt).chain_update(secret).finalize().into())
    }
}

impl PartialEq for Fingerprint {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

/// The default is for a user without a secret, and recognises nothing.
#[derive(Default)]
pub(super) struct Verifier {
    /// Of a hashed secret, this is known once somebody has given it. So a thousand clients that
    /// reconnect at once take one bcrypt between them.
    known: OnceLock<Fingerprint>,
    hash: Option<Hash>,
}

impl Verifier {
    pub fn new(secret: &str, salt: &[u8]) -> Result<Self, &'static str> {
        if !Hash::is_meant_by(secret) {
            return Ok(Self { known: Fingerprint::of(secret, salt).into(), hash: None });
        }
        let hash = Hash::parse(secret)
            .ok_or("its secret begins like a bcrypt hash, but is not a valid one")?;
        Ok(Self { known: OnceLock::new(), hash: Some(hash) })
    }

    pub fn cost(&self) -> Option<u32> {
        self.hash.map(|hash| hash.cost)
    }

    pub fn recognises(&self, given: Fingerprint) -> bool {
        self.known.get() == Some(&given)
    }
}

/// A secret that is being tried against some users' hashes.
pub(super) struct Attempt {
    secret: String,
    fingerprint: Fingerprint,
    /// Tried from the last to the first.
    hashes: Vec<(Hash, Option<Arc<User>>)>,
    bcrypt: Option<Box<Bcrypt>>,
}

impl Attempt {
    pub fn new<'u>(
        secret: &str,
        fingerprint: Fingerprint,
        users: impl IntoIterator<Item = &'u Arc<User>>,
    ) -> Self {
        let hashed = |user: &Arc<User>| Some((user.verifier.hash?, Some(Arc::clone(user))));
        let hashes = users.into_iter().filter_map(hashed).collect();
        Self { secret: secret.to_owned(), fingerprint, hashes, bcrypt: None }
    }

    /// Makes the refusal by one hash, or by none, take as long as by one that has this `cost`.
    pub fn padded_to(mut self, cost: u32) -> Self {
        // Each step of cost doubles the work, so those from its own up make the difference exactly.
        let costs = self.hashes.last().map_or(cost..cost + 1, |(own, _)| own.cost..cost);
        self.hashes.splice(..0, costs.map(|cost| (Hash::decoy(cost), None)));
        self
    }

    /// Does one round of bcrypt. In the end it has the user whose secret this is, if any.
    pub fn step(&mut self) -> Poll<Option<Arc<User>>> {
        let Some(&(hash, _)) = self.hashes.last() else { return Poll::Ready(None) };
        let bcrypt = self.bcrypt.get_or_insert_with(|| Bcrypt::new(&self.secret, hash).into());
        let Some(is_right) = bcrypt.round() else { return Poll::Pending };
        self.bcrypt = None;
        match self.hashes.pop() {
            Some((_, Some(user))) if is_right => {
                user.verifier.known.get_or_init(|| self.fingerprint);
                Poll::Ready(Some(user))
            }
            _ => Poll::Pending,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::UserConfig;

    #[test]
    fn every_refusal_takes_as_many_rounds() {
        let hash = |cost| ::bcrypt::hash_with_salt("right", cost, [1; 16]).unwrap().to_string();
        for secret in [None, Some("plain".to_owned()), Some(hash(4)), Some(hash(6))] {
            let user =
                |it: String| User::new(&UserConfig::default(), Verifier::new(&it, b"").unwrap());
            let (user, given) = (secret.map(user), Fingerprint::of("wrong", b""));
            let mut attempt = Attempt::new("wrong", given, &user).padded_to(6);
            assert_eq!((0..).take_while(|_| attempt.step().is_pending()).count(), 1 << 6);
        }
    }
}
