//! dat.conf as libdat2 reads it, with the reason for each line that it passes over.

use dat_abi::DAT_NAME_MAX_LENGTH;

use crate::output::Finding;

const BLANKS: [char; 2] = [' ', '\t'];
const FORM: &str = r#"NAME u2.0 nonthreadsafe default LIBRARY dapl.2.0 "DEVICE PORT" """#;
const OUR_LIBRARY: &str = "libdaplomcm";

/// A line that is neither blank nor a comment.
pub struct Line {
    pub number: usize,
    pub name: String,
    pub is_ours: bool,
    pub entry: Result<Entry, Slip>,
}

/// What `dat_ia_open` can find.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub library: String,
    pub instance_data: String,
}

#[derive(Debug)]
pub enum Slip {
    /// Well formed, and for another kind of program or switched off.
    Hidden(Finding),
    Malformed(Finding),
}

/// `file` is the path as a word for the shell.
pub fn parse(text: &str, file: &str) -> Vec<Line> {
    let lines = text.split('\n').zip(1..);
    let lines = lines.filter(|(line, _)| !is_empty(line));
    let parse = |(line, number): (&str, usize)| {
        let (fields, _) = split(line);
        let named = |field: &String| {
            field
                .rsplit('/')
                .next()
                .is_some_and(|it| it.starts_with(OUR_LIBRARY))
        };
        Line {
            number,
            name: fields.first().cloned().unwrap_or_default(),
            is_ours: fields.iter().any(named) || fields.len() < 5 && line.contains(OUR_LIBRARY),
            entry: read(line).map_err(|slip| blame_the_editor(line, file).unwrap_or(slip)),
        }
    };
    lines.map(parse).collect()
}

fn is_empty(line: &str) -> bool {
    let line = line.trim_start_matches(BLANKS);
    line.is_empty() || line.starts_with('#')
}

/// The fields, and whether the last one lacks its closing quote.
fn split(line: &str) -> (Vec<String>, bool) {
    let mut fields = Vec::new();
    let mut rest = line;
    while !is_empty(rest) {
        rest = rest.trim_start_matches(BLANKS);
        let Some(quoted) = rest.strip_prefix('"') else {
            let (field, after) = rest.split_at(rest.find([' ', '\t', '"']).unwrap_or(rest.len()));
            fields.push(field.to_owned());
            rest = after;
            continue;
        };
        let (mut field, mut characters) = (String::new(), quoted.chars());
        loop {
            match characters.next() {
                Some('"') => break,
                Some('\\') => field.extend(characters.next()),
                Some(character) => field.push(character),
                None => return ([fields, vec![field]].concat(), true),
            }
        }
        fields.push(field);
        rest = characters.as_str();
    }
    (fields, false)
}

fn read(line: &str) -> Result<Entry, Slip> {
    let malformed =
        |problem: String| Slip::Malformed(Finding::new(problem, format!("write it as {FORM}")));
    let hidden = |problem: &str, fix: &str| Err(Slip::Hidden(Finding::new(problem, fix)));
    let (fields, is_unclosed) = split(line);
    if is_unclosed {
        let problem = "a quote is not closed, which can crash every program that loads libdat2";
        return Err(malformed(problem.into()));
    }
    let [
        name,
        api,
        threads,
        default,
        library,
        version,
        instance_data,
        _,
    ] = <[String; 8]>::try_from(fields).map_err(|fields| {
        malformed(format!(
            "libdat2 skips a line that has {} fields and not 8",
            fields.len()
        ))
    })?;

    let bad_field = |field: &str, wanted: &str| {
        Err(malformed(format!(
            "libdat2 skips a line that has {field:?} in place of {wanted}"
        )))
    };
    let is_either =
        |field: &str, word| field.strip_prefix("non").unwrap_or(field).starts_with(word);
    let numbers = |text: &str| {
        text.split('.')
            .map(|it| it.parse().ok())
            .collect::<Option<Vec<u32>>>()
    };
    let Some(api_numbers) = api.strip_prefix(['u', 'k']).and_then(numbers) else {
        return bad_field(&api, "u2.0");
    };
    if !is_either(&threads, "threadsafe") {
        return bad_field(&threads, "nonthreadsafe");
    }
    if !is_either(&default, "default") {
        return bad_field(&default, "default");
    }
    let version_numbers = version.split_once('.').filter(|(id, _)| !id.is_empty());
    if version_numbers
        .and_then(|(_, rest)| numbers(rest))
        .is_none_or(|it| it.len() != 2)
    {
        return bad_field(&version, "dapl.2.0");
    }
    if name.len() >= DAT_NAME_MAX_LENGTH as usize {
        return bad_field(&name, "a name of at most 255 bytes");
    }

    if name.starts_with('\u{feff}') {
        return Err(malformed("the name starts with a byte order mark".into()));
    }
    if api.starts_with('k') || !matches!(api_numbers[..], [2] | [2, 0]) {
        let problem = format!("programs ask for u2.0, and never find a line that says {api}");
        return hidden(&problem, "change the second field to u2.0");
    }
    if !threads.starts_with("non") {
        let problem =
            "programs never find a line that says threadsafe, however safe the library is";
        return hidden(problem, "change threadsafe to nonthreadsafe");
    }
    if default.starts_with("non") {
        return hidden(
            "libdat2 drops a line that says nondefault",
            "change nondefault to default",
        );
    }
    Ok(Entry {
        library,
        instance_data,
    })
}

