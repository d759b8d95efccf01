//! How large a frame one connection may send.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::config::Limits;
use crate::protocol::FrameLimits;

/// The highest limits that a connection has been under. A client keeps to the `max_payload` of its
/// first `INFO`, and may be in the middle of a frame, so a reload never lowers them.
#[derive(Default)]
pub(crate) struct Clearance {
    max_payload: AtomicU32,
    max_control_line: AtomicU32,
}

impl Clearance {
    pub fn max_payload(&self) -> usize {
        self.max_payload.load(Relaxed) as usize
    }

    pub fn limits(&self) -> FrameLimits {
        let max_control_line = self.max_control_line.load(Relaxed) as usize;
        FrameLimits { max_payload: self.max_payload(), max_control_line }
    }

    /// Goes on with the `limits` that an earlier broker had given it.
    pub fn restore(&self, limits: FrameLimits) {
        self.max_payload.store(limits.max_payload as u32, Relaxed);
        self.max_control_line.store(limits.max_control_line as u32, Relaxed);
    }

    /// Raises it to validated `limits`, and returns it. Only its acceptor may, and then its reader.
    #[inline]
    pub fn raise_to(&self, limits: &Limits) -> FrameLimits {
        let raise = |kept: &AtomicU32, limit: usize| {
            if (kept.load(Relaxed) as usize) < limit {
                kept.store(limit as u32, Relaxed);
            }
            kept.load(Relaxed) as usize
        };
        FrameLimits {
            max_payload: raise(&self.max_payload, limits.max_payload),
            max_control_line: raise(&self.max_control_line, limits.max_control_line),
        }
    }
}
