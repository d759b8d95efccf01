//! What configuration files mean, and what a wrong one is told.

use std::num::NonZeroUsize;
use std::time::Duration;

use tempo_broker::{CalibrationSource, Config, Limits, TopicConfig, Unreserved, WhenSlow};

#[track_caller]
fn assert_rejected(text: &str, line: usize, words: &str) {
    let error = Config::from_toml(text).unwrap_err();
    let message = error.to_string();
    assert_eq!(error.line(), Some(line), "{message}");
    assert!(message.starts_with(&format!("line {line}: ")), "{message}");
    assert!(message.contains(words), "{message}");
    assert!(!message.contains('\n'), "{message}");
}

/// Four lines: the header, the name, the subjects and the share.
fn topic(name: &str, pattern: &str, share: &str) -> String {
    format!("[[topic]]\nname = {name:?}\nsubjects = [{pattern:?}]\nshare = {share}\n")
}

fn with_topics(topics: impl IntoIterator<Item = TopicConfig>) -> Config {
    Config { topics: topics.into_iter().collect(), ..Config::default() }
}

#[test]
fn an_empty_file_is_the_default() {
    let config = Config::from_toml("").unwrap();
    assert_eq!(config, Config::default());
    assert_eq!(config.unreserved_share(), 100.0);
}

#[test]
fn every_key_is_read() {
    let text = r#"
        host = "::1"
        port = -1
        http_port = 8222
        http_host = "localhost"
        allow_anonymous = true
        login_timeout = "3s"
        workers = 3
        state_dir = "/var/lib/tempo"

        [limits]
        memory = "2GiB"
        max_payload = 65_536
        max_control_line = "1 kB"
        max_pending = "1.5MiB"
        bandwidth = "1Gbit/s"
        max_connections = 10
        max_subscriptions = 20
        ping_interval = "1m 30s"
        ping_max = 4
        write_deadline = "250ms"
        shutdown_deadline = "1s"
        lame_duck_duration = "90s"

        [unreserved]
        when_slow = "disconnect"

        [[topic]]
        name = "orders"
        subjects = ["orders.>", "refunds.*"]
        share = 20

        [[topic]]
        name = "prices"
        subjects = ["prices.*"]
        share = 0.5
        replies = false
        when_slow = "drop-oldest"

        [[topic]]
        name = "quotes"
        subjects = ["quotes.*"]
        rate = 200_000
        size = "1KiB"
        fanout = 4
        publishers = 2
        reply_size = 16
    "#;
    let expected = Config {
        tls: None,
        websocket: None,
        host: "::1".parse().unwrap(),
        port: 0,
        http_port: Some(8222),
        http_host: Some([127, 0, 0, 1].into()),
        allow_anonymous: true,
        login_timeout: Duration::from_secs(3),
        users: Vec::new(),
        workers: NonZeroUsize::new(3),
        state_dir: Some("/var/lib/tempo".into()),
        calibration: CalibrationSource::StateDir,
        limits: Limits {
            memory: 2 << 30,
            max_payload: 65_536,
            max_control_line: 1000,
            max_pending: 3 << 19,
            bandwidth: Some(125_000_000),
            max_connections: 10,
            max_subscriptions: Some(20),
            ping_interval: Duration::from_secs(90),
            ping_max: 4,
            write_deadline: Duration::from_millis(250),
            shutdown_deadline: Duration::from_secs(1),
            lame_duck_duration: Duration::from_secs(90),
        },
        unreserved: Unreserved { when_slow: WhenSlow::Disconnect },
        topics: vec![
            TopicConfig::new("orders", ["orders.>", "refunds.*"], 20.0),
            TopicConfig {
                replies: false,
                when_slow: WhenSlow::DropOldest,
                ..TopicConfig::new("prices", ["prices.*"], 0.5)
            },
            TopicConfig {
                fanout: Some(4),
                publishers: Some(2),
                reply_size: Some(16),
                ..TopicConfig::with_rate("quotes", ["quotes.*"], 200_000.0, 1024)
            },
        ],
    };
    assert_eq!(Config::from_toml(text).unwrap(), expected);
    assert_eq!(expected.unreserved_share(), 79.5);

    let as_saved_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(Config::from_toml(&as_saved_on_windows).unwrap(), expected);
}

