//! A thread that is cancelled under Rust frames aborts the process.

use std::ffi::c_int;
use std::mem::MaybeUninit;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

/// Runs `body` with `pthread_cancel` held off.
#[inline(always)]
pub fn held_off<T>(body: impl FnOnce() -> T) -> T {
    let mut state = MaybeUninit::uninit();
    // SAFETY: it only writes `state`, and cannot fail for this value.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, state.as_mut_ptr()) };
    let outcome = body();
    // SAFETY: as above. On Linux the old state may go unasked.
    unsafe { pthread_setcancelstate(state.assume_init(), std::ptr::null_mut()) };
    outcome
}
