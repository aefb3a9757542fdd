//! Return codes, and their names.

use std::ffi::c_char;

use dat_abi::*;

pub type Outcome<T = ()> = Result<T, DAT_RETURN>;

pub const NOT_FOUND: DAT_RETURN = error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED);
pub const NOT_IMPLEMENTED: DAT_RETURN = error(DAT_NOT_IMPLEMENTED, DAT_NO_SUBTYPE);
pub const NOT_AN_IA: DAT_RETURN = error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);

pub const fn error(kind: DAT_RETURN_TYPE, subtype: DAT_RETURN_SUBTYPE) -> DAT_RETURN {
    DAT_CLASS_ERROR | kind | subtype
}

/// `position` counts from 1.
pub const fn bad_argument(position: u32) -> DAT_RETURN {
    error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1 + position - 1)
}

pub fn outcome(code: DAT_RETURN) -> Outcome {
    if code == DAT_SUCCESS {
        Ok(())
    } else {
        Err(code)
    }
}

/// Programs print both strings without looking at the result, so both are always set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dat_strerror(
    code: DAT_RETURN,
    kind: *mut *const c_char,
    subtype: *mut *const c_char,
) -> DAT_RETURN {
    let find =
        |names: &[(u32, &'static str)], value| names.iter().find(|it| it.0 == value).map(|it| it.1);
    let kind_name = find(TYPE_NAMES, code & DAT_TYPE_MASK);
    let subtype_name = match code & DAT_SUBTYPE_MASK {
        DAT_NO_SUBTYPE => Some("\0"),
        value => find(SUBTYPE_NAMES, value),
    };
    for (place, name) in [(kind, kind_name), (subtype, subtype_name)] {
        if !place.is_null() {
            // SAFETY: the caller gave room for a pointer.
            unsafe { place.write_unaligned(name.unwrap_or("unknown\0").as_ptr().cast()) };
        }
    }
    // Without the class bit, as the original has it.
    kind_name
        .and(subtype_name)
        .map_or(DAT_INVALID_PARAMETER, |_| DAT_SUCCESS)
}
