//! The chunks whose place in a connection's byte stream is settled.

use std::collections::VecDeque;
use std::io::IoSlice;

use smallvec::SmallVec;

use super::chunk::Chunk;
use crate::protocol::whole_messages;
use crate::topics::TopicId;

/// Each chunk is two slices at most, and one `writev` takes 1,024.
const MAX_CHUNKS: usize = 256;

/// Messages and bytes, by topic.
#[derive(Default)]
pub(crate) struct Tally(SmallVec<[(TopicId, usize, usize); 2]>);

impl Tally {
    pub fn add(&mut self, topic: TopicId, messages: usize, bytes: usize) {
        match self.0.iter_mut().rfind(|entry| entry.0 == topic) {
            Some(entry) => *entry = (topic, entry.1 + messages, entry.2 + bytes),
            None => self.0.push((topic, messages, bytes)),
        }
    }

    pub fn messages(&self) -> impl Iterator<Item = (TopicId, usize)> {
        self.0.iter().filter(|entry| entry.1 > 0).map(|&(topic, messages, _)| (topic, messages))
    }

    pub fn bytes(&self) -> impl Iterator<Item = (TopicId, usize)> {
        self.0.iter().map(|&(topic, _, bytes)| (topic, bytes))
    }
}

#[derive(Default)]
pub(crate) struct Wire {
    chunks: VecDeque<(TopicId, Chunk)>,
    /// How much of the first chunk has been written.
    offset: usize,
    bytes: usize,
    memory: usize,
}

impl Wire {
    /// What is left to write.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn memory(&self) -> usize {
        self.memory
    }

    pub(super) fn first_topic(&self) -> Option<TopicId> {
        self.chunks.front().map(|&(topic, _)| topic)
    }

    pub(super) fn has_room(&self, limit: usize) -> bool {
        self.bytes < limit && self.chunks.len() < MAX_CHUNKS
    }

    pub(super) fn push(&mut self, topic: TopicId, chunk: Chunk) {
        self.bytes += chunk.len();
        self.memory += chunk.memory();
        self.chunks.push_back((topic, chunk));
    }

    /// The next bytes, at most `limit` of them.
    pub fn slices(&self, mut limit: usize) -> SmallVec<[IoSlice<'_>; 32]> {
        let mut skip = self.offset;
        let mut slices = SmallVec::new();
        for part in self
            .chunks
            .iter()
            .take(MAX_CHUNKS)
            .flat_map(|(_, chunk)| [&chunk.own[..], &chunk.shared])
        {
            let unwritten = part.get(skip..).unwrap_or_default();
            let slice = &unwritten[..unwritten.len().min(limit)];
            skip = skip.saturating_sub(part.len());
            limit -= slice.len();
            if !slice.is_empty() {
                slices.push(IoSlice::new(slice));
            }
        }
        slices
    }

    /// Forgets the next `written` bytes. A chunk's messages count when its last byte has gone.
    pub fn advance(&mut self, mut written: usize) -> Tally {
        let mut sent = Tally::default();
        self.bytes -= written;
        while let Some((topic, chunk)) = self.chunks.front() {
            let left = chunk.len() - self.offset;
            if written < left {
                sent.add(*topic, 0, written);
                self.offset += written;
                return sent;
            }
            sent.add(*topic, chunk.messages, left);
            written -= left;
            self.offset = 0;
            self.memory -= chunk.memory();
            self.chunks.pop_front();
        }
        self.chunks = VecDeque::new();
        sent
    }

    /// What is left to write.
    pub(super) fn into_chunks(mut self) -> VecDeque<(TopicId, Chunk)> {
        if let Some((_, first)) = self.chunks.front_mut() {
            let of_own = self.offset.min(first.own.len());
            first.own.drain(..of_own);
            first.shared = first.shared.slice(self.offset - of_own..);
        }
        self.chunks
    }

    /// Gives up on the rest: adds it to `lost`, and returns what of the first chunk did get out.
    pub(super) fn abandon(self, lost: &mut Tally) -> Tally {
        let (mut sent, mut offset) = (Tally::default(), self.offset);
        for (topic, chunk) in self.chunks {
            let mut whole = 0;
            if offset > 0 {
                let mut written = chunk.own;
                written.extend_from_slice(&chunk.shared);
                // A "no responders" notice looks like a message, but was not counted as one.
                whole = whole_messages(&written[..std::mem::take(&mut offset)]).min(chunk.messages);
                sent.add(topic, whole, 0);
            }
            lost.add(topic, chunk.messages - whole, 0);
        }
        sent
    }
}
