//! The `MSG` and `HMSG` frames that subscribers receive.

use super::frame::{CRLF, Publish};

/// The longest that a control line is, beyond its subjects and sid.
const LINE_OVERHEAD: usize = "HMSG    999999999 999999999\r\n".len();

impl<'a> Publish<'a> {
    /// How many bytes of the body a subscriber does not get: its headers, unless it wants them.
    #[inline]
    pub(crate) fn hidden_len(&self, wants_headers: bool) -> usize {
        if wants_headers { 0 } else { self.header_len.unwrap_or(0) }
    }

    /// The body, without the headers and the closing CRLF.
    pub(crate) fn payload(&self) -> &'a [u8] {
        &self.body[self.hidden_len(false)..self.body.len() - CRLF.len()]
    }

    /// An upper bound on what [`write_line`](Self::write_line) writes.
    #[inline]
    pub(crate) fn line_bound(&self, sid: &[u8]) -> usize {
        LINE_OVERHEAD + self.subject.len() + sid.len() + self.reply.map_or(0, <[u8]>::len)
    }

    /// Appends the control line that goes before the body for the subscription `sid`.
    #[inline]
    pub(crate) fn write_line(&self, sid: &[u8], wants_headers: bool, out: &mut Vec<u8>) {
        let mut field = |bytes: &[u8]| {
            out.extend_from_slice(bytes);
            out.push(b' ');
        };
        let header_len = self.header_len.filter(|&len| wants_headers && len > 0);
        if header_len.is_some() {
            field(b"HMSG")
        } else {
            field(b"MSG")
        }
        field(self.subject);
        field(sid);
        if let Some(reply) = self.reply {
            field(reply);
        }
        let mut digits = itoa::Buffer::new();
        if let Some(len) = header_len {
            field(digits.format(len as u32).as_bytes());
        }
        let size = self.body.len() - CRLF.len() - self.hidden_len(wants_headers);
        out.extend_from_slice(digits.format(size as u32).as_bytes());
        out.extend_from_slice(CRLF);
    }

    /// Appends a whole message for each of `frames`, which are this publish or its repeats.
    pub(crate) fn write_repeats(
        &self,
        frames: &[u8],
        sid: &[u8],
        wants_headers: bool,
        out: &mut Vec<u8>,
    ) {
        let skipped = self.line.len() + self.hidden_len(wants_headers);
        let start = out.len();
        self.write_line(sid, wants_headers, out);
        let line = start..out.len();
        out.extend_from_slice(&frames[skipped..self.len()]);
        for frame in frames[self.len()..].chunks_exact(self.len()) {
            out.extend_from_within(line.clone());
            out.extend_from_slice(&frame[skipped..]);
        }
    }

    /// The length of its frame.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.line.len() + self.body.len()
    }

    /// Whether `input` begins with a whole publish that has the same control line, and so needs
    /// no parsing.
    #[inline]
    pub(crate) fn is_repeated_by(&self, input: &[u8]) -> bool {
        input
            .get(..self.len())
            .is_some_and(|next| next.ends_with(CRLF) && next.starts_with(self.line))
    }

    /// `input`, which begins with this publish, up to the end of the `most`th that repeats it.
    #[inline]
    pub(crate) fn with_repeats(&self, input: &'a [u8], most: usize) -> &'a [u8] {
        let following = input[self.len()..].chunks(self.len()).take(most);
        &input[..self.len() * (1 + following.take_while(|next| self.is_repeated_by(next)).count())]
    }
}

/// Counts the complete messages in the beginning of a stream that the broker wrote.
pub(crate) fn whole_messages(mut stream: &[u8]) -> usize {
    let mut messages = 0;
    while let Some(end) = memchr::memchr(b'\n', stream) {
        let (line, rest) = stream.split_at(end + 1);
        stream = rest;
        if line.starts_with(b"MSG ") || line.starts_with(b"HMSG ") {
            let digits = line.trim_ascii_end().rsplit(|&byte| byte == b' ').next();
            let size = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse::<usize>().ok());
            let Some(after) = size.and_then(|size| rest.get(size + CRLF.len()..)) else { break };
            stream = after;
            messages += 1;
        }
    }
    messages
}

#[cfg(test)]
mod tests;
