//! What `/proc/self/maps` says about this process.

use std::ops::Range;

#[derive(Debug, PartialEq, Eq)]
pub struct Area {
    pub range: Range<usize>,
    pub is_readable: bool,
    pub is_writable: bool,
    /// Queues or doorbells of a verbs device.
    pub is_of_device: bool,
}

pub const DEVICE_FILES: &str = "/dev/infiniband/uverbs";

/// Empty if the file cannot be read.
pub fn areas() -> Vec<Area> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    maps.lines().filter_map(area).collect()
}

fn area(line: &str) -> Option<Area> {
    let mut fields = line.split_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let address = |text| usize::from_str_radix(text, 16).ok();
    let rights = fields.next()?;
    Some(Area {
        range: address(start)?..address(end)?,
        is_readable: rights.contains('r'),
        is_writable: rights.contains('w'),
        is_of_device: (fields.nth(3)).is_some_and(|path| path.starts_with(DEVICE_FILES)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_its_range_its_rights_and_whether_it_is_a_devices() {
        let parse = |rights, path| area(&format!("7f00-7f80 {rights} 00001000 00:05 312   {path}"));
        let expected = |is_writable, is_of_device| {
            Some(Area {
                range: 0x7f00..0x7f80,
                is_readable: true,
                is_writable,
                is_of_device,
            })
        };
        assert_eq!(
            parse("rw-s", "/dev/infiniband/uverbs0"),
            expected(true, true)
        );
        for other in ["", "[heap]", "/tmp/a /dev/infiniband/uverbs0"] {
            assert_eq!(parse("r--p", other), expected(false, false));
        }
    }
}
