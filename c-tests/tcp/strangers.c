/* Callers that the consumer has not accepted. A stream with a real peer runs beside each of them. */
#include "support/hosts.h"

#include <endian.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

enum { ROUTE_HEADER = 40, MCM_QKEY = 0x78655322, UCM_QKEY = 0x78654321 };

/* What a stranger has found out. */
struct loot {
    struct contact victim;
    DAT_RMR_TRIPLET region;
};

struct scene {
    struct adapter *adapter;
    struct stream *stream;
    struct buffer *region;
    struct peer friend, stranger;
    int descriptors; /* Before the stranger came. */
};

static struct scene set_scene(void)
{
    require_two_hosts();
    struct scene scene = {.adapter = adapter_open(near_name)};
    adapter_contact(scene.adapter);
    scene.friend = peer_start(accept_and_follow, NULL);
    scene.stream = stream_to_peer(scene.adapter, scene.friend);
    scene.region = buffer_new(scene.adapter, 4096);
    stream_receive(scene.stream, 10);
    scene.descriptors = count_descriptors();
    return scene;
}

static void step_or_rest(struct stream *stream)
{
    if (!stream_step(stream))
        sleep_us(500);
}

/* Returns once the stranger waits at its first MEET. */
static void let_in(struct scene *scene, void (*stranger)(struct peer, void *))
{
    struct loot loot = {adapter_contact(scene->adapter), remote(scene->region)};
    scene->stranger = peer_start(stranger, &loot);
    while (!peer_has_spoken(scene->stranger))
        step_or_rest(scene->stream);
}

/* While the stranger is still there, the old connection carries and a new one can be made. */
static void check_undisturbed(struct scene *scene)
{
    stream_receive(scene->stream, 50);
    struct peer newcomer = peer_start(accept_and_follow, NULL);
    struct stream *stream = stream_to_peer(scene->adapter, newcomer);
    stream_receive(stream, 10);
    stream_close(stream);
    peer_finish(newcomer);
    CHECK_EMPTY(scene->adapter->listener.evd);
    CHECK_FILLED(scene->region->bytes, scene->region->size, 0);
}

static void call_and_follow(struct peer parent, void *unused)
{
    (void)unused;
    follow_at_leisure(stream_to_peer(adapter_open(far_name), parent));
}

static void check_callers_get_through(struct scene *scene)
{
    struct peer caller = peer_start(call_and_follow, NULL);
    struct stream *stream = stream_from_peer(scene->adapter, caller);
    stream_receive(stream, 10);
    stream_close(stream);
    peer_finish(caller);
}

static void end_scene(struct scene *scene)
{
    check_undisturbed(scene);
    check_callers_get_through(scene);
    MEET(scene->stranger);
    peer_finish(scene->stranger);
    stream_close(scene->stream);
    peer_finish(scene->friend);
    AWAIT((sleep_us(10000), count_sockets().connected == 0));
}

/* ---- Plain sockets */

static int connect_socket(const struct loot *loot)
{
    struct sockaddr_in address = socket_of(loot->victim);
    int descriptor = (int)SYSTEM(socket(AF_INET, SOCK_STREAM, 0));
    SYSTEM(connect(descriptor, (struct sockaddr *)&address, sizeof address));
    return descriptor;
}

