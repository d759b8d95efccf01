//! Topics that no longer fit, at start-up or when costs change.

use super::*;

#[test]
fn a_topic_that_does_not_fit_gets_what_the_others_leave() {
    let mut controller = controller([taking("a", 0.5), taking("b", 0.6), taking("c", 0.3)]);
    assert_eq!(guarantees(&controller), [true, false, true]);
    assert!(!controller.allocation().fits());
    assert_shares_are_sound(&controller);

    let (demand, b) = controller.topics().nth(1).unwrap();
    let (rate, predicted) = (demand.load.unwrap().rate, b.predicted_rate.unwrap());
    assert!(b.max_rate.unwrap() as f64 <= predicted && predicted < rate, "{b:?}");
    assert!((-0.7..-0.6).contains(&b.headroom.unwrap()), "{b:?}");
    let reduced = by_rate("b", PRICES, b.max_rate.unwrap() as f64);
    assert!(self::controller([taking("a", 0.5), reduced, taking("c", 0.3)]).allocation().fits());

    assert!(controller.check(&Demand::by_share("newcomer", 1.0)).is_err());
    controller.remove("a").unwrap();
    assert!(controller.allocation().fits() && controller.remove("a").is_none());
}

#[test]
fn a_declared_share_is_kept_even_if_the_rate_is_not() {
    let greedy = Demand { share: Some(60.0), ..taking("greedy", 2.0) };
    let controller = controller([greedy, Demand::by_share("later", 50.0)]);
    assert_eq!(guarantees(&controller), [false, false]);
    assert!(shares(&controller)[0] >= 60.0);
}

#[test]
fn one_publisher_is_not_given_what_it_cannot_use() {
    let mut controller = controller([by_rate("lone", Shape { publishers: 1, ..PRICES }, 1e9)]);
    controller.add(Demand::by_share("later", 60.0)).unwrap();
    assert_eq!(guarantees(&controller), [false, true]);
}

#[test]
fn without_a_calibration_saved_shares_stand_in() {
    let before = controller([taking("saved", 0.4), Demand::by_share("share", 20.0)]);
    let mut demands: Vec<_> = before.topics().map(|(demand, _)| demand.clone()).collect();
    demands.push(taking("unknown", 0.1));
    let after = Controller::uncalibrated("it is gone", LIMITS, demands);
    assert_eq!(guarantees(&after), [false, true, false]);
    assert_eq!(shares(&after), [shares(&before)[0], 20.0, 1.0]);
}

#[test]
fn ten_thousand_topics_are_all_served_even_with_nothing_left() {
    let many = || (0..10_000).map(|index| by_rate(&index.to_string(), PRICES, 1.0));
    let roomy = controller(many().collect::<Vec<_>>());
    assert!(roomy.allocation().fits());
    assert_shares_are_sound(&roomy);

    let full =
        controller([Demand::by_share("all", 98.0)].into_iter().chain(many()).collect::<Vec<_>>());
    assert_eq!(guarantees(&full).iter().rposition(|&it| it), Some(0));
    assert!(shares(&full)[0] > 97.98);
    assert_shares_are_sound(&full);
}

#[test]
fn a_promise_outlasts_a_small_rise_in_costs_but_not_a_large_one() {
    let mut controller = controller([taking("first", 0.7)]);
    controller.add(by_rate("last", PRICES, max_rate(&controller, PRICES))).unwrap();
    for (factor, expected) in [(1.02, [true, true]), (1.3, [true, false]), (1.0, [true, true])] {
        controller.recalibrate(slower_by(factor));
        assert_eq!(guarantees(&controller), expected, "at {factor}");
        assert_shares_are_sound(&controller);
        assert!(controller.check(&Demand::by_share("newcomer", 0.1)).is_err());
    }
}

#[test]
fn a_refit_may_be_stricter_but_hardly_more_generous() {
    let change = |factor| {
        let mut refitted = controller([]);
        refitted.refit(slower_by(factor));
        max_rate(&refitted, PRICES) / max_rate(&controller([]), PRICES)
    };
    assert!((0.48..0.52).contains(&change(2.0)));
    assert!((1.0..1.06).contains(&change(0.25)));
}
