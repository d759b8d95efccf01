//! A child process that cannot outlive its test.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::PATIENCE;

/// A running program whose stderr is collected. Dropping it kills it, and prints the end of its
/// log if the test is failing.
pub struct Process {
    name: String,
    child: Child,
    log: Arc<(Mutex<Log>, Condvar)>,
}

#[derive(Default)]
struct Log {
    text: String,
    ended: bool,
}

impl Process {
    /// Starts `command`, and drains its stderr so that it never blocks on a full pipe.
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().display().to_string();
        let mut child = command
            .stdin(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let log = Arc::<(Mutex<Log>, Condvar)>::default();
        let shared = Arc::clone(&log);
        thread::spawn(move || {
            let (log, changed) = &*shared;
            for line in stderr.split(b'\n').map_while(Result::ok) {
                log.lock().unwrap().text.extend([&String::from_utf8_lossy(&line), "\n"]);
                changed.notify_all();
            }
            log.lock().unwrap().ended = true;
            changed.notify_all();
        });
        Self { name, child, log }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything written to stderr so far.
    pub fn log(&self) -> String {
        self.log.0.lock().unwrap().text.clone()
    }

    /// Waits for a line of stderr that contains `text`, and returns the rest of that line.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        self.try_wait_for_log(text).unwrap_or_else(|| panic!("{} never logged {text:?}", self.name))
    }

    /// Like [`Self::wait_for_log`], but `None` if the program ends or takes too long.
    pub fn try_wait_for_log(&self, text: &str) -> Option<String> {
        let log = self.log_once(|log| log.contains(text));
        let (_, rest) = log.split_once(text)?;
        rest.lines().next().map(str::to_owned)
    }

    /// Sends a signal, without waiting for its effect.
    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} has already exited", self.name);
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Whether the program has yet to exit.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for the program to exit by itself. Its log is then complete.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let deadline = Instant::now() + PATIENCE;
        while self.is_running() {
            assert!(Instant::now() < deadline, "{} did not exit", self.name);
            thread::sleep(Duration::from_millis(5));
        }
        self.log_once(|_| false);
        self.child.wait().unwrap()
    }

    /// Ends the program with SIGKILL, if it still runs, and waits until it is gone.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    /// The log, once it is `enough`, or has ended, or patience has run out.
    fn log_once(&self, enough: impl Fn(&str) -> bool) -> String {
        let (log, changed) = &*self.log;
        let waiting = |log: &mut Log| !log.ended && !enough(&log.text);
        let (log, _) = changed.wait_timeout_while(log.lock().unwrap(), PATIENCE, waiting).unwrap();
        log.text.clone()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = self.log_once(|_| false);
            let lines: Vec<_> = log.lines().collect();
            let tail = &lines[lines.len().saturating_sub(30)..];
            eprintln!("--- the end of {}'s log\n{}", self.name, tail.join("\n"));
        }
    }
}
