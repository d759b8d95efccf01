//! Checks a password or a token, in a time that says nothing about it.

use std::hint::black_box;
use std::sync::OnceLock;

use bcrypt::HashParts;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

const BCRYPT_PREFIXES: [&str; 4] = ["$2a$", "$2b$", "$2x$", "$2y$"];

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

pub(super) struct Verifier {
    /// Of a hashed secret, this is known once somebody has given it. So a thousand clients that
    /// reconnect at once take one bcrypt between them.
    known: OnceLock<Fingerprint>,
    /// A bcrypt hash, and its cost.
    hash: Option<(String, u32)>,
}

impl Verifier {
    pub fn new(secret: String, salt: &[u8]) -> Result<Self, String> {
        if !BCRYPT_PREFIXES.iter().any(|prefix| secret.starts_with(prefix)) {
            return Ok(Self { known: Fingerprint::of(&secret, salt).into(), hash: None });
        }
        match secret.parse().map(|parts: HashParts| parts.get_cost()) {
            Ok(cost @ 4..=31) => Ok(Self { known: OnceLock::new(), hash: Some((secret, cost)) }),
            _ => Err("its secret begins like a bcrypt hash, but is not a valid one".to_owned()),
        }
    }

    pub fn cost(&self) -> Option<u32> {
        self.hash.as_ref().map(|&(_, cost)| cost)
    }

    pub fn recognises(&self, given: Fingerprint) -> bool {
        self.known.get() == Some(&given)
    }

    /// Whether `secret` has the bcrypt hash. It takes tens of milliseconds or more.
    pub fn learns(&self, secret: &str, fingerprint: Fingerprint) -> bool {
        let is_right = self
            .hash
            .as_ref()
            .is_some_and(|(hash, _)| bcrypt::verify(secret, hash).unwrap_or(false));
        if is_right {
            self.known.get_or_init(|| fingerprint);
        }
        is_right
    }
}

/// Makes a refusal that took a bcrypt of cost `spent`, or none, take as long as one of cost `most`.
pub(super) fn pad(spent: Option<u32>, most: u32) {
    // Each step of cost doubles the work, so those from `spent` up make the difference exactly.
    for cost in spent.map_or(most..most + 1, |spent| spent..most) {
        let _ = black_box(bcrypt::hash_with_salt(black_box(""), cost, [0; 16]));
    }
}
