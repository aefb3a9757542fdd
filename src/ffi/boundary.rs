//! The one place where C's pointers become references, and where panics stop.
//!
//! Entry points take their pointers as the transparent types below. Only C can make those, and the
//! DAT interface is its promise that each is null or good for the length of the call.

use std::ffi::c_void;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::dat::handle::{Handle, Object, Slot};
use crate::dat::ia::Ia;
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::{address, dispatch};
use dat_abi::*;
use fabric::Segment;
use sys::cancellation::held_off;

/// Nothing is mapped below this, and libdat2's IA handles are small numbers.
const LOWEST_ADDRESS: usize = 0x10000;

unsafe extern "C" {
    fn dats_get_ia_handle(either: DAT_IA_HANDLE, other: &mut DAT_IA_HANDLE) -> DAT_RETURN;
}

/// Runs an entry point with cancellation held off, and logs its refusal.
#[inline(never)]
pub fn call(name: &str, body: impl FnOnce() -> Outcome) -> DAT_RETURN {
    held_off(|| stop_panics(|| conclude(name, body())))
}

fn conclude(name: &str, outcome: Outcome) -> DAT_RETURN {
    dispatch::run_deferred();
    let Err(Refusal { code, cause }) = outcome else {
        return DAT_SUCCESS;
    };
    if let Some((level, cause)) = cause.as_deref() {
        log::log!(*level, "{name}: {cause}");
    }
    code
}

/// For the data path, which reaches no cancellation point unless it is refused.
#[inline(always)]
pub fn call_lightly(name: &str, body: impl FnOnce() -> Outcome) -> DAT_RETURN {
    stop_panics(
        #[inline(always)]
        || match body() {
            Ok(()) => DAT_SUCCESS,
            Err(refusal) => refuse(name, refusal),
        },
    )
}

#[cold]
#[inline(never)]
pub fn refuse(name: &str, refusal: Refusal) -> DAT_RETURN {
    call(name, || Err(refusal))
}

#[inline(always)]
pub fn stop_panics(body: impl FnOnce() -> DAT_RETURN) -> DAT_RETURN {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(DAT_CLASS_ERROR | DAT_INTERNAL_ERROR)
}

/// A handle as the consumer gave it: null, or one that we have issued at some time.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Raw(DAT_HANDLE);

impl Raw {
    /// # Safety
    /// `handle` is null, or a provider has issued it.
    pub unsafe fn new(handle: DAT_HANDLE) -> Self {
        Self(handle)
    }

    pub fn slot(self) -> Option<Handle> {
        let slot = self.0.cast::<Slot>();
        let is_plausible = slot as usize >= LOWEST_ADDRESS && slot.is_aligned();
        // SAFETY: slots are never freed. Of another provider's handle only the tag would be read.
        is_plausible.then(|| Handle(unsafe { &*slot }))
    }

    pub fn find<T: Object>(self) -> Option<Arc<T>> {
        self.slot()?.get()
    }

    pub fn get<T: Object>(self) -> Outcome<Arc<T>> {
        self.find().ok_or_else(|| T::KIND.invalid())
    }

    /// `role` is the subtype of the refusal.
    pub fn get_as<T: Object>(self, role: DAT_RETURN_SUBTYPE) -> Outcome<Arc<T>> {
        let code = DAT_CLASS_ERROR | DAT_INVALID_HANDLE | role;
        self.get().map_err(|refusal| Refusal { code, ..refusal })
    }

    pub fn given(self) -> Option<Self> {
        (!self.0.is_null()).then_some(self)
    }

    pub fn optional<T: Object>(self) -> Outcome<Option<Arc<T>>> {
        self.given().map(Self::get).transpose()
    }

    /// The IA, which by now has its number in libdat2.
    pub fn ia(self) -> Outcome<Arc<Ia>> {
        let ia = self.get::<Ia>()?;
        ia.learn_public_handle(|| {
            let mut index = self.0;
            // SAFETY: it only looks the pointer up, and writes `index` if it is there.
            unsafe { dats_get_ia_handle(self.0, &mut index) };
            index
        });
        Ok(ia)
    }
}

/// The handle through which libdat2 found the call. It has read the first word already.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Dispatched(Handle);

impl Dispatched {
    /// The object, with no count taken.
    #[inline(always)]
    pub fn peek<T: Object>(&self) -> Option<&T> {
        // SAFETY: the slot keeps the object until its handle is freed, and DAT forbids that while
        // another thread posts or dequeues on it. These calls run no consumer code meanwhile.
        self.0.peek::<T>().map(|object| unsafe { &*object })
    }

    #[inline(always)]
    pub fn borrow<T: Object>(&self) -> Outcome<&T> {
        self.peek().ok_or_else(|| T::KIND.invalid())
    }
}

impl From<Handle> for Dispatched {
    fn from(handle: Handle) -> Self {
        Self(handle)
    }
}

#[cold]
fn null(position: u32) -> Refusal {
    Refusal::argument(
        position,
        format_args!("argument {position} is a null pointer"),
    )
}

