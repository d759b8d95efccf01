//! Runs one random trial after another, and shows how far it has got.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tempo_admission::{Progress, Sample, Transport, Trial};

use super::rig::Rig;
use crate::cli::output::note;
use crate::cli::signals::StopSignals;

/// The percentage of the workers' time for a trial's topics. It falls quickly when the generator
/// cannot keep them busy and rises slowly, since the more they have, the better they are measured.
const LEAST_PERCENT: f64 = 1.0;
const MOST_PERCENT: f64 = 60.0;
const FALL: f64 = 0.75;
const RISE: f64 = 1.03;

/// One trial in this many is over TLS or WebSocket. With its handshakes it takes 0.9 s, against
/// 0.53 s, so the default time holds about 175 plain ones, where their error levels off, and ten of
/// each other kind.
const LAYERED_EVERY: usize = 7;

/// How often to print a line, where a bar cannot be drawn.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

pub struct Survey {
    pub duration: Duration,
    /// If given, it is this and not the error that says when there are enough plain ones.
    pub samples: Option<NonZeroUsize>,
    pub seed: u64,
}

/// Why a survey stopped, and how its generator coped.
pub struct Ending {
    reason: &'static str,
    trials: usize,
    generator_limited: usize,
}

impl Survey {
    /// Adds to `samples`, and leaves what it has there even if it fails.
    pub fn run(&self, rig: &Rig, samples: &mut Vec<Sample>) -> Result<Ending> {
        let mut signals = StopSignals::install().context("cannot handle signals")?;
        let (interrupt, interrupted) = std::sync::mpsc::channel();
        thread::spawn(move || {
            _ = interrupt.send(signals.wait());
            signals.wait();
            process::exit(1);
        });
        let mut display = Display::new(self.duration)?;
        let (mut seeds, mut percents) = (fastrand::Rng::with_seed(self.seed), HashMap::new());
        let mut plain = Sample::over(Transport::PLAIN, samples);
        let (mut progress, earlier) = (Progress::default(), plain.len());
        let (mut trials, mut generator_limited) = (0, 0);
        let reason = loop {
            let transport = transport(trials);
            let trial = Trial::random(seeds.u64(..)).over(transport);
            // A transport begins where plain TCP has got to.
            let usual = percents.get(&Transport::PLAIN).copied().unwrap_or(MOST_PERCENT);
            let percent = percents.entry(transport).or_insert(usual);
            let reading = rig.run(&trial, *percent)?;
            let fell_short = reading.generator_fell_short(&trial);
            trials += 1;
            generator_limited += usize::from(fell_short);
            *percent *= if fell_short { FALL } else { RISE };
            *percent = percent.clamp(LEAST_PERCENT, MOST_PERCENT);
            let sample = reading.sample(&trial, rig.shared_cores());
            plain.extend(sample.clone().filter(|_| transport == Transport::PLAIN));
            samples.extend(sample);
            progress.update(&plain);
            display.show(samples.len(), progress.error());

            match self.samples {
                _ if interrupted.try_recv().is_ok() => break "it was interrupted",
                Some(wanted) if plain.len() - earlier >= wanted.get() => break "there are enough",
                None if progress.has_levelled_off() => break "the error has stopped improving",
                _ if display.began.elapsed() >= self.duration => break "the time is up",
                _ => {}
            }
        };
        Ok(Ending { reason, trials, generator_limited })
    }
}

/// The transport of the trial that follows so many others. Taking turns, each sees the same machine.
fn transport(trials: usize) -> Transport {
    match trials % LAYERED_EVERY == LAYERED_EVERY / 2 {
        true => Transport::LAYERED[trials / LAYERED_EVERY % Transport::LAYERED.len()],
        false => Transport::PLAIN,
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stopped after {} configurations: {}.", self.trials, self.reason)?;
        match self.generator_limited {
            0 => write!(f, " The generator kept up in all of them."),
            count => write!(
                f,
                " In {count} the generator was the limit for some topic, whose rate was left out."
            ),
        }
    }
}

struct Display {
    bar: ProgressBar,
    began: Instant,
    next_line: Duration,
}

impl Display {
    fn new(duration: Duration) -> Result<Self> {
        let bar = ProgressBar::new(duration.as_secs())
            .with_style(ProgressStyle::with_template("{bar:20} {pos}/{len} s  {wide_msg}")?)
            .with_finish(ProgressFinish::AndClear);
        Ok(Self { bar, began: Instant::now(), next_line: Duration::ZERO })
    }

    fn show(&mut self, samples: usize, error: Option<f64>) {
        let elapsed = self.began.elapsed();
        let error = error.map_or("not known yet".to_owned(), |e| format!("{:.1}%", e * 100.0));
        let status = format!("{samples} measured, error {error}");
        if self.bar.is_hidden() && elapsed >= self.next_line {
            self.next_line = elapsed + LINE_INTERVAL;
            note(format_args!("{} s: {status}", elapsed.as_secs()));
        }
        self.bar.set_position(elapsed.as_secs());
        self.bar.set_message(status);
    }
}
