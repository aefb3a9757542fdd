#define DAT_PROVIDER_INIT_FUNC_NAME dat_provider_init
#define DAT_PROVIDER_FINI_FUNC_NAME dat_provider_fini

#ifndef DAT_HANDLE_TO_PROVIDER
#define DAT_HANDLE_TO_PROVIDER(handle) (*(DAT_PROVIDER **)(handle))
#endif

/* Calls that go straight to the table. An IA's handle must be the provider's own pointer. */
#define DAT_IA_QUERY(ia, async_evd, ia_mask, ia_attributes, provider_mask, provider_attributes) \
  DAT_HANDLE_TO_PROVIDER(ia)->ia_query_func(ia, async_evd, ia_mask, ia_attributes, provider_mask, provider_attributes)
#define DAT_SET_CONSUMER_CONTEXT(handle, context) \
  DAT_HANDLE_TO_PROVIDER(handle)->set_consumer_context_func(handle, context)
#define DAT_GET_CONSUMER_CONTEXT(handle, context) \
  DAT_HANDLE_TO_PROVIDER(handle)->get_consumer_context_func(handle, context)
#define DAT_GET_HANDLE_TYPE(handle, kind) \
  DAT_HANDLE_TO_PROVIDER(handle)->get_handle_type_func(handle, kind)
#define DAT_PZ_CREATE(ia, pz) \
  DAT_HANDLE_TO_PROVIDER(ia)->pz_create_func(ia, pz)
#define DAT_PZ_QUERY(pz, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(pz)->pz_query_func(pz, mask, parameters)
#define DAT_PZ_FREE(pz) \
  DAT_HANDLE_TO_PROVIDER(pz)->pz_free_func(pz)
#define DAT_LMR_CREATE(ia, memory_type, region, length, pz, privileges, address_type, lmr, lmr_context, rmr_context, registered_length, registered_address) \
  DAT_HANDLE_TO_PROVIDER(ia)->lmr_create_func(ia, memory_type, region, length, pz, privileges, address_type, lmr, lmr_context, rmr_context, registered_length, registered_address)
#define DAT_LMR_QUERY(lmr, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(lmr)->lmr_query_func(lmr, mask, parameters)
#define DAT_LMR_FREE(lmr) \
  DAT_HANDLE_TO_PROVIDER(lmr)->lmr_free_func(lmr)
#define DAT_LMR_SYNC_RDMA_READ(ia, segments, segment_count) \
  DAT_HANDLE_TO_PROVIDER(ia)->lmr_sync_rdma_read_func(ia, segments, segment_count)
#define DAT_LMR_SYNC_RDMA_WRITE(ia, segments, segment_count) \
  DAT_HANDLE_TO_PROVIDER(ia)->lmr_sync_rdma_write_func(ia, segments, segment_count)
#define DAT_RMR_CREATE(pz, rmr) \
  DAT_HANDLE_TO_PROVIDER(pz)->rmr_create_func(pz, rmr)
#define DAT_RMR_CREATE_FOR_EP(pz, rmr) \
  DAT_HANDLE_TO_PROVIDER(pz)->rmr_create_for_ep_func(pz, rmr)
#define DAT_RMR_QUERY(rmr, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(rmr)->rmr_query_func(rmr, mask, parameters)
#define DAT_RMR_BIND(rmr, lmr, segment, privileges, address_type, ep, cookie, flags, rmr_context) \
  DAT_HANDLE_TO_PROVIDER(rmr)->rmr_bind_func(rmr, lmr, segment, privileges, address_type, ep, cookie, flags, rmr_context)
#define DAT_RMR_FREE(rmr) \
  DAT_HANDLE_TO_PROVIDER(rmr)->rmr_free_func(rmr)
#define DAT_CNO_CREATE(ia, agent, cno) \
  DAT_HANDLE_TO_PROVIDER(ia)->cno_create_func(ia, agent, cno)
#define DAT_CNO_FD_CREATE(ia, descriptor, cno) \
  DAT_HANDLE_TO_PROVIDER(ia)->cno_fd_create_func(ia, descriptor, cno)
#define DAT_CNO_MODIFY_AGENT(cno, agent) \
  DAT_HANDLE_TO_PROVIDER(cno)->cno_modify_agent_func(cno, agent)
#define DAT_CNO_QUERY(cno, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(cno)->cno_query_func(cno, mask, parameters)
#define DAT_CNO_WAIT(cno, timeout, evd) \
  DAT_HANDLE_TO_PROVIDER(cno)->cno_wait_func(cno, timeout, evd)
