//! Our marked block in a file that belongs to somebody else. A file is `None` if it does not exist.
//!
//! The first marker notes what else was done to the file, so that removing can undo that too.

use crate::error::Result;

const BEGIN: &str = "# BEGIN daplomcm";
const END: &str = "# END daplomcm";
const NOTICE: &str =
    "# `dapl-info conf --install` rewrites this block. Put your own lines above it.";
const CREATED: &str = " (the file is new)";
const ENDED_LINE: &str = " (the line above had no newline)";

/// The file with `lines` as its last block, in place of any earlier one.
pub fn with(file: Option<&[u8]>, lines: &str) -> Result<Vec<u8>> {
    let rest = split(file)?.rest;
    let (gap, note) = match rest.as_deref() {
        None => ("", CREATED),
        Some([] | [.., b'\n']) => ("", ""),
        Some(_) => ("\n", ENDED_LINE),
    };
    let block = format!("{gap}{BEGIN}{note}\n{NOTICE}\n{lines}{END}\n");
    Ok([rest.unwrap_or_default(), block.into()].concat())
}

pub struct Parts {
    /// The file as it would be had there never been a block.
    pub rest: Option<Vec<u8>>,
    pub block: String,
}

pub fn split(file: Option<&[u8]>) -> Result<Parts> {
    let (mut rest, mut block) = (Vec::new(), String::new());
    let (mut open_since, mut has_line_after) = (None, false);
    let lines = file
        .unwrap_or_default()
        .split_inclusive(|&byte| byte == b'\n');
    for (line, number) in lines.zip(1..) {
        let text = String::from_utf8_lossy(line);
        let marker = text.trim().trim_start_matches('\u{feff}');
        let begins = ["", CREATED, ENDED_LINE]
            .map(Some)
            .contains(&marker.strip_prefix(BEGIN));
        match open_since {
            None if marker == END => return Err(unpaired(END, number, BEGIN)),
            None if !begins => {
                has_line_after |= !block.is_empty();
                rest.extend(line);
                continue;
            }
            None => open_since = Some(number),
            Some(number) if begins => return Err(unpaired(BEGIN, number, END)),
            Some(_) if marker == END => open_since = None,
            Some(_) => {}
        }
        block += &text;
    }
    if let Some(number) = open_since {
        return Err(unpaired(BEGIN, number, END));
    }
    let first = block.lines().next().unwrap_or_default();
    if first.contains(ENDED_LINE) && !has_line_after {
        rest.pop_if(|last| *last == b'\n');
    }
    let exists = file.is_some() && !(first.contains(CREATED) && rest.is_empty());
    Ok(Parts {
        rest: exists.then_some(rest),
        block,
    })
}

fn unpaired(marker: &str, number: usize, other: &str) -> Box<dyn std::error::Error> {
    format!(
        "line {number} is `{marker}` with no `{other}` to match; restore that, or delete the block"
    )
    .into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn installing_twice_is_once_and_removing_restores(
            file in prop::option::of(prop::collection::vec(prop::sample::select(&b"a #\r\n\xff"[..]), 0..9)),
        ) {
            let once = with(file.as_deref(), "x\n").unwrap();
            prop_assert!(once.starts_with(file.as_deref().unwrap_or_default()));
            prop_assert_eq!(&with(Some(&once), "x\n").unwrap(), &once);
            prop_assert_eq!(split(Some(&once)).unwrap().rest, file);
        }
    }

    #[test]
    fn lines_added_after_the_block_stay_whole() {
        for (before, after) in [(Some(&b"a"[..]), &b"a\nb\n"[..]), (None, b"b\n")] {
            let file = [with(before, "x\n").unwrap(), b"b\n".into()].concat();
            assert_eq!(split(Some(&file)).unwrap().rest.unwrap(), after);
            assert!(with(Some(&file), "x\n").unwrap().starts_with(after));
        }
    }

    #[test]
    fn a_lost_marker_stops_the_edit() {
        for file in [
            format!("{BEGIN}\na\n"),
            format!("a\n{END}\n"),
            format!("{BEGIN}\na\n{BEGIN}\n{END}\n"),
        ] {
            assert!(split(Some(file.as_bytes())).is_err(), "{file}");
        }
    }
}
