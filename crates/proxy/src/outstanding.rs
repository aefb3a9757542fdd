//! Requests that have been posted and have not completed.

use std::collections::VecDeque;

/// The elements for which a queue keeps room.
const KEPT_ROOM: usize = 512;

/// They are numbered as they are posted, and end in that order: a completion covers all that came before it.
pub struct Outstanding<T> {
    requests: VecDeque<T>,
    oldest: u64,
}

impl<T> Default for Outstanding<T> {
    fn default() -> Self {
        Self::starting_at(0)
    }
}

impl<T> Outstanding<T> {
    pub fn with_capacity(capacity: usize) -> Self {
        let requests = VecDeque::with_capacity(capacity);
        Self {
            requests,
            oldest: 0,
        }
    }

    pub fn starting_at(oldest: u64) -> Self {
        let requests = VecDeque::new();
        Self { requests, oldest }
    }

    /// The number of the oldest. All before it have ended.
    pub fn oldest(&self) -> u64 {
        self.oldest
    }

    /// The number that the next one gets.
    pub fn upcoming(&self) -> u64 {
        self.oldest + self.requests.len() as u64
    }

    pub fn numbered(&self, number: u64) -> Option<&T> {
        self.get(number.checked_sub(self.oldest)? as usize)
    }

    pub fn push(&mut self, request: T) -> u64 {
        self.requests.push_back(request);
        self.upcoming() - 1
    }

    pub fn pop(&mut self) -> Option<T> {
        self.requests.pop_front().inspect(|_| self.oldest += 1)
    }

    /// Ends the oldest `count`.
    pub fn take(&mut self, count: usize) -> impl DoubleEndedIterator<Item = T> {
        self.oldest += count as u64;
        self.requests.drain(..count)
    }

    /// How many end with a completion that has the bits in `mask` of a request's number. It is 0 if
    /// that request is not outstanding.
    pub fn covered_by(&self, number: u64, mask: u64) -> usize {
        let place = (number.wrapping_sub(self.oldest) & mask) as usize;
        if place < self.len() { place + 1 } else { 0 }
    }

    /// Gives back the room of a burst. Or each queue pair in turn could grow to a whole client's share.
    pub fn trim(&mut self) {
        if self.capacity() > KEPT_ROOM.max(4 * self.len()) {
            self.requests.shrink_to(KEPT_ROOM.max(2 * self.len()));
        }
    }
}

impl<T> std::ops::Deref for Outstanding<T> {
    type Target = VecDeque<T>;

    fn deref(&self) -> &VecDeque<T> {
        &self.requests
    }
}
