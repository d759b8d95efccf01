//! Topics that are added to an embedded broker, on a made-up machine's calibration.

mod admission;
mod excess;
mod state;
mod transports;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tempo_admission::synthetic;
use tempo_broker::{Broker, Calibration, CalibrationSource, Config, TopicConfig, TopicStatus};

const WORKERS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

fn calibration() -> Calibration {
    let machine = tempo_broker::this_machine(WORKERS);
    let samples =
        [synthetic::samples(WORKERS.get(), 60), synthetic::layered_samples(WORKERS.get(), 8)];
    Calibration { machine, samples: samples.concat() }
}

fn uncalibrated() -> Config {
    Config { port: 0, workers: Some(WORKERS), ..Config::default() }
}

fn calibrated() -> Config {
    Config { calibration: CalibrationSource::Given(Arc::new(calibration())), ..uncalibrated() }
}

fn in_folder(folder: impl AsRef<Path>) -> Config {
    Config { state_dir: Some(folder.as_ref().to_owned()), ..uncalibrated() }
}

fn by_share(name: &str, share: f64) -> TopicConfig {
    TopicConfig::new(name, [format!("{name}.>")], share)
}

fn by_rate(name: &str, rate: f64) -> TopicConfig {
    let topic = TopicConfig::with_rate(name, [format!("{name}.>")], rate, 256);
    TopicConfig { fanout: Some(4), publishers: Some(2), ..topic }
}

fn names(broker: &Broker) -> Vec<String> {
    broker.topics().into_iter().map(|topic| topic.name).collect()
}

#[track_caller]
fn status(broker: &Broker, name: &str) -> TopicStatus {
    broker.topics().into_iter().find(|topic| topic.name == name).unwrap()
}

#[track_caller]
fn assert_added(broker: &Broker, topic: TopicConfig) {
    let verdict = broker.add_topic(topic);
    assert!(verdict.admitted, "{}", verdict.reason);
}

#[track_caller]
fn assert_refused(broker: &Broker, topic: TopicConfig, words: &str) {
    let before = names(broker);
    let verdict = broker.add_topic(topic);
    assert!(!verdict.admitted && verdict.reason.contains(words), "{verdict:?}");
    assert_eq!(names(broker), before);
}

#[track_caller]
fn assert_does_not_start(config: Config, words: &str) {
    let error = Broker::start(config).err().expect("it started").to_string();
    assert!(error.contains(words) && !error.contains('\n'), "{error}");
}

#[track_caller]
fn eventually(mut is_true: impl FnMut() -> bool) {
    // Fitting has the lowest priority, and other tests keep the cores busy.
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_true() {
        assert!(Instant::now() < deadline, "it did not happen");
        thread::sleep(Duration::from_millis(20));
    }
}
