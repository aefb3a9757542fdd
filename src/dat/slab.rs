//! A table whose keys go stale: an index and a generation in 31 bits, never 0.

use std::collections::VecDeque;

use crate::transport::express::require;

const INDEX_BITS: u32 = 20;
const CAPACITY: u32 = 1 << INDEX_BITS;
const KEY_END: u32 = 1 << 31;

pub struct Slab<T> {
    entries: Vec<(u32, Option<T>)>,
    /// Oldest first, so that a key comes round again as late as can be.
    vacant: VecDeque<u32>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        let (entries, vacant) = Default::default();
        Self { entries, vacant }
    }
}

impl<T> Slab<T> {
    /// `None` when the table is full.
    pub fn insert(&mut self, value: T) -> Option<u32> {
        let Some(index) = self.vacant.pop_front() else {
            let index = self.entries.len() as u32;
            let key = (index < CAPACITY).then_some(CAPACITY + index)?;
            self.entries.push((key, Some(value)));
            return Some(key);
        };
        let entry = &mut self.entries[index as usize];
        let next = entry.0 + CAPACITY;
        let key = if next < KEY_END {
            next
        } else {
            CAPACITY + index
        };
        *entry = (key, Some(value));
        Some(key)
    }

    #[inline(always)]
    pub fn get(&self, key: u32) -> Option<&T> {
        require!(let Some((current, value)) = self.entries.get((key % CAPACITY) as usize));
        require!(*current == key);
        require!(let Some(value) = value);
        Some(value)
    }

    pub fn remove(&mut self, key: u32) -> Option<T> {
        self.get(key)?;
        self.vacant.push_back(key % CAPACITY);
        self.entries[(key % CAPACITY) as usize].1.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_key_never_names_its_successor() {
        let mut slab = Slab::default();
        let mut old = slab.insert(0).unwrap();
        for value in 1..5000 {
            assert_eq!(slab.remove(old), Some(value - 1));
            let new = slab.insert(value).unwrap();
            assert!(new != 0 && new < KEY_END);
            assert_eq!((slab.get(old), slab.get(new)), (None, Some(&value)));
            old = new;
        }
    }
}
