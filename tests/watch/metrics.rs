//! `/metrics`.

use std::fs::{self, File};
use std::process::Command;

use tempfile::NamedTempFile;

use crate::{PATIENT_TOPIC, Watched};

const LABEL: &str = r#"topic="<b>\"jobs\\</b>""#;

/// The metrics after a subscriber has paused a publisher, and then left with a backlog.
fn eventful_scrape() -> String {
    let broker = Watched::tempo(PATIENT_TOPIC);
    let stuck = broker.client("stuck", "SUB jobs.> 1\r\n");
    broker.flood("eager", "jobs.new");
    broker.once("/connz", |page| page["connections"][1]["paused_seconds"].as_f64() > Some(0.0));
    drop(stuck);
    broker.once("/connz?state=closed", |page| page["total"] == 2);
    broker.get("/metrics").body
}

#[test]
fn a_topic_is_measured_under_its_own_name() {
    let text = eventful_scrape();
    let value = |series: &str| -> f64 {
        let found = text.lines().find_map(|line| line.strip_prefix(&format!("tempo_mq_{series} ")));
        found.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
    };
    let of_topic = |name: &str| value(&format!("topic_{name}{{{LABEL}}}"));
    assert_eq!(of_topic("reserved_ratio"), 0.2);
    assert_eq!(of_topic("guaranteed"), 1.0);
    assert_eq!(value("headroom_ratio"), 0.78);
    assert_eq!(of_topic("received_bytes_total"), 65536.0 * of_topic("received_messages_total"));
    for name in ["received_messages_total", "used_seconds_total", "paused_seconds_total"] {
        assert!(of_topic(name) > 0.0, "{name}");
    }
    assert!(
        value(&format!(r#"topic_dropped_messages_total{{{LABEL},cause="client_left"}}"#)) > 0.0
    );
}

#[test]
#[ignore = "needs promtool; run scripts/test"]
fn promtool_accepts_them() {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, eventful_scrape()).unwrap();
    let mut promtool = Command::new("promtool");
    let output = promtool.args(["check", "metrics"]).stdin(File::open(&file).unwrap()).output();
    let output = output.expect("promtool is missing; run scripts/test");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
