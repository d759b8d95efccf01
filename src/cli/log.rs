//! The broker's log: plain or JSON, on standard error, and proof against repeating errors.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io, mem, thread};

use clap::ValueEnum;
use tracing::callsite::Identifier;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// Each statement may write this many lines in each interval: more than a person reads, and little
/// enough for any disk.
const LINES: usize = 20;
const INTERVAL: Duration = Duration::from_secs(10);
/// The target of the lines that own up to the others, which are never left out themselves.
const SUMMARY: &str = "tempo::left_out";

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Plain,
    /// One object on each line
    Json,
}

/// Dropping it reports the lines that have been left out lately.
pub struct Log(Rations);

#[derive(Clone, Default)]
struct Rations(Arc<Mutex<HashMap<Identifier, Ration>>>);

#[derive(Default)]
struct Ration {
    wanted: usize,
    first_left_out: String,
}

impl Log {
    /// With `debug`, every line is written, however many there are.
    pub fn start(format: Format, debug: bool) -> Self {
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(io::stderr)
            .with_target(false)
            // It would report a closed stderr on stderr, and panic.
            .log_internal_errors(false);
        let lines = match format {
            Format::Plain => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        let (level, rations) = (if debug { Level::DEBUG } else { Level::INFO }, Rations::default());
        let layers = lines.and_then((!debug).then(|| rations.clone()));
        tracing_subscriber::registry().with(layers).with(LevelFilter::from_level(level)).init();
        let renewed = rations.clone();
        thread::spawn(move || {
            loop {
                thread::sleep(INTERVAL);
                renewed.renew();
            }
        });
        Self(rations)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.0.renew();
    }
}

impl Rations {
    fn renew(&self) {
        let spent = mem::take(&mut *self.0.lock().expect("no holder panics"));
        for Ration { wanted, first_left_out } in spent.into_values() {
            if let lines @ 1.. = wanted.saturating_sub(LINES) {
                tracing::warn!(target: SUMMARY, lines, like = first_left_out, "Left out repeats");
            }
        }
    }
}

impl<S: Subscriber> Layer<S> for Rations {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        if event.metadata().target() == SUMMARY {
            return true;
        }
        let mut rations = self.0.lock().expect("no holder panics");
        let ration = rations.entry(event.metadata().callsite()).or_default();
        ration.wanted += 1;
        if ration.wanted == LINES + 1 {
            event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
                if field.name() == "message" {
                    ration.first_left_out = format!("{value:?}");
                }
            });
        }
        ration.wanted <= LINES
    }
}
