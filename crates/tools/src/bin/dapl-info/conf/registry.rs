//! Which file libdat2 reads, and which of its lines it uses for a name.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use dat_abi::conf::{names, places};
use once_cell::sync::Lazy;

use super::lines::{self, Entry, Line, Unusable};
use crate::output::{Finding, shell_word};
use crate::probe::{self, Answer, Libdat2};

/// The one that a program gets in this environment.
pub static LIBDAT2: Lazy<Option<Libdat2>> = Lazy::new(|| probe::libdat2().ok());

/// Its path, if it is ours.
pub fn own_libdat2() -> Option<&'static Path> {
    let own = LIBDAT2.as_ref().filter(|it| it.is_ours);
    own.map(|it| it.path.as_path())
}

pub fn file_in_force() -> PathBuf {
    places::file_in_force(own_libdat2())
}

/// The file's lines, with what our libdat2 makes of them and adds to them if it is in use.
pub fn lines_of(bytes: &[u8], file: &Path, loader: &mut Loader) -> Vec<Line> {
    let mut lines = lines::parse(bytes, &shell_word(file), own_libdat2().is_none());
    let Some(provider) = own_libdat2().map(places::own_provider) else {
        return lines;
    };
    let ours = |instance_data| Entry {
        library: provider.display().to_string(),
        instance_data,
    };
    for entry in lines.iter_mut().flat_map(|line| &mut line.entry) {
        if entry.library == places::PROVIDER && loader.load(&entry.library).is_err() {
            *entry = ours(entry.instance_data.clone());
        }
    }
    for index in 0..lines.len() {
        let Line { name, entry, .. } = &lines[index];
        let Ok(entry) = entry else { continue };
        let namesakes = lines.iter().filter(|it| it.name == *name);
        let mut libraries = namesakes.flat_map(|it| &it.entry).map(|it| &it.library);
        if let Some(data) = names::in_place_of(name, &entry.instance_data)
            && libraries.all(|it| loader.load(it).is_err())
        {
            (lines[index].entry, lines[index].is_ours) = (Ok(ours(data)), true);
        }
    }
    for (name, data) in names::OWN {
        let has_it =
            |it: &Line| it.name == name && !matches!(it.entry, Err(Unusable::Malformed(_)));
        if !lines.iter().any(has_it) {
            lines.push(Line {
                number: 0,
                name: name.into(),
                is_ours: true,
                entry: Ok(ours(data.into())),
            });
        }
    }
    lines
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
        let earlier_words = earlier.instance_data.split_whitespace();
        let difference = if self.load(&own.library).ok().as_ref() != Some(&library) {
            format!("loads {}", library.display())
        } else if !earlier_words.eq(own.instance_data.split_whitespace()) {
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
