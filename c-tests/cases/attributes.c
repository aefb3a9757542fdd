/* What an IA says about itself. The other topics prove the features that it claims. */
#include "support.h"

#include <regex.h>

static void check_named(const struct adapter *adapter, const char *name, const char *expression)
{
    const char *value = named_attribute(&adapter->provider, name);
    regex_t compiled;
    CHECK_EQUAL(regcomp(&compiled, expression, REG_EXTENDED | REG_NOSUB), 0);
    if (regexec(&compiled, value, 0, NULL, 0) != 0)
        FAIL("%s is \"%s\", expected /%s/", name, value, expression);
    regfree(&compiled);
}

CASE(provider_attributes)
{
    const DAT_PROVIDER_ATTR *provider = &adapter_open(near_name)->provider;
    CHECK_TEXT(provider->provider_name, near_name);
    CHECK_EQUAL(provider->dapl_version_major, 2);
    CHECK_EQUAL(provider->dapl_version_minor, 0);
    CHECK_EQUAL(provider->is_thread_safe, DAT_FALSE);
    CHECK_EQUAL(provider->lmr_mem_types_supported, DAT_MEM_TYPE_VIRTUAL | DAT_MEM_TYPE_LMR);
    CHECK_EQUAL(provider->iov_ownership_on_return, DAT_IOV_CONSUMER);
    CHECK_EQUAL(provider->dat_qos_supported, DAT_QOS_BEST_EFFORT);
    CHECK(provider->completion_flags_supported & DAT_COMPLETION_SUPPRESS_FLAG);
    CHECK(provider->max_private_data_size >= 64);
    CHECK_EQUAL(provider->supports_multipath, DAT_FALSE);
    CHECK_EQUAL(provider->optimal_buffer_alignment, 256);
    CHECK_EQUAL(provider->lmr_sync_req, DAT_FALSE);
    CHECK_EQUAL(provider->ha_supported, DAT_FALSE);
}

CASE(named_attributes)
{
    struct adapter *adapter = adapter_open(near_name);
    check_named(adapter, "DAT_IB_PROVIDER_NAME", "^[MU]CM$");
    check_named(adapter, "DAT_IB_CONNECTIVITY_MODE", "^(DIRECT|PROXY)$");
    check_named(adapter, "DAT_IB_RDMA_READ", "^(TRUE|FALSE)$");
    check_named(adapter, "DAT_IB_NODE_GUID", "^[0-9a-f]{4}(:[0-9a-f]{4}){3}$");
    check_named(adapter, "DAT_IB_GID", "^[0-9a-f]{4}(:[0-9a-f]{4}){7}$");
    check_named(adapter, "DAT_IB_TRANSPORT_MTU", "^(256|512|1024|2048|4096)$");
    check_named(adapter, "DAT_IB_PORT_STATUS", "^ACTIVE$");
    check_named(adapter, "DAT_IB_PORT_NUMBER", "^[1-9][0-9]*$");
    check_named(adapter, "DAT_EXTENSION_INTERFACE", "^TRUE$");
    check_named(adapter, DAT_IB_ATTR_IMMED_DATA, "^TRUE$");
    check_named(adapter, DAT_IB_ATTR_COUNTERS, "^TRUE$");
    check_named(adapter, DAT_IB_COLL_BARRIER, "^TRUE$");
    CHECK_TEXT(named_attribute(&adapter->provider, DAT_IB_ATTR_CMP_AND_SWAP),
               named_attribute(&adapter->provider, DAT_IB_ATTR_FETCH_AND_ADD));
    if (!(adapter_features(adapter) & UCM)) {
        check_named(adapter, "DAT_IB_PROXY_CPU_FAMILY", "^[0-9]+$");
        check_named(adapter, "DAT_IB_PROXY_CPU_MODEL", "^[0-9]+$");
        check_named(adapter, "DAT_IB_PROXY_VERSION", "^5$");
    }
}

CASE(the_device_name_does_not_point_into_the_callers_memory)
{
    struct adapter *adapter = adapter_open(near_name);
    DAT_IA_ATTR limits;
    DAT_PROVIDER_ATTR provider;
    OK(dat_ia_query(adapter->ia, NULL, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL, &provider));
    memset(limits.adapter_name, 'x', 8);
    CHECK(adapter->limits.adapter_name[0]);
    CHECK_TEXT(named_attribute(&provider, "DAT_IB_DEVICE_NAME"), adapter->limits.adapter_name);
}

