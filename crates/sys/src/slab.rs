//! Values by number. A number is an index with a generation above it, so a stale one finds nothing.

use std::collections::VecDeque;

use crate::hint::rarely;

/// A freed index rests until this many others have been freed.
const QUARANTINE: usize = 256;

/// No number is 0, and none has more than `NUMBER_BITS`.
pub struct Slab<T, const INDEX_BITS: u32, const NUMBER_BITS: u32 = 32> {
    /// An entry with no value has a number of another index, so no look-up matches it.
    entries: Vec<(u32, Option<T>)>,
    /// The next number of each free index, oldest first.
    free: VecDeque<u32>,
}

impl<T, const INDEX_BITS: u32, const NUMBER_BITS: u32> Default
    for Slab<T, INDEX_BITS, NUMBER_BITS>
{
    fn default() -> Self {
        let (entries, free) = Default::default();
        Self { entries, free }
    }
}

impl<T, const INDEX_BITS: u32, const NUMBER_BITS: u32> Slab<T, INDEX_BITS, NUMBER_BITS> {
    pub const CAPACITY: usize = 1 << INDEX_BITS;

    #[inline(always)]
    pub const fn index(number: u32) -> usize {
        number as usize % Self::CAPACITY
    }

    /// `None` if the table is full.
    pub fn insert(&mut self, value: T) -> Option<u32> {
        let number = if self.free.len() > QUARANTINE || self.entries.len() == Self::CAPACITY {
            self.free.pop_front()?
        } else {
            self.entries.push((0, None));
            (Self::CAPACITY + self.entries.len() - 1) as u32
        };
        self.entries[Self::index(number)] = (number, Some(value));
        Some(number)
    }

    pub fn remove(&mut self, number: u32) -> Option<T> {
        let (held, value) = self.entries.get_mut(Self::index(number))?;
        let value = value.take_if(|_| *held == number)?;
        *held = !number;
        let next = (number as usize + Self::CAPACITY) % (1 << NUMBER_BITS);
        self.free
            .push_back(next.max(Self::CAPACITY + Self::index(number)) as u32);
        Some(value)
    }

    #[inline(always)]
    pub fn get(&self, number: u32) -> Option<&T> {
        if let Some((held, value)) = self.entries.get(Self::index(number))
            && *held == number
        {
            // SAFETY: only an entry with a value has a number of its own index.
            return Some(unsafe { value.as_ref().unwrap_unchecked() });
        }
        rarely();
        None
    }

    #[inline(always)]
    pub fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        if let Some((held, value)) = self.entries.get_mut(Self::index(number))
            && *held == number
        {
            // SAFETY: as above.
            return Some(unsafe { value.as_mut().unwrap_unchecked() });
        }
        rarely();
        None
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (self.entries.iter()).filter_map(|(number, value)| Some((*number, value.as_ref()?)))
    }
}

/// More values under the numbers of a [`Slab`], which can be borrowed beside it.
pub struct SideTable<T, const INDEX_BITS: u32>(Vec<Option<Box<(u32, T)>>>);

impl<T, const INDEX_BITS: u32> Default for SideTable<T, INDEX_BITS> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T, const INDEX_BITS: u32> SideTable<T, INDEX_BITS> {
    pub fn insert(&mut self, number: u32, value: T) {
        let index = Slab::<T, INDEX_BITS>::index(number);
        self.0.resize_with(self.0.len().max(index + 1), || None);
        self.0[index] = Some(Box::new((number, value)));
    }

    pub fn remove(&mut self, number: u32) -> Option<T> {
        let entry = self.0.get_mut(Slab::<T, INDEX_BITS>::index(number))?;
        Some(entry.take_if(|entry| entry.0 == number)?.1)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        if let Some(Some(entry)) = self.0.get_mut(Slab::<T, INDEX_BITS>::index(number))
            && entry.0 == number
        {
            return Some(&mut entry.1);
        }
        rarely();
        None
    }
}

/// Values under sequence numbers, which wrap around it.
pub struct Wrapping<T> {
    values: Box<[T]>,
    mask: u32,
}

impl<T> Wrapping<T> {
    /// Panics unless their count is a power of two.
    pub fn new(values: Box<[T]>) -> Self {
        assert!(values.len().is_power_of_two());
        let mask = (values.len() - 1) as u32;
        Self { values, mask }
    }

    #[inline(always)]
    pub fn at(&self, sequence: u32) -> &T {
        // SAFETY: the mask is below their count.
        unsafe { self.values.get_unchecked((sequence & self.mask) as usize) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_refuses_and_recovers_with_a_new_number() {
        let mut table = Slab::<_, 2>::default();
        let numbers = [0, 1, 2, 3].map(|value| table.insert(value).unwrap());
        assert_eq!(table.insert(9), None);
        assert_eq!(table.remove(numbers[1]), Some(1));
        let fresh = table.insert(9).unwrap();
        assert_eq!((table.get(numbers[1]), table.get(fresh)), (None, Some(&9)));
        assert_eq!(table.remove(numbers[1]), None);
    }

    #[test]
    fn churn_stays_small_and_within_its_bits_and_never_gives_zero() {
        let mut table = Slab::<_, 29, 31>::default();
        for _ in 0..10 * QUARANTINE {
            let number = table.insert(()).unwrap();
            assert!(number != 0 && number < 1 << 31);
            table.remove(number).unwrap();
        }
        assert_eq!(table.entries.len(), QUARANTINE + 1);
    }
}
