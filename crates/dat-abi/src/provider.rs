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

pub type DAT_IA_OPENV_FUNC = Option<
    unsafe extern "C" fn(
        name: DAT_NAME_PTR,
        async_evd_length: DAT_COUNT,
        async_evd: *mut DAT_EVD_HANDLE,
        ia: *mut DAT_IA_HANDLE,
        major: DAT_UINT32,
        minor: DAT_UINT32,
        is_thread_safe: DAT_BOOLEAN,
    ) -> DAT_RETURN,
>;
pub type DAT_IA_OPEN_FUNC = Option<
    unsafe extern "C" fn(
        name: DAT_NAME_PTR,
        async_evd_length: DAT_COUNT,
        async_evd: *mut DAT_EVD_HANDLE,
        ia: *mut DAT_IA_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_IA_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        async_evd: *mut DAT_EVD_HANDLE,
        ia_mask: DAT_IA_ATTR_MASK,
        ia_attributes: *mut DAT_IA_ATTR,
        provider_mask: DAT_PROVIDER_ATTR_MASK,
        provider_attributes: *mut DAT_PROVIDER_ATTR,
    ) -> DAT_RETURN,
>;
pub type DAT_IA_CLOSE_FUNC =
    Option<unsafe extern "C" fn(ia: DAT_IA_HANDLE, flags: DAT_CLOSE_FLAGS) -> DAT_RETURN>;
pub type DAT_SET_CONSUMER_CONTEXT_FUNC =
    Option<unsafe extern "C" fn(handle: DAT_HANDLE, context: DAT_CONTEXT) -> DAT_RETURN>;
pub type DAT_GET_CONSUMER_CONTEXT_FUNC =
    Option<unsafe extern "C" fn(handle: DAT_HANDLE, context: *mut DAT_CONTEXT) -> DAT_RETURN>;
pub type DAT_GET_HANDLE_TYPE_FUNC =
    Option<unsafe extern "C" fn(handle: DAT_HANDLE, kind: *mut DAT_HANDLE_TYPE) -> DAT_RETURN>;
pub type DAT_PZ_CREATE_FUNC =
    Option<unsafe extern "C" fn(ia: DAT_IA_HANDLE, pz: *mut DAT_PZ_HANDLE) -> DAT_RETURN>;
pub type DAT_PZ_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        pz: DAT_PZ_HANDLE,
        mask: DAT_PZ_PARAM_MASK,
        parameters: *mut DAT_PZ_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_PZ_FREE_FUNC = Option<unsafe extern "C" fn(pz: DAT_PZ_HANDLE) -> DAT_RETURN>;
pub type DAT_LMR_CREATE_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        memory_type: DAT_MEM_TYPE,
        region: DAT_REGION_DESCRIPTION,
        length: DAT_VLEN,
        pz: DAT_PZ_HANDLE,
        privileges: DAT_MEM_PRIV_FLAGS,
        address_type: DAT_VA_TYPE,
        lmr: *mut DAT_LMR_HANDLE,
        lmr_context: *mut DAT_LMR_CONTEXT,
        rmr_context: *mut DAT_RMR_CONTEXT,
        registered_length: *mut DAT_VLEN,
        registered_address: *mut DAT_VADDR,
    ) -> DAT_RETURN,
>;
pub type DAT_LMR_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        lmr: DAT_LMR_HANDLE,
        mask: DAT_LMR_PARAM_MASK,
        parameters: *mut DAT_LMR_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_LMR_FREE_FUNC = Option<unsafe extern "C" fn(lmr: DAT_LMR_HANDLE) -> DAT_RETURN>;
pub type DAT_LMR_SYNC_RDMA_READ_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        segments: *const DAT_LMR_TRIPLET,
        segment_count: DAT_VLEN,
    ) -> DAT_RETURN,
>;
pub type DAT_LMR_SYNC_RDMA_WRITE_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        segments: *const DAT_LMR_TRIPLET,
        segment_count: DAT_VLEN,
    ) -> DAT_RETURN,
>;
pub type DAT_RMR_CREATE_FUNC =
    Option<unsafe extern "C" fn(pz: DAT_PZ_HANDLE, rmr: *mut DAT_RMR_HANDLE) -> DAT_RETURN>;
pub type DAT_RMR_CREATE_FOR_EP_FUNC =
    Option<unsafe extern "C" fn(pz: DAT_PZ_HANDLE, rmr: *mut DAT_RMR_HANDLE) -> DAT_RETURN>;
