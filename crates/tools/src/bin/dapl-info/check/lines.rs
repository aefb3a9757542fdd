//! Whether each of our lines in dat.conf opens and, if not, why and what to type.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::Path;

use dat_abi::conf::places;
use dat_abi::*;
use fabric::logging::printable;
use fabric::settings::{InstanceData, Role};
use serde::Serialize;
use sys::installation;

use crate::conf;
use crate::conf::lines::{Entry, Line, Unusable};
use crate::conf::registry::{self, Loader};
use crate::output::{BAD, Finding, GOOD, shell_word};
use crate::probe::{self, Refusal};
use crate::proxy;

type Attributes = BTreeMap<String, String>;

#[derive(Serialize)]
pub struct Verdict {
    /// 0 for a built-in name.
    line: usize,
    pub name: String,
    instance_data: Option<String>,
    pub opens: bool,
    /// The provider's named attributes.
    attributes: Attributes,
    #[serde(flatten)]
    failure: Option<Finding>,
    /// The line is sound, and for a device that this machine lacks. Most stock lines are.
    pub is_absent: bool,
    /// The line above has the same failure, so the text does not repeat it.
    #[serde(skip)]
    fails_as_above: bool,
}

enum Failure {
    Absent(Finding),
    Other(Finding),
}

pub fn judge(bytes: &[u8], file: &Path, warnings: &mut Vec<Finding>) -> Vec<Verdict> {
    let mut loader = Loader::default();
    let lines = registry::lines_of(bytes, file, &mut loader);
    let mut verdicts: Vec<Verdict> = Vec::new();
    let mut reported = Vec::new();
    for line in &lines {
        let outcome = match &line.entry {
            Err(Unusable::Malformed(finding)) if !line.is_ours => {
                // CRLF would otherwise fill the screen.
                if !reported.contains(&finding) {
                    reported.push(finding);
                    let place = format!("{} line {}", file.display(), line.number);
                    warnings.push(finding.clone().at(place));
                }
                continue;
            }
            _ if !line.is_ours => continue,
            Err(Unusable::Hidden(finding) | Unusable::Malformed(finding)) => {
                Err(Failure::Other(finding.clone()))
            }
            // Of the lines with one name, those that change nothing are not shown.
            Ok(_) if is_redundant(&lines, line, &mut loader) => continue,
            Ok(entry) => open(&lines, line, entry, &mut loader, file),
        };
        verdicts.push(Verdict::new(line, outcome, verdicts.last()));
    }

    if verdicts.iter().all(|it| it.is_absent) {
        let problem = "no line names this provider and a device of this machine";
        warnings.push(Finding::new(problem, how_to_get_lines(file)));
    }
    verdicts
}

/// What to type when `file` lacks a line that works.
pub fn how_to_get_lines(file: &Path) -> String {
    let own = conf::own_file();
    let has_block = std::fs::read_to_string(&own).is_ok_and(|it| it.contains("ofa-v2-auto "));
    if own != file && has_block && places::overriding_file().is_none() {
        return format!("export DAT_OVERRIDE={}", shell_word(&own));
    }
    format!("dapl-info conf --install --file {}", shell_word(file))
}

/// Debian's stock lines and our block have the same names, and only one of each pair is used.
fn is_redundant(lines: &[Line], line: &Line, loader: &mut Loader) -> bool {
    let Ok(own) = &line.entry else { return false };
    if loader.load(&own.library).is_ok() {
        return loader.earlier(lines, line).is_some() && loader.shadow(lines, line).is_none();
    }
    let others = lines.iter().filter(|it| it.is_ours && it.name == line.name);
    let mut others = others.flat_map(|it| &it.entry);
    others.any(|it| it.instance_data == own.instance_data && loader.load(&it.library).is_ok())
}

