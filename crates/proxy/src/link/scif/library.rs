//! `libscif.so.0`, loaded when it is first needed and never unloaded.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;

use libc::off_t;
use libloading::os::unix::{self, RTLD_NOW};
use once_cell::sync::Lazy;

use sys::cancellation;

/// The node of the host, where the daemon runs.
pub const HOST: u16 = 0;

pub const BLOCK: c_int = 1;
pub const ACCEPT_SYNC: c_int = 1;
pub const READ: c_int = 1;
pub const READ_WRITE: c_int = 1 | 2;
pub const FENCE_INIT_SELF: c_int = 1;
pub const SIGNAL_LOCAL: c_int = 0x10;
pub const RMA_USECPU: c_int = 1;
pub const RMA_ORDERED: c_int = 8;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PortId {
    pub node: u16,
    pub port: u16,
}

macro_rules! library {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        #[expect(non_snake_case, reason = "the names are the library's")]
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        fn load() -> Option<Library> {
            // SAFETY: the types are those of scif.h, and the library is never unloaded.
            unsafe {
                let library = ManuallyDrop::new(unix::Library::open(Some("libscif.so.0"), RTLD_NOW).ok()?);
                Some(Library {
                    $($name: *library.get(concat!("scif_", stringify!($name)).as_bytes()).ok()?,)*
                })
            }
        }
    };
}

library! {
    get_nodeIDs(*mut u16, c_int, *mut u16) -> c_int;
    open() -> c_int;
    close(c_int) -> c_int;
    bind(c_int, u16) -> c_int;
    listen(c_int, c_int) -> c_int;
    connect(c_int, *mut PortId) -> c_int;
    accept(c_int, *mut PortId, *mut c_int, c_int) -> c_int;
    send(c_int, *const u8, c_int, c_int) -> c_int;
    recv(c_int, *mut u8, c_int, c_int) -> c_int;
    register(c_int, *mut c_void, usize, off_t, c_int, c_int) -> off_t;
    unregister(c_int, off_t, usize) -> c_int;
    readfrom(c_int, off_t, usize, off_t, c_int) -> c_int;
    writeto(c_int, off_t, usize, off_t, c_int) -> c_int;
    fence_signal(c_int, off_t, u64, off_t, u64, c_int) -> c_int;
    mmap(*mut c_void, usize, c_int, c_int, c_int, off_t) -> *mut c_void;
    munmap(*mut c_void, usize) -> c_int;
}

static LIBRARY: Lazy<Option<Library>> = Lazy::new(load);

/// Runs `call`, if there is a library. Its calls are cancellation points, and ours must not be.
pub fn with<T>(call: impl FnOnce(&Library) -> T) -> Option<T> {
    cancellation::held_off(|| LIBRARY.as_ref().map(call))
}

/// This machine's node: 0 on the host, N + 1 on micN, and `None` with no working SCIF.
pub fn own_node() -> Option<u16> {
    let mut node = 0;
    // SAFETY: no list is asked for, and `node` is a local.
    let count = with(|scif| unsafe { (scif.get_nodeIDs)(std::ptr::null_mut(), 0, &mut node) })?;
    (count >= 0).then_some(node)
}
