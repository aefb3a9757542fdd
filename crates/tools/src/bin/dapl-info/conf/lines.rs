//! The lines of dat.conf as a program meets them, with the reason and the fix for each that it
//! cannot open.

use dat_abi::conf::syntax::{self, Fault, Variation};

use crate::output::Finding;

const FORM: &str = r#"NAME u2.0 nonthreadsafe default LIBRARY dapl.2.0 "DEVICE PORT" """#;
const OUR_LIBRARY: &str = "libdaplomcm";

/// A line that is neither blank nor a comment.
pub struct Line {
    /// 0 for a name that is built into our libdat2.
    pub number: usize,
    pub name: String,
    pub is_ours: bool,
    pub entry: Result<Entry, Unusable>,
}

/// What `dat_ia_open` can find.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub library: String,
    pub instance_data: String,
}

/// Why `dat_ia_open` cannot find a line.
#[derive(Debug)]
pub enum Unusable {
    /// Well formed, and for another kind of program or switched off.
    Hidden(Finding),
    Malformed(Finding),
}

/// `file` is the path as a word for the shell. The original libdat2 reads fewer lines than ours.
pub fn parse(bytes: &[u8], file: &str, is_original: bool) -> Vec<Line> {
    let judge = |line: syntax::Line| {
        let is_our_library = |field: &Vec<u8>| {
            let path = text(field).replace('\0', "");
            (path.rsplit('/').next()).is_some_and(|it| it.starts_with(OUR_LIBRARY))
        };
        let entry = match (line.entry, line.variation.filter(|_| is_original)) {
            (Err(fault), _) => Err(Unusable::Malformed(explain(&fault, file, is_original))),
            (_, Some(variation)) => Err(Unusable::Malformed(explain_variation(variation, file))),
            (Ok(entry), None) => find(&entry).map_err(Unusable::Hidden),
        };
        Line {
            number: line.number,
            name: text(&line.fields[0]),
            is_ours: line.fields.iter().any(is_our_library),
            entry,
        }
    };
    syntax::parse(bytes).into_iter().map(judge).collect()
}

fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(field).into()
}

fn find(entry: &syntax::Entry) -> Result<Entry, Finding> {
    if entry.is_for_kernel || entry.version != (2, 0) {
        let kind = if entry.is_for_kernel { 'k' } else { 'u' };
        let (major, minor) = entry.version;
        return Err(Finding::new(
            format!("programs ask for u2.0, and never find a line that says {kind}{major}.{minor}"),
            "change the second field to u2.0",
        ));
    }
    if entry.is_thread_safe {
        return Err(Finding::new(
            "programs never find a line that says threadsafe, however safe the library is",
            "change threadsafe to nonthreadsafe",
        ));
    }
    if !entry.is_default {
        return Err(Finding::new(
            "libdat2 drops a line that says nondefault",
            "change nondefault to default",
        ));
    }
    Ok(Entry {
        library: text(&entry.library),
        instance_data: text(&entry.instance_data),
    })
}

fn explain(fault: &Fault, file: &str, is_original: bool) -> Finding {
    let problem = match fault {
        Fault::UnclosedQuote if is_original => {
            format!("{fault}, which can crash every program that loads libdat2")
        }
        _ => format!("{fault}, so libdat2 skips the line"),
    };
    let fix = match fault {
        Fault::ZeroByte => format!("iconv -f UTF-16 -t UTF-8 -o {file} {file}"),
        _ => format!("write it as {FORM}"),
    };
    Finding::new(problem, fix)
}

fn explain_variation(variation: Variation, file: &str) -> Finding {
    let sed = |script| format!("sed -i --follow-symlinks '{script}' {file}");
    let (problem, fix) = match variation {
        Variation::ByteOrderMark => (
            "takes the byte order mark for part of a name",
            sed(r"s/^\xef\xbb\xbf//"),
        ),
        Variation::Crlf => ("skips a line that ends in CRLF", sed(r"s/\r$//")),
        Variation::Cr => ("does not take CR for the end of a line", sed(r"s/\r/\n/g")),
        Variation::Capitals => (
            "skips a line that has capitals in fields 2 to 4",
            format!("write it as {FORM}"),
        ),
    };
    Finding::new(format!("the system's libdat2 {problem}"), fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = r#"a u2.0 nonthreadsafe default libdaplomcm.so.2 dapl.2.0 "shm 1" """#;

    #[test]
    fn each_mistake_is_named_for_the_libdat2_that_minds_it() {
        for (from, to, named, ours_reads_it) in [
            ("nonthreadsafe", "threadsafe", "says threadsafe", false),
            ("default", "nondefault", "says nondefault", false),
            ("u2.0", "u1.2", "says u1.2", false),
            ("u2.0", "k2.0", "says k2.0", false),
            ("dapl.2.0", "dapl.2", "in place of dapl.2.0", false),
            ("1\"", "1", "can crash", false),
            ("\"shm 1\"", "“shm 1”", "straight double quotes", false),
            ("default", "Default", "capitals", true),
            ("\"\"", "\"\"\r", "CRLF", true),
            ("a u", "\u{feff}a u", "byte order mark", true),
        ] {
            let only =
                |is_original| parse(GOOD.replace(from, to).as_bytes(), "f", is_original).remove(0);
            assert!(only(true).is_ours, "{to}");
            assert_eq!(only(false).entry.is_ok(), ours_reads_it, "{to}");
            let (Unusable::Hidden(finding) | Unusable::Malformed(finding)) =
                only(true).entry.unwrap_err();
            assert!(finding.problem.contains(named), "{to}: {finding}");
        }
    }
}
