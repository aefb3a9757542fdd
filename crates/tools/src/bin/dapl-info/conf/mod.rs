//! `dapl-info conf`: our lines for dat.conf, printed or kept in the file.

mod block;
pub mod lines;
pub mod registry;

use std::fmt::{self, Display};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use dat_abi::conf::{places, syntax};
use fabric::logging::printable;
use serde::Serialize;
use sys::installation;

use crate::error::Result;
use crate::output::{Finding, Format, Report, shell_word};

const STOCK_LINES: &str = include_str!("../../../../../../dat.conf.d/10-stock-mcm.conf");
const OWN_LINES: &str = include_str!("../../../../../../dat.conf.d/20-daplomcm.conf");

#[derive(clap::Args)]
pub struct Arguments {
    /// Write the lines, with the stock MCM names, to a marked block at the end of dat.conf
    #[arg(long, group = "edit")]
    install: bool,
    /// Take the block out again; with --library, only if it names that library
    #[arg(long, group = "edit")]
    remove: bool,
    /// The dat.conf to edit [default: $DAT_OVERRIDE, or this installation's]
    #[arg(long, requires = "edit")]
    file: Option<PathBuf>,
    /// The provider that the lines name [default: this installation's]
    #[arg(long)]
    library: Option<PathBuf>,
    /// The file is for another machine: leave out the devices and checks of this one
    #[arg(long)]
    staged: bool,
}

pub fn run(arguments: &Arguments, format: Format) -> Result<ExitCode> {
    let library = arguments.library.clone();
    let library = std::path::absolute(library.unwrap_or_else(installation::library))?;
    let library = library.to_str().filter(|it| !it.contains(char::is_control));
    let library = library.ok_or("the library's path must be printable UTF-8")?;
    if !arguments.install && !arguments.remove {
        let lines = lines(library, arguments)?;
        return format.conclude(&Printed { lines });
    }
    let file = arguments.file.clone().or_else(places::overriding_file);
    let file = file.filter(|it| it != Path::new(""));
    let file = std::path::absolute(file.unwrap_or_else(own_file))?;
    let edited = edit(&file, library, arguments).map_err(|error| {
        let advice = match error.downcast_ref().map(io::Error::kind) {
            Some(ErrorKind::PermissionDenied) => {
                "; use sudo, or name a file of your own with --file"
            }
            _ => "",
        };
        format!("cannot edit {}: {error}{advice}", file.display())
    })?;
    format.conclude(&edited)
}

/// The dat.conf that `make install` wrote to.
pub fn own_file() -> PathBuf {
    installation::configuration_directory().join("dat.conf")
}

fn lines(library: &str, arguments: &Arguments) -> Result<Vec<String>> {
    let shipped = |text: &str| -> Vec<String> {
        let lines = lines::parse(text.as_bytes(), "", false).into_iter();
        let entries = lines.filter_map(|line| Some((line.name, line.entry.ok()?)));
        entries
            .map(|(name, it)| syntax::format(&name, library, &it.instance_data))
            .collect()
    };
    let mut lines = Vec::new();
    if arguments.install {
        lines = shipped(STOCK_LINES);
    }
    if !arguments.staged {
        for (device, ports) in devices::list()? {
            for number in ports.iter().flatten().map(|it| it.port.number) {
                let name = format!("ofa-v2-{device}-{number}m");
                let line = syntax::format(&name, library, &format!("{device} {number}"));
                if !lines.contains(&line) {
                    lines.push(line);
                }
            }
        }
    }
    Ok([lines, shipped(OWN_LINES)].concat())
}

fn edit(file: &Path, library: &str, arguments: &Arguments) -> Result<Edited> {
    let old = match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        other => Some(other?),
    };
    let new = if arguments.install {
        let lines = lines(library, arguments)?.join("\n") + "\n";
        Some(block::with(old.as_deref(), &lines)?)
    } else {
        let block::Parts { rest, block } = block::split(old.as_deref())?;
        let mut entries = lines::parse(block.as_bytes(), "", false)
            .into_iter()
            .flat_map(|line| line.entry);
        let is_another = arguments.library.is_some() && entries.any(|it| it.library != library);
        if is_another { old.clone() } else { rest }
    };
    let changed = new != old;
    match &new {
        Some(bytes) if changed => overwrite(file, bytes)?,
        None if changed => fs::remove_file(fs::canonicalize(file)?)?,
        _ => {}
    }
    let checked = new.filter(|_| arguments.install && !arguments.staged);
    let is_in_force =
        fs::canonicalize(file).ok() == fs::canonicalize(registry::file_in_force()).ok();
    Ok(Edited {
        file: file.display().to_string(),
        installed: arguments.install,
        changed,
        needs_override: checked.is_some() && !is_in_force,
        warnings: checked.map_or(Vec::new(), |bytes| warnings(&bytes, file, library)),
    })
}

/// In place, which keeps the owner, the mode, links and bind mounts. It cuts the file only at the
/// end, so that a full disk cannot cost the lines above the block.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let file = fs::File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    file.write_all_at(bytes, 0)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all()
}

fn warnings(bytes: &[u8], file: &Path, library: &str) -> Vec<Finding> {
    let mut loader = registry::Loader::default();
    if let Err(refusal) = loader.load(library) {
        let problem = format!("the library does not load: {}", refusal.cause);
        let fix = "install what is missing, or give --library";
        return vec![Finding::new(problem, fix)];
    }
    let lines = registry::lines_of(bytes, file, &mut loader);
    let is_ours = |line: &&lines::Line| line.entry.as_ref().is_ok_and(|it| it.library == library);
    let shadow = |line| Some(loader.shadow(&lines, line)?.at(&line.name));
    lines.iter().filter(is_ours).filter_map(shadow).collect()
}

#[derive(Serialize)]
struct Printed {
    lines: Vec<String>,
}

impl Display for Printed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}", self.lines.join("\n"))
    }
}

impl Report for Printed {}

#[derive(Serialize)]
struct Edited {
    file: String,
    installed: bool,
    changed: bool,
    needs_override: bool,
    warnings: Vec<Finding>,
}

impl Display for Edited {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = printable(&self.file);
        match (self.installed, self.changed) {
            (true, true) => writeln!(out, "Wrote the daplomcm block in {file}."),
            (true, false) => writeln!(out, "The daplomcm block in {file} is up to date."),
            (false, true) => writeln!(out, "Removed the daplomcm block from {file}."),
            (false, false) => writeln!(out, "{file} has no block of this installation."),
        }?;
        self.warnings.iter().try_for_each(|it| it.fmt(out))?;
        if self.needs_override {
            let word = printable(shell_word(self.file.as_ref()));
            writeln!(
                out,
                "Programs find it after:\n    export DAT_OVERRIDE={word}"
            )?;
        }
        Ok(())
    }
}

impl Report for Edited {}
