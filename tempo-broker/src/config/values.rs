//! How each kind of value is spelled in TOML or JSON, and what to say when it is spelled otherwise.

use std::fmt;
use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use toml::Value;

use super::{TopicConfig, UserConfig, WhenSlow};

/// Reads a [host](super::Config::host) as people write it: an IP address or `localhost`.
pub fn parse_host(text: &str) -> Option<IpAddr> {
    match text {
        "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        _ => text.parse().ok(),
    }
}

/// Reads a [port](super::Config::port) as nats-server's users write it: -1 is any free one.
pub fn parse_port(number: i64) -> Option<u16> {
    match number {
        -1 => Some(0),
        _ => number.try_into().ok(),
    }
}

pub(super) fn host<'de, D: Deserializer<'de>>(input: D) -> Result<IpAddr, D::Error> {
    scalar(input, r#"an IP address or "localhost""#, |value| parse_host(value.as_str()?))
}

pub(super) fn optional_host<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<IpAddr>, D::Error> {
    host(input).map(Some)
}

pub(super) fn port<'de, D: Deserializer<'de>>(input: D) -> Result<u16, D::Error> {
    scalar(input, "a port up to 65535, or -1 for any free one", |value| {
        parse_port(value.as_integer()?)
    })
}

pub(super) fn optional_port<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u16>, D::Error> {
    port(input).map(Some)
}

pub(super) fn workers<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<NonZeroUsize>, D::Error> {
    scalar(input, "1 or more workers (leave the key out for one per core)", |value| {
        NonZeroUsize::new(integer(value)?).map(Some)
    })
}

pub(super) fn count<'de, D: Deserializer<'de>, T: TryFrom<i64>>(input: D) -> Result<T, D::Error> {
    scalar(input, "a positive whole number such as 100", integer)
}

pub(super) fn optional_count<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<usize>, D::Error> {
    count(input).map(Some)
}

pub(super) fn peers<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    optional(input, "a number of subscribers or publishers, such as 4", integer)
}

const SIZE: &str = r#"a size such as "64MiB", or a whole number of bytes"#;

pub(super) fn size<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    scalar(input, SIZE, byte_count)
}

pub(super) fn bytes<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    optional(input, SIZE, byte_count)
}

pub(super) fn bandwidth<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    optional(input, r#"a bandwidth in bytes or bits, such as "125MB/s" or "1Gbit/s""#, |value| {
        let Some(text) = value.as_str() else { return integer(value) };
        let amount = text.strip_suffix("/s").unwrap_or(text);
        match amount.strip_suffix("bit").or_else(|| amount.strip_suffix("bps")) {
            Some(bits) => Some(parse_size(bits)? / 8),
            // People write "1Gb" for bits and for bytes.
            None if amount.ends_with('b') => None,
            None => parse_size(amount),
        }
    })
}

pub(super) fn folder<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
    optional(input, r#"a folder such as "/var/lib/tempo" (`~` is not expanded)"#, |value| {
        value.as_str().filter(|path| !path.is_empty() && !path.starts_with('~')).map(Into::into)
    })
}

pub(super) fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    scalar(input, r#"a duration such as "500ms", "10s" or "2m""#, |value| {
        humantime::parse_duration(value.as_str()?).ok()
    })
}

pub(super) fn share<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    optional(input, "a percentage as a plain number, such as 20 or 0.5", number)
}

pub(super) fn rate<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    optional(input, "messages a second as a plain number, such as 200000", number)
}

pub(super) fn when_slow<'de, D: Deserializer<'de>>(input: D) -> Result<WhenSlow, D::Error> {
    scalar(input, r#""auto", "wait", "disconnect" or "drop-oldest""#, |value| {
        match &*value.as_str()?.to_lowercase().replace('_', "-") {
            "auto" => Some(WhenSlow::Auto),
            "wait" => Some(WhenSlow::Wait),
            "disconnect" => Some(WhenSlow::Disconnect),
            "drop-oldest" => Some(WhenSlow::DropOldest),
            _ => None,
        }
    })
}

pub(super) fn topics<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<TopicConfig>, D::Error> {
    input.deserialize_seq(List("[[topic]] tables, with two pairs of brackets", PhantomData))
}

pub(super) fn users<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<UserConfig>, D::Error> {
    input.deserialize_seq(List("[[user]] tables, with two pairs of brackets", PhantomData))
}

pub(super) fn patterns<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    input.deserialize_seq(List(r#"a list of patterns such as ["orders.>"]"#, PhantomData))
}

fn parse_size(text: &str) -> Option<u64> {
    Some(text.trim().parse::<ByteSize>().ok()?.as_u64())
}

fn byte_count(value: &Value) -> Option<usize> {
    match value {
        Value::String(text) => parse_size(text)?.try_into().ok(),
        _ => integer(value),
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_float().or_else(|| Some(value.as_integer()? as f64))
}

/// Some languages write every number in JSON with a fraction, as in `256.0`.
fn integer<T: TryFrom<i64>>(value: &Value) -> Option<T> {
    let whole = value.as_float().filter(|number| number.fract() == 0.0).map(|number| number as i64);
    value.as_integer().or(whole)?.try_into().ok()
}

fn scalar<'de, D: Deserializer<'de>, T>(
    input: D,
    expected: &str,
    read: impl FnOnce(&Value) -> Option<T>,
) -> Result<T, D::Error> {
    optional(input, expected, read)?
        .ok_or_else(|| Error::custom(format!("expected {expected}, found null")))
}

/// JSON's `null` means the same as leaving the key out.
fn optional<'de, D: Deserializer<'de>, T>(
    input: D,
    expected: &str,
    read: impl FnOnce(&Value) -> Option<T>,
) -> Result<Option<T>, D::Error> {
    let Some(value) = Option::<Value>::deserialize(input)? else { return Ok(None) };
    read(&value).map(Some).ok_or_else(|| match &value {
        // TOML would print a string with line breaks in it over several lines.
        Value::String(text) => {
            Error::custom(format!("expected {expected}, found the string {text:?}"))
        }
        _ => Error::custom(format!("expected {expected}, found {value}")),
    })
}

/// Reads a `Vec<T>`, with a better description of it than serde's "a sequence".
struct List<T>(&'static str, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items))
    }
}
