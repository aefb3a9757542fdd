//! The variables that lead a program to this installation.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use dat_abi::conf::places;
use sys::installation;

const PRELOAD: &str = "libdapl-run.so";
const DEFAULT_PROVIDER: &str = "ofa-v2-auto";
const PROVIDER: &str = "I_MPI_DAPL_PROVIDER";
const PROVIDER_LIST: &str = "I_MPI_DAPL_PROVIDER_LIST";

pub enum Change {
    Set(&'static str, OsString),
    Prepend(&'static str, OsString),
    Unset(&'static str),
}

/// `chosen` replaces any IA name in the environment.
pub fn changes(chosen: Option<String>) -> Result<Vec<Change>, String> {
    let libdat2 = places::own_libdat2(&installation::library());
    let preload = libdat2.with_file_name(PRELOAD);
    if let Some(missing) = [&libdat2, &preload].into_iter().find(|it| !it.exists()) {
        return Err(format!("{missing:?} is missing; install or unpack anew"));
    }
    let folder = libdat2.parent().expect("a file has one").as_os_str();
    let holds = |byte| folder.as_bytes().contains(byte);
    if b":;".iter().any(holds) {
        let remedy = "the loader takes `:` and `;` as separators, so move the installation";
        return Err(format!("cannot use {folder:?}: {remedy}"));
    }
    // LD_PRELOAD is split at spaces too. The library path then finds the bare name.
    let preload = if holds(&b' ') {
        PRELOAD.into()
    } else {
        preload.into()
    };
    let mut changes = vec![
        Change::Prepend("LD_LIBRARY_PATH", folder.into()),
        Change::Prepend("LD_PRELOAD", preload),
    ];
    let defaults = [
        ("I_MPI_DAT_LIBRARY", libdat2.into()),
        ("I_MPI_FABRICS", "shm:dapl".into()),
        ("I_MPI_FALLBACK", "0".into()),
    ];
    let unset = defaults
        .into_iter()
        .filter(|(name, _)| value(name).is_none());
    changes.extend(unset.map(|(name, value)| Change::Set(name, value)));

    let is_chosen = chosen.is_some();
    if is_chosen {
        changes.push(Change::Unset(PROVIDER_LIST));
    }
    let provider = chosen.map(OsString::from).or_else(|| value(PROVIDER));
    let listed = || {
        let list = value(PROVIDER_LIST)?;
        Some(list.to_str()?.split(',').next()?.trim().into())
    };
    let provider = provider.or_else(listed).unwrap_or(DEFAULT_PROVIDER.into());
    for name in [PROVIDER, "I_MPI_DAPL_UD_PROVIDER", "MV2_DAPL_PROVIDER"] {
        let has_list = name == PROVIDER && value(PROVIDER_LIST).is_some();
        if is_chosen || (value(name).is_none() && !has_list) {
            changes.push(Change::Set(name, provider.clone()));
        }
    }
    Ok(changes)
}

/// An empty variable counts as unset.
fn value(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

impl Change {
    pub fn apply(&self, command: &mut Command) {
        match self {
            Self::Set(name, value) => command.env(name, value),
            Self::Unset(name) => command.env_remove(name),
            Self::Prepend(name, first) => {
                let list = [Some(first.clone()), value(name)].into_iter().flatten();
                command.env(name, list.collect::<Vec<_>>().join(OsStr::new(":")))
            }
        };
    }

    pub fn for_shell(&self) -> Vec<u8> {
        let export = |name, value: &OsString, rest: String| {
            let word = shlex::bytes::try_quote(value.as_bytes()).expect("a variable holds no NUL");
            [format!("export {name}=").as_bytes(), &word, rest.as_bytes()].concat()
        };
        match self {
            Self::Set(name, value) => export(name, value, "\n".into()),
            Self::Prepend(name, first) => {
                export(name, first, format!("\"${{{name}:+:${name}}}\"\n"))
            }
            Self::Unset(name) => format!("unset {name}\n").into(),
        }
    }
}
