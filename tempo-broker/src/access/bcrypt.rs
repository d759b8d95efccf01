//! bcrypt (Provos and Mazières, 1999), one round at a time, so that it fits into turns.

use std::sync::LazyLock;

use blowfish::Blowfish;
use data_encoding::{Encoding, Specification};
use subtle::ConstantTimeEq;

const PREFIXES: [&str; 4] = ["$2a$", "$2b$", "$2x$", "$2y$"];
pub(super) const MAX_KEY: usize = 72;
const PLAINTEXT: &[u8; 24] = b"OrpheanBeholderScryDoubt";

static BASE64: LazyLock<Encoding> = LazyLock::new(|| {
    let mut base64 = Specification::new();
    base64.symbols.extend(('.'..='/').chain('A'..='Z').chain('a'..='z').chain('0'..='9'));
    base64.check_trailing_bits = false;
    base64.encoding().expect("these are 64 different symbols")
});

#[derive(Clone, Copy, Default)]
pub(super) struct Hash {
    /// It takes two to this power of rounds.
    pub cost: u32,
    salt: [u8; 16],
    digest: [u8; 23],
}

impl Hash {
    pub fn is_meant_by(text: &str) -> bool {
        PREFIXES.iter().any(|prefix| text.starts_with(prefix))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (cost, rest) = text.get("$2a$".len()..)?.split_once('$')?;
        let (salt, digest) = rest.as_bytes().split_at_checked(22)?;
        Some(Self {
            cost: cost.parse().ok().filter(|it| cost.len() == 2 && (4..=31).contains(it))?,
            salt: BASE64.decode(salt).ok()?.try_into().ok()?,
            digest: BASE64.decode(digest).ok()?.try_into().ok()?,
        })
    }

    /// The hash of no known secret, which only takes time.
    pub fn decoy(cost: u32) -> Self {
        Self { cost, ..Self::default() }
    }
}

/// Finds out whether a secret has a hash.
pub(super) struct Bcrypt {
    hash: Hash,
    key: Vec<u8>,
    cipher: Blowfish,
    rounds_left: u32,
}

impl Bcrypt {
    pub fn new(secret: &[u8], hash: Hash) -> Self {
        let key = Vec::from_iter(secret.iter().copied().chain([0]).take(MAX_KEY));
        let mut cipher = Blowfish::bc_init_state();
        cipher.salted_expand_key(&hash.salt, &key);
        Self { hash, key, cipher, rounds_left: 1 << hash.cost }
    }

    /// Does one round, of about 50 µs. The last has the answer.
    pub fn round(&mut self) -> Option<bool> {
        self.cipher.bc_expand_key(&self.key);
        self.cipher.bc_expand_key(&self.hash.salt);
        self.rounds_left -= 1;
        (self.rounds_left == 0).then(|| self.digest()[..23].ct_eq(&self.hash.digest).into())
    }

    fn digest(&self) -> Vec<u8> {
        let encrypt = |&block: &[u8; 8]| {
            let block = u64::from_be_bytes(block);
            let halves = [(block >> 32) as u32, block as u32];
            (0..64).fold(halves, |halves, _| self.cipher.bc_encrypt(halves))
        };
        PLAINTEXT.as_chunks().0.iter().flat_map(encrypt).flat_map(u32::to_be_bytes).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verify(secret: &str, hash: &str) -> bool {
        let mut bcrypt = Bcrypt::new(secret.as_bytes(), Hash::parse(hash).unwrap());
        std::iter::repeat_with(|| bcrypt.round()).flatten().next().unwrap()
    }

    #[test]
    fn agrees_with_the_bcrypt_crate() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in [0, 1, 8, 55, 70, 71, 72, 73, 200] {
            let secret = String::from_iter((0..len).map(|_| random.alphanumeric()));
            for secret in [format!("{secret}é"), secret] {
                let salt = random.u128(..).to_be_bytes();
                let hash =
                    ::bcrypt::hash_with_salt(&secret, 4 + len % 2, salt).unwrap().to_string();
                for guess in [format!("{secret}x"), format!("x{secret}"), secret] {
                    assert_eq!(verify(&guess, &hash), ::bcrypt::verify(&guess, &hash).unwrap());
                }
            }
        }
    }

    #[test]
    fn a_damaged_hash_is_none() {
        let hash = ::bcrypt::hash_with_salt("", 4, [7; 16]).unwrap().to_string();
        let costs = ["$03$", "$32$", "$4$", "$é$"].map(|cost| hash.replace("$04$", cost));
        let ends = [hash[..59].to_owned(), format!("{hash}a"), format!("{}é", &hash[..58])];
        for text in costs.iter().chain(&ends) {
            assert!(Hash::is_meant_by(text) && Hash::parse(text).is_none(), "{text}");
        }
    }
}