#[test]
fn wrong_keys_and_types_are_told_what_is_expected() {
    assert_rejected("\nprot = 1", 2, "`prot`, expected one of `host`, `port`");
    assert_rejected("[limits]\nmem = 1", 2, "`mem`, expected one of `memory`");
    assert_rejected(&(topic("a", "a", "1") + "speed = 5"), 5, "`speed`");
    assert_rejected("\n[[topic]]\nname = 'a'\nshare = 1", 2, "missing field `subjects`");
    assert_rejected("[topic]\nname = 'a'", 1, "two pairs of brackets");
    assert_rejected("[[topic]]\nsubjects = 'a'", 2, "a list of patterns");
    assert_rejected(&topic("a", "a", "'20%'"), 4, "plain number");
    assert_rejected("[unreserved]\nwhen_slow = \"a\\nb\"", 2, "\"drop-oldest\"");
    assert_rejected("port = 1\nport = 2", 2, "duplicate key");
    assert_rejected("\n\nport: 4222", 3, "expected");
}

#[test]
fn host_port_and_workers_are_checked() {
    assert_eq!(Config::from_toml("host = 'localhost'"), Ok(Config::default()));
    let exposed = Config::from_toml("host = '0.0.0.0'").unwrap();
    assert!(exposed.check_access().unwrap_err().to_string().contains("loopback"));
    assert_rejected("host = 'example.com'", 1, "an IP address");
    assert_rejected("port = 65536", 1, "up to 65535");
    assert_rejected("workers = 0", 1, "1 or more");
    assert_rejected("workers = 1025", 1, "from 1 to 1024");
}

#[test]
fn limits_are_in_range_and_agree() {
    for (setting, words) in [
        ("memory = '15MiB'", "memory is 15MiB; it must be from 16MiB to 64TiB"),
        ("memory = '99999999EiB'", "from 16MiB"),
        ("memory = 'lots'", "such as \"64MiB\""),
        ("memory = -1", "found -1"),
        ("max_payload = 0", "from 1B to 64MiB"),
        ("max_payload = 67108865", "is 67108865B"),
        ("max_control_line = 0", "from 64B"),
        ("max_pending = '512KiB'", "max_payload of 1MiB it must be at least 1MiB"),
        ("memory = '16MiB'\nmax_payload = '5MiB'", "at least 20MiB"),
        ("max_connections = 0", "from 1 to"),
        ("max_subscriptions = 0", "from 1 to"),
        ("ping_max = 0", "from 1 to"),
        ("ping_interval = 120", "such as \"500ms\""),
        ("write_deadline = '0s'", "from 1ms to 1day"),
        ("shutdown_deadline = '100years'", "from 1ms to 1day"),
    ] {
        assert_rejected(&format!("[limits]\n{setting}"), 2, words);
    }
    Config::from_toml("limits.memory = '16MiB'").unwrap();
    Config::from_toml("limits.max_payload = '64MiB'").unwrap();
}

#[test]
fn names_are_present_and_distinct() {
    assert_rejected(&topic(" ", "a", "1"), 2, "is empty");
    assert_rejected(&topic("a\nb", "a", "1"), 2, "control character");
    assert_rejected(&topic("unreserved", "a", "1"), 2, "choose another");
    assert_rejected(&(topic("a", "a", "1") + &topic("a", "b", "1")), 6, "already used on line 2");
}

#[test]
fn shares_are_in_range_alone_and_together() {
    for share in ["0", "-1", "nan", "inf", "0.00009", "99"] {
        assert_rejected(&topic("a", "a", share), 4, "from 0.0001 to 98");
    }
    let text = topic("a", "a", "97.9") + &topic("b", "b", "0.2");
    assert_rejected(&text, 8, "total to 98.1%; shares may add up to 98%");
}

#[test]
fn a_rate_comes_with_a_size_and_the_rest_with_a_rate() {
    for (settings, line, words) in [
        ("", 2, "give it a share, or a rate and a size"),
        ("rate = 5", 4, "a rate needs a size"),
        ("share = 1\nfanout = 4", 5, "add a rate, or leave fanout out"),
        ("share = 1\nuniform = true", 5, "add a rate, or leave uniform out"),
        ("rate = 5\nsize = 1\nreply_size = 1\nuniform = true", 7, "a subject of its own"),
        ("rate = '5/s'", 4, "plain number"),
        ("size = 1\nrate = 0", 5, "from 0.001 to"),
        ("size = 1\nrate = nan", 5, "from 0.001 to"),
        ("rate = 5\nsize = '2MiB'", 5, "at most max_payload, which is 1MiB"),
        ("rate = 5\nsize = 1.5", 5, "whole number of bytes"),
        ("rate = 5\nsize = 1\nfanout = 0", 6, "fanout is 0; it must be from 1"),
        ("rate = 5\nsize = 1\npublishers = 70000", 6, "from 1 to 65536"),
        ("rate = 5\nsize = 1\nreply_size = 1\nreplies = false", 6, "replies is false"),
    ] {
        let text = format!("[[topic]]\nname = 'a'\nsubjects = ['a']\n{settings}");
        assert_rejected(&text, line, words);
    }
}

