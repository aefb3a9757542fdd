/* Transfers. Each completes as DAT_IB_DTO_EVENT. */
#define dat_ib_post_fetch_and_add(ep, add, result, cookie, remote, flags) \
  dat_extension_op((DAT_EP_HANDLE)(ep), DAT_IB_FETCH_AND_ADD_OP, (DAT_UINT64)(add), \
    (DAT_LMR_TRIPLET *)(result), (cookie), (DAT_RMR_TRIPLET *)(remote), \
    (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_post_cmp_and_swap(ep, compare, swap, result, cookie, remote, flags) \
  dat_extension_op((DAT_EP_HANDLE)(ep), DAT_IB_CMP_AND_SWAP_OP, (DAT_UINT64)(compare), \
    (DAT_UINT64)(swap), (DAT_LMR_TRIPLET *)(result), (cookie), (DAT_RMR_TRIPLET *)(remote), \
    (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_post_rdma_write_immed(ep, segment_count, segments, cookie, remote, immediate, \
    flags) \
  dat_extension_op((DAT_EP_HANDLE)(ep), DAT_IB_RDMA_WRITE_IMMED_OP, (DAT_COUNT)(segment_count), \
    (DAT_LMR_TRIPLET *)(segments), (cookie), (DAT_RMR_TRIPLET *)(remote), \
    (DAT_UINT32)(immediate), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_post_send_ud(ep, segment_count, segments, address, cookie, flags) \
  dat_extension_op((DAT_EP_HANDLE)(ep), DAT_IB_UD_SEND_OP, (DAT_COUNT)(segment_count), \
    (DAT_LMR_TRIPLET *)(segments), (DAT_IB_ADDR_HANDLE *)(address), (cookie), \
    (DAT_COMPLETION_FLAGS)(flags))

/* These free what a datagram endpoint's connection event has brought. */
#define dat_ib_ud_cm_free(ep, context) \
  dat_extension_op((DAT_EP_HANDLE)(ep), DAT_IB_UD_CM_FREE_OP, (DAT_CONTEXT)(context))
#define dat_ib_ud_ah_free(ep, address) \
  dat_extension_op((DAT_EP_HANDLE)(ep), DAT_IB_UD_AH_FREE_OP, (DAT_IB_ADDR_HANDLE *)(address))

/* The counters of an IA, an EP or an EVD. */
#define dat_ib_query_counters(handle, counter, values, reset) \
  dat_extension_op((DAT_HANDLE)(handle), DAT_IB_QUERY_COUNTERS_OP, (int)(counter), \
    (DAT_UINT64 *)(values), (int)(reset))
#define dat_ib_print_counters(handle, counter, reset) \
  dat_extension_op((DAT_HANDLE)(handle), DAT_IB_PRINT_COUNTERS_OP, (int)(counter), (int)(reset))
#define dat_ib_start_counter(handle, kind) \
  dat_extension_op((DAT_HANDLE)(handle), DAT_IB_START_COUNTERS_OP, (DAT_IA_COUNTER_TYPE)(kind))
#define dat_ib_stop_counter(handle, kind) \
  dat_extension_op((DAT_HANDLE)(handle), DAT_IB_STOP_COUNTERS_OP, (DAT_IA_COUNTER_TYPE)(kind))

/* An adapter's attributes, without the cost of opening it. The handle is good only for closing. */
#define dat_ib_open_query(name, opened, ia_mask, ia_attributes, provider_mask, \
    provider_attributes) \
  dat_extension_op((DAT_HANDLE)NULL, DAT_IB_OPEN_QUERY_OP, (const DAT_NAME_PTR)(name), \
    (DAT_HANDLE *)(opened), (DAT_IA_ATTR_MASK)(ia_mask), (DAT_IA_ATTR *)(ia_attributes), \
    (DAT_PROVIDER_ATTR_MASK)(provider_mask), (DAT_PROVIDER_ATTR *)(provider_attributes))
#define dat_ib_close_query(handle) \
  dat_extension_op((DAT_HANDLE)(handle), DAT_IB_CLOSE_QUERY_OP)

/* Groups. A new group's handle arrives in an event on `evd`, as do its later results. */
#define dat_ib_collective_create_member(ia, progress, new_member, member_size) \
  dat_extension_op((DAT_IA_HANDLE)(ia), DAT_IB_COLLECTIVE_CREATE_MEMBER_OP, (void *)(progress), \
    (DAT_IB_COLLECTIVE_MEMBER *)(new_member), (DAT_UINT32 *)(member_size))
#define dat_ib_collective_free_member(ia, member) \
  dat_extension_op((DAT_IA_HANDLE)(ia), DAT_IB_COLLECTIVE_FREE_MEMBER_OP, \
    (DAT_IB_COLLECTIVE_MEMBER)(member))
#define dat_ib_collective_create_group(members, count, rank, id, layout, evd, pz, context) \
  dat_extension_op((DAT_EVD_HANDLE)(evd), DAT_IB_COLLECTIVE_CREATE_GROUP_OP, \
    (DAT_IB_COLLECTIVE_MEMBER *)(members), (DAT_COUNT)(count), (DAT_IB_COLLECTIVE_RANK)(rank), \
    (DAT_IB_COLLECTIVE_ID)(id), (DAT_IB_COLLECTIVE_GROUP *)(layout), (DAT_PZ_HANDLE)(pz), \
    (DAT_CONTEXT)(context))
#define dat_ib_collective_free_group(group) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_FREE_GROUP_OP)
#define dat_ib_collective_set_clock(group, ticks, context) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_SET_CLOCK_OP, \
    (DAT_UINT64)(ticks), (DAT_CONTEXT)(context))
#define dat_ib_collective_read_clock(group, reading) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_READ_CLOCK_OP, \
    (DAT_UINT64 *)(reading))

/* Operations that every member of a group calls. Sizes are in bytes. */
#define dat_ib_collective_barrier(group, context, flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_BARRIER_OP, \
    (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_broadcast(group, buffer, size, root, context, flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_BROADCAST_OP, \
    (DAT_PVOID)(buffer), (DAT_COUNT)(size), (DAT_IB_COLLECTIVE_RANK)(root), \
    (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_scatter(group, source, source_size, target, target_size, root, \
    context, flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_SCATTER_OP, \
    (DAT_PVOID)(source), (DAT_COUNT)(source_size), (DAT_PVOID)(target), \
    (DAT_COUNT)(target_size), (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), \
    (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_scatterv(group, source, source_sizes, source_offsets, target, \
    target_size, root, context, flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_SCATTERV_OP, \
    (DAT_PVOID)(source), (DAT_COUNT *)(source_sizes), (DAT_COUNT *)(source_offsets), \
    (DAT_PVOID)(target), (DAT_COUNT)(target_size), (DAT_IB_COLLECTIVE_RANK)(root), \
    (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_gather(group, source, source_size, target, target_size, root, context, \
    flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_GATHER_OP, \
    (DAT_PVOID)(source), (DAT_COUNT)(source_size), (DAT_PVOID)(target), \
    (DAT_COUNT)(target_size), (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), \
    (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_gatherv(group, source, source_size, target, target_sizes, \
    target_offsets, root, context, flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_GATHERV_OP, \
    (DAT_PVOID)(source), (DAT_COUNT)(source_size), (DAT_PVOID)(target), \
    (DAT_COUNT *)(target_sizes), (DAT_COUNT *)(target_offsets), (DAT_IB_COLLECTIVE_RANK)(root), \
    (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_allgather(group, source, source_size, target, target_size, context, \
    flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_ALLGATHER_OP, \
    (DAT_PVOID)(source), (DAT_COUNT)(source_size), (DAT_PVOID)(target), \
    (DAT_COUNT)(target_size), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_allgatherv(group, source, source_size, target, target_sizes, \
    target_offsets, context, flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_ALLGATHERV_OP, \
    (DAT_PVOID)(source), (DAT_COUNT)(source_size), (DAT_PVOID)(target), \
    (DAT_COUNT *)(target_sizes), (DAT_COUNT *)(target_offsets), (DAT_CONTEXT)(context), \
    (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_alltoall(group, source, source_size, target, target_size, context, \
    flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_ALLTOALL_OP, \
    (DAT_PVOID)(source), (DAT_COUNT)(source_size), (DAT_PVOID)(target), \
    (DAT_COUNT)(target_size), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_alltoallv(group, source, source_sizes, source_offsets, target, \
    target_sizes, target_offsets, context, flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_ALLTOALLV_OP, \
    (DAT_PVOID)(source), (DAT_COUNT *)(source_sizes), (DAT_COUNT *)(source_offsets), \
    (DAT_PVOID)(target), (DAT_COUNT *)(target_sizes), (DAT_COUNT *)(target_offsets), \
    (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_reduce(group, source, source_size, target, target_size, operation, \
    type, root, context, flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_REDUCE_OP, \
    (DAT_PVOID)(source), (DAT_COUNT)(source_size), (DAT_PVOID)(target), \
    (DAT_COUNT)(target_size), (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(operation), \
    (DAT_IB_COLLECTIVE_DATA_TYPE)(type), (DAT_IB_COLLECTIVE_RANK)(root), (DAT_CONTEXT)(context), \
    (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_allreduce(group, source, source_size, target, target_size, operation, \
    type, context, flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_ALLREDUCE_OP, \
    (DAT_PVOID)(source), (DAT_COUNT)(source_size), (DAT_PVOID)(target), \
    (DAT_COUNT)(target_size), (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(operation), \
    (DAT_IB_COLLECTIVE_DATA_TYPE)(type), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_reduce_scatter(group, source, source_size, target, target_sizes, \
    operation, type, context, flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_REDUCE_SCATTER_OP, \
    (DAT_PVOID)(source), (DAT_COUNT)(source_size), (DAT_PVOID)(target), \
    (DAT_COUNT *)(target_sizes), (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(operation), \
    (DAT_IB_COLLECTIVE_DATA_TYPE)(type), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))
#define dat_ib_collective_scan(group, source, source_size, target, target_size, operation, type, \
    context, flags) \
  dat_extension_op((DAT_IB_COLLECTIVE_HANDLE)(group), DAT_IB_COLLECTIVE_SCAN_OP, \
    (DAT_PVOID)(source), (DAT_COUNT)(source_size), (DAT_PVOID)(target), \
    (DAT_COUNT)(target_size), (DAT_IB_COLLECTIVE_REDUCE_DATA_OP)(operation), \
    (DAT_IB_COLLECTIVE_DATA_TYPE)(type), (DAT_CONTEXT)(context), (DAT_COMPLETION_FLAGS)(flags))

#define dat_ib_post_recv_ud dat_ep_post_recv
#define dat_query_counters dat_ib_query_counters
#define dat_print_counters dat_ib_print_counters

/* The name of a code's type, which may be the extension's own. */
static __inline__ DAT_RETURN dat_strerror_extension(DAT_IB_RETURN code, const char **name) {
  const char *subtype;
  if (DAT_GET_TYPE(code) != (DAT_UINT32)DAT_IB_ERR)
    return dat_strerror(code, name, &subtype);
  *name = "DAT_IB_ERR";
  return DAT_SUCCESS;
}

/* The name of an extension event's status. Success is a blank. */
static __inline__ DAT_RETURN dat_strerror_ext_status(DAT_IB_STATUS status, const char **name) {
  static const char *const names[] = {" ", "DAT_IB_OP_ERR", "DAT_IB_COLL_COMP_ERR"};
  const int is_known = (DAT_UINT32)status <= (DAT_UINT32)DAT_IB_COLL_COMP_ERR;
  *name = is_known ? names[status] : "not a DAT_IB_STATUS";
  return is_known ? DAT_SUCCESS : DAT_INVALID_PARAMETER;
}
