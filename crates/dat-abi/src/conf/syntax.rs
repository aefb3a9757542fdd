//! The lines of dat.conf. Fields are bytes, since a path need not be UTF-8.

use std::fmt;

use crate::basic::DAT_NAME_MAX_LENGTH;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A line that is neither blank nor a comment.
#[derive(Debug)]
pub struct Line {
    pub number: usize,
    /// As far as they could be told apart.
    pub fields: Vec<Vec<u8>>,
    pub entry: Result<Entry, Fault>,
    pub variation: Option<Variation>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: Vec<u8>,
    pub is_for_kernel: bool,
    /// DAT's major and minor version.
    pub version: (u32, u32),
    pub is_thread_safe: bool,
    /// A line that says `nondefault` cannot be opened.
    pub is_default: bool,
    pub library: Vec<u8>,
    pub instance_data: Vec<u8>,
}

/// Why a line is skipped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    UnclosedQuote,
    FieldCount(usize),
    Field { found: String, wanted: &'static str },
    ZeroByte,
    Typography,
}

/// A way of writing a line that means nothing here, but that the original libdat2 cannot read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variation {
    ByteOrderMark,
    Crlf,
    Cr,
    Capitals,
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnclosedQuote => write!(out, "a quote is not closed"),
            Self::FieldCount(1) => write!(out, "it has 1 field and not 8"),
            Self::FieldCount(count) => write!(out, "it has {count} fields and not 8"),
            Self::Field { found, wanted } => write!(out, "it has {found:?} in place of {wanted}"),
            Self::ZeroByte => write!(out, "it has a zero byte, as in a UTF-16 file"),
            Self::Typography => write!(
                out,
                "only plain blanks and straight double quotes set fields apart"
            ),
        }
    }
}

pub fn parse(file: &[u8]) -> Vec<Line> {
    let texts = file.split(|&byte| byte == b'\n').flat_map(|whole| {
        let end = whole.iter().rposition(|&byte| byte != b'\r');
        let text = &whole[..end.map_or(0, |it| it + 1)];
        let variation = if text.contains(&b'\r') {
            Some(Variation::Cr)
        } else {
            // It does no harm as the end of a comment, or of a last field that has no quotes.
            (split(whole).0.len() != split(text).0.len()).then_some(Variation::Crlf)
        };
        text.split(|&byte| byte == b'\r')
            .map(move |it| (it, variation))
    });
    let lines = texts.zip(1..);
    let lines = lines.filter_map(|((text, variation), number)| line(text, number, variation));
    lines.collect()
}

fn line(text: &[u8], number: usize, variation: Option<Variation>) -> Option<Line> {
    // Files that were joined have one in the middle.
    let unmarked = text.strip_prefix(BYTE_ORDER_MARK);
    let (fields, is_closed) = split(unmarked.unwrap_or(text));
    if fields.is_empty() {
        return None;
    }
    let entry = if fields.iter().any(|it| it.contains(&0)) {
        Err(Fault::ZeroByte)
    } else if is_closed {
        entry(&fields)
    } else {
        Err(Fault::UnclosedQuote)
    };
    let is_typeset =
        |it: &Vec<u8>| String::from_utf8_lossy(it).contains(['\u{a0}', '“', '”', '\'']);
    let entry = entry.map_err(|fault| match fault {
        Fault::FieldCount(_) if fields.iter().any(is_typeset) => Fault::Typography,
        _ => fault,
    });
    let mut keywords = fields.iter().skip(1).take(3).flatten();
    let capitals = keywords
        .any(u8::is_ascii_uppercase)
        .then_some(Variation::Capitals);
    let mark = unmarked.map(|_| Variation::ByteOrderMark);
    Some(Line {
        number,
        entry,
        variation: mark.or(variation).or(capitals),
        fields,
    })
}

/// The fields, and whether each quote is closed.
fn split(text: &[u8]) -> (Vec<Vec<u8>>, bool) {
    let mut fields = Vec::new();
    let mut bytes = text.iter().copied().peekable();
    while let Some(first) = bytes.next() {
        let mut field = Vec::new();
        match first {
            b' ' | b'\t' => continue,
            b'#' => break,
            b'"' => loop {
                match bytes.next() {
                    Some(b'"') => break,
                    Some(b'\\') => field.extend(bytes.next()),
                    Some(byte) => field.push(byte),
                    None => return ([fields, vec![field]].concat(), false),
                }
            },
            _ => {
                field.push(first);
                field.extend(std::iter::from_fn(|| {
                    bytes.next_if(|it| !b" \t\"".contains(it))
                }));
            }
        }
        fields.push(field);
    }
    (fields, true)
}

