//! The options of `tempo serve` that say who may connect.

use clap::Args;
use tempo_broker::{Config, Secret, UserConfig};

/// The name in the log of whoever gives the token of `--auth`.
const TOKEN_USER: &str = "token";

/// A login given here is an administrator's, and is added to those of the file.
#[derive(Args)]
pub struct Access {
    /// Require a login, and add an administrator of this name
    #[arg(long, value_name = "NAME", env = "TEMPO_USER", requires = "pass")]
    user: Option<String>,

    /// That user's password, or its bcrypt hash
    #[arg(long, value_name = "PASSWORD", env = "TEMPO_PASS", requires = "user")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    pass: Option<String>,

    /// Require a login, and add an administrator with this token, or its bcrypt hash
    #[arg(long, value_name = "TOKEN", env = "TEMPO_AUTH")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    auth: Option<String>,

    /// Listen beyond loopback although clients need no login
    #[arg(long)]
    allow_anonymous: bool,
}

impl Access {
    pub fn apply(&self, config: &mut Config) {
        let admin =
            |name: &str| UserConfig { name: name.into(), admin: true, ..Default::default() };
        if let Some(name) = &self.user {
            let password = self.pass.as_deref().map(Secret::from);
            config.users.push(UserConfig { password, ..admin(name) });
        }
        if let Some(token) = self.auth.as_deref() {
            config.users.push(UserConfig { token: Some(token.into()), ..admin(TOKEN_USER) });
        }
        config.allow_anonymous |= self.allow_anonymous;
    }
}