pub type DAT_RMR_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        rmr: DAT_RMR_HANDLE,
        mask: DAT_RMR_PARAM_MASK,
        parameters: *mut DAT_RMR_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_RMR_BIND_FUNC = Option<
    unsafe extern "C" fn(
        rmr: DAT_RMR_HANDLE,
        lmr: DAT_LMR_HANDLE,
        segment: *const DAT_LMR_TRIPLET,
        privileges: DAT_MEM_PRIV_FLAGS,
        address_type: DAT_VA_TYPE,
        ep: DAT_EP_HANDLE,
        cookie: DAT_RMR_COOKIE,
        flags: DAT_COMPLETION_FLAGS,
        rmr_context: *mut DAT_RMR_CONTEXT,
    ) -> DAT_RETURN,
>;
pub type DAT_RMR_FREE_FUNC = Option<unsafe extern "C" fn(rmr: DAT_RMR_HANDLE) -> DAT_RETURN>;
pub type DAT_CNO_CREATE_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        agent: DAT_OS_WAIT_PROXY_AGENT,
        cno: *mut DAT_CNO_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_CNO_FD_CREATE_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        descriptor: *mut DAT_FD,
        cno: *mut DAT_CNO_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_CNO_MODIFY_AGENT_FUNC =
    Option<unsafe extern "C" fn(cno: DAT_CNO_HANDLE, agent: DAT_OS_WAIT_PROXY_AGENT) -> DAT_RETURN>;
