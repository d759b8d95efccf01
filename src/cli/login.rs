//! How a client command logs in.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use async_nats::{ConnectOptions, ServerAddr};
use clap::Args;
use data_encoding::BASE64URL_NOPAD;
use nkeys::KeyPair;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tempo_broker::Secret;

/// The variables are those of the `nats` command.
#[derive(Args)]
pub struct LoginOptions {
    /// Log in under this name
    #[arg(long, global = true, value_name = "NAME", env = "NATS_USER")]
    user: Option<String>,

    /// That user's password
    #[arg(long, visible_alias = "password", global = true, value_name = "PASSWORD")]
    #[arg(env = "NATS_PASSWORD", hide_env_values = true, allow_hyphen_values = true)]
    pass: Option<String>,

    /// Log in with this token
    #[arg(long, visible_alias = "token", global = true, value_name = "TOKEN")]
    #[arg(env = "NATS_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    auth: Option<String>,

    /// Log in with the NKey whose seed is in this file
    #[arg(long, global = true, value_name = "FILE", env = "NATS_NKEY", hide_env_values = true)]
    nkey: Option<PathBuf>,
}

pub enum Login {
    Anonymous,
    Password { user: String, password: String },
    Token(String),
    Nkey(Box<KeyPair>),
}

impl LoginOptions {
    /// The login that the options give, or else the one in the broker's URL.
    pub fn choose(&self, url: &ServerAddr) -> Result<Login> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let password = self.pass.clone().or(url.password().map(decode));
        Ok(match (&self.nkey, &self.auth, &self.user, url.username().map(decode)) {
            (Some(file), ..) => Login::Nkey(read_seed(file)?.into()),
            (_, Some(token), None, _) => Login::Token(token.clone()),
            (_, _, Some(user), _) => Login::Password {
                user: user.clone(),
                password: password.context("--user needs --pass, or NATS_PASSWORD")?,
            },
            (.., Some(first)) => match password {
                Some(password) => Login::Password { user: first, password },
                None => Login::Token(first),
            },
            _ => Login::Anonymous,
        })
    }
}

impl Login {
    /// For async-nats.
    pub fn options(self) -> Result<ConnectOptions> {
        Ok(match self {
            Self::Anonymous => ConnectOptions::new(),
            Self::Password { user, password } => {
                ConnectOptions::with_user_and_password(user, password)
            }
            Self::Token(token) => ConnectOptions::with_token(token),
            Self::Nkey(key) => ConnectOptions::with_nkey(key.seed()?),
        })
    }

    /// For a command that speaks the protocol itself.
    pub fn connect_line(&self, nonce: &str) -> Result<String> {
        let mut fields = json!({ "name": "tempo", "verbose": false, "headers": true });
        match self {
            Self::Anonymous => {}
            Self::Password { user, password } => {
                (fields["user"], fields["pass"]) = (json!(user), json!(password));
            }
            Self::Token(token) => fields["auth_token"] = json!(token),
            Self::Nkey(key) => {
                fields["nkey"] = json!(key.public_key());
                fields["sig"] = json!(BASE64URL_NOPAD.encode(&key.sign(nonce.as_bytes())?));
            }
        }
        Ok(format!("CONNECT {fields}\r\n"))
    }
}

/// The seed may stand among other lines, as `nk` and `nsc` write it.
fn read_seed(file: &Path) -> Result<KeyPair> {
    let is_seed = |text: &str| KeyPair::from_seed(text.trim()).ok();
    if file.to_str().and_then(is_seed).is_some() {
        return Err(anyhow!("--nkey takes a file that holds the seed, not the seed itself"));
    }
    let text = Secret::File(file.to_owned()).reveal().map_err(|flaw| anyhow!(flaw))?;
    text.lines().find_map(is_seed).with_context(|| format!("{file:?} holds no NKey seed"))
}
