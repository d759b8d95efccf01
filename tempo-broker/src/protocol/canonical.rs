//! The shortcut for a publish as client libraries write it: capitals, single spaces, CRLF.
//!
//! It reads eight bytes at a time, so that a field's length costs few branches or none. It never
//! refuses anything: whatever it does not recognise is left to [`parser`](super::parser), which
//! would also give the same answer for whatever it does.

use super::frame::{CRLF, FrameLimits, Publish};

/// The complete, valid, canonical `PUB` or `HPUB` at the start of `input`, if there is one.
#[inline(always)]
pub(crate) fn publish<'a>(input: &'a [u8], limits: &FrameLimits) -> Option<Publish<'a>> {
    let (has_headers, rest) = match input.strip_prefix(b"PUB ") {
        Some(rest) => (false, rest),
        None => (true, input.strip_prefix(b"HPUB ")?),
    };
    let (subject, rest) = word(rest)?;
    let (reply, (header_len, size, rest)) = match sizes(rest, has_headers) {
        Some(sizes) => (None, sizes),
        None => {
            let (reply, rest) = word(rest)?;
            (Some(reply), sizes(rest, has_headers)?)
        }
    };
    let line = &input[..input.len() - rest.len()];
    let body = rest.get(..size + CRLF.len())?;
    let valid = line.len() <= limits.max_control_line
        && size <= limits.max_payload
        && header_len.unwrap_or(0) <= size
        && body.ends_with(CRLF);
    valid.then_some(Publish { line, subject, reply, header_len, body })
}

/// The header size and total size that end a control line, and what follows the line.
#[inline(always)]
fn sizes(input: &[u8], has_headers: bool) -> Option<(Option<usize>, usize, &[u8])> {
    let (header_len, rest) = if has_headers {
        let (header_len, rest) = number(input)?;
        (Some(header_len), rest.strip_prefix(b" ")?)
    } else {
        (None, input)
    };
    let (size, rest) = number(rest)?;
    Some((header_len, size, rest.strip_prefix(CRLF)?))
}

/// A run of visible bytes that ends in a space, and what follows the space.
#[inline(always)]
fn word(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut len = 0;
    loop {
        let bytes = load(input.get(len..)?)?;
        // Subtracting sets the top bit of a byte up to the space. Its borrow can mark later bytes
        // wrongly, but only the first mark is used.
        let invisible = bytes.wrapping_sub(splat(b' ' + 1)) & !bytes & splat(0x80);
        if invisible != 0 {
            let (word, rest) = input.split_at_checked(len + first_marked(invisible))?;
            return (!word.is_empty()).then_some((word, rest.strip_prefix(b" ")?));
        }
        len += size_of::<u64>();
    }
}

/// A decimal number of one to eight digits, and what follows it.
#[inline(always)]
fn number(input: &[u8]) -> Option<(usize, &[u8])> {
    let digits = load(input)? ^ splat(b'0');
    let above_nine = (digits | digits.wrapping_add(splat(0x80 - 10))) & splat(0x80);
    let len = first_marked(above_nine);
    if len == 0 {
        return None;
    }
    // Pad to eight digits with leading zeros, then join neighbours into pairs, fours and the whole.
    let digits = digits << (64 - 8 * len);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    let whole = fours.wrapping_mul(10_000 << 32 | 1) >> 32;
    Some((whole as usize, &input[len..]))
}

/// The first eight bytes, with the first of them lowest.
#[inline(always)]
fn load(input: &[u8]) -> Option<u64> {
    input.first_chunk().copied().map(u64::from_le_bytes)
}

/// The index of the first byte that has a bit set, or eight.
#[inline(always)]
fn first_marked(marks: u64) -> usize {
    marks.trailing_zeros() as usize / 8
}

const fn splat(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}
