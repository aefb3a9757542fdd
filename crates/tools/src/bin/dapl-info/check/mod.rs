//! `dapl-info` with no command: what works on this machine, and what to do about the rest.

mod lines;
mod machine;
mod network;

use std::fmt::{self, Display};
use std::io::ErrorKind;

use dat_abi::conf::places;
use fabric::logging::printable;
use serde::Serialize;

use crate::conf::registry;
use crate::output::{BAD, Finding, GOOD, HEADING, Report, shell_word};
use crate::probe::Libdat2;
use crate::variables;
use lines::{Verdict, how_to_get_lines};
use machine::Machine;
use network::Network;

#[derive(Serialize)]
pub struct Overview {
    version: &'static str,
    libdat2: Option<Libdat2>,
    dat_conf: String,
    is_overridden: bool,
    #[serde(flatten)]
    machine: Machine,
    network: Network,
    lines: Vec<Verdict>,
    warnings: Vec<Finding>,
}

pub fn run() -> Overview {
    let file = registry::file_in_force();
    let is_overridden = places::overriding_file().is_some();
    let mut warnings = Vec::new();
    let lines = match places::read(&file) {
        Ok(bytes) => lines::judge(&bytes, &file, &mut warnings),
        Err(error) if registry::own_libdat2().is_some() => {
            if is_overridden || error.kind() != ErrorKind::NotFound {
                warnings.push(Finding::new(
                    format!("{file:?} cannot be read, so only the built-in names work: {error}"),
                    "correct the file, or the path in DAT_OVERRIDE",
                ));
            }
            lines::judge(&[], &file, &mut warnings)
        }
        Err(error) if is_overridden => {
            warnings.push(Finding::new(
                format!(
                    "DAT_OVERRIDE={file:?} cannot be read, so libdat2 knows no name at all: {error}"
                ),
                "correct the path, or `unset DAT_OVERRIDE`",
            ));
            Vec::new()
        }
        Err(error) => {
            let problem = format!("{} cannot be read: {error}", file.display());
            warnings.push(Finding::new(problem, how_to_get_lines(&file)));
            Vec::new()
        }
    };
    let machine = Machine::survey(&mut warnings);
    let network = Network::survey(&mut warnings);
    warnings.extend(variables::list().warnings);
    Overview {
        version: env!("CARGO_PKG_VERSION"),
        libdat2: registry::LIBDAT2.clone(),
        dat_conf: file.display().to_string(),
        is_overridden,
        machine,
        network,
        lines,
        warnings,
    }
}

impl Display for Overview {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = if self.is_overridden {
            " (from DAT_OVERRIDE)"
        } else {
            ""
        };
        writeln!(out, "daplomcm {}", self.version)?;
        if let Some(Libdat2 { path, is_ours }) = &self.libdat2 {
            let whose = if *is_ours {
                "daplomcm's"
            } else {
                "the system's"
            };
            writeln!(out, "libdat2: {} ({whose})", printable(path.display()))?;
        }
        writeln!(out, "dat.conf: {}{origin}", printable(&self.dat_conf))?;
        writeln!(out, "{}\n{}", self.machine, self.network)?;
        if !self.lines.is_empty() {
            writeln!(out, "{HEADING}Lines that name this provider{HEADING:#}")?;
            self.lines.iter().try_for_each(|it| it.fmt(out))?;
            if self.lines.iter().any(|line| line.is_absent) {
                writeln!(
                    out,
                    "An absent line does no harm. `dapl-info conf` prints lines for the devices above."
                )?;
            }
            writeln!(out)?;
        }
        self.warnings.iter().try_for_each(|it| it.fmt(out))?;
        let open = self.lines.iter().filter(|line| line.opens);
        let Some(first) = open.clone().min_by_key(|line| line.name != "ofa-v2-auto") else {
            return writeln!(out, "{BAD}No line opens.{BAD:#}");
        };
        let count = open.count();
        let (total, name) = (self.lines.len(), printable(shell_word(first.name.as_ref())));
        writeln!(
            out,
            "{GOOD}{count} of {total} lines open.{GOOD:#} Try `dapl-info ping {name}`."
        )
    }
}

impl Report for Overview {
    fn is_success(&self) -> bool {
        self.lines.iter().any(|line| line.opens)
    }
}
