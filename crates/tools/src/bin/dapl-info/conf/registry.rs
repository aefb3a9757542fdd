//! Which file libdat2 reads, and which of its lines it uses for a name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::syntax::{self, Entry, Line};
use crate::output::{Finding, shell_word};
use crate::probe::{self, Answer};

/// Debian's place, and RHEL's.
const SYSTEM_FILES: [&str; 2] = ["/etc/dat.conf", "/etc/rdma/dat.conf"];

pub fn overriding_file() -> Option<PathBuf> {
    std::env::var_os("DAT_OVERRIDE").map(Into::into)
}

pub fn file_in_force() -> PathBuf {
    let present = || SYSTEM_FILES.into_iter().find(|it| Path::new(it).exists());
    overriding_file().unwrap_or_else(|| present().unwrap_or(SYSTEM_FILES[0]).into())
}

pub fn lines_of(bytes: &[u8], file: &Path) -> Vec<Line> {
    syntax::parse(&String::from_utf8_lossy(bytes), &shell_word(file))
}

/// Tries each library once.
#[derive(Default)]
pub struct Loader(HashMap<String, Answer<PathBuf>>);

impl Loader {
    pub fn load(&mut self, library: &str) -> Answer<PathBuf> {
        let known = self.0.entry(library.to_owned());
        known.or_insert_with(|| probe::load(library)).clone()
    }

    /// The line that libdat2 takes instead: the first of that name whose library loads.
    pub fn earlier<'a>(&mut self, lines: &'a [Line], line: &Line) -> Option<(usize, &'a Entry)> {
        let before = lines.iter().take_while(|it| it.number < line.number);
        before
            .filter(|it| it.name == line.name)
            .filter_map(|it| Some((it.number, it.entry.as_ref().ok()?)))
            .find(|(_, entry)| self.load(&entry.library).is_ok())
    }

    /// A finding if an earlier line takes this one's place, and means something else.
    pub fn shadow(&mut self, lines: &[Line], line: &Line) -> Option<Finding> {
        let own = line.entry.as_ref().ok()?;
        let (number, earlier) = self.earlier(lines, line)?;
        let library = self.load(&earlier.library).ok()?;
        let difference = if self.load(&own.library).ok().as_ref() != Some(&library) {
            format!("loads {}", library.display())
        } else if !earlier
            .instance_data
            .split_whitespace()
            .eq(own.instance_data.split_whitespace())
        {
            format!("opens {:?}", earlier.instance_data)
        } else {
            return None;
        };
        Some(Finding::new(
            format!("shadowed by line {number}, which has the same name and {difference}"),
            format!("delete or rename line {number} to use this one"),
        ))
    }
}
