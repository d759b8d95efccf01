//! What a broker keeps in its state folder, and what it makes of that later.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use tempo_broker::{Broker, Calibration, Config, Event, Limits, TopicConfig, WhenSlow};

use crate::*;

const VERSION_1: &str = include_str!("../fixtures/topics-v1.json");

fn topics_file(folder: &TempDir) -> PathBuf {
    folder.path().join("topics-127.0.0.1-0.json")
}

fn calibration_file(folder: &TempDir) -> PathBuf {
    folder.path().join(Calibration::FILE_NAME)
}

fn calibrated_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    calibration().save(&calibration_file(&folder)).unwrap();
    folder
}

fn start(folder: &TempDir, topics: impl Into<Vec<TopicConfig>>) -> Broker {
    Broker::start(Config { topics: topics.into(), ..in_folder(folder) }).unwrap()
}

#[track_caller]
fn assert_not_guaranteed(broker: &Broker, name: &str, words: &str) {
    let topic = status(broker, name);
    assert!(!topic.guaranteed && topic.reason.as_ref().unwrap().contains(words), "{topic:?}");
    let events = broker.events();
    let mut events = std::iter::from_fn(|| events.try_recv().ok());
    assert!(events.any(|it| matches!(it, Event::NotGuaranteed { topic, .. } if topic == name)));
}

#[test]
fn a_restart_brings_back_what_was_added_and_not_what_was_removed() {
    let folder = calibrated_folder();
    let broker = start(&folder, [by_share("configured", 1.0)]);
    for topic in [by_share("b", 5.0), by_rate("gone", 10.0), by_rate("a", 50_000.0)] {
        assert_eq!(broker.add_topic(topic).saved, Some(true));
    }
    assert!(broker.remove_topic("gone").removed);
    let before = broker.topics();
    broker.shutdown();

    assert_eq!(start(&folder, [by_share("configured", 1.0)]).topics(), before);
    assert_eq!(names(&start(&folder, [])), ["b", "a"]);
}