static void send_junk(struct peer parent, void *loot)
{
    static uint8_t junk[70000];
    uint64_t random = 1;
    for (int round = 0; round < 300; round++) {
        size_t size = 1 + draw(&random, round % 10 ? 100 : sizeof junk);
        fill_pattern(junk, size, round);
        /* Small numbers get past a check of the version and of the type. */
        if (round % 3 == 0)
            memcpy(junk, (uint8_t[]){round / 3 % 5, round / 15 % 4, 0, 0}, 4);
        int descriptor = connect_socket(loot);
        send(descriptor, junk, size, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (round % 2)
            close(descriptor);
    }
    MEET(parent);
}

CASE_THAT_IS(NOISY, junk_disturbs_nobody)
{
    struct scene scene = set_scene();
    let_in(&scene, send_junk);
    end_scene(&scene);
}

static void hold_idle_sockets(struct peer parent, void *loot)
{
    limit_descriptors(2048);
    for (int count = 0; count < 1000; count++)
        connect_socket(loot);
    MEET(parent);
}

static void bear_idle_sockets(unsigned limit, int most_held)
{
    limit_descriptors(limit);
    struct scene scene = set_scene();
    let_in(&scene, hold_idle_sockets);
    int most = 0;
    for (double end = now() + 0.5; now() < end; step_or_rest(scene.stream)) {
        int held = count_descriptors() - scene.descriptors;
        most = held > most ? held : most;
    }
    note("%d were held at most", most);
    CHECK(most <= most_held);
    check_callers_get_through(&scene);
    AWAIT((sleep_us(100000), count_sockets().connected == 1));
    end_scene(&scene);
}

CASE_THAT_IS(ALONE, a_thousand_idle_sockets_disturb_nobody_and_are_shut_down)
{
    bear_idle_sockets(4096, 256 + 100);
}

CASE_THAT_IS(ALONE, nor_do_they_use_up_a_limit_of_1024_descriptors)
{
    bear_idle_sockets(1024, 128 + 100);
}

/* Each burst is waiting whole when the victim goes on, and is too short to call for a search by itself. */
static void call_in_bursts(struct peer parent, void *loot)
{
    for (int burst = 0; burst < 12; burst++) {
        SYSTEM(kill(getppid(), SIGSTOP));
        for (int count = 0; count < 60; count++)
            connect_socket(loot);
        SYSTEM(kill(getppid(), SIGCONT));
        sleep_us(50000);
    }
    MEET(parent);
}

/* A new descriptor takes the lowest free number, so this tells of a peak that is over. */
static int highest_socket(void)
{
    struct sockaddr address;
    for (int descriptor = 1023; descriptor >= 0; descriptor--)
        if (getsockname(descriptor, &address, &(socklen_t){sizeof address}) == 0 && address.sa_family == AF_INET)
            return descriptor;
    FAIL("there is no socket");
}

CASE_THAT_IS(ALONE, nor_when_they_come_in_bursts)
{
    limit_descriptors(1024);
    struct scene scene = set_scene();
    struct loot loot = {.victim = adapter_contact(scene.adapter)};
    scene.stranger = peer_start(call_in_bursts, &loot);
    int most = 0;
    for (; !peer_has_spoken(scene.stranger); step_or_rest(scene.stream)) {
        int held = highest_socket() + 1 - scene.descriptors;
        most = held > most ? held : most;
    }
    note("%d were held at most", most);
    CHECK(most <= 128 + 64 + 2 * count_sockets().listening);
    end_scene(&scene);
}

/* ---- Strangers that speak libfabric, and our frames */

struct __attribute__((packed)) greeting {
    char release[24];
    uint8_t purpose;
    uint16_t qualifier;
    uint32_t wanted;
    uint8_t sender[16];
};

enum kind { SEND = 2, WRITE = 4, READ = 6, DATAGRAM = 10, NO_KIND = 200 };

struct frame {
    uint8_t kind, end;
    uint16_t taken;
    uint32_t note[5], to, from, following, length, key, immediate;
    uint64_t address;
    uint8_t payload[256];
};

struct caller {
    struct fi_info *info;
    struct fid_domain *domain;
    struct fid_eq *events;
    struct fid_cq *completions;
    struct sockaddr_in victim;
    struct greeting greeting;
};

#define FABRIC(call) CHECK_EQUAL(call, 0)

/* Gives the event's number, or 0 with the peer's answer in `greeting` if a call was rejected. */
static uint32_t next_event(struct caller *caller, struct greeting *answer)
{
    uint32_t number;
    uint64_t entry[64];
    ssize_t size;
    AWAIT((fi_cq_read(caller->completions, entry, 0), size = fi_eq_read(caller->events, &number, entry, sizeof entry, 0)) !=
          -FI_EAGAIN);
    if (size >= 0)
        return number;
    struct fi_eq_err_entry failure = {.err_data = answer, .err_data_size = sizeof *answer};
    CHECK(fi_eq_readerr(caller->events, &failure, 0) > 0);
    return 0;
}

/* Calls as the port `port` of this host. Null if it is rejected. */
static struct fid_ep *call(struct caller *caller, uint16_t port)
{
    struct fid_ep *endpoint;
    struct greeting answer = caller->greeting;
    memcpy(caller->greeting.sender + 4, &(uint16_t){htons(port)}, 2);
    FABRIC(fi_endpoint(caller->domain, caller->info, &endpoint, NULL));
    FABRIC(fi_ep_bind(endpoint, &caller->events->fid, 0));
    FABRIC(fi_ep_bind(endpoint, &caller->completions->fid, FI_SEND | FI_RECV));
    FABRIC(fi_enable(endpoint));
    FABRIC(fi_connect(endpoint, &caller->victim, &caller->greeting, sizeof caller->greeting));
    uint32_t event;
    while ((event = next_event(caller, &answer)) == FI_SHUTDOWN)
        continue;
    if (event == FI_CONNECTED)
        return endpoint;
    memcpy(caller->greeting.release, answer.release, sizeof answer.release);
    FABRIC(fi_close(&endpoint->fid));
    return NULL;
}

static struct caller caller_new(const struct loot *loot)
{
    struct caller caller = {.victim = socket_of(loot->victim)};
    struct fi_info *hints = fi_allocinfo();
    hints->caps = FI_MSG;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_MSG;
    hints->fabric_attr->prov_name = strdup(strchr(adapter_open(far_name)->limits.adapter_name, '/') + 1);
    FABRIC(fi_getinfo(FI_VERSION(1, 5), getenv("FAR_ADDRESS"), "0", FI_SOURCE, hints, &caller.info));
    struct fid_fabric *fabric;
    FABRIC(fi_fabric(caller.info->fabric_attr, &fabric, NULL));
    FABRIC(fi_domain(fabric, caller.info, &caller.domain, NULL));
    FABRIC(fi_eq_open(fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC}, &caller.events, NULL));
    FABRIC(fi_cq_open(caller.domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &caller.completions, NULL));

    caller.greeting = (struct greeting){.purpose = 1, .wanted = htole32(ntohs(caller.victim.sin_port))};
    memcpy(caller.greeting.sender, &((struct sockaddr_in *)caller.info->src_addr)->sin_addr, 4);
    /* The rejection of a first call names the release. */
    CHECK(!call(&caller, 9));
    return caller;
}

