/* Running out of something is refused clearly, and all works again once some is freed. */
#include "support.h"

#include <fcntl.h>

static void open_use_and_close(bool connects)
{
    struct adapter *adapter = adapter_open(near_name);
    struct endpoint *active = endpoint_new(adapter, 4);
    adapter_contact(adapter);
    if (connects) {
        struct endpoint *passive = endpoint_new(adapter, 4);
        connect_endpoints(active, passive);
        CHECK_CARRIES(active, passive);
    }
    adapter_close(adapter);
}

CASE_THAT_IS(ALONE, opens_and_closes_leave_nothing_behind)
{
    /* malloc's caches come and go. The smallest leak, 32 bytes a round, is more than this. */
    enum { HEAP_SLACK = 32 * KIB, MAPPING_SLACK = 8 };
    limit_descriptors(50);
    int descriptors = count_descriptors(), threads = count_threads();
    /* The provider keeps the attributes of its latest ports, and on shm each open makes a new one. */
    for (size_t round = 0; round < (provided(SHM) ? 100 : 3); round++)
        open_use_and_close(true);
    int mappings = count_mappings();
    size_t heap = heap_bytes();
    for (size_t round = 0; round < scaled(2000); round++)
        open_use_and_close(round % 16 == 0);
    AWAIT(count_threads() == threads);
    CHECK_EQUAL(count_descriptors(), descriptors);
    trying("%+d mappings, %+zd bytes of heap", count_mappings() - mappings, (ssize_t)(heap_bytes() - heap));
    CHECK(count_mappings() <= mappings + MAPPING_SLACK);
    CHECK(heap_bytes() <= heap + HEAP_SLACK);
}

/*
 * A verbs device may promise more objects than the machine has memory for. So there the suite
 * gives the process a ration, in the control group whose cgroup.procs RATIONED_GROUP names.
 */
static bool take_ration(void)
{
    const char *members = getenv("RATIONED_GROUP");
    if (!members) {
        if (!provided(SHM))
            not_applicable("needs SHM or RATIONED_GROUP");
        /* A million objects take seconds, and the tables that fill are the same under both protocols. */
        REQUIRE_LACK(UCM);
        return false;
    }
    int file = (int)SYSTEM(open(members, O_WRONLY));
    SYSTEM(write(file, "0", 1));
    close(file);
    return true;
}

struct kind {
    DAT_RETURN (*create)(struct endpoint *model, DAT_HANDLE *made);
    DAT_RETURN (*free)(DAT_HANDLE);
    size_t limit_offset; /* In DAT_IA_ATTR. */
};

static void create_until_refused(struct kind kind)
{
    enum { HELD_BY_THE_TEST = 32, FREED = 16, MANY = 10000 };
    bool rationed = take_ration();
    struct pair pair = pair_connect(4);
    struct adapter *adapter = pair.near->adapter;
    size_t limit = (size_t) * (DAT_COUNT *)((char *)&adapter->limits + kind.limit_offset), count = 0;
    if (!rationed && limit > MANY && !at_full_scale())
        not_applicable("so many only at full scale");
    DAT_HANDLE *made = allocate(limit + 1, sizeof *made), extra;
    DAT_RETURN code;
    while ((code = kind.create(pair.near, &made[count])) == DAT_SUCCESS)
        CHECK(++count <= limit);
    REFUSED(code, DAT_INSUFFICIENT_RESOURCES);
    REFUSED(kind.create(pair.near, &extra), DAT_INSUFFICIENT_RESOURCES);
    CHECK(take_output()[0]);
    note("%zu of %zu", count, limit);
    CHECK(rationed || !provided(DIRECT) ? count >= FREED : count + HELD_BY_THE_TEST >= limit);

    for (int freed = 0; freed < FREED; freed++)
        OK(kind.free(made[--count]));
    OK(kind.create(pair.near, &extra));
    CHECK_CARRIES(pair.near, pair.far);
    connect_endpoints(endpoint_new(adapter, 4), endpoint_new(pair.far->adapter, 4));
    free(made);
}

static DAT_RETURN create_evd(struct endpoint *model, DAT_HANDLE *made)
{
    return dat_evd_create(model->adapter->ia, 1, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, made);
}

CASE_THAT_IS(ALONE | NOISY, evds)
{
    create_until_refused((struct kind){create_evd, dat_evd_free, offsetof(DAT_IA_ATTR, max_evds)});
}

static DAT_RETURN create_ep(struct endpoint *model, DAT_HANDLE *made)
{
    DAT_EP_ATTR attributes = endpoint_attributes(model->adapter, 1);
    return dat_ep_create(model->adapter->ia, model->adapter->pz, model->receives, model->requests,
                         model->connections, &attributes, made);
}

