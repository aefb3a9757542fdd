//! What must not unwind through an export: a panic, or `pthread_cancel`.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use dat_abi::*;

use crate::status::{Outcome, error};

/// Runs the body of an export, and lets no panic out.
pub fn guarded(body: impl FnOnce() -> Outcome) -> DAT_RETURN {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(outcome) => outcome.err().unwrap_or(DAT_SUCCESS),
        Err(_) => error(DAT_INTERNAL_ERROR, DAT_NO_SUBTYPE),
    }
}

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
}

/// Runs the body of an export as [`guarded`] does, and with no cancellation. That would unwind through
/// Rust, and leave a provider half loaded.
pub fn uncancelled(body: impl FnOnce() -> Outcome) -> DAT_RETURN {
    const DISABLE: c_int = 1;
    let mut before = 0;
    // SAFETY: it only sets a flag of this thread.
    unsafe { pthread_setcancelstate(DISABLE, &mut before) };
    let result = guarded(body);
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(before, &mut before) };
    result
}
