//! The library's log: `DAPL_DBG_TYPE` says what, `DAPL_DBG_DEST` says where.

mod repeats;

use std::fmt;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::process;
use std::time::SystemTime;

use log::{Level, LevelFilter, Log, Metadata, Record};
use rustix::net::{SendFlags, SocketAddrUnix};

pub use repeats::{LeftOut, Repeats};

use crate::settings::Settings;
use sys::sigpipe;

/// The target of the lines that `DAPL_COUNTERS` asks for, whatever the mask says.
pub const COUNTERS: &str = "counters";

const ERRORS: u32 = 0x1;
const WARNINGS: u32 = 0x2;
const VERSION: u32 = 0x100_0000;

/// The bit that turns on a module's debug lines. The longest matching prefix decides.
const TOPICS: [(&str, u32); 11] = [
    ("daplomcm", 0x20),
    ("daplomcm_cm", 0x8),
    ("daplomcm::transport", 0x8),
    ("daplomcm::transport::select", 0x20),
    ("daplomcm::dat", 0x100),
    ("daplomcm::dat::cno", 0x4),
    ("daplomcm::dat::evd", 0x4),
    ("daplomcm::dat::ep", 0x10),
    ("daplomcm::ffi", 0x100),
    ("daplomcm::ffi::extension", 0x2_0000),
    (module_path!(), VERSION),
];

const TO_STDERR: u8 = 1;
const TO_SYSLOG: u8 = 2;

static REPEATS: Repeats = Repeats::new();

/// Installs the logger, unless the process has one already.
pub fn init() {
    let (settings, _) = Settings::read(std::env::var_os);
    let logger = Logger::new(settings.dbg_type | settings.dbg_level, settings.dbg_dest);
    let level = logger.inner.filter();
    if log::set_boxed_logger(Box::new(logger)).is_ok() {
        log::set_max_level(level);
        log::debug!("version {}", env!("CARGO_PKG_VERSION"));
    }
}

/// `text` with its control characters escaped, so that it cannot forge a line or drive a terminal.
pub fn printable(text: impl fmt::Display) -> String {
    let mut line = String::new();
    for character in text.to_string().chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// In UTC, so that the logs of several hosts sort together. Local time would take libc's lock.
pub fn timestamp() -> impl fmt::Display {
    humantime::format_rfc3339_micros(SystemTime::now().max(SystemTime::UNIX_EPOCH))
}

pub fn level_name(level: Level) -> &'static str {
    match level {
        Level::Error => "error",
        Level::Warn => "warning",
        Level::Info => "info",
        Level::Debug | Level::Trace => "debug",
    }
}

struct Logger {
    mask: u32,
    destinations: u8,
    /// The process that built `inner`.
    owner: u32,
    inner: env_logger::Logger,
}

impl Logger {
    fn new(mask: u32, destinations: u8) -> Self {
        let mut builder = env_logger::Builder::new();
        for (module, bit) in TOPICS {
            let level = match mask & bit {
                0 => LevelFilter::Warn,
                _ => LevelFilter::Trace,
            };
            builder.filter_module(module, level);
        }
        builder.filter_module(COUNTERS, LevelFilter::Info);
        builder.target(env_logger::Target::Pipe(Box::new(Stderr)));
        builder.format(|line, record| {
            let system = rustix::system::uname();
            let host = printable(system.nodename().to_string_lossy());
            writeln!(line, "{} {host} {}", timestamp(), tagged(record))
        });
        Self {
            mask,
            destinations,
            owner: process::id(),
            inner: builder.build(),
        }
    }

    fn write(&self, record: &Record) {
        if self.destinations & TO_SYSLOG != 0 {
            // A machine need not run a system logger.
            let _ = syslog(record);
        }
        if self.destinations & TO_STDERR == 0 {
            return;
        }
        if process::id() == self.owner {
            self.inner.log(record);
        } else {
            // A forked child may have inherited the writer's lock held.
            Self::new(self.mask, self.destinations).inner.log(record);
        }
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        match metadata.level() {
            Level::Error => self.mask & ERRORS != 0,
            Level::Warn => self.mask & WARNINGS != 0,
            _ => self.inner.enabled(metadata),
        }
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let text = record.args().to_string();
        // Debug lines were asked for, one by one.
        let left_out = match record.level() {
            Level::Error | Level::Warn => REPEATS.admit(&text),
            _ => Some(LeftOut(0)),
        };
        if let Some(left_out) = left_out {
            let mut line = Record::builder();
            let line = line.metadata(record.metadata().clone());
            self.write(&line.args(format_args!("{text}{left_out}")).build());
        }
    }

    fn flush(&self) {
        if let count @ 1.. = REPEATS.take_unreported() {
            log::warn!("{count} repeated lines were left out of this log");
        }
    }
}

fn tagged(record: &Record) -> String {
    let (level, text) = (level_name(record.level()), printable(record.args()));
    format!("libdaplomcm[{}]: {level}: {text}", process::id())
}

/// `syslog(3)` would be a cancellation point, and its lock does not survive a fork.
fn syslog(record: &Record) -> io::Result<()> {
    let severity = match record.level() {
        Level::Error => libc::LOG_ERR,
        Level::Warn => libc::LOG_WARNING,
        Level::Info => libc::LOG_INFO,
        Level::Debug | Level::Trace => libc::LOG_DEBUG,
    };
    let line = format!("<{}>{}", libc::LOG_USER | severity, tagged(record));
    let socket = UnixDatagram::unbound()?;
    let address = SocketAddrUnix::new("/dev/log")?;
    rustix::net::sendto(socket, line.as_bytes(), SendFlags::DONTWAIT, &address)?;
    Ok(())
}

/// Standard error with no lock, no cancellation point and no SIGPIPE.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        Ok(sigpipe::write(io::stderr(), line)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shows(mask: u32, level: Level, target: &str) -> bool {
        let metadata = Metadata::builder().level(level).target(target).build();
        Logger::new(mask, TO_STDERR).enabled(&metadata)
    }

    #[test]
    fn each_bit_stands_alone() {
        assert!(shows(0x1, Level::Error, "daplomcm_cm"));
        assert!(!shows(0x1, Level::Warn, "daplomcm_cm"));
        assert!(!shows(0xa, Level::Error, "daplomcm_cm"));
        assert!(!shows(0x3, Level::Debug, "daplomcm_cm::machine"));
        assert!(shows(0x8, Level::Debug, "daplomcm_cm::machine"));
        assert!(shows(0x4, Level::Debug, "daplomcm::dat::evd"));
        assert!(!shows(0x100, Level::Debug, "daplomcm::dat::evd"));
        assert!(shows(0x20, Level::Debug, "daplomcm_soft"));
    }

    #[test]
    fn text_cannot_forge_a_line() {
        assert_eq!(printable("µ\"\n\x1b[0m"), "µ\"\\n\\u{1b}[0m");
    }
}
