//! The `tempo` command.

fn main() {}
