//! A thread that is cancelled under Rust frames aborts the process.

use std::ffi::c_int;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
}

/// Runs `body` with `pthread_cancel` held off.
#[inline(always)]
pub fn held_off<T>(body: impl FnOnce() -> T) -> T {
    let mut state = 0;
    // SAFETY: it only writes `state`.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut state) };
    let outcome = body();
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(state, &mut state) };
    outcome
}
