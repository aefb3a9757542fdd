/* Consumer notification objects. */
#include "support.h"

static DAT_CNO_HANDLE cno_new(struct adapter *adapter)
{
    DAT_CNO_HANDLE cno;
    OK(dat_cno_create(adapter->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    return cno;
}

static DAT_EVD_HANDLE attached_evd(struct adapter *adapter, DAT_CNO_HANDLE cno)
{
    DAT_EVD_HANDLE evd;
    OK(dat_evd_create(adapter->ia, 8, cno, DAT_EVD_SOFTWARE_FLAG, &evd));
    CHECK_EQUAL(evd_parameters(evd).cno_handle, cno);
    return evd;
}

static void *triggered_by(void *cno)
{
    DAT_EVD_HANDLE evd;
    OK(dat_cno_wait(cno, PATIENCE_US, &evd));
    return evd;
}

static bool stays_clear(DAT_CNO_HANDLE cno)
{
    DAT_EVD_HANDLE evd = cno;
    return dat_cno_wait(cno, 5000, &evd) == DAT_QUEUE_EMPTY && !evd;
}

CASE(it_is_one_latch)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_CNO_HANDLE cno = cno_new(adapter);
    DAT_EVD_HANDLE first = attached_evd(adapter, cno), second = attached_evd(adapter, cno);
    CHECK(stays_clear(cno));
    OK(post_software_event(first, 1));
    OK(post_software_event(first, 2));
    CHECK_EQUAL(triggered_by(cno), first);
    CHECK(stays_clear(cno));
    OK(post_software_event(second, 3));
    CHECK_EQUAL(triggered_by(cno), second);
    EXPECT_SOFTWARE_EVENT(first, 1);
}

CASE(a_disabled_or_detached_evd_does_not_trigger)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_CNO_HANDLE cno = cno_new(adapter), other = cno_new(adapter);
    DAT_EVD_HANDLE evd = attached_evd(adapter, cno);
    attached_evd(adapter, cno);
    OK(dat_evd_disable(evd));
    OK(post_software_event(evd, 1));
    CHECK(stays_clear(cno));
    EXPECT_SOFTWARE_EVENT(evd, 1);
    OK(dat_evd_enable(evd));
    OK(dat_evd_modify_cno(evd, other));
    OK(post_software_event(evd, 2));
    CHECK(stays_clear(cno));
    CHECK_EQUAL(triggered_by(other), evd);
    OK(dat_evd_modify_cno(evd, DAT_HANDLE_NULL));
    OK(dat_cno_free(other));
}

CASE(every_completion_after_a_drain_triggers)
{
    struct pair pair = pair_connect(8);
    DAT_CNO_HANDLE cno = cno_new(pair.far->adapter);
    OK(dat_evd_modify_cno(pair.far->receives, cno));
    for (uint64_t id = 0; id < scaled(500); id++) {
        OK(dat_ep_post_recv(pair.far->ep, 0, NULL, cookie(id), 0));
        OK(dat_ep_post_send(pair.near->ep, 0, NULL, cookie(id), 0));
        DAT_EVENT event;
        do
            CHECK_EQUAL(triggered_by(cno), pair.far->receives);
        while (!try_event(pair.far->receives, &event));
        CHECK_TRANSFER(event, id, 0);
        /* Not every consumer dequeues until it finds the EVD empty. */
        if (id % 2)
            CHECK_EMPTY(pair.far->receives);
        EXPECT_TRANSFER(pair.near->requests, id, 0);
    }
}

