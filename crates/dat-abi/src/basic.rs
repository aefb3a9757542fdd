//! Numbers, handles and the other types that every part of DAT uses.

use std::ffi::{c_char, c_int, c_ulonglong, c_void};

pub use libc::{sockaddr, sockaddr_in6};

/// The version of DAT that `dat_ia_open` asks for.
pub const DAT_VERSION_MAJOR: u32 = 2;
pub const DAT_VERSION_MINOR: u32 = 0;
/// `dat_ia_open` asks for the dat.conf lines that say `nonthreadsafe`. C has it in `macros/udat.h`.
/// cbindgen:ignore
pub const DAT_THREADSAFE: DAT_BOOLEAN = DAT_FALSE;
/// The room for a name, with its final zero.
pub const DAT_NAME_MAX_LENGTH: u32 = 256;
/// In C a program may define its own, so `macros/udat.h` has it too.
/// cbindgen:ignore
pub const DAT_OPTIMAL_ALIGNMENT: u32 = 256;

pub type DAT_UINT32 = u32;
pub type DAT_UINT64 = u64;
pub type DAT_UVERYLONG = c_ulonglong;
pub type DAT_PVOID = *mut c_void;
pub type DAT_COUNT = c_int;
pub type DAT_FD = c_int;
pub type DAT_NAME_PTR = *mut c_char;
pub type DAT_SOCK_ADDR = sockaddr;
pub type DAT_SOCK_ADDR6 = sockaddr_in6;
pub type DAT_IA_ADDRESS_PTR = *mut DAT_SOCK_ADDR;
pub const DAT_VALUE_UNKNOWN: DAT_COUNT = -2;

/// In microseconds.
pub type DAT_TIMEOUT = DAT_UINT32;
pub const DAT_TIMEOUT_INFINITE: DAT_TIMEOUT = 0xffff_ffff_u32;

c_enum! {
    pub enum DAT_BOOLEAN {
        DAT_FALSE = 0,
        DAT_TRUE = 1,
    }
}

/// An attribute that has no field of its own.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_NAMED_ATTR {
    pub name: *const c_char,
    pub value: *const c_char,
}

/// Eight bytes of the consumer's, which come back unchanged.
#[repr(C)]
#[derive(Clone, Copy)]
pub union DAT_CONTEXT {
    pub as_ptr: DAT_PVOID,
    pub as_64: DAT_UINT64,
    pub as_index: DAT_UVERYLONG,
}

pub type DAT_DTO_COOKIE = DAT_CONTEXT;
pub type DAT_RMR_COOKIE = DAT_CONTEXT;

pub type DAT_HANDLE = DAT_PVOID;
pub type DAT_IA_HANDLE = DAT_HANDLE;
pub type DAT_PZ_HANDLE = DAT_HANDLE;
pub type DAT_LMR_HANDLE = DAT_HANDLE;
pub type DAT_RMR_HANDLE = DAT_HANDLE;
pub type DAT_EVD_HANDLE = DAT_HANDLE;
pub type DAT_CNO_HANDLE = DAT_HANDLE;
pub type DAT_EP_HANDLE = DAT_HANDLE;
pub type DAT_SRQ_HANDLE = DAT_HANDLE;
pub type DAT_PSP_HANDLE = DAT_HANDLE;
pub type DAT_RSP_HANDLE = DAT_HANDLE;
pub type DAT_CSP_HANDLE = DAT_HANDLE;
pub type DAT_CR_HANDLE = DAT_HANDLE;
pub const DAT_HANDLE_NULL: DAT_HANDLE = 0 as DAT_HANDLE;

c_enum! {
    pub enum DAT_HANDLE_TYPE {
        DAT_HANDLE_TYPE_CR = 0,
        DAT_HANDLE_TYPE_EP = 1,
        DAT_HANDLE_TYPE_EVD = 2,
        DAT_HANDLE_TYPE_IA = 3,
        DAT_HANDLE_TYPE_LMR = 4,
        DAT_HANDLE_TYPE_PSP = 5,
        DAT_HANDLE_TYPE_PZ = 6,
        DAT_HANDLE_TYPE_RMR = 7,
        DAT_HANDLE_TYPE_RSP = 8,
        DAT_HANDLE_TYPE_CNO = 9,
        DAT_HANDLE_TYPE_SRQ = 10,
        DAT_HANDLE_TYPE_CSP = 11,
        DAT_HANDLE_TYPE_EXTENSION_BASE = 12,
    }
}

c_enum! {
    /// Whether a close or a disconnect waits for what is under way.
    pub enum DAT_CLOSE_FLAGS {
        DAT_CLOSE_ABRUPT_FLAG = 0x0,
        DAT_CLOSE_GRACEFUL_FLAG = 0x1,
    }
}

pub const DAT_CLOSE_DEFAULT: DAT_CLOSE_FLAGS = DAT_CLOSE_ABRUPT_FLAG;

c_enum! {
    pub enum DAT_QOS {
        DAT_QOS_BEST_EFFORT = 0x0,
        DAT_QOS_HIGH_THROUGHPUT = 0x1,
        DAT_QOS_LOW_LATENCY = 0x2,
        DAT_QOS_ECONOMY = 0x4,
        DAT_QOS_PREMIUM = 0x8,
    }
}

c_enum! {
    pub enum DAT_COMPLETION_FLAGS {
        DAT_COMPLETION_DEFAULT_FLAG = 0x0,
        DAT_COMPLETION_SUPPRESS_FLAG = 0x1,
        DAT_COMPLETION_SOLICITED_WAIT_FLAG = 0x2,
        DAT_COMPLETION_UNSIGNALLED_FLAG = 0x4,
        DAT_COMPLETION_BARRIER_FENCE_FLAG = 0x8,
        DAT_COMPLETION_EVD_THRESHOLD_FLAG = 0x10,
        DAT_COMPLETION_LMR_INVALIDATE_FENCE_FLAG = 0x20,
    }
}

/// An operation of `dat_extension_op`.
pub type DAT_EXTENDED_OP = c_int;
pub const DAT_OPEN_EXTENSION_BASE: u32 = 0x1000;
pub const DAT_CLOSE_EXTENSION_BASE: u32 = 0x2000;
