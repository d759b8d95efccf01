//! The subcommands, and how they end.

pub mod arguments;
mod client;
pub mod output;
mod publish;
mod request;
mod serve;
pub mod signals;
pub mod state;
mod subscribe;

use std::process::ExitCode;

pub use publish::Publish;
pub use request::Request;
pub use serve::Serve;
pub use subscribe::Subscribe;

/// Reports a failure in one line.
pub fn exit_code(outcome: anyhow::Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ReaderGone>() => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
