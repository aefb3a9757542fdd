//! What `/proc/self/maps` says about this process.

use std::ops::Range;

#[derive(Debug, PartialEq, Eq)]
pub struct Area {
    pub range: Range<usize>,
    pub is_readable: bool,
    pub is_writable: bool,
    /// The path of its file, up to the first blank. It may be empty.
    pub file: String,
}

/// Empty if the file cannot be read.
pub fn areas() -> Vec<Area> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    maps.lines().filter_map(area).collect()
}

pub(crate) fn area(line: &str) -> Option<Area> {
    let mut fields = line.split_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let address = |text| usize::from_str_radix(text, 16).ok();
    let rights = fields.next()?;
    Some(Area {
        range: address(start)?..address(end)?,
        is_readable: rights.contains('r'),
        is_writable: rights.contains('w'),
        file: fields.nth(3).unwrap_or_default().into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_its_range_its_rights_and_its_file() {
        let parse = |rights, path| area(&format!("7f00-7f80 {rights} 00001000 00:05 312   {path}"));
        let expected = |is_writable, file: &str| {
            Some(Area {
                range: 0x7f00..0x7f80,
                is_readable: true,
                is_writable,
                file: file.into(),
            })
        };
        assert_eq!(
            parse("rw-s", "/dev/infiniband/uverbs0"),
            expected(true, "/dev/infiniband/uverbs0")
        );
        let with_blank = ("/tmp/a /dev/infiniband/uverbs0", "/tmp/a");
        for (path, file) in [("", ""), ("[heap]", "[heap]"), with_blank] {
            assert_eq!(parse("r--p", path), expected(false, file));
        }
    }
}
