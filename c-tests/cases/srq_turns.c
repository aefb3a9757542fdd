/* Senders take turns at a shared receive queue that they keep exhausted. On verbs the adapter decides. */
#include "support.h"

#include <sys/wait.h>

enum { RECEIVES = 4, SENDERS = 2, DEPTH = 512 };

struct hub {
    DAT_SRQ_HANDLE srq;
    DAT_EVD_HANDLE receives;
    struct endpoint *ends[SENDERS];
    struct peer senders[SENDERS];
};

/* It queues its sends, and then polls or sleeps. That must make no difference. */
static void queue_sends(struct peer parent, void *polls)
{
    struct endpoint *endpoint = endpoint_new(adapter_open(near_name), DEPTH);
    connect_to_peer(endpoint, parent);
    for (uint64_t id = 0; id < DEPTH; id++)
        OK(dat_ep_post_send(endpoint->ep, 0, NULL, cookie(id), 0));
    MEET(parent);
    for (DAT_EVENT event; polls && !peer_has_spoken(parent);)
        try_event(endpoint->requests, &event);
    MEET(parent);
}

static struct hub hub_new(void)
{
    struct adapter *adapter = adapter_open(far_name);
    REQUIRE(SHM);
    if (!(adapter_features(adapter) & SHARED_QUEUES))
        not_applicable("needs SHARED_QUEUES");
    struct hub hub = {.receives = evd_new(adapter, RECEIVES, DAT_EVD_DTO_FLAG)};
    OK(dat_srq_create(adapter->ia, adapter->pz, &(DAT_SRQ_ATTR){RECEIVES, 1, DAT_SRQ_LW_DEFAULT}, &hub.srq));
    for (uintptr_t index = 0; index < SENDERS; index++) {
        hub.senders[index] = peer_start(queue_sends, (void *)index);
        struct endpoint *end = hub.ends[index] = endpoint_new_with(adapter, endpoint_attributes(adapter, 4), hub.srq);
        OK(dat_ep_modify(end->ep, DAT_EP_FIELD_RECV_EVD_HANDLE, &(DAT_EP_PARAM){.recv_evd_handle = hub.receives}));
        accept_from_peer(end, hub.senders[index]);
        MEET(hub.senders[index]);
    }
    return hub;
}

/* Returns how many of the messages came from the first sender. */
static size_t receive(const struct hub *hub, size_t count)
{
    size_t from_first = 0;
    for (size_t round = 0; round < count / RECEIVES; round++) {
        for (int posted = 0; posted < RECEIVES; posted++)
            OK(dat_srq_post_recv(hub->srq, 0, NULL, cookie(0)));
        for (int taken = 0; taken < RECEIVES; taken++)
            from_first += completion_of(EXPECT_TRANSFER(hub->receives, 0, 0)).ep_handle == hub->ends[0]->ep;
    }
    return from_first;
}

static void hub_finish(const struct hub *hub)
{
    for (int index = SENDERS; index-- > 0;) {
        MEET(hub->senders[index]);
        peer_finish(hub->senders[index]);
    }
}

CASE_THAT_IS(NOISY | FULL_SCALE, each_sender_gets_its_share)
{
    struct hub hub = hub_new();
    size_t from_first = receive(&hub, DEPTH);
    trying("the first had %zu of %d", from_first, DEPTH);
    CHECK(from_first > DEPTH * 2 / 5 && from_first < DEPTH * 3 / 5);
    hub_finish(&hub);
}

CASE_THAT_IS(NOISY | FULL_SCALE, a_stopped_sender_loses_its_turn_and_gets_it_back)
{
    REQUIRE(DIRECT);
    struct hub hub = hub_new();
    SYSTEM(kill(hub.senders[0].pid, SIGSTOP));
    SYSTEM(waitpid(hub.senders[0].pid, NULL, WUNTRACED));
    CHECK_EQUAL(receive(&hub, DEPTH), 0);
    SYSTEM(kill(hub.senders[0].pid, SIGCONT));
    CHECK_EQUAL(receive(&hub, DEPTH), DEPTH);
    hub_finish(&hub);
}

CASE(a_sender_keeps_no_receive_that_it_has_no_message_for)
{
    REQUIRE(SHARED_QUEUES);
    enum { EACH = 3, SENDERS = 2 };
    struct adapter *near = adapter_open(near_name), *far = adapter_open(far_name);
    struct buffer *out = buffer_new(near, 8), *in = buffer_new(far, 8);
    DAT_SRQ_ATTR attributes = {.max_recv_dtos = SENDERS * EACH, .max_recv_iov = 1};
    DAT_SRQ_HANDLE srq;
    DAT_LMR_TRIPLET into = whole(in);
    OK(dat_srq_create(far->ia, far->pz, &attributes, &srq));
    for (int posted = 0; posted < SENDERS * EACH; posted++)
        OK(dat_srq_post_recv(srq, 1, &into, cookie(0)));
    for (int turn = 0; turn < SENDERS; turn++) {
        struct endpoint *sender = endpoint_new(near, 8);
        struct endpoint *receiver = endpoint_new_with(far, endpoint_attributes(far, 8), srq);
        connect_endpoints(sender, receiver);
        /* The first sends may be on their way when the later ones ask for receives. */
        for (int sent = 0; sent < EACH; sent++)
            OK(post_send(sender, whole(out), 0));
        for (int taken = 0; taken < EACH; taken++)
            EXPECT_TRANSFER(receiver->receives, 0, 8);
    }
}
