/* The counters of an IA, an EP and an EVD. */
#include "support.h"

CASE(an_ia_counts_objects_and_handshakes)
{
    struct pair pair = pair_connect(4);
    DAT_IA_HANDLE near = pair.near->adapter->ia, far = pair.far->adapter->ia;
    buffer_free(buffer_new(pair.near->adapter, 8));
    buffer_new(pair.near->adapter, 8);
    CHECK_EQUAL(counter(near, DCNT_IA_PZ_CREATE), 1);
    CHECK_EQUAL(counter(near, DCNT_IA_EP_CREATE), 1);
    CHECK_EQUAL(counter(near, DCNT_IA_LMR_CREATE), 2);
    CHECK_EQUAL(counter(near, DCNT_IA_LMR_FREE), 1);
    CHECK_EQUAL(counter(far, DCNT_IA_PSP_CREATE_ANY), 1);
    CHECK_EQUAL(counter(far, DCNT_IA_SP_CR), 1);
    CHECK_EQUAL(counter(far, DCNT_IA_SP_CR_ACCEPTED), 1);
    if (provided(DIRECT)) {
        CHECK_EQUAL(counter(near, DCNT_IA_CM_ACTIVE_EST), 1);
        CHECK_EQUAL(counter(far, DCNT_IA_CM_PASSIVE_EST), 1);
        CHECK(counter(near, DCNT_IA_CM_REQ_TX) >= 1);
    }
}

CASE(an_endpoint_counts_requests_and_bytes)
{
    struct pair pair = pair_connect(8);
    struct buffer *local = buffer_new(pair.near->adapter, 100), *target = buffer_new(pair.far->adapter, 100);
    for (uint64_t id = 0; id < 3; id++)
        OK(post_receive(pair.far, whole(target), id));
    OK(post_send(pair.near, segment(local, 0, 10), 0));
    OK(post_send(pair.near, segment(local, 0, 20), 1));
    OK(post_write(pair.near, segment(local, 0, 40), remote(target), 2));
    OK(post_write_immediate(pair.near, segment(local, 0, 50), remote(target), 0, 3));
    for (uint64_t id = 0; id < 3; id++)
        EXPECT_STATUS(pair.far->receives, id, DAT_DTO_SUCCESS);

    const DAT_UINT64 expected[2][DCNT_EP_ALL_COUNTERS + 1] = {
        {[DCNT_EP_CONNECT] = 1, [DCNT_EP_POST_SEND] = 2, [DCNT_EP_POST_SEND_DATA] = 30,
         [DCNT_EP_POST_WRITE] = 1, [DCNT_EP_POST_WRITE_DATA] = 40, [DCNT_EP_POST_WRITE_IMM] = 1,
         [DCNT_EP_POST_WRITE_IMM_DATA] = 50},
        {[DCNT_EP_POST_RECV] = 3, [DCNT_EP_POST_RECV_DATA] = 300, [DCNT_EP_RECV] = 2,
         [DCNT_EP_RECV_DATA] = 30, [DCNT_EP_RECV_RDMA_IMM] = 1, [DCNT_EP_RECV_RDMA_IMM_DATA] = 50},
    };
    for (int end = 0; end < 2; end++) {
        DAT_EP_HANDLE ep = end ? pair.far->ep : pair.near->ep;
        DAT_UINT64 all[DCNT_EP_ALL_COUNTERS + 1] = {0};
        OK(dat_ib_query_counters(ep, DCNT_EP_ALL_COUNTERS, all, true));
        for (int index = 0; index <= DCNT_EP_ALL_COUNTERS; index++) {
            trying("counter %d of end %d", index, end);
            CHECK_EQUAL(all[index], expected[end][index]);
            CHECK(index == DCNT_EP_ALL_COUNTERS || counter(ep, index) == 0);
        }
    }
}