#[cold]
fn negative(position: u32, count: DAT_COUNT) -> Refusal {
    Refusal::argument(
        position,
        format_args!("argument {position}, a count, is {count}"),
    )
}

/// A pointer to read through. It need not be aligned: consumers keep arguments in packed buffers.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Input<T>(*const T);

impl<T: Copy> Input<T> {
    /// # Safety
    /// `pointer` is null, or good for as many values as the call says, while this lives.
    pub unsafe fn new(pointer: *const T) -> Self {
        Self(pointer)
    }

    #[inline(always)]
    pub fn optional(&self) -> Option<T> {
        // SAFETY: the type's promise.
        (!self.0.is_null()).then(|| unsafe { self.0.read_unaligned() })
    }

    #[inline(always)]
    pub fn required(&self, position: u32) -> Outcome<T> {
        self.optional().ok_or_else(|| null(position))
    }

    /// Of an array that the call says is long enough.
    pub fn element(&self, index: usize, position: u32) -> Outcome<T> {
        self.required(position)?;
        // SAFETY: the type's promise.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    /// The array whose length is the argument at `position`, just before this one.
    #[inline(always)]
    pub fn list(&self, position: u32, count: DAT_COUNT) -> Outcome<&[T]> {
        const { assert!(align_of::<T>() == 1) };
        match count {
            1.. if !self.0.is_null() => {
                // SAFETY: the type's promise.
                Ok(unsafe { std::slice::from_raw_parts(self.0, count as usize) })
            }
            0 => Ok(&[]),
            1.. => Err(null(position + 1)),
            _ => Err(negative(position, count)),
        }
    }
}

/// A cookie or context. C passes this union of 8-byte members as it does an integer.
pub type Context = u64;

/// A consumer's triplets are read as segments.
pub type Triplets = Input<Segment>;

const _: () = {
    use std::mem::offset_of;
    assert!(size_of::<Context>() == size_of::<DAT_CONTEXT>());
    assert!(size_of::<Segment>() == size_of::<DAT_LMR_TRIPLET>());
    assert!(offset_of!(Segment, length) == offset_of!(DAT_LMR_TRIPLET, segment_length));
    assert!(offset_of!(Segment, key) == offset_of!(DAT_LMR_TRIPLET, lmr_context));
};

/// A socket address, of a length that only its family tells.
#[repr(transparent)]
pub struct Address(*const c_void);

impl Address {
    pub fn required(&self, position: u32) -> Outcome<&impl address::Source> {
        (!self.0.is_null())
            .then_some(self)
            .ok_or_else(|| null(position))
    }
}

impl address::Source for Address {
    fn read<const N: usize>(&self, offset: usize) -> [u8; N] {
        // SAFETY: it is not null, and the parser reads only what the address's family has.
        unsafe { self.0.byte_add(offset).cast::<[u8; N]>().read() }
    }

    /// Through a pipe, which no sandbox denies as it may `process_vm_readv`.
    fn try_read<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        sys::standard_streams::reserve();
        let (mut reader, writer) = std::io::pipe().ok()?;
        let (from, mut bytes) = (self.0.wrapping_byte_add(offset), [0; N]);
        // SAFETY: the kernel checks the source.
        let written = unsafe { libc::write(writer.as_raw_fd(), from, N) };
        (written == N as isize && reader.read_exact(&mut bytes).is_ok()).then_some(bytes)
    }
}

/// A pointer to write through. What it points to may be uninitialised, and unaligned.
#[repr(transparent)]
pub struct Output<T>(*mut T);

impl<T> Clone for Output<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Output<T> {}

impl<T> Output<T> {
    /// # Safety
    /// `pointer` is null, or good for as many values as the call says, while this is used.
    pub unsafe fn new(pointer: *mut T) -> Self {
        Self(pointer)
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut T {
        self.0
    }

    /// Refuses a null pointer, before the call has any effect.
    pub fn required(self, position: u32) -> Outcome<Self> {
        (!self.0.is_null())
            .then_some(self)
            .ok_or_else(|| null(position))
    }

    /// Does nothing if the pointer is null.
    pub fn put(self, value: T) {
        self.put_all([value]);
    }

    pub fn put_all(self, values: impl IntoIterator<Item = T>) {
        for (index, value) in values.into_iter().enumerate().filter(|_| !self.0.is_null()) {
            // SAFETY: the type's promise.
            unsafe { self.0.add(index).write_unaligned(value) };
        }
    }
}

impl Output<DAT_HANDLE> {
    /// Checks the pointer, creates the object, and stores its handle.
    pub fn create(self, position: u32, create: impl FnOnce() -> Outcome<Handle>) -> Outcome {
        self.required(position)?.put(create()?.raw());
        Ok(())
    }
}

/// The shape of every query: all fields are filled, whatever the mask selects.
pub fn query<T: Object, P>(
    name: &str,
    handle: Raw,
    out: Output<P>,
    describe: fn(&T) -> P,
) -> DAT_RETURN {
    call(name, || {
        let object = handle.get()?;
        out.required(3)?.put(describe(&object));
        Ok(())
    })
}
