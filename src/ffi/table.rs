//! The function table through which libdat2 reaches us.

use std::ffi::c_char;
use std::mem::{offset_of, transmute};

use super::{connection, endpoint, extension, ia, memory, notification, transfer, wait};
use crate::transport::back_end::Fabric;
use dat_abi::*;

const _: () = {
    assert!(size_of::<DAT_PROVIDER>() == 81 * size_of::<usize>());
    assert!(offset_of!(DAT_PROVIDER, handle_extendedop_func) == 80 * size_of::<usize>());
    assert!(size_of::<DAT_EVENT>() == 120 && offset_of!(DAT_EVENT, event_extension_data) == 56);
    assert!(size_of::<DAT_IB_EXTENSION_EVENT_DATA>() == 64);
    assert!(size_of::<DAT_IA_ATTR>() == 688 && size_of::<DAT_PROVIDER_ATTR>() == 520);
    assert!(size_of::<DAT_EP_ATTR>() == 88 && size_of::<DAT_EP_PARAM>() == 184);
};

/// Stands for the calls that libdat2 has no entry point for. The caller clears up its arguments.
extern "C" fn unsupported() -> DAT_RETURN {
    DAT_CLASS_ERROR | DAT_MODEL_NOT_SUPPORTED
}

macro_rules! table {
    ({$($rest:tt)*}, $($slot:ident: $function:path,)*) => {
        DAT_PROVIDER {
            $($slot: {
                let function = $function as *const ();
                // SAFETY: each function has its slot's arguments, with pointers in transparent
                // wrappers.
                #[allow(clippy::missing_transmute_annotations)]
                Some(unsafe { transmute(function) })
            },)*
            $($rest)*
        }
    };
}

/// `name` is the IA's name in dat.conf, and must last as long as the table.
pub fn new<F: Fabric>(name: *const c_char) -> DAT_PROVIDER {
    table! {
        { device_name: name, extension: std::ptr::null_mut() },
        ia_open_func: ia::open,
        ia_query_func: ia::query,
        ia_close_func: ia::close,
        set_consumer_context_func: ia::set_context,
        get_consumer_context_func: ia::get_context,
        get_handle_type_func: ia::get_handle_type,
        cno_create_func: notification::cno_create,
        cno_modify_agent_func: notification::cno_modify_agent,
        cno_query_func: notification::cno_query,
        cno_free_func: notification::cno_free,
        cno_wait_func: wait::mcm_cno_wait,
        cr_query_func: connection::cr_query,
        cr_accept_func: connection::cr_accept,
        cr_reject_func: connection::cr_reject,
        cr_handoff_func: connection::cr_handoff,
        evd_create_func: notification::evd_create,
        evd_query_func: notification::evd_query,
        evd_modify_cno_func: notification::evd_modify_cno,
        evd_enable_func: notification::evd_enable,
        evd_disable_func: notification::evd_disable,
        evd_wait_func: wait::mcm_evd_wait,
        evd_resize_func: notification::evd_resize,
        evd_post_se_func: notification::evd_post_se,
        evd_dequeue_func: transfer::evd_dequeue::<F>,
        evd_free_func: notification::evd_free,
        ep_create_func: endpoint::ep_create,
        ep_query_func: endpoint::ep_query,
        ep_modify_func: endpoint::ep_modify,
        ep_connect_func: connection::ep_connect,
        ep_dup_connect_func: connection::ep_dup_connect,
        ep_disconnect_func: connection::ep_disconnect,
        ep_post_send_func: transfer::ep_post_send::<F>,
        ep_post_recv_func: transfer::ep_post_recv::<F>,
        ep_post_rdma_read_func: transfer::ep_post_rdma_read::<F>,
        ep_post_rdma_write_func: transfer::ep_post_rdma_write::<F>,
        ep_get_status_func: endpoint::ep_get_status,
        ep_free_func: endpoint::ep_free,
        lmr_create_func: memory::lmr_create,
        lmr_query_func: memory::lmr_query,
        lmr_free_func: memory::lmr_free,
        rmr_create_func: memory::rmr_create,
        rmr_query_func: memory::rmr_query,
        rmr_bind_func: memory::rmr_bind,
        rmr_free_func: memory::rmr_free,
        psp_create_func: connection::psp_create,
        psp_query_func: connection::psp_query,
        psp_free_func: connection::psp_free,
        rsp_create_func: connection::rsp_create,
        rsp_query_func: connection::rsp_query,
        rsp_free_func: connection::rsp_free,
        pz_create_func: memory::pz_create,
        pz_query_func: memory::pz_query,
        pz_free_func: memory::pz_free,
        psp_create_any_func: connection::psp_create_any,
        ep_reset_func: endpoint::ep_reset,
        evd_set_unwaitable_func: notification::evd_set_unwaitable,
        evd_clear_unwaitable_func: notification::evd_clear_unwaitable,
        lmr_sync_rdma_read_func: memory::lmr_sync,
        lmr_sync_rdma_write_func: memory::lmr_sync,
        ep_create_with_srq_func: endpoint::ep_create_with_srq,
        ep_recv_query_func: endpoint::ep_recv_query,
        ep_set_watermark_func: endpoint::ep_set_watermark,
        srq_create_func: endpoint::srq_create,
        srq_free_func: endpoint::srq_free,
        srq_post_recv_func: transfer::srq_post_recv::<F>,
        srq_query_func: endpoint::srq_query,
        srq_resize_func: endpoint::srq_resize,
        srq_set_lw_func: endpoint::srq_set_lw,
        csp_create_func: unsupported,
        csp_query_func: unsupported,
        csp_free_func: unsupported,
        ep_common_connect_func: unsupported,
        rmr_create_for_ep_func: unsupported,
        ep_post_send_with_invalidate_func: unsupported,
        ep_post_rdma_read_to_rmr_func: unsupported,
        cno_fd_create_func: unsupported,
        cno_trigger_func: unsupported,
        ia_ha_related_func: unsupported,
        handle_extendedop_func: extension::perform::<F>,
    }
}
