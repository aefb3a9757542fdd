//! The calls that only go on to the provider. Most are a comparison, a load and a jump.

use dat_abi::*;

use crate::handles;
use crate::status::error;

/// The type of a call's first argument decides what finds the object, and the subtype if it finds none.
macro_rules! forward {
    (DAT_HANDLE, $($call:tt)*) => { export!(any, DAT_INVALID_HANDLE1, $($call)*); };
    (DAT_IA_HANDLE, $($call:tt)*) => { export!(adapter, DAT_INVALID_HANDLE_IA, $($call)*); };
    (DAT_PZ_HANDLE, $($call:tt)*) => { export!(object, DAT_INVALID_HANDLE_PZ, $($call)*); };
    (DAT_LMR_HANDLE, $($call:tt)*) => { export!(object, DAT_INVALID_HANDLE_LMR, $($call)*); };
    (DAT_RMR_HANDLE, $($call:tt)*) => { export!(object, DAT_INVALID_HANDLE_RMR, $($call)*); };
    (DAT_CNO_HANDLE, $($call:tt)*) => { export!(object, DAT_INVALID_HANDLE_CNO, $($call)*); };
    (DAT_EVD_HANDLE, $($call:tt)*) => { export!(object, DAT_INVALID_HANDLE_EVD_REQUEST, $($call)*); };
    (DAT_PSP_HANDLE, $($call:tt)*) => { export!(object, DAT_INVALID_HANDLE_PSP, $($call)*); };
    (DAT_RSP_HANDLE, $($call:tt)*) => { export!(object, DAT_INVALID_HANDLE_RSP, $($call)*); };
    (DAT_CSP_HANDLE, $($call:tt)*) => { export!(object, DAT_INVALID_HANDLE_CSP, $($call)*); };
    (DAT_CR_HANDLE, $($call:tt)*) => { export!(object, DAT_INVALID_HANDLE_CR, $($call)*); };
    (DAT_EP_HANDLE, $($call:tt)*) => { export!(object, DAT_INVALID_HANDLE_EP, $($call)*); };
    (DAT_SRQ_HANDLE, $($call:tt)*) => { export!(object, DAT_INVALID_HANDLE_SRQ, $($call)*); };
}

macro_rules! export {
    (object, $subtype:ident, $slot:ident, $name:ident($($argument:ident: $type:ty),*)) => {
        #[cfg(not(target_arch = "x86_64"))]
        export!(@compiled object, $subtype, $slot, $name($($argument: $type),*));

        // The compiler would add a load, and copy the arguments that are on the stack.
        #[cfg(target_arch = "x86_64")]
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C-unwind" fn $name($($argument: $type),*) -> DAT_RETURN {
            const _: fn(DAT_PROVIDER) -> Option<unsafe extern "C" fn($($type),*) -> DAT_RETURN> =
                |table| table.$slot;
            std::arch::naked_asm!(
                ".cfi_startproc",
                "cmp rdi, {numbers}",
                "jb 2f",
                "mov rax, [rdi]",
                "jmp [rax + {slot}]",
                "2: mov eax, {refusal}",
                "ret",
                ".cfi_endproc",
                numbers = const handles::NUMBERS,
                slot = const std::mem::offset_of!(DAT_PROVIDER, $slot),
                refusal = const error(DAT_INVALID_HANDLE, $subtype),
            )
        }
    };
    ($(@compiled)? $find:ident, $subtype:ident, $slot:ident,
        $name:ident($handle:ident: $handle_type:ty $(, $argument:ident: $type:ty)*)) => {
        // A cancelled wait unwinds through this frame, which holds nothing.
        #[unsafe(no_mangle)]
        pub unsafe extern "C-unwind" fn $name(
            $handle: $handle_type $(, $argument: $type)*
        ) -> DAT_RETURN {
            let Some(object) = handles::$find($handle) else {
                return refuse($subtype);
            };
            // SAFETY: the handle is a provider's, and a provider fills every slot.
            unsafe { (*handles::table(object)).$slot.unwrap_unchecked()(object $(, $argument)*) }
        }
    };
}

/// Out of line, or the code would be loaded before the comparison, on every call.
#[cold]
#[inline(never)]
extern "C" fn refuse(subtype: DAT_RETURN_SUBTYPE) -> DAT_RETURN {
    error(DAT_INVALID_HANDLE, subtype)
}

// One line for each call in `dat_abi::calls` but the open and the close of an IA, such as
// `forward!(DAT_PZ_HANDLE, pz_free_func, dat_pz_free(pz: DAT_PZ_HANDLE));`. The library has only those
// that `exports.map` names.
include!(env!("FORWARDERS"));
