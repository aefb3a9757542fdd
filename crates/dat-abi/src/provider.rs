//! What a provider and the registry know of each other.

use std::ffi::{CStr, c_char, c_void};

use crate::adapter::*;
use crate::basic::*;
use crate::connection::*;
use crate::endpoint::*;
use crate::event::*;
use crate::memory::*;
use crate::status::*;

/// A `va_list` as it arrives in a call. Every 64-bit Linux ABI passes it in one pointer.
pub type ArgumentList = *mut c_void;

// `DAT_NAME_FUNC` for each `dat_name` that providers implement. Those below have no such function.
include!(concat!(env!("OUT_DIR"), "/pointer_types.rs"));

pub type DAT_IA_OPEN_FUNC = Option<
    unsafe extern "C" fn(
        name: DAT_NAME_PTR,
        async_evd_length: DAT_COUNT,
        async_evd: *mut DAT_EVD_HANDLE,
        ia: *mut DAT_IA_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_IA_HA_RELATED_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        name: DAT_NAME_PTR,
        is_related: *mut DAT_BOOLEAN,
    ) -> DAT_RETURN,
>;
pub type DAT_HANDLE_EXTENDEDOP_FUNC = Option<
    unsafe extern "C" fn(
        handle: DAT_HANDLE,
        operation: DAT_EXTENDED_OP,
        arguments: ArgumentList,
    ) -> DAT_RETURN,
>;

/// A provider's functions. The first word behind each of its handles points to such a table.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DAT_PROVIDER {
    pub device_name: *const c_char,
    pub extension: DAT_PVOID,
    pub ia_open_func: DAT_IA_OPEN_FUNC,
    pub ia_query_func: DAT_IA_QUERY_FUNC,
    pub ia_close_func: DAT_IA_CLOSE_FUNC,
    pub set_consumer_context_func: DAT_SET_CONSUMER_CONTEXT_FUNC,
    pub get_consumer_context_func: DAT_GET_CONSUMER_CONTEXT_FUNC,
    pub get_handle_type_func: DAT_GET_HANDLE_TYPE_FUNC,
    pub cno_create_func: DAT_CNO_CREATE_FUNC,
    pub cno_modify_agent_func: DAT_CNO_MODIFY_AGENT_FUNC,
    pub cno_query_func: DAT_CNO_QUERY_FUNC,
    pub cno_free_func: DAT_CNO_FREE_FUNC,
    pub cno_wait_func: DAT_CNO_WAIT_FUNC,
    pub cr_query_func: DAT_CR_QUERY_FUNC,
    pub cr_accept_func: DAT_CR_ACCEPT_FUNC,
    pub cr_reject_func: DAT_CR_REJECT_FUNC,
    pub cr_handoff_func: DAT_CR_HANDOFF_FUNC,
    pub evd_create_func: DAT_EVD_CREATE_FUNC,
    pub evd_query_func: DAT_EVD_QUERY_FUNC,
    pub evd_modify_cno_func: DAT_EVD_MODIFY_CNO_FUNC,
    pub evd_enable_func: DAT_EVD_ENABLE_FUNC,
    pub evd_disable_func: DAT_EVD_DISABLE_FUNC,
    pub evd_wait_func: DAT_EVD_WAIT_FUNC,
    pub evd_resize_func: DAT_EVD_RESIZE_FUNC,
    pub evd_post_se_func: DAT_EVD_POST_SE_FUNC,
    pub evd_dequeue_func: DAT_EVD_DEQUEUE_FUNC,
    pub evd_free_func: DAT_EVD_FREE_FUNC,
    pub ep_create_func: DAT_EP_CREATE_FUNC,
    pub ep_query_func: DAT_EP_QUERY_FUNC,
    pub ep_modify_func: DAT_EP_MODIFY_FUNC,
    pub ep_connect_func: DAT_EP_CONNECT_FUNC,
    pub ep_dup_connect_func: DAT_EP_DUP_CONNECT_FUNC,
    pub ep_disconnect_func: DAT_EP_DISCONNECT_FUNC,
    pub ep_post_send_func: DAT_EP_POST_SEND_FUNC,
    pub ep_post_recv_func: DAT_EP_POST_RECV_FUNC,
    pub ep_post_rdma_read_func: DAT_EP_POST_RDMA_READ_FUNC,
    pub ep_post_rdma_write_func: DAT_EP_POST_RDMA_WRITE_FUNC,
    pub ep_get_status_func: DAT_EP_GET_STATUS_FUNC,
    pub ep_free_func: DAT_EP_FREE_FUNC,
    pub lmr_create_func: DAT_LMR_CREATE_FUNC,
    pub lmr_query_func: DAT_LMR_QUERY_FUNC,
    pub lmr_free_func: DAT_LMR_FREE_FUNC,
    pub rmr_create_func: DAT_RMR_CREATE_FUNC,
    pub rmr_query_func: DAT_RMR_QUERY_FUNC,
    pub rmr_bind_func: DAT_RMR_BIND_FUNC,
    pub rmr_free_func: DAT_RMR_FREE_FUNC,
    pub psp_create_func: DAT_PSP_CREATE_FUNC,
    pub psp_query_func: DAT_PSP_QUERY_FUNC,
    pub psp_free_func: DAT_PSP_FREE_FUNC,
    pub rsp_create_func: DAT_RSP_CREATE_FUNC,
    pub rsp_query_func: DAT_RSP_QUERY_FUNC,
    pub rsp_free_func: DAT_RSP_FREE_FUNC,
    pub pz_create_func: DAT_PZ_CREATE_FUNC,
    pub pz_query_func: DAT_PZ_QUERY_FUNC,
    pub pz_free_func: DAT_PZ_FREE_FUNC,
    pub psp_create_any_func: DAT_PSP_CREATE_ANY_FUNC,
    pub ep_reset_func: DAT_EP_RESET_FUNC,
    pub evd_set_unwaitable_func: DAT_EVD_SET_UNWAITABLE_FUNC,
    pub evd_clear_unwaitable_func: DAT_EVD_CLEAR_UNWAITABLE_FUNC,
    pub lmr_sync_rdma_read_func: DAT_LMR_SYNC_RDMA_READ_FUNC,
    pub lmr_sync_rdma_write_func: DAT_LMR_SYNC_RDMA_WRITE_FUNC,
    pub ep_create_with_srq_func: DAT_EP_CREATE_WITH_SRQ_FUNC,
    pub ep_recv_query_func: DAT_EP_RECV_QUERY_FUNC,
    pub ep_set_watermark_func: DAT_EP_SET_WATERMARK_FUNC,
    pub srq_create_func: DAT_SRQ_CREATE_FUNC,
    pub srq_free_func: DAT_SRQ_FREE_FUNC,
    pub srq_post_recv_func: DAT_SRQ_POST_RECV_FUNC,
    pub srq_query_func: DAT_SRQ_QUERY_FUNC,
    pub srq_resize_func: DAT_SRQ_RESIZE_FUNC,
    pub srq_set_lw_func: DAT_SRQ_SET_LW_FUNC,
    pub csp_create_func: DAT_CSP_CREATE_FUNC,
    pub csp_query_func: DAT_CSP_QUERY_FUNC,
    pub csp_free_func: DAT_CSP_FREE_FUNC,
    pub ep_common_connect_func: DAT_EP_COMMON_CONNECT_FUNC,
    pub rmr_create_for_ep_func: DAT_RMR_CREATE_FOR_EP_FUNC,
    pub ep_post_send_with_invalidate_func: DAT_EP_POST_SEND_WITH_INVALIDATE_FUNC,
    pub ep_post_rdma_read_to_rmr_func: DAT_EP_POST_RDMA_READ_TO_RMR_FUNC,
    pub cno_fd_create_func: DAT_CNO_FD_CREATE_FUNC,
    pub cno_trigger_func: DAT_CNO_TRIGGER_FUNC,
    pub ia_ha_related_func: DAT_IA_HA_RELATED_FUNC,
    pub handle_extendedop_func: DAT_HANDLE_EXTENDEDOP_FUNC,
}

