/* A rank's IA, its EVDs, its listeners and its registered memory. */

#define OK(call) check_call(#call, call)

static void check_call(const char *call, DAT_RETURN code)
{
    if (code == DAT_SUCCESS)
        return;
    const char *type = "?", *subtype = "?";
    dat_strerror(code, &type, &subtype);
    fail("%.*s returned 0x%x, %s %s", (int)strcspn(call, "("), call, code, type, subtype);
}

/* What may be used: the least of what the ranks' providers offer. */
struct offer {
    size_t rdma_size;
    bool reads, atomics;
};

static struct {
    DAT_IA_HANDLE ia;
    DAT_IA_ATTR limits;
    DAT_PZ_HANDLE pz;
    DAT_EVD_HANDLE async, transfers, connections;
    struct offer offer;
} adapter;

static DAT_EVD_HANDLE evd_new(DAT_COUNT length, DAT_EVD_FLAGS flags)
{
    DAT_EVD_HANDLE evd;
    OK(dat_evd_create(adapter.ia, MIN(length, adapter.limits.max_evd_qlen), NULL, flags, &evd));
    return evd;
}

static bool take_event(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
    DAT_RETURN code = dat_evd_dequeue(evd, event);
    if (DAT_GET_TYPE(code) == DAT_QUEUE_EMPTY)
        return false;
    check_call("dat_evd_dequeue", code);
    return true;
}

static void expect_no_event(DAT_EVD_HANDLE evd)
{
    DAT_EVENT event;
    ENSURE(!take_event(evd, &event), "unexpected event 0x%x", event.event_number);
}

static bool claims(const DAT_PROVIDER_ATTR *provider, const char *name)
{
    for (int index = 0; index < provider->num_provider_specific_attr; index++)
        if (strcmp(provider->provider_specific_attr[index].name, name) == 0)
            return strcmp(provider->provider_specific_attr[index].value, "TRUE") == 0;
    return false;
}

static void agree_on_offer(void)
{
    DAT_PROVIDER_ATTR provider;
    OK(dat_ia_query(adapter.ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &provider));
    struct offer offers[MAX_RANKS], *offer = &adapter.offer;
    *offer = (struct offer){
        .rdma_size = adapter.limits.max_rdma_size,
        .reads = claims(&provider, "DAT_IB_RDMA_READ"),
        .atomics =
            claims(&provider, "DAT_IB_FETCH_AND_ADD") && claims(&provider, "DAT_IB_CMP_AND_SWAP"),
    };
    gather(offer, offers, sizeof *offer);
    FOR_EACH_PEER(peer) {
        offer->rdma_size = MIN(offer->rdma_size, offers[peer].rdma_size);
        offer->reads &= offers[peer].reads;
        offer->atomics &= offers[peer].atomics;
    }
}

static void adapter_open(void)
{
    OK(dat_ia_open(options.providers[rank % options.provider_count], 8, &adapter.async,
                   &adapter.ia));
    OK(dat_ia_query(adapter.ia, &adapter.async, DAT_IA_ALL, &adapter.limits, 0, NULL));
    OK(dat_pz_create(adapter.ia, &adapter.pz));
    adapter.transfers = evd_new(6000, DAT_EVD_DTO_FLAG);
    adapter.connections = evd_new(256, DAT_EVD_CONNECTION_FLAG);
    agree_on_offer();
}

/* A PSP on every rank, and the way to each. */
struct service {
    DAT_PSP_HANDLE psp;
    DAT_EVD_HANDLE requests;
    struct contact {
        struct sockaddr_in6 address;
        DAT_CONN_QUAL qualifier;
    } contacts[MAX_RANKS];
};

static void service_open(struct service *service)
{
    struct contact mine = {.qualifier = 1024 + getpid()};
    bool is_long = adapter.limits.ia_address_ptr->sa_family == AF_INET6 && !options.short_address;
    memcpy(&mine.address, adapter.limits.ia_address_ptr,
           is_long ? sizeof mine.address : sizeof(DAT_SOCK_ADDR));

    service->requests = evd_new(256, DAT_EVD_CR_FLAG);
    for (;; mine.qualifier += 1024) {
        DAT_RETURN code = dat_psp_create(adapter.ia, mine.qualifier, service->requests,
                                         DAT_PSP_CONSUMER_FLAG, &service->psp);
        if (DAT_GET_TYPE(code) != DAT_CONN_QUAL_IN_USE) {
            check_call("dat_psp_create", code);
            break;
        }
    }
    gather(&mine, service->contacts, sizeof mine);
}