/* No field is a 32-bit word of this byte, and no padding is as long as 8. */
enum { UNWRITTEN = 0xee };

static void check_written(const void *from, const void *to)
{
    for (const uint8_t *word = from; word < (const uint8_t *)to; word += 4) {
        trying("offset %td", word - (const uint8_t *)from);
        CHECK(memcmp(word, (uint8_t[]){UNWRITTEN, UNWRITTEN, UNWRITTEN, UNWRITTEN}, 4) != 0);
    }
}

CASE(every_field_is_written)
{
    DAT_IA_ATTR limits;
    DAT_PROVIDER_ATTR provider;
    memset(&limits, UNWRITTEN, sizeof limits);
    memset(&provider, UNWRITTEN, sizeof provider);
    OK(dat_ia_query(adapter_open(near_name)->ia, NULL, DAT_IA_FIELD_ALL, &limits,
                    DAT_PROVIDER_FIELD_ALL, &provider));
    check_written(&limits.hardware_version_major, &limits.max_lmr_block_size + 1);
    check_written(&limits.max_lmr_virtual_address, &limits.num_transport_attr + 1);
    check_written(&limits.transport_attr, &limits.num_vendor_attr + 1);
    check_written(&provider.provider_version_major, &provider.num_provider_specific_attr + 1);
    CHECK_EQUAL(limits.extension_supported, DAT_EXTENSION_IB);
    CHECK_EQUAL(limits.extension_version, DAT_IB_EXTENSION_VERSION);
    CHECK_EQUAL(limits.zb_supported, DAT_FALSE);
    CHECK_EQUAL(provider.srq_supported, limits.max_srqs > 0);
}

/* Cases ask the attributes whether they apply, so a feature that went missing would go unnoticed. */
CASE(only_the_features_that_lacks_lists_are_missing)
{
    const struct {
        const char *word;
        enum feature feature;
    } features[] = {{"reads", READS}, {"atomics", ATOMICS}, {"ud", DATAGRAMS}, {"srq", SHARED_QUEUES}};
    const char *lacks = getenv("LACKS") ?: "";
    for (size_t index = 0; index < COUNT(features); index++) {
        trying("%s, with LACKS=\"%s\"", features[index].word, lacks);
        CHECK(provided(features[index].feature) || strstr(lacks, features[index].word));
    }
}

CASE(shm_offers_everything)
{
    REQUIRE(SHM | DIRECT);
    struct adapter *adapter = adapter_open(near_name);
    CHECK(provided(ATOMICS | DATAGRAMS | SHARED_QUEUES | WINDOWS));
    CHECK(adapter->limits.max_iov_segments_per_dto >= 16);
    CHECK(adapter->limits.max_iov_segments_per_rdma_write >= 16);
    CHECK(adapter->limits.max_iov_segments_per_rdma_read >= 16);
    CHECK(adapter->limits.max_dto_per_ep >= 4096);
    CHECK(adapter->limits.max_message_size >= 1024 * MIB);
    CHECK(adapter->limits.max_rdma_size >= 1024 * MIB);
    CHECK(adapter_features(adapter_open("ofa-v2-shm")) & READS);
}

CASE_THAT_IS(NOISY, the_stream_merging_table_is_true)
{
    const DAT_EVD_FLAGS streams[6] = {DAT_EVD_SOFTWARE_FLAG,   DAT_EVD_CR_FLAG,
                                      DAT_EVD_DTO_FLAG,        DAT_EVD_CONNECTION_FLAG,
                                      DAT_EVD_RMR_BIND_FLAG,   DAT_EVD_ASYNC_FLAG};
    struct adapter *adapter = adapter_open(near_name);
    for (int first = 0; first < 6; first++)
        for (int second = 0; second < first; second++) {
            trying("streams %d and %d", first, second);
            DAT_EVD_HANDLE evd;
            bool works = dat_evd_create(adapter->ia, 8, DAT_HANDLE_NULL,
                                        streams[first] | streams[second], &evd) == DAT_SUCCESS;
            CHECK_EQUAL(adapter->provider.evd_stream_merging_supported[first][second], works);
            CHECK_EQUAL(adapter->provider.evd_stream_merging_supported[second][first], works);
        }
}