#[test]
fn version_1_is_still_read() {
    let folder = TempDir::new().unwrap();
    fs::write(topics_file(&folder), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n")))
        .unwrap();
    let [orders, prices, quotes] = start(&folder, []).topics().try_into().unwrap();
    assert_eq!(orders.subjects, ["orders.>", "refunds.*"]);
    assert_eq!((orders.share, orders.replies, orders.when_slow), (20.0, false, WhenSlow::Wait));
    assert_eq!((prices.share, prices.min_share, prices.rate), (7.5, Some(1.0), Some(20_000.0)));
    let shape = prices.shape.unwrap();
    assert_eq!((shape.size, shape.fanout, shape.publishers, shape.uniform), (256, 4, 2, true));
    assert_eq!(quotes.shape.unwrap().reply_size, Some(512));
}

#[test]
fn a_bad_topics_file_stops_the_broker_and_is_left_as_it_is() {
    let folder = TempDir::new().unwrap();
    for (text, words) in [
        (&VERSION_1[..200], "it is truncated"),
        ("", "it is empty"),
        ("[[topic]]", "not a Tempo topics file"),
        (r#"{"kind":"calibration","version":1}"#, "not a Tempo topics file"),
        (&VERSION_1.replace(r#""version":1"#, r#""version":2"#), "upgrade Tempo"),
        (&VERSION_1.replace(r#""name":"quotes""#, r#""name":"orders""#), "already used"),
        (&VERSION_1.replace("7.5", "-7.5"), "a share of -7.5%"),
    ] {
        fs::write(topics_file(&folder), text).unwrap();
        assert_does_not_start(in_folder(&folder), words);
        assert_does_not_start(in_folder(&folder), "topics-127.0.0.1-0.json: ");
        assert_eq!(fs::read_to_string(topics_file(&folder)).unwrap(), text);
    }
}

#[test]
fn a_bad_calibration_stops_only_rates_and_is_left_as_it_is() {
    let folder = calibrated_folder();
    let truncated = fs::read(calibration_file(&folder)).unwrap()[..1000].to_vec();
    fs::write(calibration_file(&folder), &truncated).unwrap();
    let config = Config { topics: vec![by_rate("prices", 1.0)], ..in_folder(&folder) };
    assert_does_not_start(config, "calibration.json: it is truncated");

    let broker = start(&folder, [by_share("orders", 1.0)]);
    assert_refused(&broker, by_rate("prices", 1.0), "calibration.json: it is truncated");
    assert_eq!(fs::read(calibration_file(&folder)).unwrap(), truncated);
}

#[test]
fn a_change_that_cannot_be_saved_is_not_made() {
    let folder = TempDir::new().unwrap();
    let broker = start(&folder, []);
    assert_added(&broker, by_share("kept", 1.0));
    fs::write(topics_file(&folder), "somebody's notes").unwrap();

    assert_refused(&broker, by_share("new", 1.0), "could not be saved");
    assert!(broker.remove_topic("kept").reason.contains("could not be saved"));
    let served: Vec<_> = broker.stats().topics.into_iter().map(|topic| topic.name).collect();
    assert_eq!(served, ["unreserved", "kept"]);
    assert_eq!(fs::read_to_string(topics_file(&folder)).unwrap(), "somebody's notes");

    fs::remove_file(topics_file(&folder)).unwrap();
    assert_added(&broker, by_share("new", 1.0));
    broker.shutdown();
    assert_eq!(names(&start(&folder, [])), ["kept", "new"]);
}

#[test]
fn a_folder_that_cannot_be_made_stops_only_saving() {
    let broker = Broker::start(in_folder("/dev/null/tempo")).unwrap();
    assert_refused(&broker, by_share("orders", 1.0), "/dev/null/tempo");
}

#[test]
fn saved_topics_give_way_to_configured_ones_and_are_served() {
    let folder = calibrated_folder();
    let broker = start(&folder, []);
    let most = broker.check_topic(&by_rate("prices", 1.0)).max_rate.unwrap();
    let prices = by_rate("prices", most as f64 * 0.9);
    assert_added(&broker, prices.clone());
    broker.shutdown();

    let broker = start(&folder, [by_share("orders", 60.0)]);
    assert!(status(&broker, "orders").guaranteed);
    assert_not_guaranteed(&broker, "prices", "worker time");
    assert!(broker.stats().topic("prices").unwrap().share > 30.0);
    assert_refused(&broker, prices, "there already, but not guaranteed");
    assert_refused(&broker, by_share("late", 1.0), "worker time");
}

#[test]
fn a_rate_keeps_its_share_without_a_calibration_and_is_guaranteed_when_one_comes() {
    let folder = calibrated_folder();
    let share = start(&folder, []).add_topic(by_rate("prices", 50_000.0)).share.unwrap();
    fs::remove_file(calibration_file(&folder)).unwrap();

    let broker = start(&folder, []);
    assert_not_guaranteed(&broker, "prices", "`tempo calibrate`");
    assert_eq!(status(&broker, "prices").share, share);

    calibration().save(&calibration_file(&folder)).unwrap();
    eventually(|| status(&broker, "prices").guaranteed);
}

#[test]
fn a_running_broker_takes_up_a_new_calibration() {
    let folder = TempDir::new().unwrap();
    let broker = start(&folder, []);
    let most = || broker.check_topic(&by_rate("prices", 1.0)).max_rate.unwrap();
    assert_eq!(most(), 0);

    let mut calibration = calibration();
    calibration.save(&calibration_file(&folder)).unwrap();
    let at_first = most();
    assert!(at_first > 0);

    for topic in calibration.samples.iter_mut().flat_map(|sample| &mut sample.topics) {
        topic.time *= 1.5;
    }
    calibration.save(&calibration_file(&folder)).unwrap();
    eventually(|| most() < at_first / 4 * 3);
}

#[test]
fn a_saved_topic_that_the_configuration_rules_out_is_set_aside_and_kept() {
    let folder = calibrated_folder();
    let broker = start(&folder, []);
    for topic in [by_share("orders", 5.0), by_share("refunds", 5.0), by_rate("prices", 10.0)] {
        assert_added(&broker, topic);
    }
    assert_added(&broker, TopicConfig::new("plain", ["plain"], 5.0));
    broker.shutdown();

    let broker = Broker::start(Config {
        topics: vec![by_share("orders", 9.0), TopicConfig::new("money", ["refunds.>"], 1.0)],
        limits: Limits { max_payload: 100, ..Limits::default() },
        ..in_folder(&folder)
    });
    let broker = broker.unwrap();
    assert_eq!(names(&broker), ["orders", "money", "plain", "refunds", "prices"]);
    assert_eq!(status(&broker, "orders").share, 9.0);
    assert_not_guaranteed(&broker, "refunds", r#"overlaps "refunds.>" of topic "money""#);
    assert_not_guaranteed(&broker, "prices", "max_payload");
    assert!(broker.stats().topic("refunds").is_none());
    assert_refused(&broker, TopicConfig::new("again", ["prices.>"], 1.0), "overlaps");
    assert!(broker.remove_topic("prices").removed);
    broker.shutdown();

    let broker = start(&folder, []);
    assert_eq!(names(&broker), ["plain", "refunds"]);
    assert!(status(&broker, "refunds").guaranteed);
}
