//! Things of which the daemon has only so many, shared out so that no user can take them all.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use sys::error::{Error, ErrorKind, Result};

/// A user may hold this many times what is still free: three quarters of what the others leave.
const HELD_PER_FREE: usize = 3;

pub struct Quota {
    what: &'static str,
    total: usize,
    /// By user.
    held: Mutex<BTreeMap<u32, usize>>,
}

/// One unit of a quota. It is given back by the drop.
pub struct Permit {
    quota: Arc<Quota>,
    user: u32,
}

impl Quota {
    pub fn new(total: usize, what: &'static str) -> Arc<Self> {
        let held = Mutex::default();
        Arc::new(Self { what, total, held })
    }

    pub fn take(self: &Arc<Self>, user: u32) -> Result<Permit> {
        let (mut held, what, total) = (self.held.lock(), self.what, self.total);
        let free = total - held.values().sum::<usize>();
        let own = held.get(&user).copied().unwrap_or(0);
        if own >= HELD_PER_FREE * free {
            let cause = format!(
                "user {user} has {own} of the daemon's {total} {what}, and {free} are free, \
                 which is a user's limit"
            );
            return Err(Error::new(ErrorKind::Exhausted, cause));
        }
        held.insert(user, own + 1);
        let quota = self.clone();
        Ok(Permit { quota, user })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut held = self.quota.held.lock();
        if let Some(own @ 2..) = held.remove(&self.user) {
            held.insert(self.user, own - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_user_leaves_places_for_the_next() {
        let quota = Quota::new(2048, "places");
        let take_all = |user| Vec::from_iter(std::iter::from_fn(|| quota.take(user).ok()));
        let taken = [1, 2, 3, 4].map(take_all);
        assert_eq!(taken.each_ref().map(Vec::len), [1536, 384, 96, 24]);
        drop(taken);
        assert!(quota.held.lock().is_empty());
    }
}
