//! Rates on a broker whose clients may come in more than one way.

use tempo_admission::Transport;
use tempo_broker::WebSocketConfig;

use crate::*;

#[test]
fn a_new_websocket_port_reprices_the_saved_topics_that_do_not_rule_it_out() {
    let folder = tempfile::tempdir().unwrap();
    let plain = Config { state_dir: Some(folder.path().to_owned()), ..calibrated() };
    let broker = Broker::start(plain.clone()).unwrap();
    assert_added(&broker, by_rate("open", 200_000.0));
    assert_added(&broker, TopicConfig { websocket: Some(false), ..by_rate("plain", 200_000.0) });
    drop(broker);

    let broker =
        Broker::start(Config { websocket: Some(WebSocketConfig::new(0)), ..plain }).unwrap();
    let [open, plain] = ["open", "plain"].map(|name| status(&broker, name));
    let transports = [&open, &plain].map(|topic| topic.shape.unwrap().transport);
    assert_eq!(transports, [Transport::WEBSOCKET, Transport::PLAIN]);
    assert!(open.guaranteed && open.share > plain.share, "{open:?} {plain:?}");
}

#[test]
fn a_transport_is_declared_only_beside_a_rate() {
    let topic = TopicConfig { tls: Some(true), ..by_share("a", 10.0) };
    assert_refused(&Broker::start(calibrated()).unwrap(), topic, "add a rate, or leave tls out");
}
