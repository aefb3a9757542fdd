//! Creates queue pairs on mlx5 with "scatter to CQE" turned off.
//!
//! With it, the adapter leaves a short message in its completion entry, and the driver copies it
//! out during a poll with no look at the key: into memory that is read-only, or was freed since.

use libloading::os::unix::{Library, RTLD_LAZY};

use super::handle::blank;
use super::libraries::*;

// From <infiniband/mlx5dv.h>.
const ATTR_MASK_QP_CREATE_FLAGS: u64 = 1 << 0;
const CREATE_DISABLE_SCATTER_TO_CQE: u32 = 1 << 3;

#[repr(C)]
struct Mlx5Attributes {
    comp_mask: u64,
    create_flags: u32,
    /// The members that `comp_mask` leaves out.
    unused: [u64; 3],
}

type IsSupported = unsafe extern "C" fn(*mut ibv_device) -> bool;
type Create = unsafe extern "C" fn(
    *mut ibv_context,
    *mut ibv_qp_init_attr_ex,
    *mut Mlx5Attributes,
) -> *mut ibv_qp;

#[derive(Clone, Copy)]
pub struct Mlx5(Create);

impl Mlx5 {
    /// `None` for a device of another driver.
    ///
    /// # Safety
    /// The device must be alive.
    pub unsafe fn of(device: *mut ibv_device) -> Option<Self> {
        // SAFETY: these are the functions' types in the header. Nothing is loaded, and libibverbs
        // never unloads a driver.
        unsafe {
            // A driver that the program has linked comes before the one that libibverbs has loaded.
            let driver = Library::open(Some("libmlx5.so.1"), RTLD_LAZY | libc::RTLD_NOLOAD);
            [Ok(Library::this()), driver]
                .iter()
                .flatten()
                .find_map(|library| {
                    let is_supported = library.get::<IsSupported>(b"mlx5dv_is_supported").ok()?;
                    let create = library.get::<Create>(b"mlx5dv_create_qp").ok()?;
                    is_supported(device).then_some(Self(*create))
                })
        }
    }

    /// # Safety
    /// As for `ibv_create_qp`.
    pub unsafe fn create_queue_pair(
        self,
        domain: *mut ibv_pd,
        request: &mut ibv_qp_init_attr,
    ) -> *mut ibv_qp {
        let mut extended = ibv_qp_init_attr_ex {
            qp_context: request.qp_context,
            send_cq: request.send_cq,
            recv_cq: request.recv_cq,
            srq: request.srq,
            cap: request.cap,
            qp_type: request.qp_type,
            comp_mask: ibv_qp_init_attr_mask::IBV_QP_INIT_ATTR_PD.0,
            pd: domain,
            ..blank!(ibv_qp_init_attr_ex)
        };
        let mut own = Mlx5Attributes {
            comp_mask: ATTR_MASK_QP_CREATE_FLAGS,
            create_flags: CREATE_DISABLE_SCATTER_TO_CQE,
            unused: [0; 3],
        };
        // SAFETY: the caller's promise.
        let qp = unsafe { (self.0)((*domain).context, &mut extended, &mut own) };
        request.cap = extended.cap;
        qp
    }
}
