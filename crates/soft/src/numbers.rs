//! Keys and queue numbers: a table index with a generation above it, so that a stale one misses.

use std::collections::VecDeque;

/// A freed index rests until this many others have been freed.
const QUARANTINE: usize = 256;

#[derive(Clone, Copy)]
pub struct Numbering<const INDEX_BITS: u32>;

impl<const INDEX_BITS: u32> Numbering<INDEX_BITS> {
    pub const fn capacity(self) -> usize {
        1 << INDEX_BITS
    }

    #[inline]
    pub const fn index(self, number: u32) -> usize {
        number as usize & (self.capacity() - 1)
    }
}

/// Values by number. No number is 0.
pub struct Numbered<T, const INDEX_BITS: u32> {
    numbering: Numbering<INDEX_BITS>,
    entries: Vec<(u32, Option<T>)>,
    /// The next number of each free index, oldest first.
    free: VecDeque<u32>,
}

impl<T, const INDEX_BITS: u32> Numbered<T, INDEX_BITS> {
    pub fn new(numbering: Numbering<INDEX_BITS>) -> Self {
        Self {
            numbering,
            entries: Vec::new(),
            free: VecDeque::new(),
        }
    }

    /// `None` if the table is full.
    pub fn insert(&mut self, make: impl FnOnce(u32) -> T) -> Option<u32> {
        let capacity = self.numbering.capacity();
        let number = if self.free.len() > QUARANTINE || self.entries.len() == capacity {
            self.free.pop_front()?
        } else {
            self.entries.push((0, None));
            (capacity + self.entries.len() - 1) as u32
        };
        self.entries[self.numbering.index(number)] = (number, Some(make(number)));
        Some(number)
    }

    pub fn remove(&mut self, number: u32) -> Option<T> {
        let (held, value) = self.entries.get_mut(self.numbering.index(number))?;
        let value = value.take_if(|_| *held == number)?;
        let step = self.numbering.capacity() as u32;
        self.free
            .push_back(number.checked_add(step).unwrap_or(step + number % step));
        Some(value)
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&T> {
        match self.entries.get(self.numbering.index(number)) {
            Some((held, value)) if *held == number => value.as_ref(),
            _ => None,
        }
    }

    #[inline]
    pub fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        match self.entries.get_mut(self.numbering.index(number)) {
            Some((held, value)) if *held == number => value.as_mut(),
            _ => None,
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().filter_map(|(_, value)| value.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_refuses_and_recovers_with_a_new_number() {
        let mut table = Numbered::new(Numbering::<2>);
        let numbers: Vec<u32> = (0..4)
            .map(|value| table.insert(|_| value).unwrap())
            .collect();
        assert_eq!(table.insert(|_| 9), None);
        assert_eq!(table.remove(numbers[1]), Some(1));
        let fresh = table.insert(|_| 9).unwrap();
        assert_eq!((table.get(numbers[1]), table.get(fresh)), (None, Some(&9)));
        assert_eq!(table.remove(numbers[1]), None);
    }

    #[test]
    fn churn_stays_small_and_never_gives_zero() {
        let mut table = Numbered::new(Numbering::<30>);
        for _ in 0..10 * QUARANTINE {
            let number = table.insert(|_| ()).unwrap();
            assert_ne!(number, 0);
            table.remove(number).unwrap();
        }
        assert_eq!(table.entries.len(), QUARANTINE + 1);
    }
}
