//! What a consumer's handle points to.
//!
//! libdat2 reads a handle's first word before we can check anything, so slots are never given back
//! to the allocator. A freed slot rests behind many others before it is used again.

use std::any::Any;
use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, atomic};

use super::refusal::Refusal;
use super::sync::{AtomicPtr, AtomicU64, AtomicUsize, Mutex};
use dat_abi::*;

/// A freed handle stays invalid for at least this many creations.
const QUARANTINE: usize = if cfg!(loom) { 1 } else { 1024 };
const SLOTS_PER_CHUNK: usize = if cfg!(loom) { 2 } else { 256 };

/// The tag of a live slot, by its kind. Each begins as an address in this array, so that two copies
/// of the library in one process refuse each other's handles. They move on in a forked child, where
/// that makes every inherited handle invalid.
static TAGS: [atomic::AtomicPtr<u8>; Kind::COUNT] = {
    let mut tags = [const { atomic::AtomicPtr::new(ptr::null_mut()) }; Kind::COUNT];
    let mut kind = 0;
    while kind < Kind::COUNT {
        tags[kind] = atomic::AtomicPtr::new((&raw const TAGS as *mut u8).wrapping_add(kind));
        kind += 1;
    }
    tags
};

/// Call it while the child has one thread.
pub fn disown_inherited() {
    for tag in &TAGS {
        tag.store(tag.load(Relaxed).wrapping_add(Kind::COUNT), Relaxed);
    }
}

/// In the order in which an abrupt close frees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Group,
    Member,
    Psp,
    Rsp,
    Cr,
    Ep,
    Rmr,
    Lmr,
    Srq,
    Cno,
    Evd,
    Pz,
    Ia,
    /// The IA of an open-query.
    Probe,
}

impl Kind {
    pub const COUNT: usize = Self::Probe as usize + 1;

    /// Its name, its handle type, and the subtype that says that a handle is not one.
    fn facts(self) -> (&'static str, DAT_HANDLE_TYPE, DAT_RETURN_SUBTYPE) {
        match self {
            Self::Group => ("group", DAT_IB_HANDLE_TYPE_COLLECTIVE, DAT_NO_SUBTYPE),
            Self::Member => ("member", DAT_IB_HANDLE_TYPE_EXT, DAT_NO_SUBTYPE),
            Self::Psp => ("PSP", DAT_HANDLE_TYPE_PSP, DAT_INVALID_HANDLE_PSP),
            Self::Rsp => ("RSP", DAT_HANDLE_TYPE_RSP, DAT_INVALID_HANDLE_RSP),
            Self::Cr => ("CR", DAT_HANDLE_TYPE_CR, DAT_INVALID_HANDLE_CR),
            Self::Ep => ("EP", DAT_HANDLE_TYPE_EP, DAT_INVALID_HANDLE_EP),
            Self::Rmr => ("RMR", DAT_HANDLE_TYPE_RMR, DAT_INVALID_HANDLE_RMR),
            Self::Lmr => ("LMR", DAT_HANDLE_TYPE_LMR, DAT_INVALID_HANDLE_LMR),
            Self::Srq => ("SRQ", DAT_HANDLE_TYPE_SRQ, DAT_INVALID_HANDLE_SRQ),
            Self::Cno => ("CNO", DAT_HANDLE_TYPE_CNO, DAT_INVALID_HANDLE_CNO),
            Self::Evd => ("EVD", DAT_HANDLE_TYPE_EVD, DAT_NO_SUBTYPE),
            Self::Pz => ("PZ", DAT_HANDLE_TYPE_PZ, DAT_INVALID_HANDLE_PZ),
            Self::Ia | Self::Probe => ("IA", DAT_HANDLE_TYPE_IA, DAT_INVALID_HANDLE_IA),
        }
    }

    pub fn name(self) -> &'static str {
        self.facts().0
    }

    pub fn handle_type(self) -> DAT_HANDLE_TYPE {
        self.facts().1
    }

    #[cold]
    pub fn invalid(self) -> Refusal {
        let (name, _, subtype) = self.facts();
        let cause = format!(
            "the {name} handle is null, freed, of another type or IA, or inherited through fork"
        );
        Refusal::handle(subtype, cause)
    }

    #[inline]
    fn tag(self) -> u64 {
        TAGS[self as usize].load(Relaxed).addr() as u64
    }
}

