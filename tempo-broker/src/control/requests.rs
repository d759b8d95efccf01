//! Reads the JSON of a request on `$TEMPO.topic.*`, and writes that of its answer.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempo_admission::{Reason, Refusal};

use super::answers::{Page, Verdict, abridge};
use super::roster::Roster;
use super::steward::Steward;
use crate::config::TopicConfig;
use crate::subject;
use crate::system::Request;

/// However large a message may be, a page is no larger than this, which every client accepts.
const MAX_PAGE_BYTES: usize = 1 << 20;
/// More than what a page holds besides its topics.
const PAGE_OVERHEAD: usize = 128;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a topic's name, as in {"name": "orders"}"#)]
struct Remove {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = r#"nothing, or a name to go on from: {"after": "orders"}"#
)]
struct List {
    after: Option<String>,
}

pub(super) fn answer(steward: &mut Steward, request: &Request, max_payload: usize) -> Vec<u8> {
    let body = request.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&request.body);
    let answer = match subject::tokens(&request.subject).last().unwrap_or_default() {
        b"add" => parse(body).map(|topic| json(&steward.add(topic))),
        b"check" => parse(body).map(|topic| json(&steward.check(&topic))),
        b"remove" => name(body).map(|name| json(&steward.remove(&name))),
        b"list" => {
            parse_or_default(body).map(|list| json(&page(steward.roster(), &list, max_payload)))
        }
        _ => Err("there is no such request; there are add, check, remove and list".to_owned()),
    };
    answer.unwrap_or_else(|flaw| {
        json(&Verdict::from(Refusal { reason: Reason::Invalid { flaw }, max_rate: None }))
    })
}

/// The body that added a topic removes it too.
fn name(body: &[u8]) -> Result<String, String> {
    let whole = parse(body).map(|topic: TopicConfig| topic.name);
    whole.or_else(|_| parse(body).map(|Remove { name }| name))
}

pub(super) fn parse_or_default<T: DeserializeOwned + Default>(body: &[u8]) -> Result<T, String> {
    if body.trim_ascii().is_empty() { Ok(T::default()) } else { parse(body) }
}

/// Pages go by name, so that a topic which stays is listed once whatever else comes and goes.
fn page(roster: &Roster, list: &List, max_payload: usize) -> Page {
    let mut entries: Vec<_> = roster.entries().collect();
    let total = entries.len();
    entries.retain(|entry| Some(&entry.topic.name) > list.after.as_ref());
    entries.sort_unstable_by_key(|entry| &entry.topic.name);

    let (mut topics, mut bytes) = (Vec::new(), PAGE_OVERHEAD);
    for status in entries.iter().map(|entry| entry.status()) {
        bytes += json(&status).len() + ",".len();
        if bytes > max_payload.min(MAX_PAGE_BYTES) && !topics.is_empty() {
            break;
        }
        topics.push(status);
    }
    let more = topics.len() < entries.len();
    Page { topics, total, unreserved_share: roster.unreserved_share(), more }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    serde_json::from_slice(body).map_err(|error| match error.is_data() {
        true => abridge(&error.to_string()),
        false => format!("the request is not JSON: {error}"),
    })
}

pub(super) fn json(answer: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(answer).expect("an answer has only text keys")
}
