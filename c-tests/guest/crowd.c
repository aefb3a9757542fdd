/* Many connections at once, for runs in which datagrams are lost or have to queue. */
#include "support.h"

enum { MOST = 500 };

struct crowd {
    struct adapter *adapter;
    DAT_EVD_HANDLE transfers, connections;
    DAT_EP_HANDLE eps[MOST];
    int size;
};

static void gather(struct crowd *crowd, const char *name, int size)
{
    struct adapter *adapter = adapter_open(name);
    *crowd = (struct crowd){adapter, evd_new(adapter, 2 * size, DAT_EVD_DTO_FLAG),
                            evd_new(adapter, 4 * size, DAT_EVD_CONNECTION_FLAG), {0}, size};
    DAT_EP_ATTR attributes = endpoint_attributes(adapter, 1);
    for (int index = 0; index < size; index++)
        OK(dat_ep_create(adapter->ia, adapter->pz, crowd->transfers, crowd->transfers,
                         crowd->connections, &attributes, &crowd->eps[index]));
}

static void expect_once_each(const struct crowd *crowd, DAT_EVENT_NUMBER number)
{
    bool seen[MOST] = {0};
    for (int count = 0; count < crowd->size; count++) {
        trying("event %d of %d", count + 1, crowd->size);
        DAT_EVENT event = EXPECT_EVENT(crowd->connections, number);
        int index = 0;
        while (crowd->eps[index] != event.event_data.connect_event_data.ep_handle)
            CHECK(++index < crowd->size);
        CHECK(!seen[index]);
        seen[index] = true;
    }
}

static void establish_and_close(int size)
{
    static struct crowd callers, answerers;
    gather(&callers, near_name, size);
    gather(&answerers, far_name, size);
    struct listener listener = listener_new(answerers.adapter, 2 * size);
    struct contact contact = contact_at(answerers.adapter, listener.qualifier);

    for (int index = 0; index < size; index++)
        OK(start_connect(callers.eps[index], contact, NULL, 0));
    for (int index = 0; index < size; index++)
        OK(dat_cr_accept(next_request(listener.evd), answerers.eps[index], 0, NULL));
    expect_once_each(&callers, DAT_CONNECTION_EVENT_ESTABLISHED);
    expect_once_each(&answerers, DAT_CONNECTION_EVENT_ESTABLISHED);

    for (int index = 0; index < size; index++)
        OK(dat_ep_disconnect(callers.eps[index], DAT_CLOSE_GRACEFUL_FLAG));
    expect_once_each(&callers, DAT_CONNECTION_EVENT_DISCONNECTED);
    expect_once_each(&answerers, DAT_CONNECTION_EVENT_DISCONNECTED);

    /* Long enough for a few more retries, each of which could raise a second event. */
    sleep_us(300000);
    CHECK_EMPTY(listener.evd);
    CHECK_EMPTY(callers.connections);
    CHECK_EMPTY(answerers.connections);
}

CASE(of_200_establishes_and_closes)
{
    establish_and_close(200);
}

CASE(of_500_establishes_and_closes)
{
    establish_and_close(MOST);
}