pub type DAT_CNO_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        cno: DAT_CNO_HANDLE,
        mask: DAT_CNO_PARAM_MASK,
        parameters: *mut DAT_CNO_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_CNO_WAIT_FUNC = Option<
    unsafe extern "C" fn(
        cno: DAT_CNO_HANDLE,
        timeout: DAT_TIMEOUT,
        evd: *mut DAT_EVD_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_CNO_TRIGGER_FUNC =
    Option<unsafe extern "C" fn(cno: DAT_CNO_HANDLE, evd: *mut DAT_EVD_HANDLE) -> DAT_RETURN>;
pub type DAT_CNO_FREE_FUNC = Option<unsafe extern "C" fn(cno: DAT_CNO_HANDLE) -> DAT_RETURN>;
pub type DAT_EVD_CREATE_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        length: DAT_COUNT,
        cno: DAT_CNO_HANDLE,
        flags: DAT_EVD_FLAGS,
        evd: *mut DAT_EVD_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_EVD_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        evd: DAT_EVD_HANDLE,
        mask: DAT_EVD_PARAM_MASK,
        parameters: *mut DAT_EVD_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_EVD_MODIFY_CNO_FUNC =
    Option<unsafe extern "C" fn(evd: DAT_EVD_HANDLE, cno: DAT_CNO_HANDLE) -> DAT_RETURN>;
pub type DAT_EVD_ENABLE_FUNC = Option<unsafe extern "C" fn(evd: DAT_EVD_HANDLE) -> DAT_RETURN>;
pub type DAT_EVD_DISABLE_FUNC = Option<unsafe extern "C" fn(evd: DAT_EVD_HANDLE) -> DAT_RETURN>;
pub type DAT_EVD_SET_UNWAITABLE_FUNC =
    Option<unsafe extern "C" fn(evd: DAT_EVD_HANDLE) -> DAT_RETURN>;
pub type DAT_EVD_CLEAR_UNWAITABLE_FUNC =
    Option<unsafe extern "C" fn(evd: DAT_EVD_HANDLE) -> DAT_RETURN>;
pub type DAT_EVD_WAIT_FUNC = Option<
    unsafe extern "C" fn(
        evd: DAT_EVD_HANDLE,
        timeout: DAT_TIMEOUT,
        threshold: DAT_COUNT,
        event: *mut DAT_EVENT,
        more: *mut DAT_COUNT,
    ) -> DAT_RETURN,
>;
pub type DAT_EVD_DEQUEUE_FUNC =
    Option<unsafe extern "C" fn(evd: DAT_EVD_HANDLE, event: *mut DAT_EVENT) -> DAT_RETURN>;
pub type DAT_EVD_RESIZE_FUNC =
    Option<unsafe extern "C" fn(evd: DAT_EVD_HANDLE, length: DAT_COUNT) -> DAT_RETURN>;
pub type DAT_EVD_POST_SE_FUNC =
    Option<unsafe extern "C" fn(evd: DAT_EVD_HANDLE, event: *const DAT_EVENT) -> DAT_RETURN>;
pub type DAT_EVD_FREE_FUNC = Option<unsafe extern "C" fn(evd: DAT_EVD_HANDLE) -> DAT_RETURN>;
pub type DAT_PSP_CREATE_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        qualifier: DAT_CONN_QUAL,
        evd: DAT_EVD_HANDLE,
        flags: DAT_PSP_FLAGS,
        psp: *mut DAT_PSP_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_PSP_CREATE_ANY_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        qualifier: *mut DAT_CONN_QUAL,
        evd: DAT_EVD_HANDLE,
        flags: DAT_PSP_FLAGS,
        psp: *mut DAT_PSP_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_PSP_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        psp: DAT_PSP_HANDLE,
        mask: DAT_PSP_PARAM_MASK,
        parameters: *mut DAT_PSP_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_PSP_FREE_FUNC = Option<unsafe extern "C" fn(psp: DAT_PSP_HANDLE) -> DAT_RETURN>;
pub type DAT_RSP_CREATE_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        qualifier: DAT_CONN_QUAL,
        ep: DAT_EP_HANDLE,
        evd: DAT_EVD_HANDLE,
        rsp: *mut DAT_RSP_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_RSP_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        rsp: DAT_RSP_HANDLE,
        mask: DAT_RSP_PARAM_MASK,
        parameters: *mut DAT_RSP_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_RSP_FREE_FUNC = Option<unsafe extern "C" fn(rsp: DAT_RSP_HANDLE) -> DAT_RETURN>;
pub type DAT_CSP_CREATE_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        comm: *mut DAT_COMM,
        address: DAT_IA_ADDRESS_PTR,
        evd: DAT_EVD_HANDLE,
        csp: *mut DAT_CSP_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_CSP_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        csp: DAT_CSP_HANDLE,
        mask: DAT_CSP_PARAM_MASK,
        parameters: *mut DAT_CSP_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_CSP_FREE_FUNC = Option<unsafe extern "C" fn(csp: DAT_CSP_HANDLE) -> DAT_RETURN>;
pub type DAT_CR_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        cr: DAT_CR_HANDLE,
        mask: DAT_CR_PARAM_MASK,
        parameters: *mut DAT_CR_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_CR_ACCEPT_FUNC = Option<
    unsafe extern "C" fn(
        cr: DAT_CR_HANDLE,
        ep: DAT_EP_HANDLE,
        private_data_size: DAT_COUNT,
        private_data: DAT_PVOID,
    ) -> DAT_RETURN,
>;
pub type DAT_CR_REJECT_FUNC = Option<
    unsafe extern "C" fn(
        cr: DAT_CR_HANDLE,
        private_data_size: DAT_COUNT,
        private_data: DAT_PVOID,
    ) -> DAT_RETURN,
>;
pub type DAT_CR_HANDOFF_FUNC =
    Option<unsafe extern "C" fn(cr: DAT_CR_HANDLE, qualifier: DAT_CONN_QUAL) -> DAT_RETURN>;
pub type DAT_EP_CREATE_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        pz: DAT_PZ_HANDLE,
        receive_evd: DAT_EVD_HANDLE,
        request_evd: DAT_EVD_HANDLE,
        connect_evd: DAT_EVD_HANDLE,
        attributes: *const DAT_EP_ATTR,
        ep: *mut DAT_EP_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_CREATE_WITH_SRQ_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        pz: DAT_PZ_HANDLE,
        receive_evd: DAT_EVD_HANDLE,
        request_evd: DAT_EVD_HANDLE,
        connect_evd: DAT_EVD_HANDLE,
        srq: DAT_SRQ_HANDLE,
        attributes: *const DAT_EP_ATTR,
        ep: *mut DAT_EP_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        mask: DAT_EP_PARAM_MASK,
        parameters: *mut DAT_EP_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_MODIFY_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        mask: DAT_EP_PARAM_MASK,
        parameters: *const DAT_EP_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_CONNECT_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        address: DAT_IA_ADDRESS_PTR,
        qualifier: DAT_CONN_QUAL,
        timeout: DAT_TIMEOUT,
        private_data_size: DAT_COUNT,
        private_data: DAT_PVOID,
        qos: DAT_QOS,
        flags: DAT_CONNECT_FLAGS,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_DUP_CONNECT_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        connected_ep: DAT_EP_HANDLE,
        timeout: DAT_TIMEOUT,
        private_data_size: DAT_COUNT,
        private_data: DAT_PVOID,
        qos: DAT_QOS,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_COMMON_CONNECT_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        address: DAT_IA_ADDRESS_PTR,
        timeout: DAT_TIMEOUT,
        private_data_size: DAT_COUNT,
        private_data: DAT_PVOID,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_DISCONNECT_FUNC =
    Option<unsafe extern "C" fn(ep: DAT_EP_HANDLE, flags: DAT_CLOSE_FLAGS) -> DAT_RETURN>;
pub type DAT_EP_POST_SEND_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        flags: DAT_COMPLETION_FLAGS,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_POST_SEND_WITH_INVALIDATE_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        flags: DAT_COMPLETION_FLAGS,
        invalidates: DAT_BOOLEAN,
        rmr_context: DAT_RMR_CONTEXT,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_POST_RECV_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        flags: DAT_COMPLETION_FLAGS,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_POST_RDMA_READ_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        remote: *const DAT_RMR_TRIPLET,
        flags: DAT_COMPLETION_FLAGS,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_POST_RDMA_READ_TO_RMR_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        local: *const DAT_RMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        remote: *const DAT_RMR_TRIPLET,
        flags: DAT_COMPLETION_FLAGS,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_POST_RDMA_WRITE_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        remote: *const DAT_RMR_TRIPLET,
        flags: DAT_COMPLETION_FLAGS,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_GET_STATUS_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        state: *mut DAT_EP_STATE,
        receives_idle: *mut DAT_BOOLEAN,
        requests_idle: *mut DAT_BOOLEAN,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_RECV_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        ep: DAT_EP_HANDLE,
        allocated: *mut DAT_COUNT,
        span: *mut DAT_COUNT,
    ) -> DAT_RETURN,
