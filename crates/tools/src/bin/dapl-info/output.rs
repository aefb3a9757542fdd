//! Reports, as text for people or as JSON for scripts.

use std::fmt::{self, Display};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use fabric::logging::printable;
use serde::Serialize;

use crate::error::Result;

pub const HEADING: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// `Display` may use styles. They are stripped unless the output is a terminal.
pub trait Report: Display + Serialize {
    fn is_success(&self) -> bool {
        true
    }
}

#[derive(Clone, Copy)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    pub fn print(self, report: &impl Report) -> Result<()> {
        let written = match self {
            Self::Text => anstream::stdout().write_all(report.to_string().as_bytes()),
            Self::Json => writeln!(std::io::stdout(), "{}", serde_json::to_string(report)?),
        };
        match written {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(format!("cannot write the output: {error}").into())
            }
            _ => Ok(()),
        }
    }

    pub fn conclude(self, report: &impl Report) -> Result<ExitCode> {
        self.print(report)?;
        Ok(u8::from(!report.is_success()).into())
    }

    pub fn complain(self, error: &dyn Display) {
        // There is nowhere left to report a failure of these.
        let _ = writeln!(std::io::stderr(), "dapl-info: {}", printable(error));
        if let Self::Json = self {
            let object = serde_json::json!({ "error": error.to_string() });
            let _ = writeln!(std::io::stdout(), "{object}");
        }
    }
}

/// Something that is wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub problem: String,
    pub fix: String,
}

impl Finding {
    pub fn new(problem: impl Display, fix: impl Display) -> Self {
        let (problem, fix) = (problem.to_string(), fix.to_string());
        Self { problem, fix }
    }

    pub fn at(self, place: impl Display) -> Self {
        Self::new(format!("{place}: {}", self.problem), self.fix)
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (problem, fix) = (printable(&self.problem), printable(&self.fix));
        writeln!(out, "{DOUBTFUL}warning:{DOUBTFUL:#} {problem}")?;
        writeln!(out, "    fix: {fix}")
    }
}

/// `path` as one word of a command that the user is told to type.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
}
