//! What the commands print. Messages go to standard output and everything else to standard error.

use std::fmt::{self, Write as _};
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};

use anyhow::Result;
use async_nats::Message;
use serde::Serialize;

/// Standard output is a pipe whose reader has seen enough, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct ReaderGone;

/// Prints one line to standard error.
pub fn note(line: fmt::Arguments<'_>) {
    // There is nowhere left to report that standard error is broken.
    let _ = writeln!(io::stderr(), "{}", Escaped(line.to_string().as_bytes()));
}

/// How much of a message to print.
#[derive(Clone, Copy)]
pub enum Style {
    /// The body's bytes, unchanged.
    Raw,
    /// The body and the headers, as text.
    Reply,
    /// The subject as well.
    Full,
}

/// Buffered standard output.
pub struct Output(BufWriter<StdoutLock<'static>>);

impl Output {
    /// Takes standard output for the rest of the command.
    pub fn stdout() -> Self {
        Self(BufWriter::new(io::stdout().lock()))
    }

    /// Adds a message to the buffer.
    pub fn message(&mut self, message: &Message, style: Style) -> Result<()> {
        write_message(&mut self.0, message, style).map_err(explain)
    }

    /// Adds a line of text to the buffer.
    pub fn line(&mut self, line: fmt::Arguments<'_>) -> Result<()> {
        writeln!(self.0, "{}", Escaped(line.to_string().as_bytes())).map_err(explain)
    }

    /// Adds `value` to the buffer, as one line of JSON.
    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        writeln!(self.0, "{}", serde_json::to_string(value)?).map_err(explain)
    }

    /// Writes the buffer out.
    pub fn flush(&mut self) -> Result<()> {
        self.0.flush().map_err(explain)
    }
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::BrokenPipe => ReaderGone.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}

fn write_message(out: &mut impl Write, message: &Message, style: Style) -> io::Result<()> {
    let body = &message.payload[..];
    match style {
        Style::Raw => return out.write_all(body).and_then(|()| writeln!(out)),
        Style::Full => write!(out, "[{}] ", Escaped(message.subject.as_bytes()))?,
        Style::Reply => {}
    }
    for line in body.strip_suffix(b"\n").unwrap_or(body).split(|&byte| byte == b'\n') {
        writeln!(out, "{}", Escaped(line))?;
    }
    if let Some(reply) = &message.reply {
        writeln!(out, "  reply to {}", Escaped(reply.as_bytes()))?;
    }
    let mut headers: Vec<_> = message.headers.iter().flat_map(|map| map.iter()).collect();
    headers.sort_by_key(|&(name, _)| AsRef::<str>::as_ref(name));
    for (name, values) in headers {
        for value in values {
            writeln!(out, "  {}: {}", Escaped(name.as_ref()), Escaped(value.as_ref()))?;
        }
    }
    Ok(())
}

/// Somebody else's bytes, shown so that they cannot steer the terminal.
struct Escaped<'a>(&'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() && character != '\t' {
                    write!(f, "{}", character.escape_debug())?;
                } else {
                    f.write_char(character)?;
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}