/// The real cause, where a refused line holds something that its writer cannot see.
fn blame_the_editor(line: &str, file: &str) -> Option<Slip> {
    let (problem, fix) = if line.contains('\0') {
        (
            "the file is UTF-16, which libdat2 cannot read",
            format!("iconv -f UTF-16 -t UTF-8 -o {file} {file}"),
        )
    } else if line.starts_with('\u{feff}') {
        (
            "libdat2 takes the byte order mark for part of a name",
            format!(r"sed -i --follow-symlinks 's/^\xef\xbb\xbf//' {file}"),
        )
    } else if line.ends_with('\r') && !split(line).1 {
        (
            "libdat2 skips a line that ends in CRLF",
            format!(r"sed -i --follow-symlinks 's/\r$//' {file}"),
        )
    } else if line.trim_end().contains('\r') {
        (
            "libdat2 does not take CR for the end of a line",
            format!(r"sed -i --follow-symlinks 's/\r/\n/g' {file}"),
        )
    } else if line.contains(['\u{a0}', '“', '”', '\'']) {
        (
            "libdat2 knows only plain blanks and straight double quotes",
            format!("retype it as {FORM}"),
        )
    } else {
        return None;
    };
    Some(Slip::Malformed(Finding::new(problem, fix)))
}

/// One of our lines.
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

    fn only(text: &str) -> Line {
        let [line] = parse(text, "f").try_into().ok().unwrap();
        assert!(line.is_ours, "{text}");
        line
    }

    #[test]
    fn what_libdat2_accepts_is_accepted() {
        for text in [
            format!("\n # comment\r\n\t{GOOD} # comment\n \n"),
            format!("{GOOD}#comment"),
            GOOD.replace(" \"\"", "\"\""),
            GOOD.replace("\"\"", "x\r"),
            GOOD.replace("u2.0", "u2"),
            GOOD.replace("default", "defaults"),
        ] {
            assert_eq!(only(&text).entry.unwrap().instance_data, "shm 1", "{text}");
        }
    }

    #[test]
    fn each_slip_is_named() {
        for (from, to, named) in [
            ("nonthreadsafe", "threadsafe", "says threadsafe"),
            ("default", "nondefault", "says nondefault"),
            ("default", "Default", "\"Default\" in place of default"),
            ("u2.0", "u1.2", "says u1.2"),
            ("u2.0", "k2.0", "says k2.0"),
            ("u2.0", "U2.0", "in place of u2.0"),
            ("dapl.2.0", "dapl.2", "in place of dapl.2.0"),
            (" \"\"", "", "7 fields"),
            ("\"shm 1\"", "shm 1", "9 fields"),
            ("1\"", "1", "quote is not closed"),
            ("\"\"", "\"\"\r", "CRLF"),
            ("a u", "\u{feff}a u", "byte order mark"),
            ("\"shm 1\"", "“shm 1”", "straight double quotes"),
        ] {
            let slip = only(&GOOD.replace(from, to)).entry.unwrap_err();
            let (Slip::Hidden(finding) | Slip::Malformed(finding)) = slip;
            assert!(finding.problem.contains(named), "{to}: {finding}");
        }
    }

    #[test]
    fn any_path_survives_the_file() {
        let library = r#"/a b/"c"\#d/libdaplomcm.so.2"#;
        let entry = only(&format("a", library, "shm 1")).entry.unwrap();
        assert_eq!(entry.library, library);
    }
}
