//! `tempo calibrate`, on this machine. Nothing here depends on how fast that is.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use tempfile::tempdir;
use tempo_admission::{Calibration, Machine, Sample, Transport, synthetic};

use crate::support::Process;
use crate::{Run, assert_fails_in_one_line, assert_wrong_argument, tempo};

fn calibrate(folder: &Path, args: &[&str]) -> Command {
    let mut command = tempo(&["calibrate", "--workers", "1", "--state-dir"]);
    command.arg(folder).args(args);
    command
}

fn machine() -> Machine {
    tempo_broker::this_machine(NonZeroUsize::MIN)
}

fn saved(folder: &Path) -> Vec<Sample> {
    Calibration::load(&folder.join(Calibration::FILE_NAME), &machine()).unwrap().unwrap().samples
}

fn save(folder: &Path, machine: Machine) -> Vec<Sample> {
    let calibration = Calibration { machine, samples: synthetic::samples(1, 10) };
    calibration.save(&folder.join(Calibration::FILE_NAME)).unwrap();
    calibration.samples
}

#[test]
fn a_calibration_is_reported_and_lets_a_rate_be_planned() {
    let folder = tempdir().unwrap();
    let state = folder.path().join("new");
    let table = Run::start(&mut calibrate(&state, &["--samples", "5", "--seed", "1"])).text();
    let report = fs::read_to_string(state.join("calibration.svg")).unwrap();
    for estimator in ["naive mean", "closest", "decision tree", "forest"] {
        assert!(table.contains(estimator) && report.contains(estimator), "{estimator}: {table}");
    }
    assert_eq!(Sample::over(Transport::PLAIN, &saved(&state)).len(), 5);
    assert!(table.contains("Over WebSocket over TLS: "), "{table}");

    let file = folder.path().join("tempo.toml");
    fs::write(&file, "[[topic]]\nname = 'a'\nsubjects = ['a']\nrate = 10\nsize = 64").unwrap();
    let mut plan = tempo(&["plan", "--workers", "1", "--state-dir"]);
    assert!(Run::start(plan.arg(&state).arg(&file)).text().contains("10"));
}

#[test]
fn an_interrupted_run_adds_what_it_has_to_the_earlier_one() {
    let folder = tempdir().unwrap();
    save(folder.path(), machine());
    let earlier = saved(folder.path());
    let mut run = Run::start(&mut calibrate(folder.path(), &["--duration", "10m"]));
    let count = run.process.wait_for_log(" s: ");
    run.process.signal(Signal::INT);
    run.process.wait_for_log("it was interrupted");
    run.output();
    let all = saved(folder.path());
    assert_eq!(all[..10], earlier);
    assert!(all.len() >= count.split(' ').next().unwrap().parse().unwrap());
}

#[test]
fn a_fresh_run_that_is_too_short_to_use_replaces_nothing() {
    let folder = tempdir().unwrap();
    save(folder.path(), machine());
    let earlier = saved(folder.path());
    let mut run = Process::spawn(&mut calibrate(folder.path(), &["--fresh", "--duration", "1ms"]));
    assert_eq!(run.wait().code(), Some(1));
    assert!(run.log().contains("for longer"));
    assert_eq!(saved(folder.path()), earlier);
}

#[test]
fn a_file_that_cannot_be_used_is_named_before_measuring_and_left_as_it_is() {
    let folder = tempdir().unwrap();
    let path = folder.path().join(Calibration::FILE_NAME);
    save(folder.path(), Machine { cpu_model: "Z80".into(), ..machine() });
    let foreign = fs::read(&path).unwrap();
    for (bytes, words) in [(&foreign[..], "Z80"), (&foreign[..100], "calibration.json")] {
        fs::write(&path, bytes).unwrap();
        assert_fails_in_one_line(&mut calibrate(folder.path(), &["--fresh"]), words);
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
    assert_wrong_argument(&mut calibrate(folder.path(), &["--duration", "0s"]), "above zero");
}
