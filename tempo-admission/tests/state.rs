//! State files as users will find them: copied, cut short, mixed up.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tempo_admission::{Calibration, Machine, Shape, State, load_state, save_state};

const VERSION_1: &str = include_str!("fixtures/calibration-v1.json");

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Shares(Vec<f64>);

impl State for Shares {
    const KIND: &str = "shares";
    const VERSION: u32 = 1;
}

fn machine() -> Machine {
    Machine { cpu_model: "Example CPU @ 3.00GHz".into(), workers: 2 }
}

fn file_with(contents: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(Calibration::FILE_NAME);
    fs::write(&path, contents).unwrap();
    (folder, path)
}

fn open(contents: &str) -> Calibration {
    let (_folder, path) = file_with(contents);
    Calibration::load(&path, &machine()).unwrap().unwrap()
}

/// Neither loading nor saving accepts `contents`, both say why, and nothing in the folder changes.
#[track_caller]
fn assert_refused(contents: impl AsRef<[u8]>, reason: &str) {
    let (folder, path) = file_with(&contents);
    let loading = Calibration::load(&path, &machine()).unwrap_err();
    let saving = Calibration { machine: machine(), samples: Vec::new() }.save(&path).unwrap_err();
    for message in [loading.to_string(), saving.to_string()] {
        assert!(message.contains(path.to_str().unwrap()) && message.contains(reason), "{message}");
        assert!(!message.contains(char::is_control), "{message:?}");
    }
    assert_eq!(fs::read(&path).unwrap(), contents.as_ref());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn version_1_still_opens() {
    let calibration = open(VERSION_1);
    let [flood, requests] = calibration.samples[0].topics[..] else { panic!("{calibration:?}") };
    assert_eq!(
        (flood.load.shape, flood.time, flood.is_saturated),
        (Shape::new(256, 4), 0.98, true)
    );
    assert_eq!((requests.load.shape.reply_size, requests.work.writes), (Some(64), 2000.0));
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    assert_eq!(open(&format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))), open(VERSION_1));
}

#[test]
fn what_is_saved_comes_back_exactly() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("not/yet/there.json");
    assert_eq!(load_state::<Shares>(&path).unwrap(), None);
    for seed in [1, 2] {
        let mut random = fastrand::Rng::with_seed(seed);
        let shares = Shares((0..1000).map(|_| random.f64()).collect());
        save_state(&path, &shares).unwrap();
        assert_eq!(load_state(&path).unwrap(), Some(shares));
    }
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn a_file_cut_at_any_byte_is_refused() {
    assert_refused("", "empty");
    assert_refused(" \r\n", "empty");
    (1..VERSION_1.trim_end().len()).for_each(|end| assert_refused(&VERSION_1[..end], "truncated"));
}

#[test]
fn foreign_files_are_refused() {
    assert_refused("port = 4222\n", "not JSON");
    assert_refused(b"\x89PNG\r\n\x1a\n", "not JSON");
    assert_refused([0; 4096], "not JSON");
    assert_refused(r#"{"name": "left-pad"}"#, "no kind and version");
    assert_refused("[".repeat(100_000), "not a Tempo calibration file");
    assert_refused(r#"{"kind": "topics\u001b", "version": 1}"#, r#"its kind is "topics"#);
    assert_refused(r#"{"kind": "calibration", "version": 3, "else": 1}"#, "version 3");
}

#[test]
fn figures_out_of_range_are_refused() {
    for (good, bad, reason) in [
        (r#""time":0.98"#, r#""time":-0.98"#, "in sample 1, time is -0.98"),
        (r#""time":0.98"#, r#""time":980"#, "time is 980"),
        (r#""time":0.98"#, r#""time":null"#, "damaged"),
        (r#""time":0.98,"#, "", "missing field `time`"),
        (r#""rate":1000.0"#, r#""rate":1e300"#, "rate is 1e300"),
        (r#""size":256"#, r#""size":-256"#, "damaged"),
        (r#""size":256"#, r#""size":18446744073709551615"#, "size is"),
        (r#""share":60.0"#, r#""share":600"#, "share is 600"),
        (r#""workers":1.96"#, r#""workers":0"#, "workers is 0"),
        (r#""version":1"#, r#""version":0"#, "no version 0"),
    ] {
        assert_refused(VERSION_1.replace(good, bad), reason);
    }
}

#[test]
fn another_machines_file_is_refused() {
    assert_refused(VERSION_1.replace("Example", "Other"), r#"on "Other CPU @ 3.00GHz" with 2"#);
    assert_refused(VERSION_1.replace(r#""workers":2"#, r#""workers":8"#), "with 8 workers, but");
}

#[test]
fn one_kind_does_not_replace_another() {
    let (_folder, path) = file_with(VERSION_1);
    assert!(save_state(&path, &Shares(Vec::new())).is_err());
    assert_eq!(fs::read_to_string(&path).unwrap(), VERSION_1);
}

#[test]
fn what_could_not_be_loaded_is_not_saved() {
    let ((_folder, path), mut calibration) = (file_with(VERSION_1), open(VERSION_1));
    calibration.samples[0].topics[0].time = f64::NAN;
    assert!(calibration.save(&path).unwrap_err().to_string().contains("time is NaN"));
    assert_eq!(fs::read_to_string(&path).unwrap(), VERSION_1);
}

#[test]
fn a_folder_is_not_a_state_file() {
    let folder = TempDir::new().unwrap();
    assert!(load_state::<Shares>(folder.path()).unwrap_err().to_string().contains("a folder"));
}

#[test]
#[cfg(unix)]
fn saving_follows_a_link() {
    let (folder, path) = file_with(VERSION_1);
    let link = folder.path().join("link.json");
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let emptied = Calibration { machine: machine(), samples: Vec::new() };
    emptied.save(&link).unwrap();
    assert!(link.is_symlink());
    assert_eq!(Calibration::load(&path, &machine()).unwrap(), Some(emptied));
}