static void service_close(struct service *service)
{
    expect_no_event(service->requests);
    OK(dat_psp_free(service->psp));
    OK(dat_evd_free(service->requests));
}

/* The address ends where an inaccessible page begins, and is gone once the call returns. */
static void connect_to(DAT_EP_HANDLE ep, const struct contact *contact)
{
    size_t page = sysconf(_SC_PAGESIZE);
    size_t size = options.short_address ? sizeof(DAT_SOCK_ADDR) : sizeof contact->address;
    char *pages = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ENSURE(pages != MAP_FAILED && mprotect(pages, page, PROT_READ | PROT_WRITE) == 0, "mmap: %m");
    void *address = memcpy(pages + page - size, &contact->address, size);
    OK(dat_ep_connect(ep, address, contact->qualifier, DAT_TIMEOUT_INFINITE, sizeof rank, &rank,
                      DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
    munmap(pages, 2 * page);
}

static int rank_in(const void *private_data, DAT_COUNT size)
{
    int peer;
    /* DAT lets a provider pad it. */
    ENSURE(size >= (DAT_COUNT)sizeof peer, "%d bytes of private data", size);
    memcpy(&peer, private_data, sizeof peer);
    ENSURE(peer >= 0 && peer < ranks, "private data names rank %d", peer);
    return peer;
}

/* Returns the rank that a connection request came from. */
static int caller_of(const DAT_EVENT *event, DAT_CR_HANDLE *request)
{
    ENSURE(event->event_number == DAT_CONNECTION_REQUEST_EVENT, "event 0x%x is not a request",
           event->event_number);
    DAT_CR_PARAM parameters;
    *request = event->event_data.cr_arrival_event_data.cr_handle;
    OK(dat_cr_query(*request, DAT_CR_FIELD_ALL, &parameters));
    return rank_in(parameters.private_data, parameters.private_data_size);
}

struct region {
    uint8_t *bytes;
    size_t size;
    DAT_LMR_HANDLE lmr;
    DAT_LMR_CONTEXT local_key;
    DAT_RMR_CONTEXT remote_key;
};

static struct region register_range(uint8_t *bytes, size_t size)
{
    struct region region = {.bytes = bytes, .size = size};
    DAT_MEM_PRIV_FLAGS rights = DAT_MEM_PRIV_ALL_FLAG;
    if (adapter.offer.atomics)
        rights |= DAT_IB_MEM_PRIV_REMOTE_ATOMIC;
    DAT_VLEN length;
    DAT_VADDR start;
    OK(dat_lmr_create(adapter.ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = bytes},
                      size, adapter.pz, rights, DAT_VA_TYPE_VA, &region.lmr, &region.local_key,
                      &region.remote_key, &length, &start));
    ENSURE(start <= (uintptr_t)bytes && start + length >= (uintptr_t)bytes + size,
           "the registered range does not cover the request");
    return region;
}

/* Zeroed memory between guards, `offset` bytes past a 64-byte boundary. */
static uint8_t *memory_new(size_t size, size_t offset)
{
    uint8_t *block = mmap(NULL, offset + size + 2 * GUARD_SIZE, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ENSURE(block != MAP_FAILED, "mmap: %m");
    set_guards(block + GUARD_SIZE + offset, size);
    return block + GUARD_SIZE + offset;
}

static void memory_free(uint8_t *bytes, size_t size)
{
    size_t offset = (uintptr_t)bytes % GUARD_SIZE;
    check_guards(bytes, size);
    munmap(bytes - offset - GUARD_SIZE, offset + size + 2 * GUARD_SIZE);
}

static struct region region_new(size_t size, size_t offset)
{
    return register_range(memory_new(size, offset), size);
}

static void region_free(struct region region)
{
    OK(dat_lmr_free(region.lmr));
    memory_free(region.bytes, region.size);
}

static struct region slice(struct region region, size_t offset, size_t size)
{
    region.bytes += offset;
    region.size = size;
    return region;
}

static DAT_LMR_TRIPLET as_local(struct region region)
{
    return (DAT_LMR_TRIPLET){(uintptr_t)region.bytes, region.size, region.local_key};
}

static DAT_RMR_TRIPLET as_remote(struct region region)
{
    return (DAT_RMR_TRIPLET){(uintptr_t)region.bytes, region.size, region.remote_key};
}

static DAT_RMR_TRIPLET remote_slice(DAT_RMR_TRIPLET range, size_t offset, size_t size)
{
    return (DAT_RMR_TRIPLET){range.virtual_address + offset, size, range.rmr_context};
}
