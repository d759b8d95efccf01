//! The transports that a broker offers, and the one by which a topic is priced.

use tempo_admission::{Load, Transport};

use crate::config::{Config, TopicConfig};

#[derive(Clone, Copy)]
pub(super) struct Ports {
    client: Transport,
    websocket: Option<Transport>,
}

impl Ports {
    pub fn of(config: &Config) -> Self {
        let tls = config.tls.is_some();
        let websocket = config.websocket.as_ref();
        Self {
            client: Transport { tls, websocket: false },
            websocket: websocket
                .map(|it| Transport { tls: it.tls.unwrap_or(tls), websocket: true }),
        }
    }

    pub fn transports(self) -> Vec<Transport> {
        [self.client].into_iter().chain(self.websocket).collect()
    }

    /// What `topic` leaves open is taken at its most costly here. Nor can it do without TLS where
    /// its clients cannot.
    pub fn load(self, topic: &TopicConfig) -> Option<Load> {
        let websocket = topic.websocket.unwrap_or(self.websocket.is_some());
        let port = self.websocket.filter(|_| websocket).unwrap_or(self.client);
        topic.load(Transport { tls: port.tls || topic.tls.unwrap_or(self.client.tls), websocket })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_is_priced_by_the_costliest_way_that_it_does_not_rule_out() {
        let [tls, ws, wss] = Transport::LAYERED;
        let (plain, yes, no) = (Transport::PLAIN, Some(true), Some(false));
        for ((client, websocket), keys, expected) in [
            ((plain, None), (None, None), plain),
            ((plain, None), (yes, yes), wss),
            ((plain, Some(ws)), (None, None), ws),
            ((plain, Some(ws)), (None, no), plain),
            ((tls, None), (None, None), tls),
            ((tls, None), (no, None), tls),
            ((tls, Some(wss)), (None, None), wss),
            ((tls, Some(wss)), (no, no), tls),
            ((tls, Some(ws)), (None, None), wss),
            ((tls, Some(ws)), (no, None), ws),
            ((tls, Some(ws)), (no, no), tls),
        ] {
            let mut topic = TopicConfig::with_rate("a", ["a"], 1.0, 1);
            (topic.tls, topic.websocket) = keys;
            let load = Ports { client, websocket }.load(&topic).unwrap();
            assert_eq!(load.shape.transport, expected, "{keys:?} on {client} and {websocket:?}");
        }
    }
}
