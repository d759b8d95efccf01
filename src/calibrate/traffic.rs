//! The traffic that a declared shape stands for.
//!
//! What a declaration leaves open is taken at its most costly, so that the price holds for any
//! traffic that answers to it: subjects and sizes vary, and no two subscribers can share frames.

use tempo_admission::Shape;
use tempo_load::{Pace, Reply, Stream};

const SUBJECTS: u32 = 1_000;
/// Requests that may be unanswered: enough to batch, and not so many that the answers swamp the
/// generator.
const WINDOW_BYTES: f64 = 2e6;
const WINDOW_REQUESTS: f64 = 8_192.0;

/// The patterns that select the stream numbered `index`.
pub fn patterns(index: usize) -> [String; 2] {
    [subject(index), format!("{}.*", subject(index))]
}

/// As many messages of `shape` as the broker will take.
pub fn flood(index: usize, shape: Shape) -> Stream {
    let (subjects, spread) = if shape.uniform { (1, 0) } else { (SUBJECTS, shape.size / 4) };
    let window = (WINDOW_BYTES / shape.work().copied_bytes).clamp(2.0, WINDOW_REQUESTS) as u64;
    Stream {
        subjects,
        size: shape.size - spread..=shape.size + spread,
        pace: shape.reply_size.map_or(Pace::Flood, |_| Pace::Window(window)),
        reply: shape.reply_size.map_or(Reply::None, Reply::Sized),
        publishers: shape.publishers.into(),
        subscribers: shape.fanout.into(),
        distinct_sids: true,
        // With thousands of requests open, the odd reply leaves its topic, and may overtake.
        ordered: shape.reply_size.is_none(),
        ..Stream::flood(subject(index), shape.size)
    }
}

fn subject(index: usize) -> String {
    format!("calibration.{index:02}")
}
