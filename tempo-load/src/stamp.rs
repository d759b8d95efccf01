//! The eight bytes that open every payload and say which message it is.

/// A stream (8 bits), one of its publishers (16 bits) and a sequence number (40 bits).
///
/// It holds no time: when a message was due follows from these three and the schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    pub const LEN: usize = 8;
    pub const STREAMS: usize = 1 << 8;
    pub const PUBLISHERS: usize = 1 << 16;

    /// The stamp of a publisher's first message.
    pub fn first(stream: usize, publisher: usize) -> Self {
        Self((stream as u64) << 56 | (publisher as u64) << 40)
    }

    /// The stamp of the message `count` later from the same publisher.
    pub fn plus(self, count: u64) -> Self {
        Self(self.0.wrapping_add(count))
    }

    pub fn stream(self) -> usize {
        (self.0 >> 56) as usize
    }

    pub fn publisher(self) -> usize {
        usize::from((self.0 >> 40) as u16)
    }

    pub fn sequence(self) -> u64 {
        self.0 & ((1 << 40) - 1)
    }

    /// A number that looks random and is the same whenever it is asked for.
    pub fn scatter(self) -> u32 {
        let mixed = self.0.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((mixed ^ mixed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
    }

    pub fn read(payload: &[u8]) -> Option<Self> {
        payload.first_chunk().map(|bytes| Self(u64::from_le_bytes(*bytes)))
    }

    pub fn to_bytes(self) -> [u8; Self::LEN] {
        self.0.to_le_bytes()
    }
}
