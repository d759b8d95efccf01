//! Reads a calibration and turns it into a [`Capacity`], in time that the workers do not want.

use std::mem;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use tempo_admission::{Capacity, Refit, Sample};

use super::calibration::{CalibrationReader, Uncalibrated};
use crate::config::Config;

/// A change in what is known of the machine.
pub(super) enum News {
    Calibrated(Arc<Capacity>, Arc<[Sample]>),
    /// The calibration, corrected by live traffic.
    Refitted(Arc<Capacity>),
    Uncalibrated(Uncalibrated),
}

pub(super) struct Fitter {
    reader: CalibrationReader,
    /// Whether there is a calibration that has been neither fitted nor found unusable.
    is_due: bool,
    /// It holds nothing of the broker's, so nobody need wait for it to end.
    background: Option<JoinHandle<Option<News>>>,
    /// Whether the background's work has been overtaken.
    is_stale: bool,
}

impl Fitter {
    pub fn new(config: &Config) -> Self {
        let reader = CalibrationReader::new(config);
        Self { reader, is_due: false, background: None, is_stale: false }
    }

    /// Fits a new calibration on this thread, for somebody who is waiting for it.
    pub fn hurry(&mut self) -> Option<News> {
        self.look();
        self.is_stale |= self.is_due;
        mem::take(&mut self.is_due).then(|| calibrate(&self.reader))
    }

    /// Says at once if a new calibration cannot be read, so that a broker reports that as it starts.
    pub fn inspect(&mut self) -> Option<News> {
        self.look();
        let why = self.is_due.then(|| self.reader.read())?.err()?;
        self.is_due = false;
        Some(News::Uncalibrated(why))
    }

    /// Collects the background's work, or gives it a new calibration or else a `refit`.
    pub fn poll(&mut self, refit: impl FnOnce() -> Option<Refit>) -> Option<News> {
        self.look();
        if let Some(done) = self.background.take_if(|thread| thread.is_finished())
            && !self.is_stale
        {
            self.is_due = false;
            return done.join().ok().flatten();
        }
        if self.background.is_some() {
            return None;
        }
        if self.is_due {
            // Parsing takes milliseconds, for which a worker on the same core would have to wait.
            let reader = self.reader.clone();
            self.begin(move || Some(calibrate(&reader)));
        } else if let Some(refit) = refit() {
            self.begin(|| Some(News::Refitted(Arc::new(refit.run().ok()?))));
        }
        None
    }

    fn look(&mut self) {
        if self.reader.has_news() {
            (self.is_due, self.is_stale) = (true, true);
        }
    }

    fn begin(&mut self, fit: impl FnOnce() -> Option<News> + Send + 'static) {
        self.is_stale = false;
        let thread = thread::Builder::new().name("tempo-fit".to_owned()).spawn(|| {
            yield_to_everybody();
            fit()
        });
        // With no thread to be had, the next poll tries again.
        self.background = thread.ok();
    }
}

fn calibrate(reader: &CalibrationReader) -> News {
    let samples = match reader.read() {
        Ok(samples) => samples,
        Err(why) => return News::Uncalibrated(why),
    };
    match Capacity::fit(&samples) {
        Ok(capacity) => News::Calibrated(Arc::new(capacity), samples),
        Err(error) => News::Uncalibrated(Uncalibrated::Unusable(error.to_string())),
    }
}

/// If this is refused, the thread competes with the workers as an equal.
fn yield_to_everybody() {
    use thread_priority::*;

    // A nice value would not do: a worker that wakes would wait for the end of the time slice.
    #[cfg(target_os = "linux")]
    let _ = set_thread_priority_and_policy(
        thread_native_id(),
        ThreadPriority::Min,
        ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle),
    );
    #[cfg(not(target_os = "linux"))]
    let _ = set_current_thread_priority(ThreadPriority::Min);
}
