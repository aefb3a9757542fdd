//! The memory that a client has opened to proxy-in.

use std::collections::HashMap;

use fabric::{Access, Key, RemoteAddress};

#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// Its start, as peers name it.
    pub remote: RemoteAddress,
    pub length: u64,
    /// Its start, as the link names it.
    pub offset: u64,
    pub rights: Access,
    /// The client's own domain. The original's clients do not tell it.
    pub domain: Option<u32>,
}

#[derive(Default)]
pub struct Regions {
    by_key: HashMap<Key, Region>,
    keys: HashMap<u32, Key>,
}

impl Regions {
    pub fn count(&self) -> usize {
        self.keys.len()
    }

    pub fn contains(&self, id: u32) -> bool {
        self.keys.contains_key(&id)
    }

    /// False if the key is taken, or a range wraps.
    pub fn insert(&mut self, id: u32, region: Region) -> bool {
        let start = region.offset.max(region.remote.address);
        let key = region.remote.key;
        if start.checked_add(region.length).is_none() || self.by_key.contains_key(&key) {
            return false;
        }
        self.keys.insert(id, key);
        self.by_key.insert(key, region);
        true
    }

    pub fn remove(&mut self, id: u32) -> bool {
        let key = self.keys.remove(&id);
        key.and_then(|key| self.by_key.remove(&key)).is_some()
    }

    /// The link's name for the target of a request that arrives in `domain`, if it is allowed.
    pub fn locate(
        &self,
        target: RemoteAddress,
        length: u32,
        right: Access,
        domain: u32,
    ) -> Option<u64> {
        let region = self.by_key.get(&target.key)?;
        let inside = target.address.checked_sub(region.remote.address)?;
        let allowed = region.rights.contains(right)
            && region.domain.is_none_or(|own| own == domain)
            && inside.checked_add(length.into())? <= region.length;
        allowed.then(|| region.offset + inside)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRITE: Access = Access::REMOTE_WRITE;

    fn at(address: u64, key: u32) -> RemoteAddress {
        let key = Key(key);
        RemoteAddress { address, key }
    }

    #[test]
    fn a_write_needs_the_key_the_range_the_right_and_the_domain() {
        let region = |key, rights| Region {
            remote: at(1000, key),
            length: 100,
            offset: 5000,
            rights,
            domain: Some(3),
        };
        let mut regions = Regions::default();
        assert!(regions.insert(1, region(7, WRITE)) && regions.insert(2, region(8, !WRITE)));
        assert!(!regions.insert(3, region(7, WRITE)));
        assert_eq!(regions.locate(at(1090, 7), 10, WRITE, 3), Some(5090));
        for (target, length, domain) in [
            (at(1090, 7), 11, 3),
            (at(999, 7), 1, 3),
            (at(u64::MAX, 7), 2000, 3),
            (at(1000, 9), 1, 3),
            (at(1000, 8), 1, 3),
            (at(1000, 7), 1, 4),
        ] {
            assert_eq!(
                regions.locate(target, length, WRITE, domain),
                None,
                "{target:?}"
            );
        }
        assert!(regions.remove(1) && !regions.remove(1));
        assert_eq!(regions.locate(at(1000, 7), 1, WRITE, 3), None);
    }
}