>;
pub type DAT_EP_SET_WATERMARK_FUNC =
    Option<unsafe extern "C" fn(ep: DAT_EP_HANDLE, soft: DAT_COUNT, hard: DAT_COUNT) -> DAT_RETURN>;
pub type DAT_EP_RESET_FUNC = Option<unsafe extern "C" fn(ep: DAT_EP_HANDLE) -> DAT_RETURN>;
pub type DAT_EP_FREE_FUNC = Option<unsafe extern "C" fn(ep: DAT_EP_HANDLE) -> DAT_RETURN>;
pub type DAT_SRQ_CREATE_FUNC = Option<
    unsafe extern "C" fn(
        ia: DAT_IA_HANDLE,
        pz: DAT_PZ_HANDLE,
        attributes: *mut DAT_SRQ_ATTR,
        srq: *mut DAT_SRQ_HANDLE,
    ) -> DAT_RETURN,
>;
pub type DAT_SRQ_QUERY_FUNC = Option<
    unsafe extern "C" fn(
        srq: DAT_SRQ_HANDLE,
        mask: DAT_SRQ_PARAM_MASK,
        parameters: *mut DAT_SRQ_PARAM,
    ) -> DAT_RETURN,
>;
pub type DAT_SRQ_POST_RECV_FUNC = Option<
    unsafe extern "C" fn(
        srq: DAT_SRQ_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
    ) -> DAT_RETURN,
>;
pub type DAT_SRQ_RESIZE_FUNC =
    Option<unsafe extern "C" fn(srq: DAT_SRQ_HANDLE, length: DAT_COUNT) -> DAT_RETURN>;
pub type DAT_SRQ_SET_LW_FUNC =
    Option<unsafe extern "C" fn(srq: DAT_SRQ_HANDLE, low_watermark: DAT_COUNT) -> DAT_RETURN>;
pub type DAT_SRQ_FREE_FUNC = Option<unsafe extern "C" fn(srq: DAT_SRQ_HANDLE) -> DAT_RETURN>;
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
pub struct dat_provider {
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
pub type DAT_PROVIDER = dat_provider;

/// The registry calls this export of a provider before the first open of a name.
pub const DAT_PROVIDER_INIT_FUNC_STR: &CStr = c"dat_provider_init";
pub type DAT_PROVIDER_INIT_FUNC =
    Option<unsafe extern "C" fn(info: *const DAT_PROVIDER_INFO, instance_data: *const c_char)>;
/// And this one, if it exists, after the last close.
pub const DAT_PROVIDER_FINI_FUNC_STR: &CStr = c"dat_provider_fini";
pub type DAT_PROVIDER_FINI_FUNC = Option<unsafe extern "C" fn(info: *const DAT_PROVIDER_INFO)>;

c_enum! {
    /// Whether two adapters are paths to one network.
    pub enum dat_ha_relationship {
        DAT_HA_FALSE = 0,
        DAT_HA_TRUE = 1,
        DAT_HA_UNKNOWN = 2,
        DAT_HA_CONFLICTING = 3,
        DAT_HA_EXTENSION_BASE = 4,
    }
}
pub type DAT_HA_RELATIONSHIP = dat_ha_relationship;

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
