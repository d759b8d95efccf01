//! The `tempo` command, run as a user runs it.

mod calibrate;
mod clients;
mod operation;
mod plan;
mod reload;
mod restart;
mod serve;
mod simulate;
mod state;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod topic;
mod topic_api;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::num::NonZeroUsize;
use std::process::{Command, Stdio};

use serde_json::Value;
use support::{Launch, PATIENCE, Process, Server, TEMPO};
use tempfile::{NamedTempFile, TempDir};
use tempo_admission::{Calibration, synthetic};

/// A state home that holds nothing, and in which nothing can be made.
const NO_STATE: &str = "/dev/null";

fn tempo(args: &[&str]) -> Command {
    let mut command = Command::new(TEMPO);
    command.args(args).env_remove("NATS_URL").env("XDG_STATE_HOME", NO_STATE);
    command
}

/// `tempo topic`, with arguments that have no spaces in them.
fn topic(server: &Server, line: &str) -> Command {
    let mut command = tempo(&["topic"]);
    command.args(line.split(' ')).args(["-s", &server.url()]);
    command
}

fn topic_names(server: &Server) -> Vec<String> {
    let list = Run::start(&mut topic(server, "list --json")).json();
    let topics = list["topics"].as_array().unwrap();
    topics.iter().map(|topic| topic["name"].as_str().unwrap().to_owned()).collect()
}

/// A state folder in which this machine, with two workers, has a made-up one's calibration.
fn calibrated_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    let machine = tempo_broker::this_machine(NonZeroUsize::new(2).unwrap());
    let samples = [synthetic::samples(2, 60), synthetic::layered_samples(2, 8)].concat();
    let calibration = Calibration { machine, samples };
    calibration.save(&folder.path().join(Calibration::FILE_NAME)).unwrap();
    folder
}

fn serve_from(folder: &TempDir) -> Launch {
    Server::tempo().args(["--workers", "2", "--state-dir"]).args([folder.path()])
}

/// A command whose standard output is kept.
struct Run {
    process: Process,
    stdout: NamedTempFile,
}

impl Run {
    fn start(command: &mut Command) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        Self { process: Process::spawn(command.stdout(stdout.reopen().unwrap())), stdout }
    }

    #[track_caller]
    fn output(mut self) -> Vec<u8> {
        assert!(self.process.wait().success());
        fs::read(&self.stdout).unwrap()
    }

    #[track_caller]
    fn text(self) -> String {
        String::from_utf8(self.output()).unwrap()
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_slice(&self.output()).unwrap()
    }

    #[track_caller]
    fn text_of_failure(mut self) -> String {
        assert_eq!(self.process.wait().code(), Some(1));
        fs::read_to_string(&self.stdout).unwrap()
    }
}

#[track_caller]
fn assert_fails_in_one_line(command: &mut Command, words: &str) {
    let mut process = Process::spawn(command.stdout(Stdio::null()));
    assert_eq!(process.wait().code(), Some(1));
    let log = process.log();
    let lines: Vec<_> = log.lines().filter(|line| !line.starts_with("Listening on ")).collect();
    assert!(matches!(lines[..], [line] if line.starts_with("error: ") && line.contains(words)));
}

#[track_caller]
fn assert_wrong_argument(command: &mut Command, words: &str) {
    let mut process = Process::spawn(command);
    assert_eq!(process.wait().code(), Some(2));
    assert!(process.log().contains(words));
}

/// A connection that the broker knows to be subscribed to `subject`.
fn subscriber(server: &Server, subject: &str) -> BufReader<TcpStream> {
    let mut stream = TcpStream::connect(server.addr()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let hello = r#"CONNECT {"verbose":false,"headers":true}"#;
    write!(stream, "{hello}\r\nSUB {subject} 1\r\nPING\r\n").unwrap();
    let mut reader = BufReader::new(stream);
    assert!((&mut reader).lines().any(|line| line.unwrap() == "PONG"));
    reader
}

#[test]
fn every_command_has_help_with_examples() {
    for command in ["serve", "pub", "sub", "request", "topic", "plan", "simulate"] {
        let help = Run::start(&mut tempo(&[command, "--help"])).text();
        assert!(help.contains(&format!("Examples:\n  tempo {command}")), "{help}");
    }
}
