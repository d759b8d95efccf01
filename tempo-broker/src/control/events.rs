//! Tells the log, the embedding program and NATS clients what has happened.

use async_channel::Sender;
use tempo_admission::Event;
use tempo_core::rcu;

use crate::hub::Hub;
use crate::routing::Matches;

/// A broker's [events](crate::Broker::events). It works in any async runtime, or with none.
pub type Events = async_channel::Receiver<Event>;

/// The events that wait for a consumer before it loses the oldest. A guess.
const BACKLOG: usize = 1024;

const NOT_GUARANTEED: &[u8] = b"$TEMPO.events.not_guaranteed";

#[derive(Default)]
pub(super) struct Announcer {
    consumers: Vec<Sender<Event>>,
    /// Whether any client subscribed to [`NOT_GUARANTEED`] at the last look.
    has_audience: bool,
}

impl Announcer {
    /// A new channel, which begins with the `standing` events.
    pub fn subscribe(&mut self, standing: Vec<Event>) -> Events {
        let (sender, receiver) = async_channel::bounded(BACKLOG + standing.len());
        standing.into_iter().for_each(|event| _ = sender.force_send(event));
        self.consumers.retain(|consumer| !consumer.is_closed());
        self.consumers.push(sender);
        receiver
    }

    pub fn announce(&mut self, events: &[Event], hub: &Hub) {
        for event in events {
            tracing::warn!(event = event.kind(), "{event}");
            self.tell(event, hub);
        }
    }

    /// Tells everybody but the log.
    pub fn tell(&mut self, event: &Event, hub: &Hub) {
        self.consumers.retain(|consumer| consumer.force_send(event.clone()).is_ok());
        publish(event, hub);
    }

    /// No client can have subscribed when a broker starts, so the first to do so is told then.
    pub fn greet_newcomers(&mut self, standing: impl Iterator<Item = Event>, hub: &Hub) {
        let had_audience = self.has_audience;
        self.has_audience = has_subscriber(NOT_GUARANTEED, hub);
        if self.has_audience && !had_audience {
            standing.for_each(|event| publish(&event, hub));
        }
    }
}

fn has_subscriber(subject: &[u8], hub: &Hub) -> bool {
    let pin = rcu::pin();
    let mut audiences = Matches::new();
    hub.subscriptions.find(subject, &mut audiences, &pin);
    !audiences.is_empty()
}

fn publish(event: &Event, hub: &Hub) {
    #[derive(serde::Serialize)]
    struct Told<'a> {
        #[serde(flatten)]
        event: &'a Event,
        message: String,
    }
    let json = serde_json::to_vec(&Told { event, message: event.to_string() });
    let subject = format!("$TEMPO.events.{}", event.kind());
    hub.publish(subject.as_bytes(), &json.expect("an event has only text keys"), None);
}
