//! `dapl-run`: starts a DAT program on this installation. This file is the command line.

#![forbid(unsafe_code)]

mod environment;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use fabric::logging::printable;

use environment::Change;

// As env(1) has them.
const OWN_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

const EXAMPLES: &str = "\
Examples:
  dapl-run mpiexec -n 4 ./application
  dapl-run --provider ofa-v2-mlx5_0-1 mpiexec -n 64 -f hosts ./application
  dapl-run --provider ofa-v2-tcp mpiexec -n 8 -f hosts ./application
  dapl-run --print >dapl.sh";

/// Starts a DAT program, or an MPI job, on this installation.
///
/// It puts our libdat2 and preload in front of the library lists, and sets those variables of Intel
/// MPI and MVAPICH2 that you have not.
#[derive(Parser)]
#[command(name = "dapl-run", version, after_help = EXAMPLES)]
struct Arguments {
    /// The IA name that MPI opens [default: $I_MPI_DAPL_PROVIDER, or ofa-v2-auto]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    provider: Option<String>,
    /// Print the exports for a shell or a module file, and run nothing
    #[arg(long, conflicts_with = "command")]
    print: bool,
    /// The program and its arguments
    #[arg(required_unless_present = "print", trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let changes = match environment::changes(arguments.provider) {
        Ok(changes) => changes,
        Err(cause) => return fail(OWN_FAILURE, cause),
    };
    match arguments.command.split_first() {
        Some((program, rest)) => run(program, rest, &changes),
        None => print(&changes),
    }
}

fn run(program: &OsString, arguments: &[OsString], changes: &[Change]) -> ExitCode {
    let mut command = Command::new(program);
    changes.iter().for_each(|change| change.apply(&mut command));
    let error = command.args(arguments).exec();
    let status = match error.kind() {
        ErrorKind::NotFound => NOT_FOUND,
        _ => CANNOT_RUN,
    };
    fail(status, format!("cannot run {program:?}: {error}"))
}

fn print(changes: &[Change]) -> ExitCode {
    let script: Vec<u8> = changes.iter().flat_map(Change::for_shell).collect();
    match io::stdout().write_all(&script) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(OWN_FAILURE, format!("cannot write the output: {error}")),
    }
}

fn fail(status: u8, cause: String) -> ExitCode {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(io::stderr(), "dapl-run: {}", printable(cause));
    status.into()
}
