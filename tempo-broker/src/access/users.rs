//! The users of one configuration, and which of them some credentials prove.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use data_encoding::BASE64URL_NOPAD;
use nkeys::KeyPair;

use super::verifier::{Attempt, Fingerprint, Verifier};
use super::{Edition, User};
use crate::config::{Config, ConfigError, Secret, UserConfig, holder};
use crate::protocol::Credentials;

/// A token may have to be tried against them all. At the usual cost of 11, that is about two of the
/// five seconds that a login has.
const MAX_HASHED_TOKENS: usize = 16;

#[derive(Default)]
pub(crate) struct Users {
    passwords: HashMap<String, Arc<User>>,
    tokens: Vec<Arc<User>>,
    nkeys: HashMap<String, (KeyPair, Arc<User>)>,
    certificates: HashMap<String, Arc<User>>,
    by_name: HashMap<String, Record>,
    pub(super) salt: [u8; 16],
    /// The highest bcrypt cost of any password.
    password_cost: Option<u32>,
}

/// What a reload needs to tell how a user has changed.
struct Record {
    user: Arc<User>,
    entry: UserConfig,
    secret: Option<Fingerprint>,
}

/// How a user proves who it is. Its connections stay for as long as this does.
#[derive(PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Login {
    name: String,
    secret: Option<Fingerprint>,
    is_token: bool,
    nkey: Option<String>,
    certificate: Option<String>,
}

impl Login {
    fn of(entry: &UserConfig, secret: Option<Fingerprint>) -> Self {
        let (name, nkey) = (entry.name.clone(), entry.nkey.clone());
        let certificate = entry.certificate.as_deref().map(holder);
        Self { name, secret, is_token: entry.token.is_some(), nkey, certificate }
    }
}

impl Record {
    fn login(&self) -> Login {
        Login::of(&self.entry, self.secret)
    }
}

/// What can be said of credentials within a turn.
pub(super) enum Glance {
    Decided(Option<Arc<User>>),
    NeedsHashing(Attempt),
}

/// The one kind of login by which credentials are judged.
enum Claim<'a> {
    Nkey { key: &'a str, signature: &'a str },
    Password { name: &'a str, password: &'a str },
    Token(&'a str),
}

impl Users {
    /// Fetches the secrets of a valid configuration, and refuses one that is open by mistake.
    pub fn load(config: &Config) -> Result<Self, ConfigError> {
        Self::load_salted(config, super::pass::random())
    }

    /// With the `salt` of an earlier broker, its [`Login`]s can be recognised.
    pub fn load_salted(config: &Config, salt: [u8; 16]) -> Result<Self, ConfigError> {
        Self { salt, ..Self::default() }.followed_by(config)
    }

    pub(super) fn login_of(&self, user: &User) -> Option<Login> {
        self.by_name.get(&*user.name).filter(|_| !user.is_revoked()).map(Record::login)
    }

    pub(super) fn recognise(&self, login: &Login) -> Option<Arc<User>> {
        let record = self.by_name.get(&login.name).filter(|record| record.login() == *login)?;
        Some(Arc::clone(&record.user))
    }

    /// The same, where a user whose login has not changed goes on as the one that it was.
    pub(super) fn followed_by(&self, config: &Config) -> Result<Self, ConfigError> {
        check_exposure(config).map_err(ConfigError::new)?;
        check_monitoring(config).map_err(ConfigError::new)?;
        let mut users = Self { salt: self.salt, ..Self::default() };
        let mut tokens = HashSet::new();
        for entry in &config.users {
            let secret = entry.password.as_ref().or(entry.token.as_ref()).map(Secret::reveal);
            let secret = secret.transpose().map_err(|flaw| entry.error(&flaw))?;
            let fingerprint = secret.as_ref().map(|it| Fingerprint::of(it, &self.salt));
            let user = match self.by_name.get(&entry.name) {
                Some(earlier) if earlier.login() == Login::of(entry, fingerprint) => {
                    Arc::clone(&earlier.user)
                }
                _ => {
                    let verifier = secret.as_ref().map(|it| Verifier::new(it, &self.salt));
                    let verifier = verifier.transpose().map_err(|flaw| entry.error(flaw))?;
                    User::new(entry, verifier.unwrap_or_default())
                }
            };
            let record =
                Record { user: Arc::clone(&user), entry: entry.clone(), secret: fingerprint };
            users.by_name.insert(entry.name.clone(), record);
            if entry.password.is_some() {
                users.password_cost = users.password_cost.max(user.verifier.cost());
                users.passwords.insert(entry.name.clone(), user);
            } else if let Some(token) = secret {
                if !tokens.insert(token) {
                    return Err(entry.error("another user has that token"));
                }
                users.tokens.push(user);
            } else if let Some(nkey) = &entry.nkey {
                let key = KeyPair::from_public_key(nkey).expect("the configuration is valid");
                users.nkeys.insert(nkey.clone(), (key, user));
            } else if let Some(name) = &entry.certificate {
                if !config.tls.as_ref().is_some_and(|tls| tls.verify) {
                    return Err(
                        entry.error("a certificate needs TLS with verify = true, or --tlsverify")
                    );
                }
                users.certificates.insert(holder(name), user);
            }
        }
        if users.tokens.iter().filter_map(|user| user.verifier.cost()).count() > MAX_HASHED_TOKENS {
            return Err(ConfigError::new(format!(
                "more than {MAX_HASHED_TOKENS} tokens are hashed, and a login would have to try them \
                 all; give these users passwords or NKeys"
            )));
        }
        Ok(users)
    }