#define DAT_CNO_TRIGGER(cno, evd) \
  DAT_HANDLE_TO_PROVIDER(cno)->cno_trigger_func(cno, evd)
#define DAT_CNO_FREE(cno) \
  DAT_HANDLE_TO_PROVIDER(cno)->cno_free_func(cno)
#define DAT_EVD_CREATE(ia, length, cno, flags, evd) \
  DAT_HANDLE_TO_PROVIDER(ia)->evd_create_func(ia, length, cno, flags, evd)
#define DAT_EVD_QUERY(evd, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(evd)->evd_query_func(evd, mask, parameters)
#define DAT_EVD_MODIFY_CNO(evd, cno) \
  DAT_HANDLE_TO_PROVIDER(evd)->evd_modify_cno_func(evd, cno)
#define DAT_EVD_ENABLE(evd) \
  DAT_HANDLE_TO_PROVIDER(evd)->evd_enable_func(evd)
#define DAT_EVD_DISABLE(evd) \
  DAT_HANDLE_TO_PROVIDER(evd)->evd_disable_func(evd)
#define DAT_EVD_SET_UNWAITABLE(evd) \
  DAT_HANDLE_TO_PROVIDER(evd)->evd_set_unwaitable_func(evd)
#define DAT_EVD_CLEAR_UNWAITABLE(evd) \
  DAT_HANDLE_TO_PROVIDER(evd)->evd_clear_unwaitable_func(evd)
#define DAT_EVD_WAIT(evd, timeout, threshold, event, more) \
  DAT_HANDLE_TO_PROVIDER(evd)->evd_wait_func(evd, timeout, threshold, event, more)
#define DAT_EVD_DEQUEUE(evd, event) \
  DAT_HANDLE_TO_PROVIDER(evd)->evd_dequeue_func(evd, event)
#define DAT_EVD_RESIZE(evd, length) \
  DAT_HANDLE_TO_PROVIDER(evd)->evd_resize_func(evd, length)
#define DAT_EVD_POST_SE(evd, event) \
  DAT_HANDLE_TO_PROVIDER(evd)->evd_post_se_func(evd, event)
#define DAT_EVD_FREE(evd) \
  DAT_HANDLE_TO_PROVIDER(evd)->evd_free_func(evd)
#define DAT_PSP_CREATE(ia, qualifier, evd, flags, psp) \
  DAT_HANDLE_TO_PROVIDER(ia)->psp_create_func(ia, qualifier, evd, flags, psp)
#define DAT_PSP_CREATE_ANY(ia, qualifier, evd, flags, psp) \
  DAT_HANDLE_TO_PROVIDER(ia)->psp_create_any_func(ia, qualifier, evd, flags, psp)
#define DAT_PSP_QUERY(psp, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(psp)->psp_query_func(psp, mask, parameters)
#define DAT_PSP_FREE(psp) \
  DAT_HANDLE_TO_PROVIDER(psp)->psp_free_func(psp)
#define DAT_RSP_CREATE(ia, qualifier, ep, evd, rsp) \
  DAT_HANDLE_TO_PROVIDER(ia)->rsp_create_func(ia, qualifier, ep, evd, rsp)
#define DAT_RSP_QUERY(rsp, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(rsp)->rsp_query_func(rsp, mask, parameters)
#define DAT_RSP_FREE(rsp) \
  DAT_HANDLE_TO_PROVIDER(rsp)->rsp_free_func(rsp)
#define DAT_CSP_CREATE(ia, comm, address, evd, csp) \
  DAT_HANDLE_TO_PROVIDER(ia)->csp_create_func(ia, comm, address, evd, csp)
#define DAT_CSP_QUERY(csp, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(csp)->csp_query_func(csp, mask, parameters)
#define DAT_CSP_FREE(csp) \
  DAT_HANDLE_TO_PROVIDER(csp)->csp_free_func(csp)
#define DAT_CR_QUERY(cr, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(cr)->cr_query_func(cr, mask, parameters)
#define DAT_CR_ACCEPT(cr, ep, private_data_size, private_data) \
  DAT_HANDLE_TO_PROVIDER(cr)->cr_accept_func(cr, ep, private_data_size, private_data)
#define DAT_CR_REJECT(cr, private_data_size, private_data) \
  DAT_HANDLE_TO_PROVIDER(cr)->cr_reject_func(cr, private_data_size, private_data)
#define DAT_CR_HANDOFF(cr, qualifier) \
  DAT_HANDLE_TO_PROVIDER(cr)->cr_handoff_func(cr, qualifier)
