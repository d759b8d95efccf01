//! The users of one configuration, and which of them some credentials prove.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use data_encoding::BASE64URL_NOPAD;
use nkeys::KeyPair;

use super::permissions::Permissions;
use super::verifier::{self, Fingerprint, Verifier};
use crate::config::{Config, ConfigError, Secret, UserConfig, holder};
use crate::protocol::Credentials;

pub(crate) struct User {
    pub name: Box<str>,
    pub is_admin: bool,
    pub(super) permissions: Permissions,
    /// Set once a reload has removed or changed it. Its connections are woken afterwards.
    is_revoked: AtomicBool,
}

impl User {
    pub fn is_revoked(&self) -> bool {
        self.is_revoked.load(SeqCst)
    }
}

#[derive(Default)]
pub(crate) struct Users {
    passwords: HashMap<String, (Verifier, Arc<User>)>,
    tokens: Vec<(Verifier, Arc<User>)>,
    nkeys: HashMap<String, (KeyPair, Arc<User>)>,
    certificates: HashMap<String, Arc<User>>,
    /// By name, each with its entry and a digest of its secret, by which a reload tells a change.
    all: HashMap<String, (Definition, Arc<User>)>,
    salt: [u8; 16],
    /// The highest bcrypt cost of any password.
    password_cost: Option<u32>,
    pub(super) screens_deliveries: bool,
}

type Definition = (UserConfig, Option<Fingerprint>);

/// What can be said of credentials in a microsecond or so.
pub(super) enum Glance {
    Decided(Option<Arc<User>>),
    NeedsHashing,
    NeedsSignatureCheck,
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
        Self { salt: super::pass::random(), ..Self::default() }.followed_by(config)
    }

    /// The same, where a user that has not changed goes on as the one that it was.
    pub(super) fn followed_by(&self, config: &Config) -> Result<Self, ConfigError> {
        check_exposure(config).map_err(ConfigError::new)?;
        check_monitoring(config).map_err(ConfigError::new)?;
        let mut users = Self { salt: self.salt, ..Self::default() };
        let mut tokens = HashSet::new();
        for entry in &config.users {
            let permissions = Permissions::new(entry);
            users.screens_deliveries |= permissions.screens_deliveries();
            let secret = entry.password.as_ref().or(entry.token.as_ref()).map(Secret::reveal);
            let secret = secret.transpose().map_err(|flaw| entry.error(&flaw))?;
            let definition =
                (entry.clone(), secret.as_ref().map(|it| Fingerprint::of(it, &self.salt)));
            let user = match self.all.get(&entry.name) {
                Some((earlier, user)) if *earlier == definition => Arc::clone(user),
                _ => {
                    let (name, is_admin) = (entry.name.as_str().into(), entry.admin);
                    Arc::new(User { name, is_admin, permissions, is_revoked: false.into() })
                }
            };
            users.all.insert(entry.name.clone(), (definition, Arc::clone(&user)));
            let verifier =
                |text| Verifier::new(text, &users.salt).map_err(|flaw| entry.error(&flaw));
            if let Some(password) = entry.password.as_ref().and(secret.clone()) {
                let verifier = verifier(password)?;
                users.password_cost = users.password_cost.max(verifier.cost());
                users.passwords.insert(entry.name.clone(), (verifier, user));
            } else if let Some(token) = secret {
                if !tokens.insert(token.clone()) {
                    return Err(entry.error("another user has that token"));
                }
                users.tokens.push((verifier(token)?, user));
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
        Ok(users)
    }

    /// Revokes the users that `next` does not carry on. Says whether there were any.
    pub(super) fn give_way_to(&self, next: &Self) -> bool {
        let is_kept =
            |name, user| next.all.get(name).is_some_and(|kept| Arc::ptr_eq(&kept.1, user));
        let gone = self.all.iter().filter(|(name, (_, user))| !is_kept(*name, user));
        gone.map(|(_, (_, user))| user.is_revoked.store(true, SeqCst)).count() > 0
    }

    pub(super) fn is_empty(&self) -> bool {
        self.passwords.is_empty()
            && self.tokens.is_empty()
            && self.nkeys.is_empty()
            && self.certificates.is_empty()
    }

    /// The user for the first of a verified certificate's `names` that has one.
    pub(super) fn certified(&self, names: &[String]) -> Option<Arc<User>> {
        names.iter().find_map(|name| self.certificates.get(&holder(name))).cloned()
    }

    pub(super) fn has_nkeys(&self) -> bool {
        !self.nkeys.is_empty()
    }

    pub(super) fn glance(&self, credentials: &Credentials) -> Glance {
        let (recognised, has_hashes) = match self.claim(credentials) {
            None => (None, false),
            Some(Claim::Nkey { .. }) => return Glance::NeedsSignatureCheck,
            Some(Claim::Password { name, password }) => {
                let given = Fingerprint::of(password, &self.salt);
                let entry = self.passwords.get(name).filter(|entry| entry.0.recognises(given));
                (entry, self.password_cost.is_some())
            }
            Some(Claim::Token(token)) => {
                let given = Fingerprint::of(token, &self.salt);
                let entry = self.tokens.iter().find(|entry| entry.0.recognises(given));
                (entry, self.tokens.iter().any(|entry| entry.0.cost().is_some()))
            }
        };
        match recognised {
            None if has_hashes => Glance::NeedsHashing,
            entry => Glance::Decided(entry.map(|(_, user)| Arc::clone(user))),
        }
    }

    /// Decides, however long that takes. It is as long for an unknown user as for a wrong secret.
    pub(super) fn examine(&self, credentials: &Credentials, nonce: &str) -> Option<Arc<User>> {
        // The hash may have been matched while these waited.
        if let Glance::Decided(user) = self.glance(credentials) {
            return user;
        }
        let user = match self.claim(credentials)? {
            Claim::Nkey { key, signature } => {
                let entry = self.nkeys.get(key);
                let (key, _) = entry.or(self.nkeys.values().next())?;
                let is_signed = key.verify(nonce.as_bytes(), &decode(signature)?).is_ok();
                &entry.filter(|_| is_signed)?.1
            }
            Claim::Password { name, password } => {
                let given = Fingerprint::of(password, &self.salt);
                match self.passwords.get(name) {
                    Some((verifier, user)) if verifier.learns(password, given) => user,
                    entry => {
                        verifier::pad(entry.and_then(|entry| entry.0.cost()), self.password_cost?);
                        return None;
                    }
                }
            }
            Claim::Token(token) => {
                let given = Fingerprint::of(token, &self.salt);
                &self.tokens.iter().find(|entry| entry.0.learns(token, given))?.1
            }
        };
        Some(Arc::clone(user))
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
