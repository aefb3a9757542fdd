/* Phase 1: open, connect all pairs, and trade the keys of the rings. */

enum { HEAD_SLOTS = 16, HEAD_SLOT_SIZE = 4 * KIB, WORD_SLOTS = 32, WORD_SLOT_SIZE = 12 * KIB };

/* What each peer may write into without asking. */
enum area { HEAD_RING, WORD_RING, CREDIT_WORD, AREA_COUNT };

static struct {
    struct region here;
    DAT_RMR_TRIPLET there;
} areas[MAX_RANKS][AREA_COUNT];

static struct service first_service;
static int descriptors_at_start, threads_at_start;

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    ENSURE(folder, "%s: %m", path);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void accept_request(struct link *link, DAT_CR_HANDLE request)
{
    OK(dat_cr_accept(request, link->ep, sizeof rank, &rank));
}

static void connect_all_pairs(void)
{
    for (int peer = 0; peer < rank; peer++)
        connect_to(links[peer].ep, &first_service.contacts[peer]);

    struct patience patience = {0};
    for (int pending = ranks - 1; pending > 0; idle(&patience, "connections")) {
        DAT_EVENT event;
        DAT_CR_HANDLE request;
        if (take_event(first_service.requests, &event)) {
            int peer = caller_of(&event, &request);
            ENSURE(peer > rank, "a request from rank %d", peer);
            accept_request(&links[peer], request);
        }
        if (take_event(adapter.connections, &event)) {
            note_established(&event, link_of(&event)->peer < rank);
            pending--;
        }
    }
}

static void trade_keys(void)
{
    static const size_t sizes[] = {
        [HEAD_RING] = HEAD_SLOTS * HEAD_SLOT_SIZE,
        [WORD_RING] = WORD_SLOTS * WORD_SLOT_SIZE,
        [CREDIT_WORD] = sizeof(uint64_t),
    };
    for (enum area area = 0; area < AREA_COUNT; area++) {
        FOR_EACH_PEER(peer) {
            areas[peer][area].here = region_new(sizes[area], 0);
            send_message(&links[peer], KEYS, area, 64, as_remote(areas[peer][area].here));
        }
        FOR_EACH_PEER(peer)
            areas[peer][area].there = receive(&links[peer], KEYS, area, 64);
    }
}

static enum outcome wire_up(void)
{
    descriptors_at_start = count_entries("/proc/self/fd");
    threads_at_start = count_entries("/proc/self/task");
    adapter_open();
    FOR_EACH_PEER(peer) {
        link_open(&links[peer], peer);
        post_receives(&links[peer], RECEIVE_DEPTH);
    }
    service_open(&first_service);
    connect_all_pairs();
    trade_keys();
    expect_no_event(adapter.connections);
    return PASSED;
}