CASE_THAT_IS(ALONE | NOISY, eps)
{
    create_until_refused((struct kind){create_ep, dat_ep_free, offsetof(DAT_IA_ATTR, max_eps)});
}

static DAT_RETURN create_lmr(struct endpoint *model, DAT_HANDLE *made)
{
    static char bytes[8];
    struct buffer region;
    DAT_RETURN code = register_memory(model->adapter, model->adapter->pz, bytes, sizeof bytes, ALL_RIGHTS, &region);
    *made = region.lmr;
    return code;
}

CASE_THAT_IS(ALONE | NOISY, lmrs)
{
    create_until_refused((struct kind){create_lmr, dat_lmr_free, offsetof(DAT_IA_ATTR, max_lmrs)});
}

enum { DESCRIPTOR_LIMIT = 64 };
static int hoard[DESCRIPTOR_LIMIT], hoarded;

static void leave_free_descriptors(int spare)
{
    trying("%d free descriptors", spare);
    limit_descriptors(DESCRIPTOR_LIMIT);
    while ((hoard[hoarded] = dup(STDERR_FILENO)) >= 0)
        hoarded++;
    while (spare-- > 0)
        close(hoard[--hoarded]);
}

static void release_descriptors(void)
{
    while (hoarded > 0)
        close(hoard[--hoarded]);
}

CASE_THAT_IS(ALONE | NOISY, descriptors_in_an_open)
{
    common_features();
    int descriptors = count_descriptors();
    for (int spare = 0;; spare++) {
        CHECK(spare < 32);
        leave_free_descriptors(spare);
        DAT_IA_HANDLE ia;
        DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
        DAT_RETURN code = dat_ia_open((char *)near_name, 8, &async, &ia);
        release_descriptors();
        if (code == DAT_SUCCESS) {
            note("an open needs %d", spare);
            OK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
            break;
        }
        REFUSED(code, DAT_INSUFFICIENT_RESOURCES);
        CHECK_EQUAL(count_descriptors(), descriptors);
    }
    open_use_and_close(true);
}

static void answer(struct peer parent, void *unused)
{
    (void)unused;
    stream_follow(stream_from_peer(adapter_open(far_name), parent));
}

static void call(struct peer parent, void *unused)
{
    (void)unused;
    struct adapter *adapter = adapter_open(far_name);
    MEET(parent);
    stream_follow(stream_to_peer(adapter, parent));
}

static void use_and_close(struct stream *stream, struct peer peer)
{
    stream_receive(stream, 10);
    stream_close(stream);
    peer_finish(peer);
}

enum { MOST_SPARE = 4 };

CASE_THAT_IS(ALONE | NOISY, descriptors_of_a_caller)
{
    for (int spare = 0; spare <= MOST_SPARE; spare++) {
        struct peer peer = peer_start(answer, NULL);
        struct adapter *adapter = adapter_open(near_name);
        struct stream *stream = stream_new(adapter, common_features());
        DAT_RMR_TRIPLET range = remote(stream->buffer);
        struct contact contact;
        HEAR(peer, contact);
        leave_free_descriptors(spare);
        DAT_RETURN code = start_connect(stream->endpoint->ep, contact, &range, sizeof range);
        /* Only a link on shm takes descriptors. */
        CHECK(code != DAT_SUCCESS || spare > 0 || !provided(SHM | DIRECT));
        if (code == DAT_SUCCESS)
            stream_receive(stream, 1);
        release_descriptors();
        if (code != DAT_SUCCESS) {
            REFUSED(code, DAT_INSUFFICIENT_RESOURCES);
            stream_call(stream, contact);
        }
        use_and_close(stream, peer);
        adapter_close(adapter);
    }
}

/* No call of the listener's can be refused, so the request waits until there are descriptors. */
CASE_THAT_IS(ALONE | NOISY, descriptors_of_a_listener)
{
    for (int spare = 0; spare <= MOST_SPARE; spare++) {
        struct peer peer = peer_start(call, NULL);
        struct adapter *adapter = adapter_open(near_name);
        struct stream *stream = stream_new(adapter, common_features());
        struct contact contact = adapter_contact(adapter);
        MEET(peer);
        leave_free_descriptors(spare);
        TELL(peer, contact);
        double used = cpu_seconds();
        sleep_us(100000);
        /* A listening socket that cannot be accepted from must not make the provider spin. */
        CHECK(!provided(SHM) || cpu_seconds() - used < 0.05);
        release_descriptors();
        OK(stream_accept(stream, next_request(adapter->listener.evd)));
        use_and_close(stream, peer);
        adapter_close(adapter);
    }
}
