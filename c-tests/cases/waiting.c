/* A thread that is blocked in a wait, and all that can end it. */
#include "support.h"

struct waiter {
    pthread_t thread;
    DAT_EVD_HANDLE evd;
    DAT_TIMEOUT timeout;
    DAT_COUNT threshold;
    DAT_RETURN result;
    DAT_EVENT event;
    bool returned;
};

/* A wait on completions sleeps in another way than a wait on other events. */
static const DAT_EVD_FLAGS KINDS[] = {DAT_EVD_SOFTWARE_FLAG | DAT_EVD_CR_FLAG,
                                      DAT_EVD_SOFTWARE_FLAG | DAT_EVD_DTO_FLAG};
#define FOR_EACH_KIND(evd, adapter) \
    for (size_t kind = 0; kind < COUNT(KINDS) && (evd = evd_new(adapter, 8, KINDS[kind])); kind++)

static void *wait_once(void *argument)
{
    struct waiter *waiter = argument;
    DAT_COUNT more;
    waiter->result =
        dat_evd_wait(waiter->evd, waiter->timeout, waiter->threshold, &waiter->event, &more);
    __atomic_store_n(&waiter->returned, true, __ATOMIC_RELEASE);
    return NULL;
}

static bool has_returned(struct waiter *waiter)
{
    return __atomic_load_n(&waiter->returned, __ATOMIC_ACQUIRE);
}

/* Returns when the thread has had time to fall asleep. The EVD must be empty. */
static void start_waiting(struct waiter *waiter, DAT_EVD_HANDLE evd, DAT_COUNT threshold)
{
    *waiter = (struct waiter){.evd = evd, .timeout = DAT_TIMEOUT_INFINITE, .threshold = threshold};
    waiter->thread = thread_start(wait_once, waiter);
    DAT_EVENT event;
    AWAIT(DAT_GET_TYPE(dat_evd_dequeue(evd, &event)) == DAT_INVALID_STATE);
    sleep_us(5000);
    CHECK(!has_returned(waiter));
}

static DAT_RETURN finish_waiting(struct waiter *waiter)
{
    AWAIT(has_returned(waiter));
    thread_finish(waiter->thread);
    return waiter->result;
}

CASE_THAT_IS(NOISY, a_waiter_has_the_evd_to_itself)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_EVD_HANDLE evd;
    FOR_EACH_KIND(evd, adapter) {
        struct waiter waiter;
        start_waiting(&waiter, evd, 1);
        DAT_EVENT event;
        DAT_COUNT more;
        REFUSED(dat_evd_wait(evd, 0, 1, &event, &more), DAT_INVALID_STATE);
        REFUSED(dat_evd_resize(evd, 64), DAT_INVALID_STATE);
        OK(post_software_event(evd, 7));
        OK(finish_waiting(&waiter));
        CHECK_EQUAL(waiter.event.event_data.software_event_data.pointer, 7);
    }
}

CASE_THAT_IS(NOISY, set_unwaitable_ends_a_wait)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_EVD_HANDLE evd;
    FOR_EACH_KIND(evd, adapter) {
        struct waiter waiter;
        start_waiting(&waiter, evd, 1);
        OK(dat_evd_set_unwaitable(evd));
        REFUSED(finish_waiting(&waiter), DAT_INVALID_STATE);
    }
}

CASE_THAT_IS(NOISY, closing_the_ia_ends_a_wait)
{
    for (size_t kind = 0; kind < COUNT(KINDS); kind++) {
        struct adapter *adapter = adapter_open(near_name);
        struct waiter waiter;
        start_waiting(&waiter, evd_new(adapter, 8, KINDS[kind]), 1);
        adapter_close(adapter);
        CHECK(finish_waiting(&waiter) != DAT_SUCCESS);
    }
}

CASE_THAT_IS(NOISY, a_waiter_sleeps_until_its_threshold)
{
    struct pair pair = pair_connect(8);
    struct waiter waiter;
    start_waiting(&waiter, pair.far->receives, 3);
    for (uint64_t id = 0; id < 3; id++) {
        sleep_us(10000);
        CHECK(!has_returned(&waiter));
        OK(dat_ep_post_recv(pair.far->ep, 0, NULL, cookie(id), 0));
        OK(dat_ep_post_send(pair.near->ep, 0, NULL, cookie(id), 0));
    }
    OK(finish_waiting(&waiter));
    CHECK_TRANSFER(waiter.event, 0, 0);
}

CASE_THAT_IS(NOISY, a_flush_by_another_thread_ends_a_wait)
{
    struct pair pair = pair_connect(8);
    struct waiter near, far;
    OK(dat_ep_post_recv(pair.near->ep, 0, NULL, cookie(1), 0));
    OK(dat_ep_post_recv(pair.far->ep, 0, NULL, cookie(2), 0));
    start_waiting(&near, pair.near->receives, 1);
    start_waiting(&far, pair.far->receives, 1);
    disconnect_endpoints(pair.near, pair.far);
    OK(finish_waiting(&near));
    OK(finish_waiting(&far));
    check_completion(HERE, near.event, 1, DAT_DTO_ERR_FLUSHED);
    check_completion(HERE, far.event, 2, DAT_DTO_ERR_FLUSHED);
}

CASE(events_below_the_threshold_do_not_restart_the_timeout)
{
    enum { LENGTH = 1000, TIMEOUT_US = 100000, GAP_US = 10000 };
    struct waiter waiter = {.timeout = TIMEOUT_US, .threshold = LENGTH};
    waiter.evd = evd_new(adapter_open(near_name), LENGTH, KINDS[1]);
    waiter.thread = thread_start(wait_once, &waiter);
    for (int posted = 0; posted < LENGTH && !has_returned(&waiter); posted++) {
        OK(post_software_event(waiter.evd, 0));
        sleep_us(GAP_US);
    }
    REFUSED(finish_waiting(&waiter), DAT_TIMEOUT_EXPIRED);
}

