#include "support.h"

enum { ASYNC_LENGTH = 64, LISTENER_LENGTH = 256 };

static LIST_HEAD(, adapter) open_adapters, inherited_adapters;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;

struct adapter *adapter_open(const char *name)
{
    struct adapter *adapter = allocate(1, sizeof *adapter);
    OK(dat_ia_open((char *)name, ASYNC_LENGTH, &adapter->async, &adapter->ia));
    OK(dat_ia_query(adapter->ia, NULL, DAT_IA_FIELD_ALL, &adapter->limits, DAT_PROVIDER_FIELD_ALL,
                    &adapter->provider));
    OK(dat_pz_create(adapter->ia, &adapter->pz));
    pthread_mutex_lock(&list_lock);
    LIST_INSERT_HEAD(&open_adapters, adapter, link);
    pthread_mutex_unlock(&list_lock);
    return adapter;
}

void adapter_close(struct adapter *adapter)
{
    OK(dat_ia_close(adapter->ia, DAT_CLOSE_ABRUPT_FLAG));
    for (struct buffer *buffer; (buffer = LIST_FIRST(&adapter->buffers));) {
        buffer->lmr = DAT_HANDLE_NULL;
        buffer_free(buffer);
    }
    for (struct endpoint *next = LIST_FIRST(&adapter->endpoints), *endpoint; (endpoint = next);) {
        next = LIST_NEXT(endpoint, link);
        free(endpoint);
    }
    pthread_mutex_lock(&list_lock);
    LIST_REMOVE(adapter, link);
    pthread_mutex_unlock(&list_lock);
    free(adapter);
}

void adapter_close_all(void)
{
    while (!LIST_EMPTY(&open_adapters))
        adapter_close(LIST_FIRST(&open_adapters));
}

void adapter_disown_all(void)
{
    for (struct adapter *adapter; (adapter = LIST_FIRST(&open_adapters));) {
        LIST_REMOVE(adapter, link);
        LIST_INSERT_HEAD(&inherited_adapters, adapter, link);
    }
}

const char *named_attribute(const DAT_PROVIDER_ATTR *provider, const char *name)
{
    for (DAT_COUNT index = 0; index < provider->num_provider_specific_attr; index++)
        if (strcmp(provider->provider_specific_attr[index].name, name) == 0)
            return provider->provider_specific_attr[index].value;
    return "";
}

DAT_EVD_HANDLE evd_new(struct adapter *adapter, DAT_COUNT length, DAT_EVD_FLAGS flags)
{
    DAT_EVD_HANDLE evd;
    OK(dat_evd_create(adapter->ia, length, DAT_HANDLE_NULL, flags, &evd));
    return evd;
}

struct listener listener_new(struct adapter *adapter, DAT_COUNT evd_length)
{
    struct listener listener = {.evd = evd_new(adapter, evd_length, DAT_EVD_CR_FLAG)};
    OK(dat_psp_create_any(adapter->ia, &listener.qualifier, listener.evd, DAT_PSP_CONSUMER_FLAG,
                          &listener.psp));
    return listener;
}

struct contact contact_at(const struct adapter *adapter, DAT_CONN_QUAL qualifier)
{
    struct contact contact;
    memset(&contact, 0, sizeof contact);
    const DAT_SOCK_ADDR *address = adapter->limits.ia_address_ptr;
    memcpy(&contact.address, address,
           address->sa_family == AF_INET6 ? sizeof contact.address : sizeof *address);
    contact.qualifier = qualifier;
    return contact;
}

struct contact adapter_contact(struct adapter *adapter)
{
    if (!adapter->listener.psp)
        adapter->listener = listener_new(adapter, LISTENER_LENGTH);
    return contact_at(adapter, adapter->listener.qualifier);
}

static bool claims(const struct adapter *adapter, const char *name, const char *value)
{
    return strcmp(named_attribute(&adapter->provider, name), value) == 0;
}

unsigned adapter_features(const struct adapter *adapter)
{
    return (claims(adapter, "DAT_IB_RDMA_READ", "TRUE") ? READS : 0) |
           (claims(adapter, DAT_IB_ATTR_FETCH_AND_ADD, "TRUE") ? ATOMICS : 0) |
           (claims(adapter, DAT_IB_ATTR_UD, "TRUE") ? DATAGRAMS : 0) |
           (adapter->limits.max_srqs > 0 ? SHARED_QUEUES : 0) |
           (adapter->limits.max_rmrs > 0 ? WINDOWS : 0) |
           (claims(adapter, "DAT_IB_CONNECTIVITY_MODE", "DIRECT") ? DIRECT : 0) |
           (strcmp(adapter->limits.adapter_name, "shm") == 0 ? SHM : 0) |
           (strchr(adapter->limits.adapter_name, '/') ? OFI : 0) |
           (strstr(adapter->limits.adapter_name, "/sockets") ? OFI_SOCKETS : 0) |
           (strncmp(adapter->limits.adapter_name, "rxe", 3) == 0 ? SOFT_ROCE : 0) |
           (claims(adapter, "DAT_IB_PROVIDER_NAME", "UCM") ? UCM : 0);
}

uint64_t counter(DAT_HANDLE handle, int index)
{
    DAT_UINT64 value = UINT64_MAX;
    OK(dat_ib_query_counters(handle, index, &value, false));
    return value;
}
