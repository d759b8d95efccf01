//! How each kind of value is spelled in a file, and what to say when it is spelled otherwise.

use std::fmt;
use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use toml::Value;

use super::{TopicConfig, WhenSlow};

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

pub(super) fn port<'de, D: Deserializer<'de>>(input: D) -> Result<u16, D::Error> {
    scalar(input, "a port up to 65535, or -1 for any free one", |value| {
        parse_port(value.as_integer()?)
    })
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

pub(super) fn size<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    scalar(input, r#"a size such as "64MiB", or a whole number of bytes"#, |value| match value {
        Value::String(text) => text.parse::<ByteSize>().ok()?.as_u64().try_into().ok(),
        _ => integer(value),
    })
}

pub(super) fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    scalar(input, r#"a duration such as "500ms", "10s" or "2m""#, |value| {
        humantime::parse_duration(value.as_str()?).ok()
    })
}

pub(super) fn share<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    scalar(input, "a percentage as a plain number, such as 20 or 0.5", |value| match *value {
        Value::Integer(percent) => Some(percent as f64),
        _ => value.as_float(),
    })
}

pub(super) fn when_slow<'de, D: Deserializer<'de>>(input: D) -> Result<WhenSlow, D::Error> {
    scalar(input, r#""auto", "wait", "disconnect" or "drop-oldest""#, |value| {
        match value.as_str()? {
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

pub(super) fn patterns<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    input.deserialize_seq(List(r#"a list of patterns such as ["orders.>"]"#, PhantomData))
}

fn integer<T: TryFrom<i64>>(value: &Value) -> Option<T> {
    value.as_integer()?.try_into().ok()
}

fn scalar<'de, D: Deserializer<'de>, T>(
    input: D,
    expected: &str,
    read: impl FnOnce(&Value) -> Option<T>,
) -> Result<T, D::Error> {
    let value = Value::deserialize(input)?;
    read(&value).ok_or_else(|| match &value {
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
