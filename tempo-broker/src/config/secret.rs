//! Passwords and tokens, and where they are kept.

use std::path::PathBuf;
use std::{env, fmt, fs};

use serde::de::{Deserialize, Deserializer, Error};
use toml::Value;

/// A password or a token, in the clear or as a bcrypt hash. `Debug` does not show it.
#[derive(Clone, PartialEq, Eq)]
pub enum Secret {
    /// The secret itself.
    Text(String),
    /// The name of an environment variable that holds it.
    Env(String),
    /// A file that holds it. A byte-order mark and line ends after it are no part of it.
    File(PathBuf),
}

impl Secret {
    /// Fetches the secret.
    ///
    /// # Errors
    ///
    /// It is missing or empty. The words say where it was looked for, and hold none of it.
    pub fn reveal(&self) -> Result<String, String> {
        let text = match self {
            Self::Text(text) => text.clone(),
            // The error would quote a value that is not UTF-8.
            Self::Env(name) => env::var(name).map_err(|_| format!("{self:?} is not set"))?,
            Self::File(path) => fs::read_to_string(path)
                .map_err(|cause| format!("cannot read {self:?}: {cause}"))?
                .trim_start_matches('\u{feff}')
                .trim_end_matches(['\r', '\n'])
                .to_owned(),
        };
        if text.is_empty() { Err(format!("{self:?} is empty")) } else { Ok(text) }
    }

    fn from_value(value: &Value) -> Option<Self> {
        if let Some(text) = value.as_str() {
            return Some(text.into());
        }
        let (key, place) = value.as_table().filter(|table| table.len() == 1)?.iter().next()?;
        match key.as_str() {
            "env" => Some(Self::Env(place.as_str()?.into())),
            "file" => Some(Self::File(place.as_str()?.into())),
            _ => None,
        }
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(_) => f.write_str("the secret"),
            Self::Env(name) => write!(f, "the environment variable {name:?}"),
            Self::File(path) => write!(f, "the file {path:?}"),
        }
    }
}

impl<'de> Deserialize<'de> for Secret {
    /// Unlike the errors for other values, this one does not say what it found.
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Value::deserialize(input).ok().as_ref().and_then(Self::from_value).ok_or_else(|| {
            Error::custom(r#"expected a string, { env = "NAME" } or { file = "PATH" }"#)
        })
    }
}