#[test]
fn json_spells_a_topic_as_toml_does() {
    let json = r#"{"name": "a", "subjects": ["a"], "share": null, "rate": 2e5, "size": "1 KiB",
                   "fanout": 4.0, "when_slow": "Drop_Oldest"}"#;
    let expected = TopicConfig {
        fanout: Some(4),
        when_slow: WhenSlow::DropOldest,
        ..TopicConfig::with_rate("a", ["a"], 200_000.0, 1024)
    };
    assert_eq!(serde_json::from_str::<TopicConfig>(json).unwrap(), expected);
    let written = serde_json::to_string(&expected).unwrap();
    assert_eq!(serde_json::from_str::<TopicConfig>(&written).unwrap(), expected);
}

#[test]
fn bandwidth_is_in_bytes_or_bits_and_never_guessed() {
    for spelling in ["125_000_000", "'125MB'", "'125 MB/s'", "'1Gbit/s'", "'1000 Mbps'"] {
        let config = Config::from_toml(&format!("limits.bandwidth = {spelling}")).unwrap();
        assert_eq!(config.limits.bandwidth, Some(125_000_000), "{spelling}");
    }
    assert_rejected("limits.bandwidth = '1Gb/s'", 1, r#""125MB/s" or "1Gbit/s""#);
    assert_rejected("limits.bandwidth = 100", 1, "bandwidth is 100B/s; it must be from 1KiB/s");
}

#[test]
fn shares_that_add_up_to_the_limit_on_paper_fit() {
    for count in [3, 7, 490, 980, 9800, 65_000] {
        let share = 98.0 / f64::from(count);
        let config = with_topics(
            (0..count).map(|i| TopicConfig::new(i.to_string(), [i.to_string()], share)),
        );
        config.validate().unwrap();
        assert!((2.0..2.000_001).contains(&config.unreserved_share()));
    }
}

#[test]
fn a_bad_pattern_is_found_on_its_own_line() {
    let text = "[[topic]]\nname = 'a'\nshare = 1\nsubjects = [\n'a',\n'a.>.b',\n]";
    assert_rejected(text, 6, "`>` is not its last token");
    assert_rejected(&topic("a", "$TEMPO.events.>", "1"), 3, "the broker's own");
    assert_rejected(&topic("a", "a..b", "1"), 3, "empty token");
    assert_rejected(&topic("a", "a, b", "1"), 3, "white space");
    assert_rejected(&topic("a", &["a"; 65].join("."), "1"), 3, "at most 64");
    assert_rejected("topic = [{ name = 'a', share = 1, subjects = [] }]", 1, "at least one");
}

#[test]
fn an_ambiguous_overlap_names_both_topics_and_lines() {
    let text = topic("orders", "orders.*", "1") + &topic("europe", "*.eu", "1");
    let words = r#"topic "europe": "*.eu" overlaps "orders.*" of topic "orders" on line 3"#;
    assert_rejected(&text, 7, words);
    assert_rejected(&(topic("a", "x", "1") + &topic("b", "x", "1")), 7, "overlaps");
}

#[test]
fn a_topic_may_overlap_itself_without_hiding_another() {
    let own = TopicConfig::new("own", ["a.*", "a.*", "b.*", "*.x"], 1.0);
    with_topics([own.clone()]).validate().unwrap();

    let other = TopicConfig::new("other", ["c.*"], 1.0);
    let error = with_topics([own, other]).validate().unwrap_err();
    assert_eq!(error.line(), None);
    assert!(
        error.to_string().starts_with(r#"topic "other": "c.*" overlaps "*.x" of topic "own";"#)
    );
}

#[test]
fn the_number_of_topics_is_limited() {
    let topics = |count| {
        with_topics((0..count).map(|i| {
            TopicConfig::new(format!("t{i}"), [format!("t{i}.*.in"), format!("*.t{i}.out")], 0.001)
        }))
    };
    topics(65_000).validate().unwrap();
    let error = topics(65_001).validate().unwrap_err();
    assert!(error.to_string().contains("at most 65000"), "{error}");
}
