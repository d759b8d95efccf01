//! Rates over TLS and WebSocket.

use super::*;

fn over(transport: Transport) -> Shape {
    Shape { transport, ..PRICES }
}

fn with_layers() -> Capacity {
    let samples = [synthetic::samples(WORKERS, 60), synthetic::layered_samples(WORKERS, 12)];
    Capacity::fit(&samples.concat()).unwrap()
}

#[test]
fn each_transports_cost_is_learnt() {
    let capacity = with_layers();
    for transport in Transport::LAYERED {
        for (size, fanout) in [(16, 1), (256, 4), (16_384, 1), (2_048, 50)] {
            let shape = Shape { transport, ..Shape::new(size, fanout) };
            let cost = capacity.estimate(&[Load { shape, rate: 1.0 }]).costs[0];
            assert!((cost / synthetic::cost(shape) - 1.0).abs() < 0.2, "{cost} for {shape:?}");
        }
    }
}

#[test]
fn measuring_the_layers_changes_no_plain_price() {
    let (plain, both) = (Capacity::fit(&synthetic::samples(WORKERS, 60)).unwrap(), with_layers());
    let loads = [Load { shape: PRICES, rate: 1.0 }];
    assert_eq!(plain.estimate(&loads), both.estimate(&loads));
    assert_eq!(plain.margin(Transport::PLAIN), both.margin(Transport::PLAIN));
}

#[test]
fn each_layer_takes_a_larger_share_at_a_low_rate_and_at_a_high_one() {
    let mut controller = controller([]);
    controller.recalibrate(Arc::new(with_layers()));
    for rate in [100.0, 500_000.0] {
        let shares =
            [Transport::PLAIN, Transport::WEBSOCKET, Transport::TLS, Transport::SECURE_WEBSOCKET]
                .map(|way| controller.check(&by_rate("a", over(way), rate)).unwrap().share);
        assert!(shares.is_sorted_by(|a, b| a < b), "{shares:?} at {rate}");
    }
}

#[test]
fn a_transport_that_was_not_measured_has_no_price() {
    let refusal = controller([]).check(&by_rate("a", over(Transport::TLS), 1.0)).unwrap_err();
    let words = "too few measurements of TLS; run `tempo calibrate`";
    assert!(refusal.to_string().contains(words), "{refusal}");
}