fn open(
    lines: &[Line],
    line: &Line,
    entry: &Entry,
    loader: &mut Loader,
    file: &Path,
) -> Result<Attributes, Failure> {
    if let Err(Refusal { cause, .. }) = loader.load(&entry.library) {
        let fix = match cause.starts_with("libdat2") {
            true => "install daplomcm again: it has a libdat2 of its own".into(),
            false if line.name.starts_with("ofa-v2-") => how_to_get_lines(file),
            // Our block has no line of this name to take its place.
            false => format!(
                "put {} in the fifth field",
                shell_word(&installation::library())
            ),
        };
        return Err(failure(format!("the library does not load: {cause}"), &fix));
    }
    if let Some(finding) = loader.shadow(lines, line) {
        return Err(Failure::Other(finding));
    }
    let fix = "correct the seventh field; `man daplomcm` lists its options";
    let instance = InstanceData::parse(&entry.instance_data).map_err(|it| failure(it, fix))?;
    if instance.role.is_some_and(|role| role != Role::Hst) {
        // Any other trouble with the daemon fails the open, which says more.
        let _ = proxy::status(&instance.proxy).map_err(Failure::Other)?;
    }
    if instance.ofi.is_some() {
        return query_network(&line.name);
    }
    probe::open(&line.name).map_err(|Refusal { kind, cause }| {
        let fix = match kind {
            _ if cause.contains("start mpxyd") => {
                "start the daemon with `sudo systemctl start mpxyd`, or correct proxy= in the line"
            }
            _ if cause.contains("mpxyd") => {
                "check role= and proxy= in the line, and the log of the daemon"
            }
            Some(DAT_PROVIDER_NOT_FOUND) if cause.contains(&instance.device) => {
                let problem = format!("this machine has no RDMA device {}", instance.device);
                return Failure::Absent(Finding::new(problem, how_to_get_lines(file)));
            }
            Some(DAT_INVALID_ADDRESS) => {
                "use an ACTIVE port from the list above, or bring this one up"
            }
            Some(DAT_INSUFFICIENT_RESOURCES) => "raise the limit; `ulimit -a` shows them",
            None => "mend any malformed line of this file, and try again",
            Some(_) => "run the program with DAPL_DBG_TYPE=0xffff to see the steps before it",
        };
        failure(cause, fix)
    })
}

fn failure(problem: impl Display, fix: &str) -> Failure {
    Failure::Other(Finding::new(problem, fix))
}

/// An open would open a port to the network, which only the user's own programs should.
fn query_network(name: &str) -> Result<Attributes, Failure> {
    probe::query(name).map_err(|Refusal { kind, cause }| match kind {
        Some(DAT_PROVIDER_NOT_FOUND | DAT_INVALID_ADDRESS) => Failure::Absent(Finding::new(
            cause,
            "install libfabric, and name an interface from the list above",
        )),
        _ => failure(
            cause,
            "correct ofi= in the line; ofi=tcp works on any network",
        ),
    })
}

impl Verdict {
    fn new(line: &Line, outcome: Result<Attributes, Failure>, above: Option<&Self>) -> Self {
        let is_absent = matches!(outcome, Err(Failure::Absent(_)));
        let (attributes, failure) = match outcome {
            Ok(attributes) => (attributes, None),
            Err(Failure::Other(finding) | Failure::Absent(finding)) => {
                (Attributes::new(), Some(finding))
            }
        };
        Self {
            line: line.number,
            name: line.name.clone(),
            instance_data: line.entry.as_ref().ok().map(|it| it.instance_data.clone()),
            opens: failure.is_none(),
            attributes,
            fails_as_above: above.is_some_and(|it| it.failure == failure),
            failure,
            is_absent,
        }
    }
}

impl Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = match self.line {
            0 => "-".into(),
            number => number.to_string(),
        };
        write!(out, "{line:>5}  {:20} ", printable(&self.name))?;
        let Some(Finding { problem, fix }) = &self.failure else {
            let attribute = |name| self.attributes.get(name).map_or("?".into(), printable);
            return writeln!(
                out,
                "{GOOD}opens{GOOD:#}   {} port {}, {}, {}",
                attribute("DAT_IB_DEVICE_NAME"),
                attribute("DAT_IB_PORT_NUMBER"),
                attribute("DAT_IB_PROVIDER_NAME"),
                attribute("DAT_IB_CONNECTIVITY_MODE").to_lowercase()
            );
        };
        let (problem, fix) = (printable(problem), printable(fix));
        if self.is_absent {
            writeln!(out, "absent  {problem}")
        } else if self.fails_as_above {
            writeln!(out, "{BAD}fails{BAD:#}   as above")
        } else {
            writeln!(out, "{BAD}fails{BAD:#}   {problem}\n{:31}fix: {fix}", "")
        }
    }
}