#define DAT_EP_CREATE(ia, pz, receive_evd, request_evd, connect_evd, attributes, ep) \
  DAT_HANDLE_TO_PROVIDER(ia)->ep_create_func(ia, pz, receive_evd, request_evd, connect_evd, attributes, ep)
#define DAT_EP_CREATE_WITH_SRQ(ia, pz, receive_evd, request_evd, connect_evd, srq, attributes, ep) \
  DAT_HANDLE_TO_PROVIDER(ia)->ep_create_with_srq_func(ia, pz, receive_evd, request_evd, connect_evd, srq, attributes, ep)
#define DAT_EP_QUERY(ep, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_query_func(ep, mask, parameters)
#define DAT_EP_MODIFY(ep, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_modify_func(ep, mask, parameters)
#define DAT_EP_CONNECT(ep, address, qualifier, timeout, private_data_size, private_data, qos, flags) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_connect_func(ep, address, qualifier, timeout, private_data_size, private_data, qos, flags)
#define DAT_EP_DUP_CONNECT(ep, connected_ep, timeout, private_data_size, private_data, qos) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_dup_connect_func(ep, connected_ep, timeout, private_data_size, private_data, qos)
#define DAT_EP_COMMON_CONNECT(ep, address, timeout, private_data_size, private_data) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_common_connect_func(ep, address, timeout, private_data_size, private_data)
#define DAT_EP_DISCONNECT(ep, flags) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_disconnect_func(ep, flags)
#define DAT_EP_POST_SEND(ep, segment_count, segments, cookie, flags) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_post_send_func(ep, segment_count, segments, cookie, flags)
#define DAT_EP_POST_SEND_WITH_INVALIDATE(ep, segment_count, segments, cookie, flags, invalidates, rmr_context) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_post_send_with_invalidate_func(ep, segment_count, segments, cookie, flags, invalidates, rmr_context)
#define DAT_EP_POST_RECV(ep, segment_count, segments, cookie, flags) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_post_recv_func(ep, segment_count, segments, cookie, flags)
#define DAT_EP_POST_RDMA_READ(ep, segment_count, segments, cookie, remote, flags) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_post_rdma_read_func(ep, segment_count, segments, cookie, remote, flags)
#define DAT_EP_POST_RDMA_READ_TO_RMR(ep, local, cookie, remote, flags) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_post_rdma_read_to_rmr_func(ep, local, cookie, remote, flags)
#define DAT_EP_POST_RDMA_WRITE(ep, segment_count, segments, cookie, remote, flags) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_post_rdma_write_func(ep, segment_count, segments, cookie, remote, flags)
#define DAT_EP_GET_STATUS(ep, state, receives_idle, requests_idle) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_get_status_func(ep, state, receives_idle, requests_idle)
#define DAT_EP_RECV_QUERY(ep, allocated, span) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_recv_query_func(ep, allocated, span)
#define DAT_EP_SET_WATERMARK(ep, soft, hard) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_set_watermark_func(ep, soft, hard)
#define DAT_EP_RESET(ep) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_reset_func(ep)
#define DAT_EP_FREE(ep) \
  DAT_HANDLE_TO_PROVIDER(ep)->ep_free_func(ep)
#define DAT_SRQ_CREATE(ia, pz, attributes, srq) \
  DAT_HANDLE_TO_PROVIDER(ia)->srq_create_func(ia, pz, attributes, srq)
#define DAT_SRQ_QUERY(srq, mask, parameters) \
  DAT_HANDLE_TO_PROVIDER(srq)->srq_query_func(srq, mask, parameters)
#define DAT_SRQ_POST_RECV(srq, segment_count, segments, cookie) \
  DAT_HANDLE_TO_PROVIDER(srq)->srq_post_recv_func(srq, segment_count, segments, cookie)
#define DAT_SRQ_RESIZE(srq, length) \
  DAT_HANDLE_TO_PROVIDER(srq)->srq_resize_func(srq, length)
#define DAT_SRQ_SET_LW(srq, low_watermark) \
  DAT_HANDLE_TO_PROVIDER(srq)->srq_set_lw_func(srq, low_watermark)
#define DAT_SRQ_FREE(srq) \
  DAT_HANDLE_TO_PROVIDER(srq)->srq_free_func(srq)
#define DAT_IA_HA_RELATED(ia, name, is_related) \
  DAT_HANDLE_TO_PROVIDER(ia)->ia_ha_related_func(ia, name, is_related)
#define DAT_HANDLE_EXTENDEDOP(handle, operation, arguments) \
  DAT_HANDLE_TO_PROVIDER(handle)->handle_extendedop_func(handle, operation, arguments)
