/* Very many connections in one process, and a port table that is full. */
#include "support.h"

/* EPs that share their EVDs, and so cost little more than their connection records. */
struct crowd {
    struct adapter *adapter;
    DAT_EVD_HANDLE transfers, connections;
};

static struct crowd crowd_new(const char *name, DAT_COUNT eps)
{
    struct adapter *adapter = adapter_open(name);
    return (struct crowd){adapter, evd_new(adapter, 8, DAT_EVD_DTO_FLAG),
                          evd_new(adapter, eps, DAT_EVD_CONNECTION_FLAG)};
}

static DAT_EP_HANDLE ep_new(struct crowd crowd)
{
    DAT_EP_ATTR attributes = endpoint_attributes(crowd.adapter, 1);
    DAT_EP_HANDLE ep;
    OK(dat_ep_create(crowd.adapter->ia, crowd.adapter->pz, crowd.transfers, crowd.transfers, crowd.connections,
                     &attributes, &ep));
    return ep;
}

struct ends {
    DAT_EP_HANDLE active, passive;
};

/* Each request carries its index, so that the ends can be paired in whatever order they come. */
static void connect_batch(struct crowd crowd, struct ends *all, size_t first, size_t end)
{
    for (size_t index = first; index < end; index++) {
        all[index] = (struct ends){ep_new(crowd), ep_new(crowd)};
        OK(start_connect(all[index].active, adapter_contact(crowd.adapter), &index, sizeof index));
    }
    for (size_t count = first; count < end; count++) {
        DAT_CR_HANDLE cr = next_request(crowd.adapter->listener.evd);
        DAT_CR_PARAM request;
        size_t index;
        OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
        memcpy(&index, request.private_data, sizeof index);
        OK(dat_cr_accept(cr, all[index].passive, 0, NULL));
    }
    for (size_t count = 2 * first; count < 2 * end; count++)
        EXPECT_EVENT(crowd.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static void check_joined(struct crowd crowd, struct ends ends)
{
    OK(dat_ep_post_recv(ends.passive, 0, NULL, cookie(1), 0));
    OK(dat_ep_post_send(ends.active, 0, NULL, cookie(1), 0));
    DAT_EP_HANDLE first = completion_of(CHECK_TRANSFER(POLL_EVENT(crowd.transfers), 1, 0)).ep_handle;
    DAT_EP_HANDLE second = completion_of(CHECK_TRANSFER(POLL_EVENT(crowd.transfers), 1, 0)).ep_handle;
    CHECK((first == ends.active && second == ends.passive) || (first == ends.passive && second == ends.active));
}

static void check_parts(struct crowd crowd, struct ends ends)
{
    OK(dat_ep_disconnect(ends.active, DAT_CLOSE_GRACEFUL_FLAG));
    for (int side = 0; side < 2; side++) {
        DAT_EVENT event = EXPECT_EVENT(crowd.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
        DAT_EP_HANDLE ep = event.event_data.connect_event_data.ep_handle;
        CHECK(ep == ends.active || ep == ends.passive);
    }
}

/* Each end of a connection is a record. */
CASE_THAT_IS(FULL_SCALE, a_hundred_thousand_records)
{
    enum { CONNECTIONS = 50000, BATCH = 100 };
    REQUIRE(SHM | UCM | DIRECT);
    struct crowd crowd = crowd_new(near_name, 2 * CONNECTIONS);
    struct ends *all = allocate(CONNECTIONS, sizeof *all);
    for (size_t first = 0; first < CONNECTIONS; first += BATCH)
        connect_batch(crowd, all, first, first + BATCH);
    for (size_t index = 0; index < CONNECTIONS; index++)
        check_joined(crowd, all[index]);
    /* A port that was cut to 16 bits would end another connection. */
    for (size_t index = CONNECTIONS - 1; index > CONNECTIONS / 2; index -= 16)
        check_parts(crowd, all[index]);
    for (size_t index = 0; index <= CONNECTIONS / 2; index++)
        check_joined(crowd, all[index]);
    CHECK_EMPTY(crowd.connections);
    free(all);
}

static void accept_all(struct peer parent, void *unused)
{
    (void)unused;
    struct crowd crowd = crowd_new(far_name, 64);
    struct contact contact = adapter_contact(crowd.adapter);
    TELL(parent, contact);
    for (DAT_EVENT event; !peer_has_spoken(parent); sleep_us(200))
        if (try_event(crowd.adapter->listener.evd, &event))
            OK(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, ep_new(crowd), 0, NULL));
    MEET(parent);
}

CASE_THAT_IS(ALONE | NOISY, a_full_table_refuses_and_recovers)
{
    enum { SLOTS = 16, RESERVED = 2 };
    REQUIRE(DIRECT);
    struct peer server = peer_start(accept_all, NULL);
    set_variable("DAPL_UCM_ENTRY_BITS", "2");
    set_variable("DAPL_UCM_ARRAY_BITS", "4");
    struct crowd crowd = crowd_new(near_name, 64);
    struct contact contact;
    HEAR(server, contact);
    DAT_EP_HANDLE eps[SLOTS - RESERVED], late = ep_new(crowd);
    for (size_t index = 0; index < COUNT(eps); index++) {
        OK(start_connect(eps[index] = ep_new(crowd), contact, NULL, 0));
        EXPECT_EVENT(crowd.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    }
    /* Each new connection takes the place of a record in time-wait. */
    for (size_t index = 0; index < COUNT(eps); index++) {
        REFUSED(start_connect(late, contact, NULL, 0), DAT_INSUFFICIENT_RESOURCES);
        CHECK(strstr(take_output(), "DAPL_UCM_ARRAY_BITS"));
        OK(dat_ep_disconnect(eps[index], DAT_CLOSE_GRACEFUL_FLAG));
        EXPECT_EVENT(crowd.connections, DAT_CONNECTION_EVENT_DISCONNECTED);
        OK(start_connect(late, contact, NULL, 0));
        EXPECT_EVENT(crowd.connections, DAT_CONNECTION_EVENT_ESTABLISHED);
        late = ep_new(crowd);
    }
    MEET(server);
    peer_finish(server);
}
