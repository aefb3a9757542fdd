//! libibverbs and librdmacm, loaded on first use, so that `shm` and the proxy's clients need neither.
//!
//! The types are those of rdma-sys. Its functions would link the libraries, so each one that we call
//! is replaced here. All are in rdma-core 22; a newer one is found with [`symbol`].

use std::ffi::{c_char, c_int, c_uint, c_void};

use libc::sockaddr;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use once_cell::sync::OnceCell;
pub use rdma_sys::*;

use sys::error::{Error, ErrorKind, Result};

/// Looks where the linker would, so that a preloaded library can stand in front.
///
/// # Safety
/// `T` must be the function's type.
pub unsafe fn symbol<T: Copy>(name: &str) -> Result<T> {
    // SAFETY: the caller's promise. The libraries are never unloaded.
    let found = unsafe { Library::this().get(name.as_bytes()) };
    let cause = |_| format!("this release of rdma-core lacks {name}");
    (found.map(|function| *function)).map_err(|it| Error::new(ErrorKind::Unsupported, cause(it)))
}

macro_rules! library {
    ($file:literal, $table:ident, $cell:ident, $load:ident;
        $($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        struct $table {
            $($name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        // Checks the types against the headers'.
        const _: $table = $table { $($name: rdma_sys::$name,)* };

        static $cell: OnceCell<$table> = OnceCell::new();

        /// It must succeed before any function of the library is called.
        pub fn $load() -> Result<()> {
            // SAFETY: its constructors are those that linking would run, and the types are checked.
            $cell.get_or_try_init(|| unsafe {
                let library = Library::open(Some($file), RTLD_NOW | RTLD_GLOBAL);
                library.map_err(|it| Error::new(ErrorKind::Unsupported, it.to_string()))?.into_raw();
                Ok($table { $($name: symbol(stringify!($name))?,)* })
            }).map(drop)
        }

        $(pub unsafe fn $name($($argument: $type),*) $(-> $result)? {
            let table = $cell.get().expect("the library is loaded first");
            // SAFETY: the caller keeps the rules of the function's manual page.
            unsafe { (table.$name)($($argument),*) }
        })*
    };
}

library! {
    "libibverbs.so.1", Verbs, VERBS, load_verbs;
    ibv_fork_init() -> c_int;
    ibv_get_device_list(count: *mut c_int) -> *mut *mut ibv_device;
    ibv_free_device_list(list: *mut *mut ibv_device);
    ibv_get_device_name(device: *mut ibv_device) -> *const c_char;
    ibv_open_device(device: *mut ibv_device) -> *mut ibv_context;
    ibv_close_device(context: *mut ibv_context) -> c_int;
    ibv_query_device(context: *mut ibv_context, into: *mut ibv_device_attr) -> c_int;
    ibv_query_port(context: *mut ibv_context, port: u8, into: *mut _compat_ibv_port_attr) -> c_int;
    ibv_query_gid(context: *mut ibv_context, port: u8, index: c_int, into: *mut ibv_gid) -> c_int;
    ibv_query_pkey(context: *mut ibv_context, port: u8, index: c_int, into: *mut u16) -> c_int;
    ibv_get_async_event(context: *mut ibv_context, into: *mut ibv_async_event) -> c_int;
    ibv_ack_async_event(event: *mut ibv_async_event);
    ibv_alloc_pd(context: *mut ibv_context) -> *mut ibv_pd;
    ibv_dealloc_pd(domain: *mut ibv_pd) -> c_int;
    ibv_reg_mr(domain: *mut ibv_pd, start: *mut c_void, length: usize, access: c_int) -> *mut ibv_mr;
    ibv_dereg_mr(region: *mut ibv_mr) -> c_int;
    ibv_create_ah(domain: *mut ibv_pd, vector: *mut ibv_ah_attr) -> *mut ibv_ah;
    ibv_destroy_ah(handle: *mut ibv_ah) -> c_int;
    ibv_create_comp_channel(context: *mut ibv_context) -> *mut ibv_comp_channel;
    ibv_destroy_comp_channel(channel: *mut ibv_comp_channel) -> c_int;
    ibv_create_cq(context: *mut ibv_context, depth: c_int, token: *mut c_void,
        channel: *mut ibv_comp_channel, vector: c_int) -> *mut ibv_cq;
    ibv_resize_cq(queue: *mut ibv_cq, depth: c_int) -> c_int;
    ibv_destroy_cq(queue: *mut ibv_cq) -> c_int;
    ibv_get_cq_event(channel: *mut ibv_comp_channel, queue: *mut *mut ibv_cq,
        token: *mut *mut c_void) -> c_int;
    ibv_ack_cq_events(queue: *mut ibv_cq, count: c_uint);
    ibv_create_srq(domain: *mut ibv_pd, request: *mut ibv_srq_init_attr) -> *mut ibv_srq;
    ibv_modify_srq(queue: *mut ibv_srq, attributes: *mut ibv_srq_attr, mask: c_int) -> c_int;
    ibv_destroy_srq(queue: *mut ibv_srq) -> c_int;
    ibv_create_qp(domain: *mut ibv_pd, request: *mut ibv_qp_init_attr) -> *mut ibv_qp;
    ibv_modify_qp(qp: *mut ibv_qp, attributes: *mut ibv_qp_attr, mask: c_int) -> c_int;
    ibv_destroy_qp(qp: *mut ibv_qp) -> c_int;
}

library! {
    "librdmacm.so.1", RdmaCm, RDMA_CM, load_rdma_cm;
    rdma_create_event_channel() -> *mut rdma_event_channel;
    rdma_destroy_event_channel(channel: *mut rdma_event_channel);
    rdma_get_cm_event(channel: *mut rdma_event_channel, into: *mut *mut rdma_cm_event) -> c_int;
    rdma_ack_cm_event(event: *mut rdma_cm_event) -> c_int;
    rdma_create_id(channel: *mut rdma_event_channel, into: *mut *mut rdma_cm_id,
        token: *mut c_void, space: rdma_port_space::Type) -> c_int;
    rdma_destroy_id(id: *mut rdma_cm_id) -> c_int;
    rdma_bind_addr(id: *mut rdma_cm_id, address: *mut sockaddr) -> c_int;
    rdma_listen(id: *mut rdma_cm_id, backlog: c_int) -> c_int;
    rdma_accept(id: *mut rdma_cm_id, reply: *mut rdma_conn_param) -> c_int;
    rdma_resolve_addr(id: *mut rdma_cm_id, from: *mut sockaddr, to: *mut sockaddr,
        timeout_ms: c_int) -> c_int;
    rdma_resolve_route(id: *mut rdma_cm_id, timeout_ms: c_int) -> c_int;
    rdma_connect(id: *mut rdma_cm_id, request: *mut rdma_conn_param) -> c_int;
}
