//! Questions that are put to a child process, since the answer may be a crash or a hang.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use dat_abi::DAT_RETURN_TYPE;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ffi::{self, Adapter, Failure};

const PATIENCE: Duration = Duration::from_secs(30);
/// Errors and calls: a missing device is logged only as a call, since MPI probes for those.
const LOG: [(&str, &str); 2] = [("DAPL_DBG_TYPE", "0x101"), ("DAPL_DBG_DEST", "1")];
const OPEN_FAILED: [&str; 2] = [": dat_ia_open: ", ": dat_extension_op: "];

#[derive(clap::Subcommand)]
pub enum Question {
    Libdat2,
    Load { library: PathBuf },
    Open { name: String },
    Query { name: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    /// `None` if no DAT call returned it.
    pub kind: Option<DAT_RETURN_TYPE>,
    pub cause: String,
}

pub type Answer<T> = Result<T, Refusal>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Libdat2 {
    pub path: PathBuf,
    pub is_ours: bool,
}

pub fn libdat2() -> Answer<Libdat2> {
    ask(&["libdat2"], &[("DAT_OVERRIDE", "/dev/null")])
}

/// The file that the loader finds for a provider's `library`.
pub fn load(library: &str) -> Answer<PathBuf> {
    ask(&["load", "--", library], &[("DAT_OVERRIDE", "/dev/null")])
}

/// The named attributes of the IA `name`.
pub fn open(name: &str) -> Answer<BTreeMap<String, String>> {
    ask(&["open", "--", name], &LOG)
}

/// The same by an open-query.
pub fn query(name: &str) -> Answer<BTreeMap<String, String>> {
    ask(&["query", "--", name], &LOG)
}

impl Question {
    /// Runs in the child.
    pub fn answer(self) -> crate::error::Result<ExitCode> {
        match self {
            // With an empty dat.conf, only ours has any name.
            Self::Libdat2 => reply(ffi::describe_libdat2().map(|(path, names)| Libdat2 {
                path,
                is_ours: names > 0,
            })),
            Self::Load { library } => reply(ffi::load_provider(library.as_os_str())),
            Self::Open { name } => {
                reply(Adapter::open(&name).and_then(|it| Ok(it.describe()?.attributes)))
            }
            Self::Query { name } => reply(Adapter::query(&name)),
        }
    }
}

fn reply(outcome: crate::error::Result<impl Serialize>) -> crate::error::Result<ExitCode> {
    let answer = outcome.map_err(|error| Refusal {
        kind: error.downcast_ref().map(Failure::kind),
        cause: error.to_string(),
    });
    // On a line of its own, whatever a library has printed.
    writeln!(io::stdout(), "\n{}", serde_json::to_string(&answer)?)?;
    Ok(ExitCode::SUCCESS)
}

fn ask<T: DeserializeOwned>(question: &[&str], variables: &[(&str, &str)]) -> Answer<T> {
    let output = run(question, variables).map_err(|error| Refusal {
        kind: None,
        cause: error.to_string(),
    })?;
    let last_first = || output.lines().rev();
    let answer = last_first().find_map(|line| serde_json::from_str(line).ok());
    let answer: Answer<T> = answer.unwrap_or_else(|| {
        let cause = format!("the check ended with no answer: {}", output.trim());
        Err(Refusal { kind: None, cause })
    });
    // The provider's log knows more than its return code.
    let logged =
        last_first().find_map(|line| OPEN_FAILED.iter().find_map(|it| line.split_once(it)));
    answer.map_err(|refusal| Refusal {
        cause: logged.map_or(refusal.cause, |(_, cause)| cause.into()),
        ..refusal
    })
}

/// All that the child printed. It goes to a file, which unlike a pipe cannot fill.
fn run(question: &[&str], variables: &[(&str, &str)]) -> crate::error::Result<String> {
    let mut output = File::from(memfd_create("output", MemfdFlags::CLOEXEC)?);
    let mut child = Command::new(std::env::current_exe()?)
        .arg("probe")
        .args(question)
        .envs(variables.iter().copied())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .spawn()?;
    let start = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if start.elapsed() > PATIENCE {
            child.kill()?;
            child.wait()?;
            return Err(format!("a program hangs here for more than {PATIENCE:?}").into());
        }
        std::thread::sleep(Duration::from_millis(1));
    };
    if !status.success() {
        return Err(format!("a program crashes here, with {status}").into());
    }
    let mut bytes = Vec::new();
    output.rewind()?;
    output.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