static void send_frame(struct caller *caller, struct fid_ep *endpoint, struct frame frame, size_t payload)
{
    struct fi_cq_entry entry;
    ssize_t count;
    FABRIC(fi_send(endpoint, &frame, offsetof(struct frame, payload) + payload, NULL, 0, NULL));
    AWAIT((count = fi_cq_read(caller->completions, &entry, 1)) != -FI_EAGAIN);
    CHECK_EQUAL(count, 1);
}

static void expect_hang_up(struct caller *caller)
{
    CHECK_EQUAL(next_event(caller, &(struct greeting){0}), FI_SHUTDOWN);
}

static int socket_under(struct fid_ep *endpoint)
{
    struct sockaddr_in own, address;
    FABRIC(fi_getname(&endpoint->fid, &own, &(size_t){sizeof own}));
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        if (getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0 &&
            address.sin_family == AF_INET && address.sin_port == own.sin_port)
            return descriptor;
    FAIL("the endpoint has no socket");
}

static void break_frames(struct peer parent, void *loot)
{
    struct caller caller = caller_new(loot);
    send_frame(&caller, call(&caller, 10), (struct frame){.kind = NO_KIND}, 0);
    expect_hang_up(&caller);
    send_frame(&caller, call(&caller, 11), (struct frame){.kind = WRITE, .following = htole32(100000)}, 0);
    expect_hang_up(&caller);

    /* libfabric's own header for a message of 1,000 bytes, cut short or with a part of that message. */
    struct {
        uint8_t version, operation, flags[2], operation_data, targets, header_size, id;
        uint64_t size;
        uint8_t bytes[30];
    } half = {.version = 3, .header_size = 16, .size = 1016};
    CHECK_EQUAL(send(socket_under(call(&caller, 12)), &half, 8, 0), 8);
    CHECK_EQUAL(send(socket_under(call(&caller, 13)), &half, sizeof half, 0), sizeof half);
    static uint8_t junk[5000];
    for (uint16_t port = 20; port < 60; port++) {
        struct fid_ep *endpoint = call(&caller, port);
        fill_pattern(junk, sizeof junk, port);
        junk[0] = port % 2 ? half.version : junk[0];
        CHECK(send(socket_under(endpoint), junk, sizeof junk, MSG_NOSIGNAL) > 0);
        FABRIC(fi_close(&endpoint->fid));
    }
    MEET(parent);
}

CASE_THAT_IS(NOISY, bad_frames_and_half_frames_end_only_their_link)
{
    struct scene scene = set_scene();
    let_in(&scene, break_frames);
    const char *log = take_output();
    CHECK(strstr(log, "a malformed frame") && strstr(log, "data before any connection"));
    end_scene(&scene);
}

static void hold_links(struct peer parent, void *loot)
{
    struct caller caller = caller_new(loot);
    for (uint16_t port = 10; port < 200; port++)
        call(&caller, port);
    MEET(parent);
}

CASE_THAT_IS(ALONE, only_so_many_links_are_held_for_strangers)
{
    limit_descriptors(512);
    struct scene scene = set_scene();
    let_in(&scene, hold_links);
    AWAIT(count_sockets().connected <= 1 + 512 / 8);
    end_scene(&scene);
}

