//! Checks a password or a token, in a time that says nothing about it.

use std::sync::{Arc, OnceLock};
use std::task::Poll;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::User;
use super::bcrypt::{Bcrypt, Hash, MAX_KEY};

/// Stands for a secret in comparisons. All have one length, so a secret's own does not show.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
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
        if secret.starts_with("$2x$") {
            return Err("a $2x$ hash comes from a faulty bcrypt; hash the secret again");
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
    /// Stands for the name that came with a password. A token has none.
    pub name: Option<Fingerprint>,
    /// Only what bcrypt reads, so that a stranger's attempt is small.
    secret: Box<[u8]>,
    fingerprint: Fingerprint,
    /// Tried from the last to the first.
    hashes: Vec<(Hash, Option<Arc<User>>)>,
    bcrypt: Option<Box<Bcrypt>>,
    has_begun: bool,
}

impl Attempt {
    pub fn new<'u>(
        name: Option<&str>,
        secret: &str,
        fingerprint: Fingerprint,
        users: impl IntoIterator<Item = &'u Arc<User>>,
    ) -> Self {
        let hashed = |user: &Arc<User>| Some((user.verifier.hash?, Some(Arc::clone(user))));
        let hashes = users.into_iter().filter_map(hashed).collect();
        let name = name.map(|name| Fingerprint::of(name, b""));
        let secret = secret.bytes().take(MAX_KEY).collect();
        Self { name, secret, fingerprint, hashes, bcrypt: None, has_begun: false }
    }

    pub fn token(&self) -> Option<Fingerprint> {
        self.name.is_none().then_some(self.fingerprint)
    }

    /// Whether it may be set aside. A password's hashes count as one, so that their number does not show.
    pub fn is_at_rest(&self) -> bool {
        !self.has_begun || (self.name.is_none() && self.bcrypt.is_none())
    }

    /// The user whose hash another attempt has matched with the same secret meanwhile.
    pub fn recognised(&self) -> Option<Arc<User>> {
        let mut users = self.hashes.iter().filter_map(|(_, user)| user.as_ref());
        users.find(|user| user.verifier.recognises(self.fingerprint)).cloned()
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
        // A token that is known to be another need not be tried, unless bcrypt cuts this one short.
        if self.name.is_none() && self.bcrypt.is_none() && self.secret.len() < MAX_KEY {
            self.hashes.retain(|(_, user)| {
                let known = user.as_ref().and_then(|user| user.verifier.known.get());
                known.is_none_or(|known| *known == self.fingerprint)
            });
        }
        self.has_begun = true;
        let Some(&(hash, _)) = self.hashes.last() else { return Poll::Ready(None) };
        let bcrypt = self.bcrypt.get_or_insert_with(|| Bcrypt::new(&self.secret, hash).into());
        let Some(is_right) = bcrypt.round() else { return Poll::Pending };
        self.bcrypt = None;
        match self.hashes.pop() {
            Some((_, Some(user))) if is_right => {
                // To bcrypt "a\0a" is "a", and to remember that would shut the real token out.
                if !self.secret.contains(&0) {
                    user.verifier.known.get_or_init(|| self.fingerprint);
                }
                Poll::Ready(Some(user))
            }
            _ if self.hashes.is_empty() => Poll::Ready(None),
            _ => Poll::Pending,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::UserConfig;

    #[test]
    fn a_known_token_is_hashed_only_for_a_guess_that_bcrypt_cuts_short() {
        let long = "x".repeat(MAX_KEY);
        let users = ["short", &long].map(|token| {
            let hash = ::bcrypt::hash_with_salt(token, 4, [1; 16]).unwrap().to_string();
            User::new(&UserConfig::default(), Verifier::new(&hash, b"").unwrap())
        });
        let try_token = |token: &str| {
            let mut attempt = Attempt::new(None, token, Fingerprint::of(token, b""), &users);
            (1..).find_map(|steps| match attempt.step() {
                Poll::Ready(user) => Some((user.is_some(), steps)),
                Poll::Pending => None,
            })
        };
        assert_eq!(try_token(&format!("{long}y")), Some((true, 16)));
        assert_eq!(try_token(&long), Some((true, 16)));
        assert_eq!(try_token("short\0short"), Some((true, 16)));
        assert_eq!(try_token("short"), Some((true, 16)));
        assert_eq!(try_token("wrong"), Some((false, 1)));
    }

    #[test]
    fn every_refusal_takes_as_many_rounds() {
        let hash = |cost| ::bcrypt::hash_with_salt("right", cost, [1; 16]).unwrap().to_string();
        for secret in [None, Some("plain".to_owned()), Some(hash(4)), Some(hash(6))] {
            let user =
                |it: String| User::new(&UserConfig::default(), Verifier::new(&it, b"").unwrap());
            let (user, given) = (secret.map(user), Fingerprint::of("wrong", b""));
            let mut attempt = Attempt::new(Some("name"), "wrong", given, &user).padded_to(6);
            assert_eq!((0..).take_while(|_| attempt.step().is_pending()).count() + 1, 1 << 6);
        }
    }
}
