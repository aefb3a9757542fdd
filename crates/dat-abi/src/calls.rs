//! The functions that a consumer calls. Naming one of them needs libdat2 at link time.

use std::ffi::c_char;

use crate::adapter::*;
use crate::basic::*;
use crate::connection::*;
use crate::endpoint::*;
use crate::event::*;
use crate::memory::*;
use crate::status::*;

// Those that providers implement. `signatures.rs` derives their other forms from this block.
unsafe extern "C" {
    pub fn dat_ia_openv(
        name: DAT_NAME_PTR,
        async_evd_length: DAT_COUNT,
        async_evd: *mut DAT_EVD_HANDLE,
        ia: *mut DAT_IA_HANDLE,
        major: DAT_UINT32,
        minor: DAT_UINT32,
        is_thread_safe: DAT_BOOLEAN,
    ) -> DAT_RETURN;
    pub fn dat_ia_query(
        ia: DAT_IA_HANDLE,
        async_evd: *mut DAT_EVD_HANDLE,
        ia_mask: DAT_IA_ATTR_MASK,
        ia_attributes: *mut DAT_IA_ATTR,
        provider_mask: DAT_PROVIDER_ATTR_MASK,
        provider_attributes: *mut DAT_PROVIDER_ATTR,
    ) -> DAT_RETURN;
    pub fn dat_ia_close(ia: DAT_IA_HANDLE, flags: DAT_CLOSE_FLAGS) -> DAT_RETURN;
    pub fn dat_set_consumer_context(handle: DAT_HANDLE, context: DAT_CONTEXT) -> DAT_RETURN;
    pub fn dat_get_consumer_context(handle: DAT_HANDLE, context: *mut DAT_CONTEXT) -> DAT_RETURN;
    pub fn dat_get_handle_type(handle: DAT_HANDLE, kind: *mut DAT_HANDLE_TYPE) -> DAT_RETURN;
    pub fn dat_pz_create(ia: DAT_IA_HANDLE, pz: *mut DAT_PZ_HANDLE) -> DAT_RETURN;
    pub fn dat_pz_query(
        pz: DAT_PZ_HANDLE,
        mask: DAT_PZ_PARAM_MASK,
        parameters: *mut DAT_PZ_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_pz_free(pz: DAT_PZ_HANDLE) -> DAT_RETURN;
    pub fn dat_lmr_create(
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
    ) -> DAT_RETURN;
    pub fn dat_lmr_query(
        lmr: DAT_LMR_HANDLE,
        mask: DAT_LMR_PARAM_MASK,
        parameters: *mut DAT_LMR_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_lmr_free(lmr: DAT_LMR_HANDLE) -> DAT_RETURN;
    pub fn dat_lmr_sync_rdma_read(
        ia: DAT_IA_HANDLE,
        segments: *const DAT_LMR_TRIPLET,
        segment_count: DAT_VLEN,
    ) -> DAT_RETURN;
    pub fn dat_lmr_sync_rdma_write(
        ia: DAT_IA_HANDLE,
        segments: *const DAT_LMR_TRIPLET,
        segment_count: DAT_VLEN,
    ) -> DAT_RETURN;
    pub fn dat_rmr_create(pz: DAT_PZ_HANDLE, rmr: *mut DAT_RMR_HANDLE) -> DAT_RETURN;
    pub fn dat_rmr_create_for_ep(pz: DAT_PZ_HANDLE, rmr: *mut DAT_RMR_HANDLE) -> DAT_RETURN;
    pub fn dat_rmr_query(
        rmr: DAT_RMR_HANDLE,
        mask: DAT_RMR_PARAM_MASK,
        parameters: *mut DAT_RMR_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_rmr_bind(
        rmr: DAT_RMR_HANDLE,
        lmr: DAT_LMR_HANDLE,
        segment: *const DAT_LMR_TRIPLET,
        privileges: DAT_MEM_PRIV_FLAGS,
        address_type: DAT_VA_TYPE,
        ep: DAT_EP_HANDLE,
        cookie: DAT_RMR_COOKIE,
        flags: DAT_COMPLETION_FLAGS,
        rmr_context: *mut DAT_RMR_CONTEXT,
    ) -> DAT_RETURN;
    pub fn dat_rmr_free(rmr: DAT_RMR_HANDLE) -> DAT_RETURN;
    pub fn dat_cno_create(
        ia: DAT_IA_HANDLE,
        agent: DAT_OS_WAIT_PROXY_AGENT,
        cno: *mut DAT_CNO_HANDLE,
    ) -> DAT_RETURN;
    pub fn dat_cno_fd_create(
        ia: DAT_IA_HANDLE,
        descriptor: *mut DAT_FD,
        cno: *mut DAT_CNO_HANDLE,
    ) -> DAT_RETURN;
    pub fn dat_cno_modify_agent(cno: DAT_CNO_HANDLE, agent: DAT_OS_WAIT_PROXY_AGENT) -> DAT_RETURN;
    pub fn dat_cno_query(
        cno: DAT_CNO_HANDLE,
        mask: DAT_CNO_PARAM_MASK,
        parameters: *mut DAT_CNO_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_cno_wait(
        cno: DAT_CNO_HANDLE,
        timeout: DAT_TIMEOUT,
        evd: *mut DAT_EVD_HANDLE,
    ) -> DAT_RETURN;
    pub fn dat_cno_trigger(cno: DAT_CNO_HANDLE, evd: *mut DAT_EVD_HANDLE) -> DAT_RETURN;
    pub fn dat_cno_free(cno: DAT_CNO_HANDLE) -> DAT_RETURN;
    pub fn dat_evd_create(
        ia: DAT_IA_HANDLE,
        length: DAT_COUNT,
        cno: DAT_CNO_HANDLE,
        flags: DAT_EVD_FLAGS,
        evd: *mut DAT_EVD_HANDLE,
    ) -> DAT_RETURN;
    pub fn dat_evd_query(
        evd: DAT_EVD_HANDLE,
        mask: DAT_EVD_PARAM_MASK,
        parameters: *mut DAT_EVD_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_evd_modify_cno(evd: DAT_EVD_HANDLE, cno: DAT_CNO_HANDLE) -> DAT_RETURN;
    pub fn dat_evd_enable(evd: DAT_EVD_HANDLE) -> DAT_RETURN;
    pub fn dat_evd_disable(evd: DAT_EVD_HANDLE) -> DAT_RETURN;
    pub fn dat_evd_set_unwaitable(evd: DAT_EVD_HANDLE) -> DAT_RETURN;
    pub fn dat_evd_clear_unwaitable(evd: DAT_EVD_HANDLE) -> DAT_RETURN;
    pub fn dat_evd_wait(
        evd: DAT_EVD_HANDLE,
        timeout: DAT_TIMEOUT,
        threshold: DAT_COUNT,
        event: *mut DAT_EVENT,
        more: *mut DAT_COUNT,
    ) -> DAT_RETURN;
    pub fn dat_evd_dequeue(evd: DAT_EVD_HANDLE, event: *mut DAT_EVENT) -> DAT_RETURN;
    pub fn dat_evd_resize(evd: DAT_EVD_HANDLE, length: DAT_COUNT) -> DAT_RETURN;
    pub fn dat_evd_post_se(evd: DAT_EVD_HANDLE, event: *const DAT_EVENT) -> DAT_RETURN;
    pub fn dat_evd_free(evd: DAT_EVD_HANDLE) -> DAT_RETURN;
    pub fn dat_psp_create(
        ia: DAT_IA_HANDLE,
        qualifier: DAT_CONN_QUAL,
        evd: DAT_EVD_HANDLE,
        flags: DAT_PSP_FLAGS,
        psp: *mut DAT_PSP_HANDLE,
    ) -> DAT_RETURN;
    pub fn dat_psp_create_any(
        ia: DAT_IA_HANDLE,
        qualifier: *mut DAT_CONN_QUAL,
        evd: DAT_EVD_HANDLE,
        flags: DAT_PSP_FLAGS,
        psp: *mut DAT_PSP_HANDLE,
    ) -> DAT_RETURN;
    pub fn dat_psp_query(
        psp: DAT_PSP_HANDLE,
        mask: DAT_PSP_PARAM_MASK,
        parameters: *mut DAT_PSP_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_psp_free(psp: DAT_PSP_HANDLE) -> DAT_RETURN;
    pub fn dat_rsp_create(
        ia: DAT_IA_HANDLE,
        qualifier: DAT_CONN_QUAL,
        ep: DAT_EP_HANDLE,
        evd: DAT_EVD_HANDLE,
        rsp: *mut DAT_RSP_HANDLE,
    ) -> DAT_RETURN;
    pub fn dat_rsp_query(
        rsp: DAT_RSP_HANDLE,
        mask: DAT_RSP_PARAM_MASK,
        parameters: *mut DAT_RSP_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_rsp_free(rsp: DAT_RSP_HANDLE) -> DAT_RETURN;
    pub fn dat_csp_create(
        ia: DAT_IA_HANDLE,
        comm: *mut DAT_COMM,
        address: DAT_IA_ADDRESS_PTR,
        evd: DAT_EVD_HANDLE,
        csp: *mut DAT_CSP_HANDLE,
    ) -> DAT_RETURN;
    pub fn dat_csp_query(
        csp: DAT_CSP_HANDLE,
        mask: DAT_CSP_PARAM_MASK,
        parameters: *mut DAT_CSP_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_csp_free(csp: DAT_CSP_HANDLE) -> DAT_RETURN;
    pub fn dat_cr_query(
        cr: DAT_CR_HANDLE,
        mask: DAT_CR_PARAM_MASK,
        parameters: *mut DAT_CR_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_cr_accept(
        cr: DAT_CR_HANDLE,
        ep: DAT_EP_HANDLE,
        private_data_size: DAT_COUNT,
        private_data: DAT_PVOID,
    ) -> DAT_RETURN;
    pub fn dat_cr_reject(
        cr: DAT_CR_HANDLE,
        private_data_size: DAT_COUNT,
        private_data: DAT_PVOID,
    ) -> DAT_RETURN;
    pub fn dat_cr_handoff(cr: DAT_CR_HANDLE, qualifier: DAT_CONN_QUAL) -> DAT_RETURN;
    pub fn dat_ep_create(
        ia: DAT_IA_HANDLE,
        pz: DAT_PZ_HANDLE,
        receive_evd: DAT_EVD_HANDLE,
        request_evd: DAT_EVD_HANDLE,
        connect_evd: DAT_EVD_HANDLE,
        attributes: *const DAT_EP_ATTR,
        ep: *mut DAT_EP_HANDLE,
    ) -> DAT_RETURN;
    pub fn dat_ep_create_with_srq(
        ia: DAT_IA_HANDLE,
        pz: DAT_PZ_HANDLE,
        receive_evd: DAT_EVD_HANDLE,
        request_evd: DAT_EVD_HANDLE,
        connect_evd: DAT_EVD_HANDLE,
        srq: DAT_SRQ_HANDLE,
        attributes: *const DAT_EP_ATTR,
        ep: *mut DAT_EP_HANDLE,
    ) -> DAT_RETURN;
    pub fn dat_ep_query(
        ep: DAT_EP_HANDLE,
        mask: DAT_EP_PARAM_MASK,
        parameters: *mut DAT_EP_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_ep_modify(
        ep: DAT_EP_HANDLE,
        mask: DAT_EP_PARAM_MASK,
        parameters: *const DAT_EP_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_ep_connect(
        ep: DAT_EP_HANDLE,
        address: DAT_IA_ADDRESS_PTR,
        qualifier: DAT_CONN_QUAL,
        timeout: DAT_TIMEOUT,
        private_data_size: DAT_COUNT,
        private_data: DAT_PVOID,
        qos: DAT_QOS,
        flags: DAT_CONNECT_FLAGS,
    ) -> DAT_RETURN;
    pub fn dat_ep_dup_connect(
        ep: DAT_EP_HANDLE,
        connected_ep: DAT_EP_HANDLE,
        timeout: DAT_TIMEOUT,
        private_data_size: DAT_COUNT,
        private_data: DAT_PVOID,
        qos: DAT_QOS,
    ) -> DAT_RETURN;
    pub fn dat_ep_common_connect(
        ep: DAT_EP_HANDLE,
        address: DAT_IA_ADDRESS_PTR,
        timeout: DAT_TIMEOUT,
        private_data_size: DAT_COUNT,
        private_data: DAT_PVOID,
    ) -> DAT_RETURN;
    pub fn dat_ep_disconnect(ep: DAT_EP_HANDLE, flags: DAT_CLOSE_FLAGS) -> DAT_RETURN;
    pub fn dat_ep_post_send(
        ep: DAT_EP_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        flags: DAT_COMPLETION_FLAGS,
    ) -> DAT_RETURN;
    pub fn dat_ep_post_send_with_invalidate(
        ep: DAT_EP_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        flags: DAT_COMPLETION_FLAGS,
        invalidates: DAT_BOOLEAN,
        rmr_context: DAT_RMR_CONTEXT,
    ) -> DAT_RETURN;
    pub fn dat_ep_post_recv(
        ep: DAT_EP_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        flags: DAT_COMPLETION_FLAGS,
    ) -> DAT_RETURN;
    pub fn dat_ep_post_rdma_read(
        ep: DAT_EP_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        remote: *const DAT_RMR_TRIPLET,
        flags: DAT_COMPLETION_FLAGS,
    ) -> DAT_RETURN;
    pub fn dat_ep_post_rdma_read_to_rmr(
        ep: DAT_EP_HANDLE,
        local: *const DAT_RMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        remote: *const DAT_RMR_TRIPLET,
        flags: DAT_COMPLETION_FLAGS,
    ) -> DAT_RETURN;
    pub fn dat_ep_post_rdma_write(
        ep: DAT_EP_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
        remote: *const DAT_RMR_TRIPLET,
        flags: DAT_COMPLETION_FLAGS,
    ) -> DAT_RETURN;
    pub fn dat_ep_get_status(
        ep: DAT_EP_HANDLE,
        state: *mut DAT_EP_STATE,
        receives_idle: *mut DAT_BOOLEAN,
        requests_idle: *mut DAT_BOOLEAN,
    ) -> DAT_RETURN;
    pub fn dat_ep_recv_query(
        ep: DAT_EP_HANDLE,
        allocated: *mut DAT_COUNT,
        span: *mut DAT_COUNT,
    ) -> DAT_RETURN;
    pub fn dat_ep_set_watermark(ep: DAT_EP_HANDLE, soft: DAT_COUNT, hard: DAT_COUNT) -> DAT_RETURN;
    pub fn dat_ep_reset(ep: DAT_EP_HANDLE) -> DAT_RETURN;
    pub fn dat_ep_free(ep: DAT_EP_HANDLE) -> DAT_RETURN;
    pub fn dat_srq_create(
        ia: DAT_IA_HANDLE,
        pz: DAT_PZ_HANDLE,
        attributes: *mut DAT_SRQ_ATTR,
        srq: *mut DAT_SRQ_HANDLE,
    ) -> DAT_RETURN;
    pub fn dat_srq_query(
        srq: DAT_SRQ_HANDLE,
        mask: DAT_SRQ_PARAM_MASK,
        parameters: *mut DAT_SRQ_PARAM,
    ) -> DAT_RETURN;
    pub fn dat_srq_post_recv(
        srq: DAT_SRQ_HANDLE,
        segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE,
    ) -> DAT_RETURN;
    pub fn dat_srq_resize(srq: DAT_SRQ_HANDLE, length: DAT_COUNT) -> DAT_RETURN;
    pub fn dat_srq_set_lw(srq: DAT_SRQ_HANDLE, low_watermark: DAT_COUNT) -> DAT_RETURN;
    pub fn dat_srq_free(srq: DAT_SRQ_HANDLE) -> DAT_RETURN;
}

unsafe extern "C" {
    /// The header of an extension gives the arguments of each operation.
    pub fn dat_extension_op(handle: DAT_HANDLE, operation: DAT_EXTENDED_OP, ...) -> DAT_RETURN;
    /// Fills the structures that `list` points to. With no room, `count` is the number of names.
    pub fn dat_registry_list_providers(
        room: DAT_COUNT,
        count: *mut DAT_COUNT,
        list: *mut *mut DAT_PROVIDER_INFO,
    ) -> DAT_RETURN;
    /// The names of a code's type and subtype, in static memory.
    pub fn dat_strerror(
        code: DAT_RETURN,
        kind: *mut *const c_char,
        subtype: *mut *const c_char,
    ) -> DAT_RETURN;
}
