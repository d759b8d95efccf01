//! Who may log in, and what each may do.

use std::collections::HashSet;
use std::time::Duration;

use nkeys::{KeyPair, KeyPairType};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use super::rules::{Place, Verdict};
use super::{ConfigError, Secret, values};
use crate::subject;

/// A login and its rights. It has exactly one of `password`, `token`, `nkey` and `certificate`.
///
/// ```
/// use tempo_broker::{Config, Secret, UserConfig};
///
/// let password = Some(Secret::Env("BILLING_PASSWORD".into()));
/// let billing = UserConfig { name: "billing".into(), password, ..UserConfig::default() };
/// Config { users: vec![billing], ..Config::default() }.validate()?;
/// # Ok::<(), tempo_broker::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[user]] table")]
pub struct UserConfig {
    /// Its name in the log, which a client gives with the password.
    pub name: String,
    /// The password that goes with the name.
    pub password: Option<Secret>,
    /// A token, which a client gives without a name.
    pub token: Option<Secret>,
    /// The public half of a user NKey.
    pub nkey: Option<String>,
    /// A DNS name or a URI. A client whose [verified](crate::TlsConfig::verify) certificate has it
    /// among its alternative names is this user.
    pub certificate: Option<String>,
    /// Whether it may change the broker through `$TEMPO.>`.
    #[serde(default)]
    pub admin: bool,
    /// Whether it may read the [monitoring port](crate::Config::http_port), as administrators may.
    #[serde(default)]
    pub monitor: bool,
    /// The subjects to which it may publish.
    #[serde(default)]
    pub publish: Permission,
    /// The subjects that it may hear. A pattern may be followed by a space and a queue group.
    #[serde(default)]
    pub subscribe: Permission,
    /// Lets it answer the requests of other users. It may then publish nothing else but what
    /// `publish.allow` lists.
    #[serde(default, deserialize_with = "responses")]
    pub allow_responses: Option<Responses>,
}

/// The subjects that a user may use. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `allow` and `deny` lists")]
pub struct Permission {
    /// Only these patterns, if there is a list.
    pub allow: Option<Vec<String>>,
    /// Never these, whatever is allowed.
    #[serde(deserialize_with = "values::patterns")]
    pub deny: Vec<String>,
}

/// How far a user may answer each request. The defaults are nats-server's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "true, or a table with `max` and `expires`")]
pub struct Responses {
    /// The messages that it may send to the reply subject. Default: 1.
    #[serde(deserialize_with = "values::count")]
    pub max: u32,
    /// For how long after the request was routed. Default: 2 minutes.
    #[serde(deserialize_with = "values::duration")]
    pub expires: Duration,
}

impl Default for Responses {
    fn default() -> Self {
        Self { max: 1, expires: Duration::from_secs(120) }
    }
}

fn responses<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Responses>, D::Error> {
    match Value::deserialize(input)? {
        Value::Boolean(allowed) => Ok(allowed.then(Responses::default)),
        table => table.try_into().map(Some).map_err(|error| Error::custom(error.message())),
    }
}

/// Reports the first mistake in `users` that shows without fetching their secrets.
pub(super) fn check(users: &[UserConfig], line_of: &dyn Fn(Place) -> Option<usize>) -> Verdict {
    let (mut names, mut nkeys, mut holders) = (HashSet::new(), HashSet::new(), HashSet::new());
    for (index, user) in users.iter().enumerate() {
        let flaw = if !names.insert(&user.name) {
            Some(("name", "another user has that name".to_owned()))
        } else if user.nkey.as_ref().is_some_and(|nkey| !nkeys.insert(nkey)) {
            Some(("nkey", "another user has that nkey".to_owned()))
        } else if user.certificate.as_deref().is_some_and(|name| !holders.insert(holder(name))) {
            Some(("certificate", "another user has that certificate".to_owned()))
        } else {
            user.login_flaw().map(|(key, flaw)| (key, flaw.to_owned())).or(user.rights_flaw())
        };
        if let Some((key, flaw)) = flaw {
            return Err(ConfigError {
                line: line_of(Place::User(index, key)),
                ..user.error(&flaw)
            });
        }
    }
    Ok(())
}

/// A certificate's name as it is compared. Letter case counts in a URI, but not in a DNS name.
pub(crate) fn holder(name: &str) -> String {
    if name.contains(':') { name.to_owned() } else { name.to_ascii_lowercase() }
}

impl UserConfig {
    pub(crate) fn error(&self, flaw: &str) -> ConfigError {
        ConfigError::new(format!("user {:?}: {flaw}", self.name))
    }

    fn login_flaw(&self) -> Option<(&'static str, &'static str)> {
        let is_users_key = |text: &str| {
            KeyPair::from_public_key(text).is_ok_and(|key| key.key_pair_type() == KeyPairType::User)
        };
        let is_no_name =
            |name: &str| name.is_empty() || (!name.contains(':') && name.contains(['=', '@', ' ']));
        match (&self.password, &self.token, &self.nkey, &self.certificate) {
            _ if self.name.is_empty() => Some(("name", "its name is empty")),
            // Not quoted, since the usual mistake is to give the seed.
            (None, None, Some(nkey), None) if !is_users_key(nkey) => {
                Some(("nkey", "nkey must be a user's public key: a U and 55 more characters"))
            }
            (None, None, None, Some(name)) if is_no_name(name) => Some((
                "certificate",
                "certificate must be a DNS name or a URI among its alternative names",
            )),
            (Some(_), None, None, None)
            | (None, Some(_), None, None)
            | (None, None, Some(_), None)
            | (None, None, None, Some(_)) => None,
            _ => Some(("name", "it needs exactly one of password, token, nkey and certificate")),
        }
    }

    fn rights_flaw(&self) -> Option<(&'static str, String)> {
        for (key, permission) in [("publish", &self.publish), ("subscribe", &self.subscribe)] {
            for rule in permission.allow.iter().flatten().chain(&permission.deny) {
                let mut parts = rule.splitn(if key == "subscribe" { 2 } else { 1 }, ' ');
                if let Some(flaw) = parts.find_map(|part| subject::pattern_flaw(part.as_bytes())) {
                    return Some((key, format!("{rule:?} in {key} is not a pattern: {flaw}")));
                }
            }
        }
        let Responses { max, expires } = self.allow_responses?;
        if self.publish.deny.iter().any(|rule| rule == ">") {
            let flaw = "\">\" in publish.deny would forbid its answers too; leave it out, since \
                        allow_responses already allows nothing else but publish.allow";
            return Some(("publish", flaw.to_owned()));
        }
        (max == 0 || !super::rules::WAITS.contains(&expires)).then(|| {
            let flaw = "allow_responses needs a max of 1 or more, and expires from 1ms to 24h";
            ("allow_responses", flaw.to_owned())
        })
    }
}