CASE(completions_that_a_wait_leaves_behind_trigger)
{
    struct pair pair = pair_connect(8);
    DAT_CNO_HANDLE cno = cno_new(pair.near->adapter);
    OK(dat_evd_modify_cno(pair.near->requests, cno));
    for (size_t round = 0; round < scaled(100); round++) {
        for (uint64_t id = 0; id < 2; id++)
            OK(dat_ep_post_rdma_write(pair.near->ep, 0, NULL, cookie(id), NULL, 0));
        /* It times out, so it has taken nothing and was never a waiter. */
        DAT_EVENT event;
        DAT_COUNT more;
        REFUSED(dat_evd_wait(pair.near->requests, 0, 3, &event, &more), DAT_TIMEOUT_EXPIRED);
        CHECK_EQUAL(triggered_by(cno), pair.near->requests);
        EXPECT_TRANSFER(pair.near->requests, 0, 0);
        EXPECT_TRANSFER(pair.near->requests, 1, 0);
        stays_clear(cno);
    }
}

CASE(connection_events_trigger)
{
    struct pair pair = pair_connect(4);
    DAT_CNO_HANDLE cno = cno_new(pair.far->adapter);
    OK(dat_evd_modify_cno(pair.far->connections, cno));
    OK(dat_ep_disconnect(pair.near->ep, DAT_CLOSE_ABRUPT_FLAG));
    CHECK_EQUAL(triggered_by(cno), pair.far->connections);
}

/* It calls back into the provider, which must therefore hold no lock of the EVD. */
static void take_event(void *calls, DAT_EVD_HANDLE evd)
{
    DAT_EVENT event;
    OK(dat_evd_dequeue(evd, &event));
    __atomic_add_fetch((int *)calls, 1, __ATOMIC_RELEASE);
}

CASE(the_agent_is_called_once_and_may_use_the_evd)
{
    struct pair pair = pair_connect(4);
    struct adapter *adapter = pair.far->adapter;
    int calls = 0;
    DAT_OS_WAIT_PROXY_AGENT agent = {&calls, take_event};
    DAT_CNO_HANDLE cno;
    OK(dat_cno_create(adapter->ia, agent, &cno));
    DAT_CNO_PARAM parameters;
    OK(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &parameters));
    CHECK(parameters.proxy_type == DAT_PROXY_TYPE_AGENT && parameters.proxy.agent.instance_data == &calls);

    DAT_EVD_HANDLE evd = attached_evd(adapter, cno);
    OK(post_software_event(evd, 1));
    AWAIT(__atomic_load_n(&calls, __ATOMIC_ACQUIRE) == 1);
    stays_clear(cno);
    OK(post_software_event(evd, 2));
    CHECK_EQUAL(triggered_by(cno), evd);
    EXPECT_SOFTWARE_EVENT(evd, 2);

    OK(dat_cno_modify_agent(cno, agent));
    OK(dat_evd_modify_cno(pair.far->receives, cno));
    OK(dat_ep_post_recv(pair.far->ep, 0, NULL, cookie(1), 0));
    OK(dat_ep_post_send(pair.near->ep, 0, NULL, cookie(1), 0));
    AWAIT(__atomic_load_n(&calls, __ATOMIC_ACQUIRE) == 2);
}

static void *wait_to_be_woken(void *cno)
{
    DAT_EVD_HANDLE evd = cno;
    CHECK(DAT_GET_TYPE(dat_cno_wait(cno, PATIENCE_US, &evd)) != DAT_QUEUE_EMPTY);
    return evd;
}

CASE_THAT_IS(NOISY, freeing_the_last_evd_wakes_the_waiter)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_CNO_HANDLE cno = cno_new(adapter);
    DAT_EVD_HANDLE evd = attached_evd(adapter, cno);
    REFUSED_AS(dat_cno_free(cno), DAT_INVALID_STATE, DAT_INVALID_STATE_CNO_IN_USE);
    pthread_t thread = thread_start(wait_to_be_woken, cno);
    /* Nothing shows when the thread has begun to wait, so the last EVD goes again and again. */
    void *woken_by;
    for (; OK(dat_evd_free(evd)), sleep_us(2000), pthread_tryjoin_np(thread, &woken_by) != 0;)
        evd = attached_evd(adapter, cno);
    CHECK_EQUAL(woken_by, DAT_HANDLE_NULL);
    OK(dat_cno_free(cno));
}