fn entry(fields: &[Vec<u8>]) -> Result<Entry, Fault> {
    let [
        name,
        api,
        threads,
        default,
        library,
        release,
        instance_data,
        _,
    ] = fields
    else {
        return Err(Fault::FieldCount(fields.len()));
    };
    let lower = |field: &[u8]| String::from_utf8_lossy(field).to_ascii_lowercase();
    let bad = |field: &[u8], wanted| Fault::Field {
        found: String::from_utf8_lossy(field).into(),
        wanted,
    };
    let numbers =
        |text: &str| -> Option<Vec<u32>> { text.split('.').map(|it| it.parse().ok()).collect() };
    let is_affirmed = |field: &[u8], word, wanted| match lower(field).split_once(word) {
        Some(("", _)) => Ok(true),
        Some(("non", _)) => Ok(false),
        _ => Err(bad(field, wanted)),
    };

    if !(1..DAT_NAME_MAX_LENGTH as usize).contains(&name.len()) {
        return Err(bad(name, "a name of 1 to 255 bytes"));
    }
    let version = lower(api).strip_prefix(['u', 'k']).and_then(numbers);
    let version = match version.as_deref() {
        Some(&[major]) => (major, 0),
        Some(&[major, minor]) => (major, minor),
        _ => return Err(bad(api, "u2.0")),
    };
    let is_thread_safe = is_affirmed(threads, "threadsafe", "nonthreadsafe")?;
    let is_default = is_affirmed(default, "default", "default")?;
    if library.is_empty() {
        return Err(bad(library, "a library"));
    }
    match lower(release).split_once('.') {
        Some((id, rest)) if !id.is_empty() && numbers(rest).is_some_and(|it| it.len() == 2) => {}
        _ => return Err(bad(release, "dapl.2.0")),
    }
    Ok(Entry {
        name: name.clone(),
        is_for_kernel: lower(api).starts_with('k'),
        version,
        is_thread_safe,
        is_default,
        library: library.clone(),
        instance_data: instance_data.clone(),
    })
}

/// A line that `dat_ia_open` finds.
pub fn format(name: &str, library: &str, instance_data: &str) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
    let field = |text: &str| match text.contains([' ', '\t', '"', '#']) {
        true => quoted(text),
        false => text.to_owned(),
    };
    let (name, library, data) = (field(name), field(library), quoted(instance_data));
    format!("{name} u2.0 nonthreadsafe default {library} dapl.2.0 {data} \"\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = r#"a u2.0 nonthreadsafe default libdaplomcm.so.2 dapl.2.0 "shm 1" """#;

    fn only(text: impl AsRef<[u8]>) -> Line {
        let [line] = parse(text.as_ref()).try_into().unwrap();
        line
    }

    #[test]
    fn the_way_of_writing_means_nothing() {
        for (text, variation) in [
            (format!("\n # comment\r\n\t{GOOD} # comment\r\n \n"), None),
            (format!("{GOOD}#comment"), None),
            (GOOD.replace(" \"\"", "\"\""), None),
            (GOOD.replace("\"\"", "x\r"), None),
            (GOOD.replace("u2.0 ", "u2\t\t"), None),
            (GOOD.replace("default", "defaults"), None),
            (format!("\r\n{GOOD}\r\n\r\n"), Some(Variation::Crlf)),
            (format!("# comment\r{GOOD}\r"), Some(Variation::Cr)),
            (format!("\u{feff}{GOOD}"), Some(Variation::ByteOrderMark)),
            (
                GOOD.replace("u2.0 non", "U2.0 Non"),
                Some(Variation::Capitals),
            ),
        ] {
            let line = only(&text);
            assert_eq!(
                (line.entry, line.variation),
                (only(GOOD).entry, variation),
                "{text}"
            );
        }
    }

    #[test]
    fn each_fault_is_named_and_ends_with_its_line() {
        for (from, to, named) in [
            ("default", "yes", "\"yes\" in place of default"),
            ("nonthreadsafe", "unthreadsafe", "in place of nonthreadsafe"),
            ("u2.0", "2.0", "in place of u2.0"),
            ("dapl.2.0", "dapl.2", "in place of dapl.2.0"),
            ("libdaplomcm.so.2", "\"\"", "in place of a library"),
            ("a u", &format!("{} u", "a".repeat(256)), "255 bytes"),
            (" \"\"", "", "7 fields"),
            ("\"shm 1\"", "shm 1", "9 fields"),
            ("1\"", "1", "quote is not closed"),
            ("\"\"", "\"\\", "quote is not closed"),
            ("shm", "s\0m", "zero byte"),
            ("\"shm 1\"", "“shm 1”", "straight double quotes"),
        ] {
            let text = format!("\r\n{}\r\n{GOOD}", GOOD.replace(from, to));
            let [bad, good] = parse(text.as_bytes()).try_into().unwrap();
            let fault = bad.entry.unwrap_err().to_string();
            assert!(fault.contains(named), "{to}: {fault}");
            assert_eq!((bad.number, good.number, good.entry.is_ok()), (2, 3, true));
        }
    }

    #[test]
    fn any_path_survives_the_file() {
        let library = r#"/a b/"c"\#d/libdaplomcm.so.2"#;
        let entry = only(format("a", library, "shm 1")).entry.unwrap();
        assert_eq!(entry.library, library.as_bytes());
        let latin = only(b"a u2.0 nonthreadsafe default /caf\xe9 d.2.0 x y");
        assert_eq!(latin.entry.unwrap().library, b"/caf\xe9");
    }
}
