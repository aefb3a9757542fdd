//! Hints for the layout of the data path.

/// Tells the compiler to lay the calling branch out of the way.
pub use std::hint::cold_path as rarely;

#[inline(always)]
pub fn unlikely(condition: bool) -> bool {
    if condition {
        rarely();
    }
    condition
}

/// Keeps `work` out of its caller, whose values can then stay in registers.
#[inline(never)]
pub fn apart<T>(work: impl FnOnce() -> T) -> T {
    work()
}
