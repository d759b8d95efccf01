//! The `tempo` command.

mod bench;
mod calibrate;
mod cli;
mod pki;
mod simulate;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A NATS-compatible message broker in which topics reserve a share of the machine
#[derive(Parser)]
#[command(name = "tempo", version, after_help = EXAMPLES)]
enum Command {
    Serve(cli::Serve),
    Pub(cli::Publish),
    Sub(cli::Subscribe),
    Request(cli::Request),
    Calibrate(calibrate::Calibrate),
    Topic(cli::Topic),
    Restart(cli::Restart),
    Plan(cli::Plan),
    Bench(bench::Bench),
    Simulate(simulate::Simulate),
}

const EXAMPLES: &str = "\
Examples, each in its own terminal:
  tempo serve
  tempo sub 'orders.>'
  tempo pub orders.created hello";

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(command) => command.run(),
        Command::Pub(command) => command.run(),
        Command::Sub(command) => command.run(),
        Command::Request(command) => command.run(),
        Command::Calibrate(command) => command.run(),
        Command::Topic(command) => command.run(),
        Command::Restart(command) => command.run(),
        Command::Plan(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::Simulate(command) => command.run(),
    };
    cli::exit_code(outcome)
}
