//! Reading mpxyd.conf.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::field::Affinity;
use super::{Config, KEYS};
use sys::error::{Error, ErrorKind, Result};

const MOST_BYTES: u64 = 1 << 20;
const QUOTES: [char; 2] = ['"', '\''];

impl Config {
    /// Applies a file, and returns its warnings. `None` means that there is no such file.
    pub fn apply_file(&mut self, path: &Path) -> Result<Option<Vec<String>>> {
        let name = path.display();
        let mut bytes = Vec::new();
        match File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(Error::system(&name.to_string(), error)),
            Ok(length) if length as u64 > MOST_BYTES => {
                return Err(invalid("it is larger than 1 MiB").during(name));
            }
            Ok(_) => {}
        }
        let applied = self.apply(&String::from_utf8_lossy(&bytes));
        let warnings = applied.map_err(|error| error.during(&name))?;
        let named = warnings.iter().map(|text| format!("{name}: {text}"));
        Ok(Some(named.collect()))
    }

    /// Applies `key value` lines in order, and returns the warnings.
    pub fn apply(&mut self, text: &str) -> Result<Vec<String>> {
        if text.contains('\0') {
            return Err(invalid("it holds NUL bytes; save it as plain UTF-8 text"));
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (mut warnings, mut affinity_polls) = (Vec::new(), false);
        for (line, number) in text.split(['\n', '\r']).zip(1..) {
            let Some((name, value)) = key_and_value(line) else {
                continue;
            };
            let Some(key) = KEYS.iter().find(|key| key.name.eq_ignore_ascii_case(name)) else {
                warnings.push(format!("line {number}: unknown key {name:?} is ignored"));
                continue;
            };
            if value.starts_with(QUOTES) {
                let name = key.name;
                return Err(invalid(format!(
                    "line {number}: {name} {value:?} has a stray quote"
                )));
            }
            if (key.set)(self, value).is_none() {
                let (name, accepts) = (key.name, (key.accepts)());
                return Err(invalid(format!(
                    "line {number}: {name} {value:?} is not {accepts}"
                )));
            }
            match key.name {
                "mcm_affinity" => affinity_polls = self.mcm_affinity == Some(Affinity::Single),
                "mcm_op_poll" => affinity_polls = false,
                _ => {}
            }
        }
        self.mcm_op_poll |= affinity_polls;
        self.round();
        Ok(warnings)
    }
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, cause)
}

/// Splits `key value`, `key = value` or `key "value"`. A `#` that starts a word starts a comment.
fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    if line.is_empty() || line.starts_with('#') {
        return None;
    }
    let ends_key = |character: char| character.is_whitespace() || character == '=';
    let (key, rest) = line.split_at(line.find(ends_key).unwrap_or(line.len()));
    let rest = rest.trim_start();
    let rest = rest.strip_prefix('=').unwrap_or(rest).trim_start();
    let quoted = QUOTES
        .into_iter()
        .find_map(|quote| rest.strip_prefix(quote)?.split_once(quote))
        .filter(|(_, after)| before_comment(after).is_empty());
    Some((key, quoted.map_or(before_comment(rest), |(value, _)| value)))
}

fn before_comment(text: &str) -> &str {
    let mut before = text.match_indices('#').map(|(at, _)| &text[..at]);
    let before = before.find(|text| text.is_empty() || text.ends_with(char::is_whitespace));
    before.unwrap_or(text).trim()
}
