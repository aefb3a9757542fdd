//! The dat.conf lines that libdat2 has given us, and the state of the process.
//!
//! Nothing here takes a lock, so that a child can use it whatever its parent was doing at the fork.

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Once, OnceLock};

use super::wait;
use crate::dat::handle;
use crate::dat::open::{ConfEntry, Process};
use crate::dat::refusal::{Outcome, Refusal};

use dat_abi::*;

/// It is never freed: stale handles still lead libdat2 to its table.
pub struct Provider {
    pub entry: ConfEntry,
    name: CString,
    is_registered: AtomicBool,
    next: Link,
}

/// Make the function tables for an IA name: the one that is registered, and the one for verbs.
type NewTables = [fn(*const c_char) -> DAT_PROVIDER; 2];
type Link = OnceLock<&'static Provider>;

static FIRST: Link = OnceLock::new();
static PROCESS: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());
/// Keeps the parent's state in reach of a forked child, so that a leak checker does not report it.
#[used]
static INHERITED: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

fn all() -> impl Iterator<Item = &'static Provider> {
    std::iter::successors(FIRST.get().copied(), |it| it.next.get().copied())
}

fn name_in(info: &DAT_PROVIDER_INFO) -> CString {
    let bytes = info.ia_name.iter().map(|byte| byte.to_ne_bytes()[0]);
    let name: Vec<_> = bytes.take_while(|&byte| byte != 0).collect();
    CString::new(name).unwrap_or_default()
}

fn registry_outcome(code: DAT_RETURN) -> Outcome {
    if code == DAT_SUCCESS {
        return Ok(());
    }
    let cause = format!("libdat2's registry answered {code:#x}");
    Err(Refusal::plain(DAT_INTERNAL_ERROR, cause))
}

impl Provider {
    pub fn register(info: &DAT_PROVIDER_INFO, instance_data: &CStr, tables: NewTables) -> Outcome {
        static PREPARED: Once = Once::new();
        PREPARED.call_once(|| {
            wait::install();
            // SAFETY: the library is never unloaded, and the handler only stores to atomics.
            unsafe { libc::pthread_atfork(None, None, Some(start_afresh)) };
        });
        let (name, instance_data) = (name_in(info), instance_data.to_string_lossy());
        let known = all().find(|it| it.name == name && it.entry.instance_data == instance_data);
        let provider = known.unwrap_or_else(|| Self::add(name, instance_data.into_owned(), tables));
        provider.is_registered.store(true, Release);
        // SAFETY: the table lasts for ever, and the registry copies `info`.
        registry_outcome(unsafe { dat_registry_add_provider(provider.table(), info) })
    }

    fn add(name: CString, instance_data: String, tables: NewTables) -> &'static Self {
        let [table, verbs_table] =
            tables.map(|new| Box::into_raw(Box::new(new(name.as_ptr()))) as usize);
        let entry = ConfEntry {
            name: name.to_string_lossy().into_owned(),
            instance_data,
            table,
            verbs_table,
        };
        let is_registered = AtomicBool::new(false);
        let provider = &*Box::leak(Box::new(Self {
            entry,
            name,
            is_registered,
            next: Link::new(),
        }));
        let mut link = &FIRST;
        while link.set(provider).is_err() {
            link = &link.wait().next;
        }
        provider
    }

    pub fn withdraw(info: &DAT_PROVIDER_INFO) -> Outcome {
        let provider = Self::named(&name_in(info))?;
        provider.is_registered.store(false, Release);
        // SAFETY: both are only read.
        registry_outcome(unsafe { dat_registry_remove_provider(provider.table(), info) })
    }

    fn table(&self) -> *const DAT_PROVIDER {
        self.entry.table as *const DAT_PROVIDER
    }

    fn named(name: &CStr) -> Outcome<&'static Self> {
        let found = all().find(|it| *it.name == *name && it.is_registered.load(Acquire));
        found.ok_or_else(|| {
            let cause = format!("no IA is named {name:?}");
            Refusal::new(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED, cause)
        })
    }

    /// # Safety
    /// `name` is null or a C string.
    pub unsafe fn find(name: *const c_char) -> Outcome<&'static Self> {
        // SAFETY: the caller's promise.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
        Self::named(name.unwrap_or_default())
    }
}

pub fn process() -> &'static Process {
    if PROCESS.load(Acquire).is_null() {
        let new = Box::into_raw(Box::default());
        if (PROCESS.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire)).is_err() {
            // SAFETY: another thread was first, so nobody has seen ours.
            drop(unsafe { Box::from_raw(new) });
        }
    }
    // SAFETY: a published `Process` is never freed.
    unsafe { &*PROCESS.load(Acquire) }
}

/// In a forked child, the parent's objects are left as they lie. Their threads are gone, and their
/// locks may be held for ever.
extern "C" fn start_afresh() {
    let inherited = PROCESS.swap(ptr::null_mut(), AcqRel);
    if !inherited.is_null() {
        INHERITED.store(inherited, Release);
    }
    handle::disown_inherited();
}