CASE(an_evd_counts_its_calls)
{
    struct pair pair = pair_connect(4);
    DAT_EVD_HANDLE evd = pair.far->receives;
    CHECK_EMPTY(evd);
    CHECK_EMPTY(evd);
    CHECK_CARRIES(pair.near, pair.far);
    CHECK_EQUAL(counter(evd, DCNT_EVD_WAIT), 1);
    CHECK_EQUAL(counter(evd, DCNT_EVD_DEQUEUE), 2);
    CHECK_EQUAL(counter(evd, DCNT_EVD_DEQUEUE_NOT_FOUND), 2);
    CHECK_EQUAL(counter(evd, DCNT_EVD_DEQUEUE_FOUND), 0);
}

CASE_THAT_IS(NOISY, they_print_start_and_stop_and_check_their_index)
{
    struct adapter *adapter = adapter_open(near_name);
    OK(dat_ib_print_counters(adapter->ia, DCNT_IA_PZ_CREATE, true));
    CHECK(strstr(take_output(), "PZ_CREATE"));
    CHECK_EQUAL(counter(adapter->ia, DCNT_IA_PZ_CREATE), 0);
    /* The header's macros for these two name a type that it does not define. */
    for (int kind = DCNT_IA_CM; kind <= DCNT_IA_DIAG; kind++) {
        OK(dat_extension_op(adapter->ia, DAT_IB_START_COUNTERS_OP, kind));
        OK(dat_extension_op(adapter->ia, DAT_IB_STOP_COUNTERS_OP, kind));
    }
    DAT_UINT64 value;
    REFUSED(dat_ib_query_counters(adapter->ia, DCNT_IA_ALL_COUNTERS + 1, &value, 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ib_query_counters(adapter->ia, -1, &value, 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ib_query_counters(adapter->pz, 0, &value, 0), DAT_INVALID_HANDLE);
}

CASE_THAT_IS(ALONE | NOISY, a_variable_logs_the_traffic_with_each_peer_at_the_close)
{
    set_variable("DAPL_COUNTERS", "1");
    struct pair pair = pair_connect(4);
    struct buffer *near = buffer_new(pair.near->adapter, 100), *far = buffer_new(pair.far->adapter, 100);
    unsigned features = adapter_features(pair.near->adapter) & adapter_features(pair.far->adapter);
    bool is_shm = (features & SHM) && (features & DIRECT);
    OK(post_send(pair.near, segment(near, 0, 10), 0));
    for (int write = 0; write < 3; write++)
        OK(post_write(pair.near, whole(near), remote(far), 0));
    REFUSED(post_send(pair.near, whole(near), 0), DAT_INSUFFICIENT_RESOURCES);
    OK(post_receive(pair.far, whole(far), 0));
    WAIT_EVENT(pair.far->receives);
    for (int request = 0; request < 4; request++)
        WAIT_EVENT(pair.near->requests);
    CHECK_TEXT(take_output(), "");

    adapter_close(pair.near->adapter);
    const char *log = take_output();
    trying("%s", log);
    CHECK(strstr(log, " at its close: peers 1, waits for events "));
    CHECK(strstr(log, ": sends 1 (10 B), receives 0 (0 B), writes 3 (300 B), reads 0 (0 B), atomics 0, waits "));
    CHECK(strstr(log, is_shm ? "waits 1, retries 1, outstanding 0\n" : ", retries 1, outstanding 0\n"));
    char process[40];
    snprintf(process, sizeof process, " with process %d at ", getpid());
    CHECK(strstr(log, process) || !is_shm);
    adapter_close(pair.far->adapter);
    CHECK(strstr(take_output(), ": sends 0 (0 B), receives 1 (10 B), "));
}

CASE_THAT_IS(ALONE | NOISY, another_logs_it_while_a_send_hangs)
{
    set_variable("DAPL_COUNTERS_TIME", "30");
    struct pair pair = pair_connect(4);
    OK(post_send(pair.near, whole(buffer_new(pair.near->adapter, 8)), 0));
    AWAIT(strstr(take_output(), "outstanding 1\n"));
}