static void ignore(int number)
{
    (void)number;
}

CASE_THAT_IS(ALONE | NOISY, a_signal_loses_no_event)
{
    SYSTEM(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL));
    struct adapter *adapter = adapter_open(near_name);
    DAT_EVD_HANDLE evd;
    FOR_EACH_KIND(evd, adapter) {
        struct waiter waiter;
        start_waiting(&waiter, evd, 1);
        pthread_kill(waiter.thread, SIGUSR1);
        sleep_us(10000);
        OK(post_software_event(evd, 1));
        if (finish_waiting(&waiter) != DAT_SUCCESS) {
            REFUSED(waiter.result, DAT_INTERRUPTED_CALL);
            EXPECT_SOFTWARE_EVENT(evd, 1);
        }
    }
}

static void cancel(pthread_t thread)
{
    CHECK_EQUAL(pthread_cancel(thread), 0);
    CHECK(thread_finish(thread) == PTHREAD_CANCELED);
}

CASE_THAT_IS(NOISY, a_cancelled_waiter_leaves_the_evd_usable)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_EVD_HANDLE evd;
    FOR_EACH_KIND(evd, adapter) {
        struct waiter waiter;
        start_waiting(&waiter, evd, 1);
        cancel(waiter.thread);
        start_waiting(&waiter, evd, 1);
        OK(post_software_event(evd, 1));
        OK(finish_waiting(&waiter));
        OK(dat_evd_free(evd));
    }
}

static void *wait_on_cno(void *cno)
{
    DAT_EVD_HANDLE evd;
    dat_cno_wait(cno, DAT_TIMEOUT_INFINITE, &evd);
    return NULL;
}

CASE(a_cancelled_waiter_leaves_the_cno_usable)
{
    DAT_CNO_HANDLE cno;
    OK(dat_cno_create(adapter_open(near_name)->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    pthread_t thread = thread_start(wait_on_cno, cno);
    sleep_us(10000);
    cancel(thread);
    OK(dat_cno_free(cno));
}

static void *talk_for_ever(void *argument)
{
    struct pair *pair = argument;
    for (;;) {
        DAT_EVENT event;
        DAT_COUNT more;
        dat_ep_post_recv(pair->far->ep, 0, NULL, cookie(0), 0);
        dat_ep_post_send(pair->near->ep, 0, NULL, cookie(0), 0);
        dat_evd_wait(pair->near->requests, 1000, 1, &event, &more);
        dat_evd_wait(pair->far->receives, 1000, 1, &event, &more);
        dat_evd_wait(pair->far->connections, 50, 1, &event, &more);
    }
    return NULL;
}

CASE(cancellation_may_come_at_any_moment)
{
    uint64_t random = 1;
    struct pair pair = pair_connect(USUAL_DEPTH);
    for (size_t round = 0; round < scaled(100); round++) {
        pthread_t thread = thread_start(talk_for_ever, &pair);
        sleep_us((unsigned)draw(&random, 500));
        cancel(thread);
        for (DAT_EVENT event; try_event(pair.near->requests, &event) | try_event(pair.far->receives, &event);)
            continue;
    }
    disconnect_endpoints(pair.near, pair.far);
}

static void *work_with_a_cancellation_pending(void *finished)
{
    pthread_cancel(pthread_self());
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia;
    OK(dat_ia_open((char *)near_name, 8, &async, &ia));
    struct endpoint *endpoint = endpoint_new(adapter_open(near_name), 4);
    buffer_free(buffer_new(endpoint->adapter, 4096));
    OK(start_connect(endpoint->ep, adapter_contact(endpoint->adapter), NULL, 0));
    adapter_close(endpoint->adapter);
    OK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
    *(bool *)finished = true;
    pthread_testcancel();
    return NULL;
}

CASE(only_waits_are_cancellation_points)
{
    /* Loading the library would be one. */
    adapter_open(near_name);
    bool finished = false;
    CHECK(thread_finish(thread_start(work_with_a_cancellation_pending, &finished)) == PTHREAD_CANCELED);
    CHECK(finished);
}

static void answer_each_message(struct side side)
{
    for (uint64_t id = 0; id < scaled(5000); id++) {
        OK(dat_ep_post_recv(side.endpoint->ep, 0, NULL, cookie(id), 0));
        EXPECT_TRANSFER(side.endpoint->receives, id, 0);
        OK(dat_ep_post_send(side.endpoint->ep, 0, NULL, cookie(id), 0));
        EXPECT_TRANSFER(side.endpoint->requests, id, 0);
    }
}

/* The pauses straddle the moment at which the other side stops spinning and goes to sleep. */
static void ask_after_pauses(struct side side)
{
    uint64_t random = 1;
    for (uint64_t id = 0; id < scaled(5000); id++) {
        OK(dat_ep_post_recv(side.endpoint->ep, 0, NULL, cookie(id), 0));
        for (double end = now() + (double)draw(&random, 1u << id % 18) / 1e9; now() < end;)
            continue;
        OK(dat_ep_post_send(side.endpoint->ep, 0, NULL, cookie(id), 0));
        EXPECT_TRANSFER(side.endpoint->requests, id, 0);
        EXPECT_TRANSFER(side.endpoint->receives, id, 0);
    }
}

CASE(no_wake_up_is_lost)
{
    run_sides(ask_after_pauses, answer_each_message, 4);
}
