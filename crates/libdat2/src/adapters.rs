//! Opening and closing an IA.

use std::ffi::{CStr, c_char};
use std::mem;
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use dat_abi::*;

use crate::boundary::uncancelled;
use crate::catalogue::Key;
use crate::status::{NOT_AN_IA, NOT_IMPLEMENTED, Outcome, bad_argument, error, outcome};
use crate::{handles, log, providers};

/// Whether some IA has reported an extension. A provider without one has no slot for it.
pub static HAS_EXTENSION: AtomicBool = AtomicBool::new(false);

/// # Safety
/// `name` is null or a C string.
pub unsafe fn usual_key(name: *const c_char) -> Outcome<Key> {
    // SAFETY: the caller's promise.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes());
    let name = name.filter(|it| it.len() < DAT_NAME_MAX_LENGTH as usize);
    name.map(Key::usual).ok_or(bad_argument(1))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dat_ia_openv(
    name: DAT_NAME_PTR,
    async_evd_length: DAT_COUNT,
    async_evd: *mut DAT_EVD_HANDLE,
    ia: *mut DAT_IA_HANDLE,
    major: DAT_UINT32,
    minor: DAT_UINT32,
    is_thread_safe: DAT_BOOLEAN,
) -> DAT_RETURN {
    // SAFETY: the pointers are the caller's, and the provider stays loaded while it has the IA.
    let open = || unsafe {
        let key = Key {
            version: (major, minor),
            is_thread_safe: is_thread_safe != DAT_FALSE,
            ..usual_key(name)?
        };
        if ia.is_null() {
            return Err(bad_argument(4));
        }
        let object = providers::open(&key, |table| {
            let open = (*table).ia_open_func.ok_or(NOT_IMPLEMENTED)?;
            let mut object = null_mut();
            outcome(open(name, async_evd_length, async_evd, &mut object)).map(|()| object)
        })?;
        let Some(number) = handles::add(object) else {
            let most = handles::NUMBERS - 1;
            log::error(format_args!("a process can have at most {most} open IAs"));
            close(object, DAT_CLOSE_ABRUPT_FLAG, || ())?;
            return Err(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY));
        };
        ia.write_unaligned(number);
        HAS_EXTENSION.fetch_or(has_extension(object), Relaxed);
        Ok(())
    };
    uncancelled(open)
}

unsafe fn has_extension(ia: DAT_IA_HANDLE) -> bool {
    // SAFETY: the IA is open, and zeros are valid attributes.
    unsafe {
        let mut attributes: DAT_IA_ATTR = mem::zeroed();
        let answer = (*handles::table(ia))
            .ia_query_func
            .map(|query| query(ia, null_mut(), DAT_IA_ALL, &mut attributes, 0, null_mut()));
        answer == Some(DAT_SUCCESS) && attributes.extension_supported != DAT_EXTENSION_NONE
    }
}

/// `closed` runs before the provider is unloaded.
unsafe fn close(ia: DAT_IA_HANDLE, flags: DAT_CLOSE_FLAGS, closed: impl FnOnce()) -> Outcome {
    // SAFETY: this runs only for an IA that is open.
    let end = || unsafe {
        let close = (*handles::table(ia)).ia_close_func.ok_or(NOT_IMPLEMENTED)?;
        outcome(close(ia, flags)).map(|()| closed())
    };
    providers::close(ia, end)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dat_ia_close(ia: DAT_IA_HANDLE, flags: DAT_CLOSE_FLAGS) -> DAT_RETURN {
    uncancelled(|| {
        let number = handles::number(ia).ok_or(NOT_AN_IA)?;
        let object = handles::any(number).ok_or(NOT_AN_IA)?;
        // SAFETY: it is a provider's IA.
        unsafe { close(object, flags, || handles::remove(number)) }
    })
}
