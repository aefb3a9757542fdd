//! A bounded queue of requests that each have a segment list.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use fabric::Segment;
use sys::hint::{rarely, unlikely};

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
    back: usize,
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
            back: 0,
            length: 0,
            items: PhantomData,
        })
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn stride(&self) -> usize {
        self.stride
    }

    /// Any queue takes one segment.
    #[inline(always)]
    pub fn takes(&self, segments: &[Segment]) -> bool {
        segments.len() <= 1 || segments.len() <= self.stride
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.length
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.length == 0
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

    #[inline(always)]
    fn after(&self, place: usize) -> usize {
        if unlikely(place + 1 == self.depth) {
            0
        } else {
            place + 1
        }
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

    /// There must be room, and it must take the segments.
    #[inline(always)]
    pub fn push(&mut self, value: T, segments: &[Segment]) {
        let count = segments.len();
        assert!(!self.is_full() && self.takes(segments));
        let (item, list) = self.parts(self.back);
        let only = segments.first().copied().unwrap_or_default();
        // SAFETY: the place is below `depth`, and a longer list has its room, as just checked.
        unsafe {
            item.write(Item { value, count, only });
            if count > 1 {
                ptr::copy_nonoverlapping(segments.as_ptr(), list, count);
            }
        }
        (self.back, self.length) = (self.after(self.back), self.length + 1);
    }

    /// # Safety
    /// The place must have been pushed.
    #[inline(always)]
    unsafe fn at(&mut self, place: usize) -> (&mut T, &[Segment]) {
        let (item, list) = self.parts(place);
        // SAFETY: `push` wrote the item, and the list if it is longer than one.
        unsafe {
            let Item { value, count, only } = &mut *item;
            if *count == 1 {
                return (value, slice::from_ref(only));
            }
            rarely();
            (value, slice::from_raw_parts(list, *count))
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
        if unlikely(self.length == 0) {
            return None;
        }
        let place = self.front;
        (self.front, self.length) = (self.after(place), self.length - 1);
        if self.length == 0 {
            (self.front, self.back) = (0, 0);
        }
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
