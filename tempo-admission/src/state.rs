//! Versioned JSON files that are replaced whole, and never when they are somebody else's.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Far more than the most topics or a day's calibration take. It spares reading a stray disk image.
const MAX_BYTES: u64 = 1 << 30;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What can be kept in a state file, with [`load_state`] and [`save_state`].
pub trait State: Serialize + DeserializeOwned {
    /// What the file says that it holds, such as `calibration`.
    const KIND: &'static str;
    /// The format that is written. Every version from 1 to this one must still deserialize.
    const VERSION: u32;

    /// Says what is out of range, if anything is.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }
}

/// Why a state file was not read or written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {flaw}", path.display())]
pub struct StateError {
    /// The file.
    pub path: PathBuf,
    /// What is wrong.
    pub flaw: StateFlaw,
}

/// What is wrong with a state file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StateFlaw {
    /// The system would not read it.
    #[error("it cannot be read: {0}")]
    Unreadable(io::Error),
    /// The system would not write it.
    #[error("it cannot be written: {0}")]
    Unwritable(io::Error),
    /// It holds nothing.
    #[error("it is empty; {ADVICE}")]
    Empty,
    /// It ends too soon.
    #[error("it is truncated; {ADVICE}")]
    Truncated,
    /// It is not a state file, or one of another kind.
    #[error("it is not a Tempo {expected} file: {reason}; {ADVICE}")]
    Foreign {
        /// The [`State::KIND`] that was wanted.
        expected: &'static str,
        /// What shows that it is not.
        reason: String,
    },
    /// A later Tempo wrote it.
    #[error("it has version {found}, and this Tempo reads up to {known}; upgrade Tempo")]
    Newer {
        /// The file's version.
        found: u64,
        /// The latest that can be read.
        known: u32,
    },
    /// Something in it is missing or out of range.
    #[error("it is damaged: {0}; {ADVICE}")]
    Damaged(String),
    /// What was to be saved could not have been loaded again.
    #[error("it was not written, because {0}")]
    Unsavable(String),
    /// It is a calibration that does not hold here.
    #[error(
        "it was measured on {measured}, but this is {here}; \
         move it away or choose another state folder, and run `tempo calibrate`"
    )]
    OtherMachine {
        /// Where it was measured.
        measured: crate::Machine,
        /// Where it was wanted.
        here: crate::Machine,
    },
}

const ADVICE: &str = "restore it or move it away";

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    kind: String,
    version: u64,
    state: T,
}

/// What every version of every kind has.
#[derive(Deserialize)]
struct Label {
    kind: String,
    version: u64,
}

/// Reads the file at `path`, if there is one.
pub fn load_state<T: State>(path: &Path) -> Result<Option<T>, StateError> {
    let state = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => Err(StateFlaw::Unreadable(error)),
        Ok(file) if !file.is_file() => Err(foreign::<T>("it is a folder or a device")),
        Ok(file) if file.len() > MAX_BYTES => Err(foreign::<T>("it is over 1 GiB")),
        Ok(_) => fs::read(path).map_err(StateFlaw::Unreadable).and_then(|bytes| decode(&bytes)),
    };
    state.map(Some).map_err(|flaw| flaw.at(path))
}

/// Writes the file at `path`, and its folder if need be. A crash leaves the old file or the new.
///
/// A file that [`load_state`] would refuse is left as it is, and that error is returned.
pub fn save_state<T: State>(path: &Path, state: &T) -> Result<(), StateError> {
    load_state::<T>(path)?;
    overwrite(path, state)
}

pub(crate) fn overwrite<T: State>(path: &Path, state: &T) -> Result<(), StateError> {
    let bytes = encode(state).map_err(|reason| StateFlaw::Unsavable(reason).at(path))?;
    write_atomically(path, &bytes).map_err(|error| StateFlaw::Unwritable(error).at(path))
}

impl StateFlaw {
    pub(crate) fn at(self, path: &Path) -> StateError {
        StateError { path: path.to_owned(), flaw: self }
    }
}

fn foreign<T: State>(reason: impl Into<String>) -> StateFlaw {
    StateFlaw::Foreign { expected: T::KIND, reason: reason.into() }
}

fn encode<T: State>(state: &T) -> Result<Vec<u8>, String> {
    state.check()?;
    let envelope = Envelope { kind: T::KIND.to_owned(), version: T::VERSION.into(), state };
    let mut bytes = serde_json::to_vec(&envelope).map_err(|error| error.to_string())?;
    bytes.push(b'\n');
    Ok(bytes)
}

fn decode<T: State>(bytes: &[u8]) -> Result<T, StateFlaw> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_end();
    if bytes.is_empty() {
        return Err(StateFlaw::Empty);
    }
    // Serde calls a number that is cut short invalid, not unfinished.
    let ends_in_number = matches!(bytes, [b'{', .., b'.' | b'e' | b'-' | b'+']);
    let label: Label = serde_json::from_slice(bytes).map_err(|error| match error {
        error if error.is_eof() || ends_in_number => StateFlaw::Truncated,
        error if error.is_syntax() => foreign::<T>(format!("it is not JSON ({error})")),
        _ => foreign::<T>("it names no kind and version"),
    })?;
    if label.kind != T::KIND {
        return Err(foreign::<T>(format!("its kind is {:?}", label.kind)));
    } else if label.version == 0 {
        return Err(StateFlaw::Damaged("there is no version 0".to_owned()));
    } else if label.version > T::VERSION.into() {
        return Err(StateFlaw::Newer { found: label.version, known: T::VERSION });
    }
    // Serde quotes an unknown key as it stands, and the message may reach a terminal.
    let damaged = |reason: String| StateFlaw::Damaged(reason.replace(char::is_control, " "));
    let Envelope::<T> { state, .. } =
        serde_json::from_slice(bytes).map_err(|error| damaged(error.to_string()))?;
    state.check().map_err(damaged)?;
    Ok(state)
}

fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A link stays a link: it is the file behind it that is replaced.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(folder)?;
    // Unlike tempfile's own way, this leaves permissions to the umask, as for any other file.
    let mut draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    File::open(folder)?.sync_all()
}
