//! The calls that only go on to the provider. Most are a comparison, a load and a jump.

use dat_abi::*;

use crate::handles;
use crate::status::error;

/// Each entry reads: what finds the object, the subtype if it finds none, the slot, the export.
macro_rules! forward {
    ($(
        $find:ident or $subtype:ident => $slot:ident:
        $name:ident($handle:ident: $handle_type:ty $(, $argument:ident: $type:ty)*);
    )*) => {$(
        export!($find, $subtype, $slot, $name($handle: $handle_type $(, $argument: $type)*));
    )*};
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

forward! {
    adapter or DAT_INVALID_HANDLE_IA => ia_query_func:
    dat_ia_query(ia: DAT_IA_HANDLE, async_evd: *mut DAT_EVD_HANDLE, ia_mask: DAT_IA_ATTR_MASK,
        ia_attributes: *mut DAT_IA_ATTR, provider_mask: DAT_PROVIDER_ATTR_MASK,
        provider_attributes: *mut DAT_PROVIDER_ATTR);
    any or DAT_INVALID_HANDLE1 => set_consumer_context_func:
    dat_set_consumer_context(handle: DAT_HANDLE, context: DAT_CONTEXT);
    any or DAT_INVALID_HANDLE1 => get_consumer_context_func:
    dat_get_consumer_context(handle: DAT_HANDLE, context: *mut DAT_CONTEXT);
    any or DAT_INVALID_HANDLE1 => get_handle_type_func:
    dat_get_handle_type(handle: DAT_HANDLE, kind: *mut DAT_HANDLE_TYPE);
    adapter or DAT_INVALID_HANDLE_IA => pz_create_func:
    dat_pz_create(ia: DAT_IA_HANDLE, pz: *mut DAT_PZ_HANDLE);
    object or DAT_INVALID_HANDLE_PZ => pz_query_func:
    dat_pz_query(pz: DAT_PZ_HANDLE, mask: DAT_PZ_PARAM_MASK, parameters: *mut DAT_PZ_PARAM);
    object or DAT_INVALID_HANDLE_PZ => pz_free_func:
    dat_pz_free(pz: DAT_PZ_HANDLE);
    adapter or DAT_INVALID_HANDLE_IA => lmr_create_func:
    dat_lmr_create(ia: DAT_IA_HANDLE, memory_type: DAT_MEM_TYPE, region: DAT_REGION_DESCRIPTION,
        length: DAT_VLEN, pz: DAT_PZ_HANDLE, privileges: DAT_MEM_PRIV_FLAGS,
        address_type: DAT_VA_TYPE, lmr: *mut DAT_LMR_HANDLE, lmr_context: *mut DAT_LMR_CONTEXT,
        rmr_context: *mut DAT_RMR_CONTEXT, registered_length: *mut DAT_VLEN,
        registered_address: *mut DAT_VADDR);
    object or DAT_INVALID_HANDLE_LMR => lmr_query_func:
    dat_lmr_query(lmr: DAT_LMR_HANDLE, mask: DAT_LMR_PARAM_MASK, parameters: *mut DAT_LMR_PARAM);
    object or DAT_INVALID_HANDLE_LMR => lmr_free_func:
    dat_lmr_free(lmr: DAT_LMR_HANDLE);
    adapter or DAT_INVALID_HANDLE_IA => lmr_sync_rdma_read_func:
    dat_lmr_sync_rdma_read(ia: DAT_IA_HANDLE, segments: *const DAT_LMR_TRIPLET,
        segment_count: DAT_VLEN);
    adapter or DAT_INVALID_HANDLE_IA => lmr_sync_rdma_write_func:
    dat_lmr_sync_rdma_write(ia: DAT_IA_HANDLE, segments: *const DAT_LMR_TRIPLET,
        segment_count: DAT_VLEN);
    object or DAT_INVALID_HANDLE_PZ => rmr_create_func:
    dat_rmr_create(pz: DAT_PZ_HANDLE, rmr: *mut DAT_RMR_HANDLE);
    object or DAT_INVALID_HANDLE_RMR => rmr_query_func:
    dat_rmr_query(rmr: DAT_RMR_HANDLE, mask: DAT_RMR_PARAM_MASK, parameters: *mut DAT_RMR_PARAM);
    object or DAT_INVALID_HANDLE_RMR => rmr_bind_func:
    dat_rmr_bind(rmr: DAT_RMR_HANDLE, lmr: DAT_LMR_HANDLE, segment: *const DAT_LMR_TRIPLET,
        privileges: DAT_MEM_PRIV_FLAGS, address_type: DAT_VA_TYPE, ep: DAT_EP_HANDLE,
        cookie: DAT_RMR_COOKIE, flags: DAT_COMPLETION_FLAGS, rmr_context: *mut DAT_RMR_CONTEXT);
    object or DAT_INVALID_HANDLE_RMR => rmr_free_func:
    dat_rmr_free(rmr: DAT_RMR_HANDLE);
    adapter or DAT_INVALID_HANDLE_IA => cno_create_func:
    dat_cno_create(ia: DAT_IA_HANDLE, agent: DAT_OS_WAIT_PROXY_AGENT, cno: *mut DAT_CNO_HANDLE);
    object or DAT_INVALID_HANDLE_CNO => cno_modify_agent_func:
    dat_cno_modify_agent(cno: DAT_CNO_HANDLE, agent: DAT_OS_WAIT_PROXY_AGENT);
    object or DAT_INVALID_HANDLE_CNO => cno_query_func:
    dat_cno_query(cno: DAT_CNO_HANDLE, mask: DAT_CNO_PARAM_MASK, parameters: *mut DAT_CNO_PARAM);
    object or DAT_INVALID_HANDLE_CNO => cno_wait_func:
    dat_cno_wait(cno: DAT_CNO_HANDLE, timeout: DAT_TIMEOUT, evd: *mut DAT_EVD_HANDLE);
    object or DAT_INVALID_HANDLE_CNO => cno_free_func:
    dat_cno_free(cno: DAT_CNO_HANDLE);
    adapter or DAT_INVALID_HANDLE_IA => evd_create_func:
    dat_evd_create(ia: DAT_IA_HANDLE, length: DAT_COUNT, cno: DAT_CNO_HANDLE, flags: DAT_EVD_FLAGS,
        evd: *mut DAT_EVD_HANDLE);
    object or DAT_INVALID_HANDLE_EVD_REQUEST => evd_query_func:
    dat_evd_query(evd: DAT_EVD_HANDLE, mask: DAT_EVD_PARAM_MASK, parameters: *mut DAT_EVD_PARAM);
    object or DAT_INVALID_HANDLE_EVD_REQUEST => evd_modify_cno_func:
    dat_evd_modify_cno(evd: DAT_EVD_HANDLE, cno: DAT_CNO_HANDLE);
    object or DAT_INVALID_HANDLE_EVD_REQUEST => evd_enable_func:
    dat_evd_enable(evd: DAT_EVD_HANDLE);
    object or DAT_INVALID_HANDLE_EVD_REQUEST => evd_disable_func:
    dat_evd_disable(evd: DAT_EVD_HANDLE);
    object or DAT_INVALID_HANDLE_EVD_REQUEST => evd_set_unwaitable_func:
    dat_evd_set_unwaitable(evd: DAT_EVD_HANDLE);
    object or DAT_INVALID_HANDLE_EVD_REQUEST => evd_clear_unwaitable_func:
    dat_evd_clear_unwaitable(evd: DAT_EVD_HANDLE);
    object or DAT_INVALID_HANDLE_EVD_REQUEST => evd_wait_func:
    dat_evd_wait(evd: DAT_EVD_HANDLE, timeout: DAT_TIMEOUT, threshold: DAT_COUNT,
        event: *mut DAT_EVENT, more: *mut DAT_COUNT);
    object or DAT_INVALID_HANDLE_EVD_REQUEST => evd_dequeue_func:
    dat_evd_dequeue(evd: DAT_EVD_HANDLE, event: *mut DAT_EVENT);
    object or DAT_INVALID_HANDLE_EVD_REQUEST => evd_resize_func:
    dat_evd_resize(evd: DAT_EVD_HANDLE, length: DAT_COUNT);
    object or DAT_INVALID_HANDLE_EVD_REQUEST => evd_post_se_func:
    dat_evd_post_se(evd: DAT_EVD_HANDLE, event: *const DAT_EVENT);
    object or DAT_INVALID_HANDLE_EVD_REQUEST => evd_free_func:
    dat_evd_free(evd: DAT_EVD_HANDLE);
    adapter or DAT_INVALID_HANDLE_IA => psp_create_func:
    dat_psp_create(ia: DAT_IA_HANDLE, qualifier: DAT_CONN_QUAL, evd: DAT_EVD_HANDLE,
        flags: DAT_PSP_FLAGS, psp: *mut DAT_PSP_HANDLE);
    adapter or DAT_INVALID_HANDLE_IA => psp_create_any_func:
    dat_psp_create_any(ia: DAT_IA_HANDLE, qualifier: *mut DAT_CONN_QUAL, evd: DAT_EVD_HANDLE,
        flags: DAT_PSP_FLAGS, psp: *mut DAT_PSP_HANDLE);
    object or DAT_INVALID_HANDLE_PSP => psp_query_func:
    dat_psp_query(psp: DAT_PSP_HANDLE, mask: DAT_PSP_PARAM_MASK, parameters: *mut DAT_PSP_PARAM);
    object or DAT_INVALID_HANDLE_PSP => psp_free_func:
    dat_psp_free(psp: DAT_PSP_HANDLE);
    adapter or DAT_INVALID_HANDLE_IA => rsp_create_func:
    dat_rsp_create(ia: DAT_IA_HANDLE, qualifier: DAT_CONN_QUAL, ep: DAT_EP_HANDLE,
        evd: DAT_EVD_HANDLE, rsp: *mut DAT_RSP_HANDLE);
    object or DAT_INVALID_HANDLE_RSP => rsp_query_func:
    dat_rsp_query(rsp: DAT_RSP_HANDLE, mask: DAT_RSP_PARAM_MASK, parameters: *mut DAT_RSP_PARAM);
    object or DAT_INVALID_HANDLE_RSP => rsp_free_func:
    dat_rsp_free(rsp: DAT_RSP_HANDLE);
    object or DAT_INVALID_HANDLE_CR => cr_query_func:
    dat_cr_query(cr: DAT_CR_HANDLE, mask: DAT_CR_PARAM_MASK, parameters: *mut DAT_CR_PARAM);
    object or DAT_INVALID_HANDLE_CR => cr_accept_func:
    dat_cr_accept(cr: DAT_CR_HANDLE, ep: DAT_EP_HANDLE, private_data_size: DAT_COUNT,
        private_data: DAT_PVOID);
    object or DAT_INVALID_HANDLE_CR => cr_reject_func:
    dat_cr_reject(cr: DAT_CR_HANDLE, private_data_size: DAT_COUNT, private_data: DAT_PVOID);
    object or DAT_INVALID_HANDLE_CR => cr_handoff_func:
    dat_cr_handoff(cr: DAT_CR_HANDLE, qualifier: DAT_CONN_QUAL);
    adapter or DAT_INVALID_HANDLE_IA => ep_create_func:
    dat_ep_create(ia: DAT_IA_HANDLE, pz: DAT_PZ_HANDLE, receive_evd: DAT_EVD_HANDLE,
        request_evd: DAT_EVD_HANDLE, connect_evd: DAT_EVD_HANDLE, attributes: *const DAT_EP_ATTR,
        ep: *mut DAT_EP_HANDLE);
    adapter or DAT_INVALID_HANDLE_IA => ep_create_with_srq_func:
    dat_ep_create_with_srq(ia: DAT_IA_HANDLE, pz: DAT_PZ_HANDLE, receive_evd: DAT_EVD_HANDLE,
        request_evd: DAT_EVD_HANDLE, connect_evd: DAT_EVD_HANDLE, srq: DAT_SRQ_HANDLE,
        attributes: *const DAT_EP_ATTR, ep: *mut DAT_EP_HANDLE);
    object or DAT_INVALID_HANDLE_EP => ep_query_func:
    dat_ep_query(ep: DAT_EP_HANDLE, mask: DAT_EP_PARAM_MASK, parameters: *mut DAT_EP_PARAM);
    object or DAT_INVALID_HANDLE_EP => ep_modify_func:
    dat_ep_modify(ep: DAT_EP_HANDLE, mask: DAT_EP_PARAM_MASK, parameters: *const DAT_EP_PARAM);
    object or DAT_INVALID_HANDLE_EP => ep_connect_func:
    dat_ep_connect(ep: DAT_EP_HANDLE, address: DAT_IA_ADDRESS_PTR, qualifier: DAT_CONN_QUAL,
        timeout: DAT_TIMEOUT, private_data_size: DAT_COUNT, private_data: DAT_PVOID, qos: DAT_QOS,
        flags: DAT_CONNECT_FLAGS);
    object or DAT_INVALID_HANDLE_EP => ep_dup_connect_func:
    dat_ep_dup_connect(ep: DAT_EP_HANDLE, connected_ep: DAT_EP_HANDLE, timeout: DAT_TIMEOUT,
        private_data_size: DAT_COUNT, private_data: DAT_PVOID, qos: DAT_QOS);
    object or DAT_INVALID_HANDLE_EP => ep_disconnect_func:
    dat_ep_disconnect(ep: DAT_EP_HANDLE, flags: DAT_CLOSE_FLAGS);
    object or DAT_INVALID_HANDLE_EP => ep_post_send_func:
    dat_ep_post_send(ep: DAT_EP_HANDLE, segment_count: DAT_COUNT, segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE, flags: DAT_COMPLETION_FLAGS);
    object or DAT_INVALID_HANDLE_EP => ep_post_recv_func:
    dat_ep_post_recv(ep: DAT_EP_HANDLE, segment_count: DAT_COUNT, segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE, flags: DAT_COMPLETION_FLAGS);
    object or DAT_INVALID_HANDLE_EP => ep_post_rdma_read_func:
    dat_ep_post_rdma_read(ep: DAT_EP_HANDLE, segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET, cookie: DAT_DTO_COOKIE, remote: *const DAT_RMR_TRIPLET,
        flags: DAT_COMPLETION_FLAGS);
    object or DAT_INVALID_HANDLE_EP => ep_post_rdma_write_func:
    dat_ep_post_rdma_write(ep: DAT_EP_HANDLE, segment_count: DAT_COUNT,
        segments: *mut DAT_LMR_TRIPLET, cookie: DAT_DTO_COOKIE, remote: *const DAT_RMR_TRIPLET,
        flags: DAT_COMPLETION_FLAGS);
    object or DAT_INVALID_HANDLE_EP => ep_get_status_func:
    dat_ep_get_status(ep: DAT_EP_HANDLE, state: *mut DAT_EP_STATE, receives_idle: *mut DAT_BOOLEAN,
        requests_idle: *mut DAT_BOOLEAN);
    object or DAT_INVALID_HANDLE_EP => ep_recv_query_func:
    dat_ep_recv_query(ep: DAT_EP_HANDLE, allocated: *mut DAT_COUNT, span: *mut DAT_COUNT);
    object or DAT_INVALID_HANDLE_EP => ep_set_watermark_func:
    dat_ep_set_watermark(ep: DAT_EP_HANDLE, soft: DAT_COUNT, hard: DAT_COUNT);
    object or DAT_INVALID_HANDLE_EP => ep_reset_func:
    dat_ep_reset(ep: DAT_EP_HANDLE);
    object or DAT_INVALID_HANDLE_EP => ep_free_func:
    dat_ep_free(ep: DAT_EP_HANDLE);
    adapter or DAT_INVALID_HANDLE_IA => srq_create_func:
    dat_srq_create(ia: DAT_IA_HANDLE, pz: DAT_PZ_HANDLE, attributes: *mut DAT_SRQ_ATTR,
        srq: *mut DAT_SRQ_HANDLE);
    object or DAT_INVALID_HANDLE_SRQ => srq_query_func:
    dat_srq_query(srq: DAT_SRQ_HANDLE, mask: DAT_SRQ_PARAM_MASK, parameters: *mut DAT_SRQ_PARAM);
    object or DAT_INVALID_HANDLE_SRQ => srq_post_recv_func:
    dat_srq_post_recv(srq: DAT_SRQ_HANDLE, segment_count: DAT_COUNT, segments: *mut DAT_LMR_TRIPLET,
        cookie: DAT_DTO_COOKIE);
    object or DAT_INVALID_HANDLE_SRQ => srq_resize_func:
    dat_srq_resize(srq: DAT_SRQ_HANDLE, length: DAT_COUNT);
    object or DAT_INVALID_HANDLE_SRQ => srq_set_lw_func:
    dat_srq_set_lw(srq: DAT_SRQ_HANDLE, low_watermark: DAT_COUNT);
    object or DAT_INVALID_HANDLE_SRQ => srq_free_func:
    dat_srq_free(srq: DAT_SRQ_HANDLE);
}