CASE(the_address_survives_the_stock_clients)
{
    struct adapter *adapter = adapter_open(near_name);
    struct sockaddr_in6 address = contact_at(adapter, 0).address;
    CHECK(address.sin6_family == AF_INET6 || address.sin6_family == AF_INET);
    CHECK(address.sin6_flowinfo != 0);
    if (address.sin6_family == AF_INET6)
        CHECK(address.sin6_port != 0);
}

CASE_THAT_IS(ALONE, open_query_starts_no_thread)
{
    int threads = count_threads(), descriptors = count_descriptors();
    DAT_HANDLE query;
    DAT_IA_ATTR limits;
    DAT_PROVIDER_ATTR provider;
    OK(dat_ib_open_query(near_name, &query, DAT_IA_FIELD_ALL, &limits, DAT_PROVIDER_FIELD_ALL,
                         &provider));
    CHECK_EQUAL(count_threads(), threads);
    /* A daemon has its queue pair whether or not anybody listens. */
    bool is_direct = strcmp(named_attribute(&provider, "DAT_IB_CONNECTIVITY_MODE"), "DIRECT") == 0;
    if (is_direct && limits.ia_address_ptr->sa_family == AF_INET6)
        CHECK_EQUAL(((struct sockaddr_in6 *)limits.ia_address_ptr)->sin6_flowinfo, 0);

    struct adapter *adapter = adapter_open(near_name);
    CHECK_TEXT(limits.adapter_name, adapter->limits.adapter_name);
    CHECK_EQUAL(limits.max_dto_per_ep, adapter->limits.max_dto_per_ep);
    CHECK_EQUAL(limits.max_message_size, adapter->limits.max_message_size);
    CHECK_EQUAL(provider.num_provider_specific_attr, adapter->provider.num_provider_specific_attr);
    for (DAT_COUNT index = 0; index < provider.num_provider_specific_attr; index++) {
        DAT_NAMED_ATTR attribute = provider.provider_specific_attr[index];
        trying("%s", attribute.name);
        /* On shm each open makes a port of its own, and with ofi= a query makes none. */
        if (adapter_features(adapter) & (SHM | OFI) && strcmp(attribute.name, "DAT_IB_GID") == 0)
            continue;
        CHECK_TEXT(attribute.value, named_attribute(&adapter->provider, attribute.name));
    }
    adapter_close(adapter);
    OK(dat_ib_close_query(query));
    CHECK_EQUAL(count_descriptors(), descriptors);
}

CASE_THAT_IS(NOISY, unknown_extensions_are_not_implemented)
{
    struct adapter *adapter = adapter_open(near_name);
    REFUSED(dat_extension_op(adapter->ia, 999), DAT_NOT_IMPLEMENTED);
}

CASE_THAT_IS(NOISY, what_is_not_advertised_is_refused)
{
    struct pair pair = pair_connect(4);
    struct adapter *adapter = pair.near->adapter;
    struct buffer *local = buffer_new(adapter, 8), *target = buffer_new(pair.far->adapter, 8);
    unsigned features = adapter_features(adapter);
    DAT_HANDLE made;
    if (!(features & (READS | DIRECT)))
        CHECK(post_read(pair.near, whole(local), remote(target), 1) != DAT_SUCCESS);
    if (!(features & ATOMICS))
        CHECK(post_fetch_add(pair.near, whole(local), remote(target), 1, 1) != DAT_SUCCESS);
    if (!(features & WINDOWS))
        CHECK(dat_rmr_create(adapter->pz, &made) != DAT_SUCCESS);
    if (!(features & SHARED_QUEUES))
        CHECK(dat_srq_create(adapter->ia, adapter->pz, &(DAT_SRQ_ATTR){8, 1, 0}, &made) !=
              DAT_SUCCESS);
    if (!(features & DATAGRAMS)) {
        DAT_EP_ATTR attributes = endpoint_attributes(adapter, 4);
        attributes.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
        attributes.max_message_size = 256;
        CHECK(dat_ep_create(adapter->ia, adapter->pz, pair.near->receives, pair.near->requests,
                            pair.near->connections, &attributes, &made) != DAT_SUCCESS);
    }
    CHECK_CARRIES(pair.near, pair.far);
}
