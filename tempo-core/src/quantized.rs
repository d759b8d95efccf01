//! The concurrent quantized priority queue.

use std::cell::LazyCell;

use crate::fifo::Fifo;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Levels per word of the occupancy map. The word's upper half counts PUTs.
const WORD: usize = 32;
const ONE_PUT: u64 = 1 << WORD;

/// A lock-free priority queue with a fixed number of levels, each a FIFO. Level 0 comes first.
///
/// It is deliberately not linearizable: a GET that has passed a level does not look back. What
/// holds instead is enough for scheduling:
///
/// - Every element that is PUT is returned exactly once.
/// - A GET never returns an element, or nothing, while one of an earlier level was in the queue
///   for that GET's whole duration.
///
/// ```
/// let queue = tempo_core::QuantizedQueue::new(8);
/// queue.put(5, "later");
/// queue.put(2, "sooner");
/// assert_eq!(queue.get(), Some((2, "sooner")));
/// ```
pub struct QuantizedQueue<T> {
    /// Not padded: threads meet at the first level anyway, and padding measured no faster.
    levels: Box<[Fifo<T>]>,
    /// A level's bit is set whenever it holds an element whose PUT has returned.
    occupied: Box<[AtomicU64]>,
}

impl<T> QuantizedQueue<T> {
    /// An empty queue with the levels `0..levels`.
    pub fn new(levels: usize) -> Self {
        Self {
            levels: (0..levels).map(|_| Fifo::new()).collect(),
            occupied: (0..levels.div_ceil(WORD)).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    /// Adds `element` at the back of `level`.
    ///
    /// # Panics
    ///
    /// If there is no such level.
    pub fn put(&self, level: usize, element: T) {
        self.levels[level].push(element);
        let mark = |word: u64| Some(word.wrapping_add(ONE_PUT) | bit(level));
        let _ = self.occupied[level / WORD].fetch_update(AcqRel, Relaxed, mark);
    }

    /// Takes the oldest element of the first level that has one, and says which level that was.
    pub fn get(&self) -> Option<(usize, T)> {
        self.get_from(0)
    }

    /// Like [`get`](Self::get), with the levels as a ring that begins at `first`. Moving `first`
    /// promotes every element at once. Past the last level, the ring begins at 0.
    pub fn get_from(&self, first: usize) -> Option<(usize, T)> {
        let first = first.min(self.levels.len());
        // Only the outermost pin pays for a fence, and a GET often tries more than one level.
        let pin = LazyCell::new(crossbeam_epoch::pin);
        let take = |level| {
            LazyCell::force(&pin);
            Some((level, self.take(level)?))
        };
        self.find_marked(first, self.levels.len(), take)
            .or_else(|| self.find_marked(0, first, take))
    }

    /// Whether a GET would find nothing.
    pub fn is_empty(&self) -> bool {
        let holds_any = |level: usize| (!self.levels[level].is_empty()).then_some(());
        self.find_marked(0, self.levels.len(), holds_any).is_none()
    }

    /// Tries `look` on each level in `from..to` whose bit is set.
    fn find_marked<R>(
        &self,
        mut from: usize,
        to: usize,
        look: impl Fn(usize) -> Option<R>,
    ) -> Option<R> {
        while from < to {
            let marks = self.occupied[from / WORD].load(Acquire) as u32 >> (from % WORD);
            if marks == 0 {
                from += WORD - from % WORD;
                continue;
            }
            let level = from + marks.trailing_zeros() as usize;
            if level < to
                && let Some(found) = look(level)
            {
                return Some(found);
            }
            from = level + 1;
        }
        None
    }

    /// Pops from `level`, or clears its bit if it is empty.
    fn take(&self, level: usize) -> Option<T> {
        let word = &self.occupied[level / WORD];
        let before = word.load(Acquire);
        let element = self.levels[level].pop();
        if element.is_none() {
            // The pop saw every PUT counted in `before`. A later one either fails this CAS or
            // sets the bit after it, so an element is never hidden, not even for a moment.
            let _ = word.compare_exchange(before, before & !bit(level), AcqRel, Relaxed);
        }
        element
    }
}

fn bit(level: usize) -> u64 {
    1 << (level % WORD)
}
