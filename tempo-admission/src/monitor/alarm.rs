//! Hysteresis: a blip raises nothing, and a lasting condition is reported only now and then.

use std::time::Duration;

/// A condition is over once this many readings in a row have not shown it.
const CALM_READINGS: u32 = 10;
/// One that lasts is reported again, for those who have subscribed since.
const REMINDER: Duration = Duration::from_secs(60);

/// Goes off when `PATIENCE` readings in a row show its condition.
#[derive(Default)]
pub(super) struct Alarm<const PATIENCE: u32> {
    bad_readings: u32,
    calm_readings: u32,
    reported_at: Option<Duration>,
}

impl<const PATIENCE: u32> Alarm<PATIENCE> {
    /// Takes a reading. Returns whether to report the condition now.
    pub fn rings(&mut self, is_bad: bool, now: Duration) -> bool {
        if is_bad {
            (self.bad_readings, self.calm_readings) = (self.bad_readings.saturating_add(1), 0);
        } else {
            (self.bad_readings, self.calm_readings) = (0, self.calm_readings.saturating_add(1));
        }
        if self.calm_readings >= CALM_READINGS {
            self.reported_at = None;
        }
        let is_due = self.reported_at.is_none_or(|at| now >= at + REMINDER);
        let rings = is_due && self.bad_readings >= PATIENCE;
        if rings {
            self.reported_at = Some(now);
        }
        rings
    }
}
