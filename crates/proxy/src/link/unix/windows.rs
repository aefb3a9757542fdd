//! The memory that a client has opened to the daemon's orders, by the names that orders use.
//!
//! A name is not given again for a very long time, so a late order cannot reach memory whose region
//! has been freed.

use std::collections::BTreeMap;

use crate::link::ends::whole_pages;
use fabric::Memory;
use sys::error::{Error, ErrorKind, Result};

/// Neither 0 nor any name from the end on means memory.
const NAMES: std::ops::Range<u64> = 1 << 32..1 << 60;

pub struct Windows {
    /// By the name of the first page.
    open: BTreeMap<u64, Memory>,
    next: u64,
}

impl Default for Windows {
    fn default() -> Self {
        let (open, next) = (BTreeMap::new(), NAMES.start);
        Self { open, next }
    }
}

impl Windows {
    /// Returns the name of the memory's first page.
    pub fn open(&mut self, memory: Memory) -> Result<u64> {
        let length = whole_pages(memory).length;
        let name = (self.room_from(self.next, length))
            .or_else(|| self.room_from(NAMES.start, length))
            .ok_or_else(|| Error::new(ErrorKind::Exhausted, "too much memory is registered"))?;
        self.open.insert(name, memory);
        self.next = name + length;
        Ok(name)
    }

    fn room_from(&self, mut name: u64, length: u64) -> Option<u64> {
        loop {
            let end = name.checked_add(length).filter(|&end| end <= NAMES.end)?;
            let last = self.open.range(..end).next_back();
            match last.map(|(&start, &memory)| start + whole_pages(memory).length) {
                Some(taken) if taken > name => name = taken,
                _ => return Some(name),
            }
        }
    }

    pub fn close(&mut self, name: u64) {
        self.open.remove(&name);
    }

    /// The address of `length` bytes, if they all lie in the memory of one window.
    pub fn locate(&self, name: u64, length: u32) -> Option<u64> {
        let (&start, &memory) = self.open.range(..=name).next_back()?;
        let address = whole_pages(memory).start.checked_add(name - start)?;
        memory.offset_of(address, length.into()).map(|_| address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_start_over_skip_those_in_use() {
        // SAFETY: nothing is copied.
        let memory = |address| unsafe { Memory::lend(address, 1 << 20) };
        let mut windows = Windows::default();
        let first = windows.open(memory(1 << 30)).unwrap();
        windows.next = NAMES.end - (1 << 19);
        let second = windows.open(memory(2 << 30)).unwrap();
        assert_eq!(second, first + (1 << 20));
        assert_eq!(windows.locate(first + 5, 8), Some((1 << 30) + 5));
        assert_eq!(windows.locate(second, 8), Some(2 << 30));
        assert_eq!(windows.locate(second - 4, 8), None);
    }
}