/* A request of MCM from the port whose GID is `sender`. Its one byte of private data is `mark`. */
static struct frame request_from(const uint8_t *sender, const struct loot *loot, uint8_t mark)
{
    struct __attribute__((packed)) {
        uint16_t version, operation, source_port, destination_port;
        uint32_t source_queue_pair, destination_queue_pair;
        uint16_t private_size;
        uint8_t unused[14];
        struct sockaddr_in6 source[2], destination[2];
        uint8_t private_data;
    } request = {htons(1), htons(1), htons(mark), htons((uint16_t)loot->victim.qualifier),
                 .destination_queue_pair = loot->victim.address.sin6_flowinfo, .private_size = htons(1),
                 .destination = {loot->victim.address, loot->victim.address}, .private_data = mark};
    struct sockaddr_in6 source = {.sin6_family = AF_INET6, .sin6_flowinfo = htonl(mark)};
    memcpy(&source.sin6_addr, sender, 16);
    memcpy(&source.sin6_port, sender + 4, 2);
    memcpy(&request.source_queue_pair, sender, 4);
    request.source[0] = request.source[1] = source;
    struct frame frame = {.kind = DATAGRAM, .key = htole32(MCM_QKEY)};
    memcpy(frame.payload, &request, sizeof request);
    return frame;
}

static DAT_UINT32 datagram_queue_pair;

static void forge(struct peer parent, void *argument)
{
    const struct loot *loot = argument;
    struct caller caller = caller_new(loot);
    struct fid_ep *endpoint = call(&caller, 10);
    const uint32_t qkeys[] = {MCM_QKEY, UCM_QKEY};
    for (size_t index = 0; index < COUNT(qkeys); index++)
        send_frame(&caller, endpoint, (struct frame){DATAGRAM, .to = htole32(datagram_queue_pair), .key = htole32(qkeys[index])}, 8);
    /* The other queue pairs were made just before that one. */
    for (uint32_t to = datagram_queue_pair - 4; to != datagram_queue_pair; to++) {
        for (uint32_t from = datagram_queue_pair - 4; from != datagram_queue_pair; from++) {
            struct frame frame = {WRITE, .to = htole32(to), .from = htole32(from), .length = htole32(8),
                                  .key = htole32(loot->region.rmr_context),
                                  .address = htole64(loot->region.virtual_address), .payload = "written"};
            send_frame(&caller, endpoint, frame, 8);
            frame.kind = SEND;
            send_frame(&caller, endpoint, frame, 8);
        }
    }
    uint8_t another[16];
    memcpy(another, caller.greeting.sender, sizeof another);
    another[5]++;
    send_frame(&caller, endpoint, request_from(another, loot, 'f'), 256);
    another[5]--, another[3]++;
    send_frame(&caller, endpoint, request_from(another, loot, 'g'), 256);
    send_frame(&caller, endpoint, request_from(caller.greeting.sender, loot, 't'), 256);

    /* Nor can it call in the name of another host. */
    caller.greeting.sender[3]++;
    CHECK(!call(&caller, 11));
    MEET(parent);
}

static struct endpoint *datagram_endpoint(struct adapter *adapter)
{
    DAT_EP_ATTR attributes = endpoint_attributes(adapter, 4);
    attributes.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
    attributes.max_message_size = 1024;
    return endpoint_new_with(adapter, attributes, DAT_HANDLE_NULL);
}

static DAT_IB_ADDR_HANDLE await_address_handle(struct endpoint *endpoint)
{
    return extension_of(EXPECT_EVENT(endpoint->connections, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED)).remote_ah;
}

CASE_THAT_IS(NOISY, a_stranger_can_raise_a_request_in_its_own_name_and_nothing_more)
{
    struct scene scene = set_scene();
    struct endpoint *hearer = datagram_endpoint(scene.adapter), *neighbour = datagram_endpoint(adapter_open(far_name));
    OK(start_connect(neighbour->ep, adapter_contact(scene.adapter), NULL, 0));
    DAT_EVENT event = EXPECT_EVENT(scene.adapter->listener.evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT);
    OK(dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, hearer->ep, 0, NULL));
    DAT_IB_ADDR_HANDLE way = await_address_handle(neighbour);
    await_address_handle(hearer);
    OK(post_receive(hearer, whole(buffer_new(scene.adapter, 1024)), 1));
    datagram_queue_pair = way.qpn;

    let_in(&scene, forge);
    /* It was sent last, so all the rest has been seen. */
    DAT_CR_HANDLE cr = next_request(scene.adapter->listener.evd);
    DAT_CR_PARAM request;
    OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
    CHECK_EQUAL(*(const char *)request.private_data, 't');
    OK(dat_cr_reject(cr, 0, NULL));

    OK(dat_ib_post_send_ud(neighbour->ep, 0, NULL, &way, cookie(1), 0));
    EXPECT_TRANSFER(hearer->receives, 1, ROUTE_HEADER);
    end_scene(&scene);
}
