//! Passes requests on `$TEMPO.restart` to the program that runs the broker, since only that can
//! replace itself.

use std::sync::OnceLock;

use async_channel::{Receiver, Sender};
use serde::{Deserialize, Serialize};

use super::requests::{json, parse_or_default};
use crate::hub::Hub;
use crate::system::Request;

/// The [requests for a restart](crate::Broker::restart_requests) that administrators make.
pub type RestartRequests = Receiver<RestartRequest>;

/// One of them. It can be stored, so that the next broker [answers](crate::Broker::answer_restart).
#[derive(Debug, Serialize, Deserialize)]
pub struct RestartRequest {
    /// Whether clients on TLS may be closed.
    pub drop_tls: bool,
    /// Whether it came over TLS, so that its sender will not be there for a later answer.
    pub is_over_tls: bool,
    reply: Option<Vec<u8>>,
    only_for: Option<u64>,
}

/// The answer to a [`RestartRequest`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum RestartAnswer {
    /// The new program is serving.
    Restarted {
        /// Its version.
        version: String,
        /// The connections that it took over.
        connections: usize,
        /// The time from the decision until then.
        milliseconds: f64,
    },
    /// The sender is about to be closed. It can connect again once the new program is serving.
    Restarting,
    /// The old program goes on.
    Refused {
        /// Why.
        reason: String,
    },
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = r#"nothing, or {"drop_tls": true}"#)]
struct Body {
    drop_tls: bool,
}

#[derive(Default)]
pub(crate) struct Restarts(OnceLock<(Sender<RestartRequest>, RestartRequests)>);

impl Restarts {
    pub fn requests(&self) -> RestartRequests {
        self.0.get_or_init(|| async_channel::bounded(1)).1.clone()
    }

    pub(super) fn pass_on(&self, request: Request, hub: &Hub) {
        let Request { reply, only_for, is_over_tls, body, .. } = request;
        let request = RestartRequest { drop_tls: false, is_over_tls, reply, only_for };
        let (request, reason) = match (parse_or_default(&body), self.0.get()) {
            (Err(flaw), _) => (request, flaw),
            (_, None) => (request, "the program that embeds this broker does not restart".into()),
            _ if hub.shutdown.is_lame_duck() => (request, "the broker is a lame duck".into()),
            (Ok(Body { drop_tls }), Some((sender, _))) => {
                match sender.try_send(RestartRequest { drop_tls, ..request }) {
                    Ok(()) => return,
                    Err(full) => (full.into_inner(), "another restart is waiting".into()),
                }
            }
        };
        request.answer(&RestartAnswer::Refused { reason }, hub);
    }
}

impl RestartRequest {
    pub(crate) fn answer(&self, answer: &RestartAnswer, hub: &Hub) {
        self.reply.iter().for_each(|reply| hub.publish(reply, &json(answer), self.only_for));
    }
}
