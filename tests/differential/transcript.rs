//! What the clients heard, byte for byte, less what nats-server itself leaves to chance.

use std::{fmt, io};

use crate::script::{CLIENTS, SHARED_SID};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Line(Vec<u8>),
    Message(Message),
    /// The client had all the PONGs it was waiting for.
    Flushed,
    Closed,
}

/// Text fields are escaped, and joined by spaces they are the control line again.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message {
    verb: String,
    subject: String,
    sid: String,
    reply_and_sizes: String,
    headers: String,
    payload: String,
}

impl Event {
    /// The message that `line` announces. `read` is asked for its body and the closing CRLF.
    pub fn message(
        line: &[u8],
        read: impl FnOnce(usize) -> io::Result<Vec<u8>>,
    ) -> io::Result<Self> {
        let line = line.escape_ascii().to_string();
        let malformed = || io::Error::other(format!("malformed line {line}"));
        let [verb, subject, sid, rest] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return Err(malformed());
        };
        let mut sizes = rest.trim_end_matches("\\r\\n").rsplit(' ');
        let mut size =
            || sizes.next().and_then(|size| size.parse::<usize>().ok()).ok_or_else(malformed);
        let body = read(size()? + 2)?;
        let (headers, payload) = body.split_at(if verb == "HMSG" { size()? } else { 0 });
        Ok(Self::Message(Message {
            verb: verb.into(),
            subject: subject.into(),
            sid: sid.into(),
            reply_and_sizes: rest.into(),
            headers: headers.escape_ascii().to_string(),
            payload: payload.escape_ascii().to_string(),
        }))
    }
}

/// How much of the order of events on one connection is compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Exact,
    /// What Tempo promises when messages are in a reserved topic: they keep their order, but
    /// between two flushes they may pass the server's own answers, and be passed by them.
    WithinTopic,
}

#[derive(PartialEq, Eq)]
pub struct Transcript {
    clients: [Vec<Event>; CLIENTS],
    /// What each shared queue group got, sorted.
    groups: Vec<String>,
}

impl Transcript {
    pub fn new(mut clients: [Vec<Event>; CLIENTS], order: Order) -> Self {
        let mut groups = Vec::new();
        for events in &mut clients {
            drop_unprompted_lines(events);
            pool_group_deliveries(events, &mut groups);
            hide_the_sid_of_no_responders(events);
            if order == Order::WithinTopic {
                separate_messages_from_answers(events);
            }
            merge_repeated_complaints(events);
            sort_copies_of_each_message(events);
        }
        groups.sort();
        Self { clients, groups }
    }

    /// A few lines of each transcript, from the point at which they part.
    pub fn first_difference(&self, actual: &Self) -> String {
        let [expected, actual] = [self, actual].map(Self::to_string);
        let common =
            expected.lines().zip(actual.lines()).take_while(|(one, other)| one == other).count();
        let [expected, actual] = [expected, actual]
            .map(|text| text.lines().skip(common).take(5).collect::<Vec<_>>().join("\n"));
        format!("after {common} lines, expected\n{expected}\nbut heard\n{actual}")
    }
}

/// `INFO` holds the server's identity, and its `PING`s come by the clock.
fn drop_unprompted_lines(events: &mut Vec<Event>) {
    events.retain(|event| !matches!(event, Event::Line(line) if line.starts_with(b"INFO ") || line == b"PING\r\n"));
}

/// Any member of a group may be chosen, and with it whether the headers arrive.
fn pool_group_deliveries(events: &mut Vec<Event>, groups: &mut Vec<String>) {
    events.retain(|event| {
        let Event::Message(Message { sid, subject, payload, .. }) = event else {
            return true;
        };
        let Some((group, _)) =
            sid.strip_prefix(SHARED_SID).and_then(|member| member.split_once('-'))
        else {
            return true;
        };
        groups.push(format!("{group} {subject} {payload}"));
        false
    });
}

/// nats-server checks a pedantic client's subject a second time if the payload spans two reads.
fn merge_repeated_complaints(events: &mut Vec<Event>) {
    let complaint = Event::Line(b"-ERR 'Invalid Publish Subject'\r\n".into());
    events.dedup_by(|one, other| *one == complaint && *other == complaint);
}

/// The notice goes to any one of the requester's subscriptions that match the reply subject.
fn hide_the_sid_of_no_responders(events: &mut [Event]) {
    for event in events {
        if let Event::Message(message) = event
            && message.is_no_responders()
        {
            message.sid = "?".into();
        }
    }
}

fn separate_messages_from_answers(events: &mut [Event]) {
    for between_flushes in events.split_mut(|event| matches!(event, Event::Flushed | Event::Closed))
    {
        // The sort is stable, so events with the same key keep their order.
        between_flushes.sort_by_key(|event| match event {
            // A notice is in its request's topic, and a request to an invalid subject is in none.
            Event::Message(notice) if notice.is_no_responders() => (0, notice.headers.clone()),
            Event::Message(_) => (1, String::new()),
            Event::Line(line) if line == b"PONG\r\n" => (2, String::new()),
            _ => (3, String::new()),
        });
    }
}

/// A client's subscriptions that match the same message get it in any order.
fn sort_copies_of_each_message(events: &mut [Event]) {
    let are_copies = |one: &Event, other: &Event| match (one, other) {
        (Event::Message(one), Event::Message(other)) => one.all_but_sid() == other.all_but_sid(),
        _ => false,
    };
    events.chunk_by_mut(are_copies).for_each(<[Event]>::sort);
}

impl Message {
    fn is_no_responders(&self) -> bool {
        self.headers.starts_with("NATS/1.0 503")
    }

    fn all_but_sid(&self) -> [&String; 5] {
        [&self.verb, &self.subject, &self.reply_and_sizes, &self.headers, &self.payload]
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (client, events) in self.clients.iter().enumerate() {
            for event in events {
                match event {
                    Event::Line(line) => writeln!(f, "{client} < {}", line.escape_ascii()),
                    Event::Message(Message {
                        verb,
                        subject,
                        sid,
                        reply_and_sizes,
                        headers,
                        payload,
                    }) => {
                        writeln!(
                            f,
                            "{client} < {verb} {subject} {sid} {reply_and_sizes}{headers}{payload}"
                        )
                    }
                    Event::Flushed => writeln!(f, "{client} has flushed"),
                    Event::Closed => writeln!(f, "{client} is closed"),
                }?;
            }
        }
        self.groups.iter().try_for_each(|delivery| writeln!(f, "group {delivery}"))
    }
}
