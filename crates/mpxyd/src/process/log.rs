//! The daemon's log: `log_level` says what, `log_file` says where.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::config::{Config, KEYS};
use fabric::logging::{LeftOut, Repeats, level_name, printable, timestamp};
use sys::error::{Error, Result};

/// The target of lines that are written whatever `log_level` says.
pub const ALWAYS: &str = "always";

const WARNINGS: u32 = 0x1;
const INFORMATION: u32 = 0x8;
const VERBOSE: u32 = 0x40;

/// The bit that turns on debug lines, by how their target starts.
const TOPICS: [(&str, u32); 7] = [
    ("cm", 0x2),
    ("daplomcm_cm", 0x2),
    ("data", 0x4),
    ("daplomcm_proxy::link", VERBOSE),
    ("daplomcm_proxy", 0x4),
    ("perf", 0x10),
    ("threads", 0x20),
];

static REPEATS: Repeats = Repeats::new();

fn is_named(log_file: &Path, stream: &str) -> bool {
    log_file.as_os_str().eq_ignore_ascii_case(stream)
}

/// Installs the logger and writes the settings. Returns whether the log is a file.
pub fn start(config: &Config) -> Result<bool> {
    let opened = open(&config.log_file);
    let failure = opened.as_ref().err().map(io::Error::to_string);
    let file = opened.or_else(|_| open(Path::new("stdout")));
    let file = file.map_err(|error| Error::system("stdout", error))?;
    let mask = config.log_level;
    if log::set_boxed_logger(Box::new(Logger { mask, file })).is_ok() {
        log::set_max_level(match mask & !(WARNINGS | INFORMATION) {
            0 => LevelFilter::Info,
            _ => LevelFilter::Trace,
        });
    }
    log::info!(target: ALWAYS, "mpxyd {}", env!("CARGO_PKG_VERSION"));
    for key in KEYS {
        let value = (key.get)(config).unwrap_or_else(|| "unset".into());
        log::info!(target: ALWAYS, "{} {value}", key.name);
    }
    if let Some(error) = &failure {
        let path = config.log_file.display();
        log::warn!(target: ALWAYS, "log_file {path}: {error}; logging to standard output");
    }
    let is_stream = is_named(&config.log_file, "stdout") || is_named(&config.log_file, "stderr");
    Ok(failure.is_none() && !is_stream)
}

fn open(path: &Path) -> io::Result<File> {
    // Copies, because detaching closes the streams themselves.
    if is_named(path, "stdout") {
        return io::stdout().as_fd().try_clone_to_owned().map(File::from);
    }
    if is_named(path, "stderr") {
        return io::stderr().as_fd().try_clone_to_owned().map(File::from);
    }
    // Appending lets the log be rotated by truncation.
    let mut flags = libc::O_APPEND;
    if path.parent() == Some(&std::env::temp_dir()) {
        // Anybody could have planted a link there.
        flags |= libc::O_NOFOLLOW;
    }
    let mut options = File::options();
    options.write(true).create(true).truncate(true);
    options.custom_flags(flags).open(path)
}

struct Logger {
    mask: u32,
    file: File,
}

fn shows(mask: u32, level: Level, target: &str) -> bool {
    let topic = || TOPICS.iter().find(|(start, _)| target.starts_with(start));
    let bit = match level {
        _ if target == ALWAYS => return true,
        Level::Error => return true,
        Level::Warn => WARNINGS,
        Level::Info => INFORMATION,
        Level::Debug | Level::Trace => topic().map_or(VERBOSE, |&(_, bit)| bit),
    };
    mask & bit != 0
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        shows(self.mask, metadata.level(), metadata.target())
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let text = printable(record.args());
        // The other lines were asked for, one by one.
        let left_out = match record.level() {
            Level::Error | Level::Warn if record.target() != ALWAYS => REPEATS.admit(&text),
            _ => Some(LeftOut(0)),
        };
        let Some(left_out) = left_out else {
            return;
        };
        let line = format!(
            "{} mpxyd[{}]: {}: {text}{left_out}\n",
            timestamp(),
            rustix::thread::gettid().as_raw_pid(),
            level_name(record.level()),
        );
        // A full disk must not stop the traffic.
        let _ = (&self.file).write_all(line.as_bytes());
    }

    fn flush(&self) {
        if let count @ 1.. = REPEATS.take_unreported() {
            log::warn!(target: ALWAYS, "{count} repeated lines were left out of this log");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_line_has_its_own_bit() {
        assert!(shows(0, Level::Error, "cm") && shows(0, Level::Info, ALWAYS));
        for (bit, level, target) in [
            (0x1, Level::Warn, "cm"),
            (0x2, Level::Debug, "daplomcm_cm::machine"),
            (0x4, Level::Debug, "data"),
            (0x8, Level::Info, "mpxyd::node"),
            (0x10, Level::Debug, "perf"),
            (0x20, Level::Debug, "threads"),
            (0x40, Level::Debug, "mpxyd::node"),
        ] {
            assert!(shows(bit, level, target) && !shows(!bit, level, target));
        }
    }
}
