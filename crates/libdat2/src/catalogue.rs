//! Which libraries may serve a name: those of dat.conf's lines, and then our provider.

use std::ffi::{CString, OsStr, c_char};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use dat_abi::conf::syntax::{self, Entry};
use dat_abi::conf::{names, places};
use dat_abi::*;

use crate::{library, log};

/// Every rank of a job logs them, and a file that is no dat.conf has nothing else.
const MOST_FAULTS_LOGGED: usize = 10;

pub static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(Catalogue::read);

/// What an open asks for. A line must match all of it.
#[derive(Clone, PartialEq, Eq)]
pub struct Key {
    /// Shorter than `DAT_NAME_MAX_LENGTH`.
    pub name: Vec<u8>,
    pub version: (u32, u32),
    pub is_thread_safe: bool,
}

impl Key {
    /// As the macro `dat_ia_open` asks.
    pub fn usual(name: &[u8]) -> Self {
        Self {
            name: name.into(),
            version: (DAT_VERSION_MAJOR, DAT_VERSION_MINOR),
            is_thread_safe: false,
        }
    }

    fn of_entry(entry: &Entry) -> Self {
        Self {
            name: entry.name.clone(),
            version: entry.version,
            is_thread_safe: entry.is_thread_safe,
        }
    }

    pub fn of_info(info: &DAT_PROVIDER_INFO) -> Self {
        let bytes = info.ia_name.iter().map(|it| it.to_ne_bytes()[0]);
        let bytes = bytes.take(info.ia_name.len() - 1);
        Self {
            name: bytes.take_while(|&byte| byte != 0).collect(),
            version: (info.dapl_version_major, info.dapl_version_minor),
            is_thread_safe: info.is_thread_safe != DAT_FALSE,
        }
    }

    pub fn info(&self) -> DAT_PROVIDER_INFO {
        let byte = |index| c_char::from_ne_bytes([*self.name.get(index).unwrap_or(&0)]);
        DAT_PROVIDER_INFO {
            ia_name: std::array::from_fn(byte),
            dapl_version_major: self.version.0,
            dapl_version_minor: self.version.1,
            is_thread_safe: self.is_thread_safe.into(),
        }
    }
}

pub struct Candidate {
    pub library: PathBuf,
    pub instance_data: CString,
}

pub struct Catalogue {
    entries: Vec<Entry>,
    own_provider: PathBuf,
}

impl Catalogue {
    fn read() -> Self {
        let own_path = library::own_path();
        Self {
            entries: entries(&places::file_in_force(own_path.as_deref())),
            own_provider: own_path.map_or(places::PROVIDER.into(), |it| places::own_provider(&it)),
        }
    }

    fn has_line(&self, name: &[u8]) -> bool {
        self.entries.iter().any(|it| it.name == name)
    }

    /// The lines' keys and then our own names. The stock names are a pattern, and cannot be listed.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let own = names::OWN.iter().map(|it| it.0.as_bytes());
        let own = own.filter(|it| !self.has_line(it)).map(Key::usual);
        let lines = self.entries.iter().filter(|it| it.is_default);
        lines.map(Key::of_entry).chain(own)
    }

    /// The first of them that loads serves the name.
    pub fn candidates(&self, key: &Key) -> Vec<Candidate> {
        let candidate = |library: &Path, data: &[u8]| Candidate {
            library: library.into(),
            instance_data: CString::new(data).unwrap_or_default(),
        };
        let matches = |entry: &&Entry| entry.is_default && Key::of_entry(entry) == *key;
        let lines: Vec<_> = self.entries.iter().filter(matches).collect();
        let mut candidates = Vec::new();
        for line in &lines {
            let library = Path::new(OsStr::from_bytes(&line.library));
            candidates.push(candidate(library, &line.instance_data));
            // Ours need not be on the loader's path.
            if library == Path::new(places::PROVIDER) {
                candidates.push(candidate(&self.own_provider, &line.instance_data));
            }
        }
        let name = String::from_utf8_lossy(&key.name);
        let built_in = match lines.first() {
            _ if *key != Key::usual(&key.name) => None,
            Some(line) => names::in_place_of(&name, &String::from_utf8_lossy(&line.instance_data)),
            None if self.has_line(&key.name) => None,
            None => names::instance_data(&name),
        };
        candidates.extend(built_in.map(|data| candidate(&self.own_provider, data.as_bytes())));
        candidates
    }
}

fn entries(file: &Path) -> Vec<Entry> {
    log::step(format_args!("reading {}", file.display()));
    let bytes = places::read(file).unwrap_or_else(|error| {
        if error.kind() != ErrorKind::NotFound || places::overriding_file().is_some() {
            log::error(format_args!(
                "{file:?} cannot be read, so only the built-in names work: {error}"
            ));
        }
        Vec::new()
    });
    let (mut entries, mut faults, file) = (Vec::new(), 0, file.display());
    for syntax::Line { number, entry, .. } in syntax::parse(&bytes) {
        match entry {
            Ok(entry) if entry.is_for_kernel => {}
            Ok(entry) => entries.push(entry),
            Err(fault) => {
                faults += 1;
                if faults <= MOST_FAULTS_LOGGED {
                    log::error(format_args!("{file} line {number} is skipped: {fault}"));
                }
            }
        }
    }
    if faults > MOST_FAULTS_LOGGED {
        log::error(format_args!("{file} has {faults} bad lines in all"));
    }
    entries
}
