//! Which pages of a range may be read, and which also written.
//!
//! `/proc/self/mem` writes through read-only mappings, so nothing later would notice.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::ops::Range;
use std::os::fd::AsRawFd;

use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};
use crate::mappings::area;

/// `struct procmap_query` of Linux 6.11.
#[derive(Default)]
#[repr(C)]
struct Query {
    size: u64,
    query_flags: u64,
    address: u64,
    start: u64,
    end: u64,
    flags: u64,
    unused: [u64; 7],
}

const PROCMAP_QUERY: libc::Ioctl = libc::_IOWR::<Query>(b'f' as u32, 17);
const READABLE: u64 = 1;
const WRITABLE: u64 = 2;

pub struct Mappings(Mutex<File>);

impl Mappings {
    pub fn open() -> Result<Self> {
        let file = File::open("/proc/self/maps");
        let file = file.map_err(|error| Error::system("opening /proc/self/maps", error))?;
        Ok(Self(Mutex::new(file)))
    }

    /// The parts of a range that may not be written. It fails unless all of it may be read.
    pub fn read_only_parts(&self, address: u64, length: u64) -> Result<Vec<Range<u64>>> {
        let file = self.0.lock();
        let mut walk = Walk::over(address..address.saturating_add(length));
        (walk.by_query(&file).or_else(|_| walk.by_text(&file)))
            .map_err(|error| Error::system("reading /proc/self/maps", error))?;
        if walk.left.is_empty() {
            return Ok(walk.read_only);
        }
        let cause = format!(
            "cannot register {length} bytes at {address:#x}: {:#x} is not readable memory",
            walk.left.start
        );
        Err(Error::new(ErrorKind::Failed, cause))
    }
}

/// A way through a range, which stops at the first byte that cannot be read.
struct Walk {
    left: Range<u64>,
    read_only: Vec<Range<u64>>,
}

impl Walk {
    fn over(left: Range<u64>) -> Self {
        let read_only = Vec::new();
        Self { left, read_only }
    }

    /// False if the walk ends at this mapping.
    fn cross(&mut self, range: Range<u64>, is_readable: bool, is_writable: bool) -> bool {
        if range.start > self.left.start || !is_readable {
            return false;
        }
        let end = range.end.min(self.left.end);
        if !is_writable {
            self.read_only.push(self.left.start..end);
        }
        self.left.start = end;
        !self.left.is_empty()
    }

    /// Older kernels refuse the query.
    fn by_query(&mut self, file: &File) -> std::io::Result<()> {
        loop {
            let mut query = Query {
                size: size_of::<Query>() as u64,
                address: self.left.start,
                ..Query::default()
            };
            // SAFETY: the kernel writes only the query, whose size it was told.
            if unsafe { libc::ioctl(file.as_raw_fd(), PROCMAP_QUERY, &raw mut query) } != 0 {
                return Err(std::io::Error::last_os_error());
            }
            let allows = |right| query.flags & right != 0;
            if !self.cross(query.start..query.end, allows(READABLE), allows(WRITABLE)) {
                return Ok(());
            }
        }
    }

    fn by_text(&mut self, mut file: &File) -> std::io::Result<()> {
        file.rewind()?;
        for line in BufReader::new(file).split(b'\n') {
            if let Some(area) = area(&String::from_utf8_lossy(&line?))
                && let range = (area.range.start as u64..area.range.end as u64)
                && range.end > self.left.start
                && !self.cross(range, area.is_readable, area.is_writable)
            {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rustix::mm::{MprotectFlags, mprotect};

    use super::*;
    use crate::memory::Buffer;

    #[test]
    fn rights_are_found_with_and_without_the_query() {
        let page = rustix::param::page_size();
        let (mappings, buffer) = (Mappings::open().unwrap(), Buffer::new(6 * page).unwrap());
        let (read, none) = (MprotectFlags::READ, MprotectFlags::empty());
        for (nth, rights) in [(1, read), (3, read), (5, none)] {
            // SAFETY: nothing refers to the buffer.
            unsafe { mprotect(buffer.span(nth * page, page).cast(), page, rights) }.unwrap();
        }
        let at = |pages: usize, bytes: u64| buffer.address() + (pages * page) as u64 + bytes;
        let cases = [
            (at(0, 1)..at(1, 0), Some(vec![])),
            (
                at(1, 8)..at(3, 9),
                Some(vec![at(1, 8)..at(2, 0), at(3, 0)..at(3, 9)]),
            ),
            (at(4, 0)..at(5, 1), None),
            (8..16, None),
        ];
        for (range, expected) in cases {
            let found = mappings.read_only_parts(range.start, range.end - range.start);
            assert_eq!(found.ok(), expected);
            let mut walk = Walk::over(range);
            walk.by_text(&mappings.0.lock()).unwrap();
            assert_eq!(walk.left.is_empty().then_some(walk.read_only), expected);
        }
    }
}
