//! The subcommands, and how they end.

mod access;
pub mod arguments;
mod client;
mod log;
mod login;
pub mod output;
mod plan;
mod publish;
mod request;
mod restart;
mod serve;
mod settings;
pub mod signals;
pub mod state;
mod subscribe;
mod succession;
mod tls;
mod topic;
mod topic_table;

use std::process::ExitCode;

pub use plan::Plan;
pub use publish::Publish;
pub use request::Request;
pub use restart::Restart;
pub use serve::Serve;
pub use subscribe::Subscribe;
pub use topic::Topic;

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
