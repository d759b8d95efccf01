//! Remembers which topic each recent request was in, so that its replies can travel there too.
//!
//! This is a cache of fixed size, written without locks. A reply whose request has been forgotten,
//! or whose topic has been removed, is delivered all the same, in the topic that its subject selects.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::quality::FixedState;
use tempo_core::time::Nanos;

use crate::handover::format;
use crate::subject;
use crate::topics::TopicId;

/// 4 MiB. With 10,000 requests open, about one in 50,000 is pushed out before its reply.
const BUCKETS: usize = 1 << 16;
const WAYS: usize = 4;
/// How long after the request, or an inbox's latest reply, a reply subject is remembered.
const LIFETIME: Nanos = 120_000_000_000;

#[derive(Default)]
pub(crate) struct Replies {
    /// Made at the first request.
    buckets: OnceLock<Box<[Bucket]>>,
    /// Random, unless an earlier broker's cache was taken over.
    seed: OnceLock<u64>,
}

#[derive(Default)]
#[repr(align(64))]
struct Bucket([Slot; WAYS]);

#[derive(Default)]
struct Slot {
    /// 32 bits of the subject's hash that did not choose the bucket, then the topic.
    entry: AtomicU64,
    expires: AtomicU64,
}

impl Replies {
    /// Notes that replies to `subject` belong to `topic`. The socket that carries the request to
    /// its responder orders this before their lookup.
    pub fn expect(&self, subject: &[u8], topic: TopicId, now: Nanos) {
        let hash = self.hash(subject);
        let bucket = &self.buckets()[hash as usize % BUCKETS];
        let slot = bucket.find(hash).map_or_else(|| bucket.oldest(), |(slot, _)| slot);
        slot.entry.store(hash >> 32 << 32 | u64::from(topic.0), Relaxed);
        slot.expires.store(now + LIFETIME, Relaxed);
    }

    /// The topic of the request that named `subject` for its replies.
    #[inline]
    pub fn topic_of(&self, subject: &[u8], now: Nanos) -> Option<TopicId> {
        let buckets = self.buckets.get()?;
        let hash = self.hash(subject);
        let (slot, topic) = buckets[hash as usize % BUCKETS].find(hash)?;
        (now < slot.expires.load(Relaxed)).then(|| {
            // A stream of replies must stay in one topic, or later ones could overtake. But a subject
            // with traffic of its own must not stay there for ever because a request once named it.
            if is_inbox(subject) {
                slot.expires.store(now + LIFETIME, Relaxed);
            }
            topic
        })
    }
}

impl Replies {
    pub fn hand_over(
        &self,
        index: impl Fn(TopicId) -> Option<usize>,
        now: Nanos,
    ) -> format::Replies {
        let slots = self.buckets.get().into_iter().flatten().flat_map(|bucket| &bucket.0);
        let slots = slots.enumerate().filter_map(|(place, slot)| {
            let (entry, left) =
                (slot.entry.load(Relaxed), slot.expires.load(Relaxed).checked_sub(now)?);
            Some((place, (entry >> 32) as u32, index(TopicId(entry as u32))?, left))
        });
        format::Replies { seed: self.seed(), slots: slots.collect() }
    }

    /// Call it before any other use.
    pub fn resume(&self, earlier: format::Replies, id: impl Fn(usize) -> TopicId, now: Nanos) {
        self.seed.get_or_init(|| earlier.seed);
        for (place, hash, topic, left) in earlier.slots {
            let slot = &self.buckets()[place / WAYS].0[place % WAYS];
            slot.entry.store(u64::from(hash) << 32 | u64::from(id(topic).0), Relaxed);
            slot.expires.store(now + left, Relaxed);
        }
    }

    fn buckets(&self) -> &[Bucket] {
        self.buckets.get_or_init(|| (0..BUCKETS).map(|_| Bucket::default()).collect())
    }

    #[inline]
    fn hash(&self, subject: &[u8]) -> u64 {
        FixedState::with_seed(self.seed()).hash_one(subject)
    }

    #[inline]
    fn seed(&self) -> u64 {
        *self.seed.get_or_init(|| fastrand::u64(..))
    }
}

/// Whether `subject` is one that client libraries make up for their replies.
#[inline]
pub(crate) fn is_inbox(subject: &[u8]) -> bool {
    subject.starts_with(b"_INBOX.")
}

/// Whether `pattern` may match such a subject.
pub(crate) fn could_match_inbox(pattern: &[u8]) -> bool {
    is_inbox(pattern) || subject::tokens(pattern).next().is_some_and(subject::is_wildcard)
}

impl Bucket {
    fn find(&self, hash: u64) -> Option<(&Slot, TopicId)> {
        self.0.iter().find_map(|slot| {
            let entry = slot.entry.load(Relaxed);
            (entry >> 32 == hash >> 32).then_some((slot, TopicId(entry as u32)))
        })
    }

    fn oldest(&self) -> &Slot {
        self.0.iter().min_by_key(|slot| slot.expires.load(Relaxed)).expect("a bucket has slots")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_request_decides_and_replies_keep_it_alive() {
        let replies = Replies::default();
        assert_eq!(replies.topic_of(b"_INBOX.1", 0), None);
        replies.expect(b"_INBOX.1", TopicId(1), 0);
        replies.expect(b"_INBOX.1", TopicId(2), 0);
        assert_eq!(replies.topic_of(b"other", 0), None);
        assert_eq!(replies.topic_of(b"_INBOX.1", LIFETIME - 1), Some(TopicId(2)));
        assert_eq!(replies.topic_of(b"_INBOX.1", LIFETIME + 1), Some(TopicId(2)));
        assert_eq!(replies.topic_of(b"_INBOX.1", 3 * LIFETIME), None);

        replies.expect(b"plain", TopicId(1), 0);
        assert_eq!(replies.topic_of(b"plain", LIFETIME - 1), Some(TopicId(1)));
        assert_eq!(replies.topic_of(b"plain", LIFETIME + 1), None);
    }

    #[test]
    fn recent_requests_survive_a_full_cache() {
        let (replies, total) = (Replies::default(), 4 * (BUCKETS * WAYS) as u64);
        (0..total).for_each(|n| replies.expect(&n.to_le_bytes(), TopicId(1), n));
        assert!((total - 100..total).all(|n| replies.topic_of(&n.to_le_bytes(), total).is_some()));
    }
}
