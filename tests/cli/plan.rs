//! `tempo plan`, and rates in the file of `tempo serve`.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::*;

/// Writes a configuration into `folder`, and gives it to a command that runs somewhere else.
fn with_file(args: &[&str], folder: &TempDir, rate: &str) -> Command {
    let text = format!(
        "workers = 2\nstate_dir = '.'\n\
         [[topic]]\nname = 'orders'\nsubjects = ['orders.>']\nshare = 20\n\
         [[topic]]\nname = 'prices'\nsubjects = ['prices.*']\nrate = {rate}\nsize = 256\n"
    );
    let file = folder.path().join("tempo.toml");
    fs::write(&file, text).unwrap();
    let mut command = tempo(args);
    command.arg(file);
    command
}

const DECIDERS: [&[&str]; 3] = [&["plan"], &["serve", "-t", "-c"], &["serve", "-p", "-1", "-c"]];

#[test]
fn a_plan_gives_shares_rates_and_headroom_and_writes_nothing() {
    let folder = calibrated_folder();
    let plan = Run::start(&mut with_file(&["plan", "--json"], &folder, "200_000")).json();
    let prices = &plan["topics"][1];
    assert!(plan["fits"] == true && prices["predicted_rate"] == 200_000.0, "{plan}");
    let figure = |key: &str| prices[key].as_f64().unwrap();
    assert!((figure("headroom") + 1.0 - figure("max_rate") / 200_000.0).abs() < 1e-9);
    assert!(
        (20.0 + figure("share") + plan["unreserved_share"].as_f64().unwrap() - 100.0).abs() < 1e-6
    );

    let table = Run::start(&mut with_file(&["plan"], &folder, "200_000")).text();
    let row: Vec<_> = table.lines().nth(2).unwrap().split_whitespace().collect();
    assert_eq!(row[..4], ["prices", &format!("{}%", figure("share")), "200,000/s", "200,000/s"]);
    assert_eq!(row[5], format!("+{:.0}%", figure("headroom") * 100.0));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_rate_that_does_not_fit_fails_everywhere_alike() {
    let folder = calibrated_folder();
    for args in DECIDERS {
        let mut command = with_file(args, &folder, "1e10");
        assert_fails_in_one_line(&mut command, r#"topic "prices" does not fit: "#);
        assert_fails_in_one_line(&mut command, "the highest rate that fits is");
    }
    let table = Run::start(&mut with_file(&["plan"], &folder, "1e10")).text_of_failure();
    assert!(table.contains(" NO  prices.*\n"), "{table}");
}

#[test]
fn a_rate_without_a_calibration_names_the_command_that_makes_one() {
    for args in DECIDERS {
        let folder = TempDir::new().unwrap();
        assert_fails_in_one_line(&mut with_file(args, &folder, "1"), "`tempo calibrate`");
    }
}

#[test]
fn options_override_the_files_workers_and_folder() {
    let (empty, calibrated) = (TempDir::new().unwrap(), calibrated_folder());
    let mut command = with_file(&["plan"], &empty, "1");
    Run::start(command.arg("--state-dir").arg(calibrated.path())).output();
    assert_fails_in_one_line(command.args(["--workers", "5"]), "with 5 workers");
}