/// The registry calls this export of a provider before the first open of a name.
pub const DAT_PROVIDER_INIT_FUNC_STR: &CStr = c"dat_provider_init";
pub type DAT_PROVIDER_INIT_FUNC =
    Option<unsafe extern "C" fn(info: *const DAT_PROVIDER_INFO, instance_data: *const c_char)>;
/// And this one, if it exists, after the last close.
pub const DAT_PROVIDER_FINI_FUNC_STR: &CStr = c"dat_provider_fini";
pub type DAT_PROVIDER_FINI_FUNC = Option<unsafe extern "C" fn(info: *const DAT_PROVIDER_INFO)>;

c_enum! {
    /// Whether two adapters are paths to one network.
    pub enum DAT_HA_RELATIONSHIP {
        DAT_HA_FALSE = 0,
        DAT_HA_TRUE = 1,
        DAT_HA_UNKNOWN = 2,
        DAT_HA_CONFLICTING = 3,
        DAT_HA_EXTENSION_BASE = 4,
    }
}

unsafe extern "C" {
    pub fn dat_registry_add_provider(
        table: *const DAT_PROVIDER,
        info: *const DAT_PROVIDER_INFO,
    ) -> DAT_RETURN;
    pub fn dat_registry_remove_provider(
        table: *const DAT_PROVIDER,
        info: *const DAT_PROVIDER_INFO,
    ) -> DAT_RETURN;
    pub fn dat_registry_providers_related(
        name: DAT_NAME_PTR,
        other_name: DAT_NAME_PTR,
        relationship: *mut DAT_HA_RELATIONSHIP,
    ) -> DAT_RETURN;
}
