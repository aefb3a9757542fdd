//! Whether a range is mapped with the rights that its registration asks for.
//!
//! `/proc/self/mem` writes through read-only mappings, so nothing later would notice.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::os::fd::AsRawFd;

use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};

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

    pub fn check(&self, address: u64, length: u64, writable: bool) -> Result<()> {
        let file = self.0.lock();
        let rights = if writable {
            READABLE | WRITABLE
        } else {
            READABLE
        };
        let end = address.saturating_add(length);
        let reached = by_query(&file, address, end, rights)
            .or_else(|_| by_text(&file, address, end, rights))
            .map_err(|error| Error::system("reading /proc/self/maps", error))?;
        if reached >= end {
            return Ok(());
        }
        let need = if writable { "writable" } else { "readable" };
        let cause = format!(
            "cannot register {length} bytes at {address:#x}: {reached:#x} is not {need} memory"
        );
        Err(Error::new(ErrorKind::Failed, cause))
    }
}

/// Returns how far from `reached` the rights hold. Older kernels refuse the query.
fn by_query(file: &File, mut reached: u64, end: u64, rights: u64) -> std::io::Result<u64> {
    while reached < end {
        let mut query = Query {
            size: size_of::<Query>() as u64,
            address: reached,
            ..Query::default()
        };
        // SAFETY: the kernel writes only the query, whose size it was told.
        if unsafe { libc::ioctl(file.as_raw_fd(), PROCMAP_QUERY, &raw mut query) } != 0 {
            return Err(std::io::Error::last_os_error());
        }
        if query.flags & rights != rights {
            break;
        }
        reached = query.end;
    }
    Ok(reached)
}

fn by_text(mut file: &File, mut reached: u64, end: u64, rights: u64) -> std::io::Result<u64> {
    file.rewind()?;
    for line in BufReader::new(file).split(b'\n') {
        let Some((start, stop, given)) = parse(&String::from_utf8_lossy(&line?)) else {
            continue;
        };
        if stop <= reached {
            continue;
        }
        if start > reached || given & rights != rights || reached >= end {
            break;
        }
        reached = stop;
    }
    Ok(reached)
}

fn parse(line: &str) -> Option<(u64, u64, u64)> {
    let (start, rest) = line.split_once('-')?;
    let (stop, rest) = rest.split_once(' ')?;
    let rights = match rest.get(..2)? {
        "rw" => READABLE | WRITABLE,
        "r-" => READABLE,
        _ => 0,
    };
    let hex = |text| u64::from_str_radix(text, 16).ok();
    Some((hex(start)?, hex(stop)?, rights))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rights_are_checked_with_and_without_the_query() {
        static CONSTANT: [u8; 64] = [1; 64];
        let heap = vec![0u8; 1 << 20];
        let mappings = Mappings::open().unwrap();
        let (constant, heap) = (CONSTANT.as_ptr() as u64, heap.as_ptr() as u64);
        let cases = [
            (constant, 64, READABLE, true),
            (constant, 64, WRITABLE, false),
            (heap, 1 << 20, WRITABLE, true),
            (heap, 1 << 60, READABLE, false),
            (8, 8, READABLE, false),
        ];
        for (address, length, rights, good) in cases {
            assert_eq!(
                mappings.check(address, length, rights == WRITABLE).is_ok(),
                good
            );
            let reached = by_text(&mappings.0.lock(), address, address + length, rights).unwrap();
            assert_eq!(reached >= address + length, good);
        }
    }
}
