//! Parses a configuration file, and finds the line that a setting is on.

use toml::de::DeTable;

use super::rules::Place;
use super::{Config, ConfigError};

pub(super) fn parse(text: &str) -> Result<Config, ConfigError> {
    toml::from_str(text).map_err(|error| ConfigError {
        line: error.span().map(|span| line_at(text, span.start)),
        message: error.message().to_owned(),
    })
}

/// The line on which `text` sets `place`, if it does.
///
/// This parses the text again, which only a file with a mistake pays for. In return, [`Config`]
/// needs no twin that carries positions.
pub(super) fn line_of(text: &str, place: Place) -> Option<usize> {
    let file = DeTable::parse(text).ok()?.into_inner();
    let in_topic =
        |topic: usize, key: &str| file.get("topic")?.get_ref().get(topic)?.get_ref().get(key);
    let value = match place {
        Place::Top(key) => file.get(key),
        Place::Limit(key) => file.get("limits")?.get_ref().get(key),
        Place::In(table, key) => file.get(table)?.get_ref().get(key),
        Place::Topic(topic, key) => in_topic(topic, key),
        Place::User(user, key) => file.get("user")?.get_ref().get(user)?.get_ref().get(key),
        Place::Pattern(id) => in_topic(id.topic, "subjects")?.get_ref().get(id.index),
    };
    Some(line_at(text, value?.span().start))
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
