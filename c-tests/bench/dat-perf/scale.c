/* What connections, regions and peers cost, busy and idle. */
#include "perf.h"

#include <fcntl.h>
#include <sys/param.h>

enum { BURST = 500, BURSTS = 6, SHALLOW = 4, EMPTY_DEQUEUES = 100000 };

/* Endpoints that share their EVDs, as those of an MPI rank do. */
struct hub {
    struct party *party;
    struct adapter *adapter;
    DAT_EVD_HANDLE transfers, connections;
    struct contact contact;
};

static struct hub hub_open(struct party *party)
{
    struct adapter *adapter = adapter_open(party->ia_name);
    struct hub hub = {
        .party = party,
        .adapter = adapter,
        .transfers = evd_new(adapter, BURST, DAT_EVD_DTO_FLAG),
        .connections = evd_new(adapter, (DAT_COUNT)party->amount + BURST, DAT_EVD_CONNECTION_FLAG),
    };
    if (party->leads) {
        HEAR(party->peer, hub.contact);
    } else {
        adapter->listener = listener_new(adapter, BURST);
        hub.contact = adapter_contact(adapter);
        TELL(party->peer, hub.contact);
    }
    return hub;
}

static void await_events(struct hub *hub, size_t count, DAT_EVENT_NUMBER number)
{
    while (count--)
        EXPECT_EVENT(hub->connections, number);
}

static void connect_burst(struct hub *hub, DAT_EP_HANDLE *eps, size_t count)
{
    struct adapter *adapter = hub->adapter;
    DAT_EP_ATTR attributes = endpoint_attributes(adapter, SHALLOW);
    for (DAT_EP_HANDLE *ep = eps; ep < eps + count; ep++) {
        OK(dat_ep_create(adapter->ia, adapter->pz, hub->transfers, hub->transfers, hub->connections,
                         &attributes, ep));
        if (hub->party->leads)
            OK(start_connect(*ep, hub->contact, NULL, 0));
        else
            OK(dat_cr_accept(next_request(adapter->listener.evd), *ep, 0, NULL));
    }
    await_events(hub, count, DAT_CONNECTION_EVENT_ESTABLISHED);
}

static void disconnect_burst(struct hub *hub, DAT_EP_HANDLE *eps, size_t count)
{
    for (size_t index = 0; index < count && hub->party->leads; index++)
        OK(dat_ep_disconnect(eps[index], DAT_CLOSE_GRACEFUL_FLAG));
    await_events(hub, count, DAT_CONNECTION_EVENT_DISCONNECTED);
    for (size_t index = 0; index < count; index++)
        OK(dat_ep_free(eps[index]));
}

/* Makes as many connections as the side's amount. They last until the IA is closed. */
static void hold_connections(struct hub *hub)
{
    DAT_EP_HANDLE eps[BURST];
    for (size_t held = 0; held < hub->party->amount; held += BURST) {
        connect_burst(hub, eps, MIN(BURST, hub->party->amount - held));
        MEET(hub->party->peer);
    }
}

void connection_burst(struct party *party)
{
    struct hub hub = hub_open(party);
    hold_connections(&hub);
    DAT_EP_HANDLE eps[BURST];
    double start = now();
    for (int burst = 0; burst < BURSTS; burst++) {
        connect_burst(&hub, eps, BURST);
        MEET(party->peer);
        disconnect_burst(&hub, eps, BURST);
        MEET(party->peer);
    }
    if (party->leads)
        report("us", (now() - start) * 1e6 / (BURST * BURSTS));
}

struct mark {
    double time;
    size_t bytes;
};

static struct mark mark(void)
{
    return (struct mark){.bytes = resident_bytes(), .time = now()};
}

static void report_each(const struct party *party, struct mark start)
{
    double seconds = now() - start.time, count = (double)party->amount;
    if (party->leads) {
        report("us", seconds * 1e6 / count);
        report("KiB", ((double)resident_bytes() - (double)start.bytes) / KIB / count);
    }
}

void connection_growth(struct party *party)
{
    struct hub hub = hub_open(party);
    struct mark start = mark();
    hold_connections(&hub);
    report_each(party, start);
}

void region_growth(struct party *party)
{
    if (!party->leads)
        return;
    struct adapter *adapter = adapter_open(party->ia_name);
    uint8_t *bytes = buffer_new(adapter, party->amount)->bytes;
    struct buffer region;
    struct mark start = mark();
    for (size_t index = 0; index < party->amount; index++)
        OK(register_memory(adapter, adapter->pz, bytes + index, 1, ALL_RIGHTS, &region));
    report_each(party, start);
}

static void be_a_peer(struct peer parent, void *ia_name)
{
    struct endpoint *endpoint = endpoint_new(adapter_open(ia_name), SHALLOW);
    struct buffer *buffer = buffer_new(endpoint->adapter, 8);
    MEET(parent);
    connect_to_peer(endpoint, parent);
    MEET(parent);
    OK(post_send(endpoint, whole(buffer), 0));
    MEET(parent);
}

/* Hears one message from each of the side's amount of processes, then calls `then`. */
static void with_peers(struct party *party, void (*then)(struct party *party, struct mark start,
                                                       struct endpoint *last))
{
    if (!party->leads)
        return;
    struct peer *peers = allocate(party->amount, sizeof *peers), *end = peers + party->amount;
    for (struct peer *peer = peers; peer < end; peer++) {
        *peer = peer_start(be_a_peer, (void *)party->ia_name);
        MEET(*peer);
    }
    /* Once there is a thread, the kernel takes milliseconds to enlarge the table of descriptors. */
    close(fcntl(STDERR_FILENO, F_DUPFD, 4 * (int)party->amount));
    struct adapter *adapter = adapter_open(party->ia_name);
    struct buffer *buffer = buffer_new(adapter, 8);
    struct endpoint *endpoint = NULL;
    struct mark start = mark();
    for (struct peer *peer = peers; peer < end; peer++) {
        endpoint = endpoint_new(adapter, SHALLOW);
        accept_from_peer(endpoint, *peer);
        OK(post_receive(endpoint, whole(buffer), 0));
        MEET(*peer);
        EXPECT_TRANSFER(endpoint->receives, 0, buffer->size);
    }
    CHECK(endpoint);
    then(party, start, endpoint);
    for (struct peer *peer = peers; peer < end; peer++) {
        MEET(*peer);
        peer_finish(*peer);
    }
    free(peers);
}

static void report_peers(struct party *party, struct mark start, struct endpoint *last)
{
    (void)last;
    report_each(party, start);
}

void peer_growth(struct party *party)
{
    with_peers(party, report_peers);
}

static void dequeue_when_idle(struct party *party, struct mark start, struct endpoint *last)
{
    (void)party, (void)start;
    sleep_us(200000);
    for (int turn = 0; turn < EMPTY_DEQUEUES; turn++)
        CHECK_EMPTY(last->receives);
    report("calls", EMPTY_DEQUEUES);
}

void empty_dequeues(struct party *party)
{
    with_peers(party, dequeue_when_idle);
}

void idle_processor_use(struct party *party)
{
    struct hub hub = hub_open(party);
    hold_connections(&hub);
    sleep_us(200000);
    double start = now(), used = cpu_seconds();
    sleep_us(2000000);
    if (party->leads)
        report("%", (cpu_seconds() - used) / (now() - start) * 100);
}
