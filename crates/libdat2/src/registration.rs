//! The exports that add, remove and list names.

use std::sync::LazyLock;

use dat_abi::*;

use crate::boundary::{guarded, uncancelled};
use crate::catalogue::{CATALOGUE, Key};
use crate::providers;
use crate::status::{Outcome, bad_argument};

/// Runs as the library is loaded.
#[unsafe(no_mangle)]
extern "C" fn registry_start() {
    uncancelled(|| {
        providers::prepare_for_forks();
        LazyLock::force(&CATALOGUE);
        Ok(())
    });
}

unsafe fn key(table: *const DAT_PROVIDER, info: *const DAT_PROVIDER_INFO) -> Outcome<Key> {
    match (table.is_null(), info.is_null()) {
        (true, _) => Err(bad_argument(1)),
        (_, true) => Err(bad_argument(2)),
        // SAFETY: the caller's pointer is not null.
        _ => Ok(Key::of_info(&unsafe { info.read_unaligned() })),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dat_registry_add_provider(
    table: *const DAT_PROVIDER,
    info: *const DAT_PROVIDER_INFO,
) -> DAT_RETURN {
    // SAFETY: the caller's promise.
    guarded(|| providers::add(unsafe { key(table, info) }?, table))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dat_registry_remove_provider(
    table: *const DAT_PROVIDER,
    info: *const DAT_PROVIDER_INFO,
) -> DAT_RETURN {
    // SAFETY: the caller's promise.
    guarded(|| providers::remove(&unsafe { key(table, info) }?))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn dat_registry_list_providers(
    room: DAT_COUNT,
    count: *mut DAT_COUNT,
    list: *mut *mut DAT_PROVIDER_INFO,
) -> DAT_RETURN {
    guarded(|| {
        if count.is_null() {
            return Err(bad_argument(2));
        }
        let mut keys = Vec::new();
        for key in CATALOGUE.keys().chain(providers::keys()) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        // SAFETY: the caller gave room for a count.
        let report = |number: usize| unsafe { count.write_unaligned(number as DAT_COUNT) };
        // A program learns the number from a call that is refused.
        report(keys.len());
        if room <= 0 {
            return Err(bad_argument(1));
        }
        if list.is_null() {
            return Err(bad_argument(3));
        }
        keys.truncate(room as usize);
        for (index, key) in keys.iter().enumerate() {
            // SAFETY: the list has `room` pointers, and each is null or points to a structure.
            unsafe {
                let info = list.add(index).read_unaligned();
                if info.is_null() {
                    return Err(bad_argument(3));
                }
                info.write_unaligned(key.info());
            }
        }
        report(keys.len());
        Ok(())
    })
}
