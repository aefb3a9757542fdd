//! A bounded queue of requests that each have a segment list.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use fabric::Segment;

#[derive(Clone, Copy)]
struct Item<T> {
    value: T,
    count: usize,
    only: Segment,
}

/// Its memory is reserved at once, and touched only as deep as the queue really gets. It is one
/// block, since the allocator touches a page of each.
pub struct WorkQueue<T> {
    /// `depth` items, and then `stride` segments for each, which the longer lists use.
    block: Box<[MaybeUninit<u64>]>,
    depth: usize,
    stride: usize,
    front: usize,
    length: usize,
    items: PhantomData<T>,
}

impl<T: Copy> WorkQueue<T> {
    /// `None` if the memory cannot be had.
    pub fn new(depth: u32, stride: u32) -> Option<Self> {
        const { assert!(align_of::<Item<T>>() == align_of::<u64>()) };
        let (depth, stride) = (depth as usize, stride as usize);
        let listed = if stride > 1 { stride } else { 0 };
        let words =
            depth * (size_of::<Item<T>>() + listed * size_of::<Segment>()) / size_of::<u64>();
        let mut block = Vec::new();
        block.try_reserve_exact(words).ok()?;
        // SAFETY: the words are reserved, and need no initialising.
        unsafe { block.set_len(words) };
        Some(Self {
            block: block.into(),
            depth,
            stride,
            front: 0,
            length: 0,
            items: PhantomData,
        })
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    #[inline]
    pub fn stride(&self) -> usize {
        self.stride
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.length == self.depth
    }

    #[inline]
    fn place(&self, nth: usize) -> usize {
        let place = self.front + nth;
        place.checked_sub(self.depth).unwrap_or(place)
    }

    /// The item and the list of a place.
    #[inline(always)]
    fn parts(&mut self, place: usize) -> (*mut Item<T>, *mut Segment) {
        let items = self.block.as_mut_ptr().cast::<Item<T>>();
        let lists = items.wrapping_add(self.depth).cast::<Segment>();
        (
            items.wrapping_add(place),
            lists.wrapping_add(place * self.stride),
        )
    }

    /// There must be room, and at most `stride` segments.
    #[inline(always)]
    pub fn push(&mut self, value: T, segments: &[Segment]) {
        let count = segments.len();
        assert!(!self.is_full() && (count <= 1 || count <= self.stride));
        let (item, list) = self.parts(self.place(self.length));
        let only = segments.first().copied().unwrap_or_default();
        // SAFETY: the place is below `depth`, and a longer list has its room, as just checked.
        unsafe {
            item.write(Item { value, count, only });
            if count > 1 {
                ptr::copy_nonoverlapping(segments.as_ptr(), list, count);
            }
        }
        self.length += 1;
    }

    /// # Safety
    /// The place must have been pushed.
    #[inline(always)]
    unsafe fn at(&mut self, place: usize) -> (&mut T, &[Segment]) {
        let (item, list) = self.parts(place);
        // SAFETY: `push` wrote the item, and the list if it is longer than one.
        unsafe {
            let Item { value, count, only } = &mut *item;
            let first = if *count > 1 { list } else { only };
            (value, slice::from_raw_parts(first, *count))
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, nth: usize) -> Option<(&mut T, &[Segment])> {
        let place = if nth == 0 {
            self.front
        } else {
            self.place(nth)
        };
        // SAFETY: the first `length` places from the front have been pushed.
        (nth < self.length).then(|| unsafe { self.at(place) })
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<(T, &[Segment])> {
        let place = self.front;
        self.length = self.length.checked_sub(1)?;
        self.front = if self.length == 0 { 0 } else { self.place(1) };
        // SAFETY: it was the front of a queue that held something.
        let (value, segments) = unsafe { self.at(place) };
        Some((*value, segments))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_every_length_survive_wrapping() {
        let list = |id: u64| {
            let segment = |address| Segment {
                address,
                ..Segment::default()
            };
            (id..id + id % 4).map(segment).collect::<Vec<_>>()
        };
        let mut queue = WorkQueue::new(3, 3).unwrap();
        (0..2).for_each(|id| queue.push(id, &list(id)));
        for id in 0..20 {
            queue.push(id + 2, &list(id + 2));
            assert!(queue.is_full() && queue.get_mut(3).is_none());
            assert_eq!(queue.get_mut(2).unwrap().1, list(id + 2));
            assert_eq!(queue.pop(), Some((id, &list(id)[..])));
        }
    }
}
