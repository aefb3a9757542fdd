//! `dapl-info`: checks and sets up the provider. This file is the command line.

#![deny(unsafe_code)]

mod check;
mod conf;
mod error;
#[allow(unsafe_code)]
mod ffi;
mod output;
mod ping;
mod probe;
mod proxy;
mod variables;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use output::Format;

const EXAMPLES: &str = "\
Examples:
  dapl-info                              which lines of dat.conf open, and why the others do not
  dapl-info ping ofa-v2-auto             latency and bandwidth between two processes here
  dapl-info serve ofa-v2-auto            on one machine, and then on another:
  dapl-info ping ofa-v2-auto node1
  sudo dapl-info conf --install          add this machine's devices to dat.conf
  dapl-info --json | jq '.lines[] | select(.opens) | .name'";

/// Checks and sets up the MCM provider of uDAPL.
///
/// With no command, it opens each line of dat.conf that names the provider, and says why one fails
/// and what to type. It exits with 0 if at least one opens.
#[derive(Parser)]
#[command(name = "dapl-info", version, after_help = EXAMPLES)]
struct Arguments {
    /// Print one line of JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// List every variable with its value and default, and flag bad values and misspelt names
    Settings,
    /// Print dat.conf lines for this machine, or keep them in a marked block of dat.conf
    Conf(conf::Arguments),
    /// Measure latency and bandwidth through libdat2, and verify every byte
    Ping(ping::client::Arguments),
    /// Answer pings, one at a time, until interrupted
    Serve(ping::server::Arguments),
    /// Show the clients and counters of a running mpxyd
    Proxy(proxy::Arguments),
    #[command(subcommand, hide = true)]
    Probe(probe::Question),
}

fn main() -> ExitCode {
    let Arguments { json, command } = Arguments::parse();
    let format = if json { Format::Json } else { Format::Text };
    let outcome = match command {
        None => format.conclude(&check::run()),
        Some(Command::Settings) => format.conclude(&variables::list()),
        Some(Command::Conf(arguments)) => conf::run(&arguments, format),
        Some(Command::Ping(arguments)) => ping::client::run(&arguments, format),
        Some(Command::Serve(arguments)) => ping::server::run(&arguments, format),
        Some(Command::Proxy(arguments)) => proxy::run(&arguments, format),
        Some(Command::Probe(question)) => question.answer(),
    };
    outcome.unwrap_or_else(|error| {
        format.complain(&error);
        ExitCode::FAILURE
    })
}
