//! libfabric, loaded on first use. All its other calls go through the tables of its objects.

use std::ffi::{CStr, c_char, c_int, c_void};

use libloading::os::unix::Library;
use once_cell::sync::OnceCell;
use sys::error::{Error, ErrorKind, Result};

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
mod types {
    include!(concat!(env!("OUT_DIR"), "/libfabric.rs"));
}
pub use types::*;

/// 1.5, the oldest with all that we use.
pub const API_VERSION: u32 = 1 << 16 | 5;

type GetInfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const fi_info,
    *mut *mut fi_info,
) -> c_int;

pub struct Functions {
    pub getinfo: GetInfo,
    pub dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub fabric:
        unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
    version: unsafe extern "C" fn() -> u32,
}

pub fn load() -> Result<&'static Functions> {
    static FUNCTIONS: OnceCell<Functions> = OnceCell::new();
    let loaded = FUNCTIONS.get_or_try_init(|| {
        // SAFETY: the types are those of fabric.h, and the library is never unloaded. The C library
        // takes a lock to set the variable, and its readers here come after.
        unsafe {
            // Otherwise a library that it brings in takes over six signals.
            libc::setenv(c"IPATH_NO_BACKTRACE".as_ptr(), c"1".as_ptr(), 0);
            let library = std::mem::ManuallyDrop::new(Library::new("libfabric.so.1")?);
            Ok(Functions {
                getinfo: *library.get(b"fi_getinfo")?,
                dupinfo: *library.get(b"fi_dupinfo")?,
                freeinfo: *library.get(b"fi_freeinfo")?,
                fabric: *library.get(b"fi_fabric")?,
                strerror: *library.get(b"fi_strerror")?,
                version: *library.get(b"fi_version")?,
            })
        }
    });
    loaded.map_err(|error: libloading::Error| {
        let cause = format!("ofi= needs libfabric, which does not load: {error}");
        Error::new(ErrorKind::NoDevice, cause)
    })
}

/// Loads it, and gives its version.
pub fn version() -> Result<String> {
    // SAFETY: it only returns a constant.
    let version = unsafe { (load()?.version)() };
    Ok(format!("{}.{}", version >> 16, version & 0xffff))
}

/// libfabric's own codes begin above those of the system.
pub fn error(step: &str, code: c_int) -> Error {
    match load() {
        Ok(functions) if code >= FI_ERRNO_OFFSET as c_int => {
            // SAFETY: it returns a constant string for any code.
            let text = unsafe { CStr::from_ptr((functions.strerror)(code)) }.to_string_lossy();
            Error::new(ErrorKind::Failed, format!("{step}: {text}"))
        }
        _ => Error::system(step, std::io::Error::from_raw_os_error(code)),
    }
}

pub fn call_failed(to: std::net::SocketAddrV4, code: c_int) -> Error {
    let mut error = error(&format!("calling {to}"), code);
    if error.kind == ErrorKind::Failed {
        error.kind = ErrorKind::Unreachable;
    }
    error
}
