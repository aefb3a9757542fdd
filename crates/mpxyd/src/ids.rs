//! The numbers of a node's ports and clients, and of a client's objects.

/// Hands out those of one kind, from 1 on. None has the highest bit.
#[derive(Default)]
pub struct Ids(u32);

impl Ids {
    pub fn next(&mut self, in_use: impl Fn(u32) -> bool) -> u32 {
        loop {
            self.0 = self.0 % i32::MAX as u32 + 1;
            if !in_use(self.0) {
                return self.0;
            }
        }
    }
}
