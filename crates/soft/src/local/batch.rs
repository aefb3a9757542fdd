//! Completions in their order: those of a queue, or those that one poll has brought.

use fabric::Completion;

/// The most that one poll brings, as the array of `ibv_poll_cq` limits them.
pub const LONGEST: usize = 16;

/// Unlike a `VecDeque` it starts over at the front, which is in the cache, and its push is no call.
///
/// In this order, `next` does not lie beside the vector's length. The compiler would clear both in one wide
/// store, and where that crosses a cache line, a load of either has to wait for it.
#[repr(C)]
pub struct Batch {
    next: usize,
    completions: Vec<Completion>,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            completions: Vec::with_capacity(LONGEST),
            next: 0,
        }
    }
}

impl Batch {
    #[inline(always)]
    fn len(&self) -> usize {
        self.completions.len() - self.next
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.next >= self.completions.len()
    }

    /// With twice the room, moving up costs each push next to nothing. Should the memory be lacking, it
    /// grows when it has to.
    pub(crate) fn reserve(&mut self, depth: usize) {
        let _ = (self.completions).try_reserve((2 * depth).saturating_sub(self.completions.len()));
    }

    #[inline(always)]
    pub fn push(&mut self, completion: Completion) {
        if self.completions.len() == self.completions.capacity() {
            self.move_up();
        }
        self.completions.push(completion);
    }

    #[cold]
    #[inline(never)]
    fn move_up(&mut self) {
        self.completions.drain(..std::mem::take(&mut self.next));
    }

    /// Passes over the oldest completion, and says whether that was the last.
    #[inline(always)]
    pub fn pass(&mut self) -> Option<(&Completion, bool)> {
        let completion = self.completions.get(self.next)?;
        self.next += 1;
        Some((completion, self.next == self.completions.len()))
    }

    pub fn pop(&mut self) -> Option<Completion> {
        let completion = *self.pass()?.0;
        self.start_over_if_empty();
        Some(completion)
    }

    /// Moves the oldest completions of `queue` here.
    #[inline(always)]
    pub(crate) fn fill_from(&mut self, queue: &mut Self) {
        let count = queue.len().min(LONGEST);
        (self.completions).extend_from_slice(&queue.completions[queue.next..][..count]);
        queue.next += count;
        queue.start_over_if_empty();
    }

    #[inline(always)]
    fn start_over_if_empty(&mut self) {
        if self.is_empty() {
            self.clear();
        }
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.completions.clear();
        self.next = 0;
    }
}

#[cfg(test)]
mod tests {
    use fabric::Status;

    use super::*;

    #[test]
    fn a_queue_that_never_empties_keeps_its_order_and_its_memory() {
        let (mut queue, mut batch) = (Batch::default(), Batch::default());
        let completion = |id| Completion::plain(id, Status::Success, 0);
        queue.reserve(40);
        let room = queue.completions.capacity();
        (0..40).for_each(|id| queue.push(completion(id)));
        for id in 0..1000 {
            if batch.is_empty() {
                batch.fill_from(&mut queue);
            }
            assert_eq!(batch.pop(), Some(completion(id)));
            queue.push(completion(id + 40));
        }
        assert_eq!(queue.completions.capacity(), room);
    }
}