    /// Gives the users that `next` carries on their new rights, and revokes the others. Says whether
    /// that changed any.
    pub(super) fn give_way_to(&self, next: &Self, edition: Edition) -> bool {
        let mut has_changed = false;
        for (name, Record { user, entry, .. }) in &self.by_name {
            let kept = next.by_name.get(name).filter(|kept| Arc::ptr_eq(&kept.user, user));
            let kept = kept.map(|kept| &kept.entry);
            if kept != Some(entry) {
                user.follow(kept, edition);
                has_changed = true;
            }
        }
        has_changed
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// The user for the first of a verified certificate's `names` that has one.
    pub(super) fn certified(&self, names: &[String]) -> Option<Arc<User>> {
        names.iter().find_map(|name| self.certificates.get(&holder(name))).cloned()
    }

    pub(super) fn has_nkeys(&self) -> bool {
        !self.nkeys.is_empty()
    }

    /// Either way, an unknown user takes as long as a wrong secret. `nonce` is what the client was
    /// given to sign, if anything.
    pub(super) fn glance(&self, credentials: &Credentials, nonce: Option<&str>) -> Glance {
        match self.claim(credentials) {
            None => Glance::Decided(None),
            Some(Claim::Nkey { key, signature }) => {
                Glance::Decided(nonce.and_then(|nonce| self.signer(key, signature, nonce)))
            }
            Some(Claim::Password { name, password }) => {
                let (given, named) =
                    (Fingerprint::of(password, &self.salt), self.passwords.get(name));
                match (named.filter(|user| user.verifier.recognises(given)), self.password_cost) {
                    (None, Some(cost)) => Glance::NeedsHashing(
                        Attempt::new(Some(name), password, given, named).padded_to(cost),
                    ),
                    (user, _) => Glance::Decided(user.cloned()),
                }
            }
            Some(Claim::Token(token)) => {
                let given = Fingerprint::of(token, &self.salt);
                match self.tokens.iter().find(|user| user.verifier.recognises(given)) {
                    None if self.tokens.iter().any(|user| user.verifier.cost().is_some()) => {
                        Glance::NeedsHashing(Attempt::new(None, token, given, &self.tokens))
                    }
                    user => Glance::Decided(user.cloned()),
                }
            }
        }
    }

    fn signer(&self, key: &str, signature: &str, nonce: &str) -> Option<Arc<User>> {
        let entry = self.nkeys.get(key);
        let (key, _) = entry.or(self.nkeys.values().next())?;
        key.verify(nonce.as_bytes(), &decode(signature)?).ok()?;
        entry.map(|(_, user)| Arc::clone(user))
    }

    fn claim<'a>(&self, credentials: &'a Credentials) -> Option<Claim<'a>> {
        match credentials {
            Credentials { nkey: Some(key), sig: Some(signature), .. } if self.has_nkeys() => {
                Some(Claim::Nkey { key, signature })
            }
            Credentials { user: Some(name), pass: Some(password), .. } => {
                Some(Claim::Password { name, password })
            }
            Credentials { auth_token, .. } => auth_token.as_deref().map(Claim::Token),
        }
    }
}

/// A client certificate is a login that the monitoring port cannot ask for.
fn check_monitoring(config: &Config) -> Result<(), String> {
    let needs_certificates = config.tls.as_ref().is_some_and(|tls| tls.verify);
    let is_open = config.http_port.is_some() && config.users.is_empty();
    if needs_certificates && is_open && config.http_host.is_none() {
        return Err(
            "clients need a certificate, but the monitoring port would need no login; add \
                    a [[user]], or open it to this machine alone with http_host = \"127.0.0.1\""
                .to_owned(),
        );
    }
    Ok(())
}

fn check_exposure(config: &Config) -> Result<(), String> {
    let websocket = config.websocket.as_ref().and_then(|websocket| websocket.host);
    let exposed =
        websocket.into_iter().chain([config.host]).find(|host| !host.to_canonical().is_loopback());
    match (config.users.is_empty(), config.allow_anonymous, exposed) {
        (true, false, Some(host)) => Err(format!(
            "host {host} is not a loopback address, and no login is needed; add a [[user]], \
             --user and --pass, or --auth, or else let anybody in with --allow-anonymous"
        )),
        (false, true, _) => Err("anonymous access is allowed, but there are users too, and then \
                              every client must log in; leave out one or the other"
            .to_owned()),
        _ => Ok(()),
    }
}

/// Clients write a signature in either alphabet of Base64, padded or not.
fn decode(signature: &str) -> Option<Vec<u8>> {
    let url_safe = signature.trim_end_matches('=').replace('+', "-").replace('/', "_");
    BASE64URL_NOPAD.decode(url_safe.as_bytes()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(tokens: usize, version: &str) -> Result<Users, String> {
        let user = |index: usize| {
            let hash = format!("${version}$04${index:a>53}");
            let token = Some(Secret::Text(hash));
            UserConfig { name: index.to_string(), token, ..UserConfig::default() }
        };
        let config = Config { users: (0..tokens).map(user).collect(), ..Config::default() };
        Users::load(&config).map_err(|error| error.to_string())
    }

    #[test]
    fn hashes_that_could_not_be_matched_are_refused() {
        assert!(load(MAX_HASHED_TOKENS, "2b").is_ok());
        assert!(
            load(MAX_HASHED_TOKENS + 1, "2b").is_err_and(|it| it.contains("passwords or NKeys"))
        );
        assert!(load(1, "2x").is_err_and(|it| it.contains("hash the secret again")));
    }
}
