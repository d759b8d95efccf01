//! Time, as the scheduler takes it.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// A length of time, or a moment on whichever monotonic clock the caller keeps, in nanoseconds.
pub type Nanos = u64;

/// Reads the real clock, which starts with the first call.
pub fn now() -> Nanos {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    // A model must run the same way every time.
    if cfg!(crossbeam_loom) { 0 } else { nanos(START.elapsed()) }
}

/// Converts a duration, up to a century, so that sums of a few cannot overflow.
pub fn nanos(duration: Duration) -> Nanos {
    duration.min(Duration::from_hours(100 * 365 * 24)).as_nanos() as Nanos
}
