//! The proxy daemon's command line, and its life as a process.

#![forbid(unsafe_code)]

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use fabric::logging::printable;
use mpxyd::Server;
use mpxyd::config::Config;
use mpxyd::process::lock::{self, Lock};
use mpxyd::process::log::{self as log_file, ALWAYS};
use mpxyd::process::{detach, life};
use rustix::fs::Access;
use sys::error::{Error, ErrorKind, Result};

const BAD_OPTION: u8 = 1;
const FAILED: u8 = 255;

/// Does RDMA for processes that have no device of their own.
#[derive(Parser)]
#[command(name = "mpxyd", version)]
struct Options {
    /// Stay in the foreground
    #[arg(short = 'P')]
    foreground: bool,
    /// Read FILE in place of the installed mpxyd.conf
    #[arg(short = 'O', value_name = "FILE")]
    file: Option<PathBuf>,
    /// Stop the daemon that holds the lock file, and wait for it
    #[arg(short = 'k')]
    kill: bool,
    /// Stay in the foreground, with the log and the lock file in the temporary directory
    #[arg(short = 'd')]
    debug: bool,
    /// Stay in the foreground, log to standard error, and keep the lock file and socket in DIRECTORY
    #[arg(long, value_name = "DIRECTORY")]
    service: Option<PathBuf>,
    /// This is the copy that `detach` has started
    #[arg(long, hide = true)]
    detached: bool,
}

fn main() -> ExitCode {
    let options = match Options::try_parse() {
        Ok(options) => options,
        Err(error) => {
            // There is nowhere left to report a failure to print.
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { BAD_OPTION } else { 0 });
        }
    };
    let stays = options.foreground || options.debug || options.service.is_some();
    let outcome = if options.kill {
        configure(&options).and_then(|(config, _)| lock::stop_holder(&config.lock_file))
    } else if stays || options.detached {
        serve(&options)
    } else {
        match detach::start_copy("--detached") {
            // It has said why.
            Ok(false) => return ExitCode::from(FAILED),
            outcome => outcome.map(drop),
        }
    };
    outcome.map_or_else(
        |error| {
            eprintln!("mpxyd: {}", printable(error));
            ExitCode::from(FAILED)
        },
        |()| ExitCode::SUCCESS,
    )
}

/// The settings, and the warnings about their file.
fn configure(options: &Options) -> Result<(Config, Vec<String>)> {
    let mut config = Config::default();
    if let Some(directory) = &options.service {
        let unusable = |errno| Error::system(&format!("--service {}", directory.display()), errno);
        // A slash at the end asks for a directory.
        rustix::fs::access(directory.join(""), Access::WRITE_OK).map_err(unusable)?;
        config.log_file = "stderr".into();
        config.socket_path = directory.join("mpxyd.sock");
    }
    let installed = || sys::installation::configuration_directory().join("mpxyd.conf");
    let file = options.file.clone().unwrap_or_else(installed);
    let warnings = config.apply_file(&file)?;
    if warnings.is_none() && options.file.is_some() {
        return Err(Error::new(ErrorKind::Invalid, "no such file").during(file.display()));
    }
    // The original's file names a lock in /var/run, where only root can write.
    if let Some(directory) = &options.service {
        config.lock_file = directory.join("mpxyd.pid");
    }
    if options.debug {
        let (directory, user) = (std::env::temp_dir(), rustix::process::getuid().as_raw());
        config.log_file = directory.join(format!("mpxyd.log.pid.{user}"));
        config.lock_file = directory.join(format!("mpxyd.pid.{user}"));
    }
    // A detached daemon leaves the working directory, and still removes these at its end.
    for path in [&mut config.lock_file, &mut config.socket_path] {
        *path = std::path::absolute(&path).map_err(|error| Error::system("getcwd", error))?;
    }
    Ok((config, warnings.unwrap_or_default()))
}

fn serve(options: &Options) -> Result<()> {
    let stop = life::stop_signals()?;
    let (config, warnings) = configure(options)?;
    // Before the log, which a second daemon must not empty.
    let _lock = Lock::take(&config.lock_file)?;
    let log_is_file = log_file::start(&config)?;
    for warning in warnings {
        log::warn!(target: ALWAYS, "{warning}");
        if log_is_file {
            eprintln!("mpxyd: {}", printable(warning));
        }
    }
    life::abort_on_panic();
    life::raise_limits();

    let outcome = Server::bind(config).and_then(|server| {
        log::info!(target: ALWAYS, "accepting clients");
        if options.detached {
            detach::let_go()?;
        }
        server.run(stop.as_fd())
    });
    log::logger().flush();
    match &outcome {
        Ok(()) => log::info!(target: ALWAYS, "stopped"),
        Err(error) if log_is_file => log::error!("{error}"),
        Err(_) => {}
    }
    outcome
}