pub trait Object: Any + Send + Sync {
    const KIND: Kind;

    /// Lets go of whatever must not wait for the last reference. The handle is already invalid.
    fn close(&self) {}
}

/// An object of any kind.
pub(super) trait AnyObject: Any + Send + Sync {
    fn close(&self);
}

impl<T: Object> AnyObject for T {
    fn close(&self) {
        Object::close(self);
    }
}

#[derive(Default)]
#[repr(C, align(64))]
pub struct Slot {
    /// The function table, through which libdat2 dispatches.
    table: AtomicUsize,
    tag: AtomicU64,
    /// The object again, for the calls that cannot afford the lock.
    shortcut: AtomicPtr<()>,
    context: AtomicU64,
    object: Mutex<Option<(Kind, Arc<dyn AnyObject>)>>,
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(pub &'static Slot);

impl Handle {
    #[inline]
    pub fn raw(self) -> DAT_HANDLE {
        ptr::from_ref(self.0).cast_mut().cast()
    }

    pub fn raw_or_null(handle: Option<Self>) -> DAT_HANDLE {
        handle.map_or(ptr::null_mut(), Self::raw)
    }

    pub(super) fn fill<T: Object>(self, object: &Arc<T>) {
        let shortcut = Arc::as_ptr(object).cast_mut().cast();
        *self.0.object.lock() = Some((T::KIND, object.clone()));
        self.0.shortcut.store(shortcut, Relaxed);
        self.0.tag.store(T::KIND.tag(), Release);
    }

    /// Makes the handle invalid. Of several callers, one gets the object.
    pub(super) fn vacate(self) -> Option<(Kind, Arc<dyn AnyObject>)> {
        self.0.tag.store(0, Release);
        self.0.object.lock().take()
    }

    /// `None` unless the handle is live.
    pub fn kind(self) -> Option<Kind> {
        let offset = (self.0.tag.load(Acquire)).wrapping_sub(Kind::Group.tag());
        (offset < Kind::COUNT as u64).then(|| Some(self.0.object.lock().as_ref()?.0))?
    }

    #[inline]
    fn holds<T: Object>(self) -> bool {
        self.0.tag.load(Acquire) == T::KIND.tag()
    }

    pub fn get<T: Object>(self) -> Option<Arc<T>> {
        let object = self.holds::<T>().then(|| self.0.object.lock().clone())??;
        (object.1 as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// The object, uncounted: the pointer is good until the handle is freed.
    #[inline]
    pub fn peek<T: Object>(self) -> Option<*const T> {
        let shortcut = || self.0.shortcut.load(Relaxed).cast_const().cast();
        self.holds::<T>().then(shortcut)
    }

    pub fn context(self) -> u64 {
        self.0.context.load(Relaxed)
    }

    pub fn set_context(self, context: u64) {
        self.0.context.store(context, Relaxed);
    }
}

impl PartialEq for Handle {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}

impl Eq for Handle {}

impl Hash for Handle {
    fn hash<H: Hasher>(&self, state: &mut H) {
        ptr::hash(self.0, state);
    }
}

#[derive(Default)]
pub(super) struct Vacancies(Mutex<VecDeque<Handle>>);

impl Vacancies {
    pub fn take(&self, table: usize) -> Handle {
        let mut vacant = self.0.lock();
        while vacant.len() <= QUARANTINE {
            let chunk: Box<[Slot]> = (0..SLOTS_PER_CHUNK).map(|_| Slot::default()).collect();
            for slot in Box::leak(chunk) {
                vacant.push_front(Handle(slot));
            }
        }
        let handle = vacant.pop_front().expect("the list was just filled");
        handle.0.table.store(table, Relaxed);
        handle.set_context(0);
        handle
    }

    pub fn give_back(&self, handle: Handle) {
        self.0.lock().push_back(handle);
    }
}
