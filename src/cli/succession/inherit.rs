//! Takes ownership of the descriptors that were left open across an `exec`.
//!
//! # Safety argument
//!
//! The numbers come from the process itself, in its earlier image, which listed each of its own open
//! descriptors once. Nothing in this image knows of them, so nothing else closes them, and the one
//! caller runs once. Whoever can forge that list controls the process's environment anyway.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use rustix::io::{FdFlags, fcntl_setfd};

pub(super) fn adopt(number: u32) -> io::Result<OwnedFd> {
    // SAFETY: it is open, and has no other owner; see above.
    let descriptor = unsafe { OwnedFd::from_raw_fd(number.try_into().map_err(io::Error::other)?) };
    fcntl_setfd(&descriptor, FdFlags::CLOEXEC)?;
    Ok(descriptor)
}
