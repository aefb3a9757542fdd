//! Each way in which a request can lack the right to its memory.

use fabric::{Access, Device, Key, Memory, RegisteredBuffer, RemoteAddress, Segment, Status};

use super::ends::fill;
use crate::testing::{End, connected};

/// A region that nothing may touch, and a segment that tries to.
pub struct Forbidden {
    pub why: &'static str,
    pub memory: RegisteredBuffer,
    pub segment: Segment,
}

impl Forbidden {
    /// Each way in which `length` bytes can lack `right`.
    pub fn all(end: &End, right: Access, length: usize) -> Vec<Self> {
        let other_domain = end.device.create_domain().unwrap();
        let one = |why, domain, access, spoil: &dyn Fn(&mut Segment)| {
            let memory = RegisteredBuffer::new(domain, length + 8, access).unwrap();
            let mut segment = memory.segment(0, length as u32);
            spoil(&mut segment);
            Self {
                why,
                memory,
                segment,
            }
        };
        let part = |segment: &mut Segment, offset: u64| {
            // SAFETY: a buffer lends no references.
            let memory = unsafe { Memory::lend(segment.address + offset, length as u64) };
            let region = end.domain.register(memory, Access::all()).unwrap();
            segment.key = region.local_key();
            region
        };
        let (own, all) = (&*end.domain, Access::all());
        let mut cases = vec![
            one("another domain", &*other_domain, all, &|_| ()),
            one("another key", own, all, &|it| {
                it.key = Key(it.key.0 ^ 1 << 31)
            }),
            one("a freed key", own, all, &|it| drop(part(it, 0))),
            one("before the start", own, all, &|it| {
                std::mem::forget(part(it, 8))
            }),
            one("past the end", own, all, &|it| {
                std::mem::forget(part(it, 0));
                it.address += 8;
            }),
        ];
        if !right.is_empty() {
            cases.push(one("no right", own, all - right, &|_| ()));
        }
        cases
    }

    /// Runs `case` on new ends for each of them. They are regions of the end `owner`.
    pub fn each(owner: usize, right: Access, length: usize, case: impl Fn(&[End; 2], &Self)) {
        for nth in 0..5 + usize::from(!right.is_empty()) {
            let ends = connected();
            let forbidden = Self::all(&ends[owner], right, length).swap_remove(nth);
            fill(&ends[1 - owner], 0, length, 1);
            case(&ends, &forbidden);
            forbidden.expect_untouched();
        }
    }

    #[track_caller]
    pub fn expect_untouched(&self) {
        let mut contents = vec![1; self.segment.length as usize + 8];
        self.memory.read(0, &mut contents);
        assert!(contents.iter().all(|&byte| byte == 0), "{}", self.why);
    }

    pub fn remote(&self) -> RemoteAddress {
        RemoteAddress {
            address: self.segment.address,
            key: self.segment.key,
        }
    }

    #[track_caller]
    pub fn expect(&self, status: Status, expected: Status) {
        assert_eq!(status, expected, "{}", self.why);
    }
}
