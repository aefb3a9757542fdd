/* What only a verbs device does. It needs the guest, as root: it takes the link down. */
#include "support.h"

#include <arpa/inet.h>
#include <sys/fsuid.h>
#include <sys/resource.h>

enum { NOBODY = 65534 };

static long pinned_kibibytes(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    CHECK(status);
    long pinned = -1;
    for (char line[256]; fgets(line, sizeof line, status);)
        sscanf(line, "VmPin: %ld", &pinned);
    fclose(status);
    CHECK(pinned >= 0);
    return pinned;
}

/* Leaving root drops CAP_IPC_LOCK. Only the effective user changes, so files stay in reach. */
static void limit_locked_memory(rlim_t bytes)
{
    SYSTEM(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, RLIM_INFINITY}));
    SYSTEM(seteuid(NOBODY));
    setfsuid(0);
}

CASE_THAT_IS(NOISY | ALONE, an_open_past_the_locked_memory_limit_names_it_and_leaks_nothing)
{
    adapter_close(adapter_open(near_name));
    limit_locked_memory(64 * KIB);
    int descriptors = count_descriptors(), threads = count_threads(), mappings = 0;
    for (int attempt = 0; attempt < 10; attempt++) {
        DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
        DAT_IA_HANDLE ia;
        REFUSED(dat_ia_open((char *)near_name, 8, &async, &ia), DAT_INSUFFICIENT_RESOURCES);
        CHECK(strstr(take_output(), "ulimit -l"));
        if (attempt == 0)
            mappings = count_mappings();
    }
    CHECK_EQUAL(count_descriptors(), descriptors);
    CHECK_EQUAL(count_threads(), threads);
    CHECK_EQUAL(count_mappings(), mappings);
    CHECK_EQUAL(pinned_kibibytes(), 0);
}

CASE_THAT_IS(NOISY | ALONE, a_region_past_the_locked_memory_limit_names_it_and_the_next_fits)
{
    limit_locked_memory(2 * MIB);
    struct pair pair = pair_connect(USUAL_DEPTH);
    struct adapter *adapter = pair.near->adapter;
    long pinned = pinned_kibibytes();
    struct buffer region;
    void *bytes = allocate(4, MIB);
    REFUSED(register_memory(adapter, adapter->pz, bytes, 4 * MIB, ALL_RIGHTS, &region),
            DAT_INSUFFICIENT_RESOURCES);
    CHECK(strstr(take_output(), "ulimit -l"));
    CHECK_EQUAL(pinned_kibibytes(), pinned);
    CHECK_CARRIES(pair.near, pair.far);
    free(bytes);
}

CASE_THAT_IS(NOISY | ALONE, a_port_that_goes_down_reaches_the_async_evd_and_refuses_opens)
{
    struct adapter *adapter = adapter_open(near_name);
    CHECK_EQUAL(system("ip link set rig0 down"), 0);
    DAT_EVENT event;
    DAT_COUNT more;
    DAT_RETURN waited = dat_evd_wait(adapter->async, PATIENCE_US, 1, &event, &more);
    adapter_close(adapter);
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia;
    DAT_RETURN named = dat_ia_open((char *)near_name, 8, &async, &ia);
    DAT_RETURN automatic = dat_ia_open("ofa-v2-auto", 8, &async, &ia);
    CHECK_EQUAL(system("ip link set rig0 up"), 0);

    OK(waited);
    CHECK_EQUAL(event.event_number, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
    REFUSED(named, DAT_INVALID_ADDRESS);
    REFUSED(automatic, DAT_INVALID_ADDRESS);
    struct pair pair = pair_connect(USUAL_DEPTH);
    CHECK_CARRIES(pair.near, pair.far);
}

/* The kernel reports it as a change of the GID table, and mpxyd drops the clients of a changed port. */
CASE(another_address_of_the_interface_comes_and_goes_unnoticed)
{
    struct pair pair = pair_connect(USUAL_DEPTH);
    CHECK_EQUAL(system("ip address add 192.0.2.8/24 dev rig0 && ip address delete 192.0.2.8/24 dev rig0"), 0);
    sleep_us(200000);
    CHECK_CARRIES(pair.near, pair.far);
    CHECK_EMPTY(pair.near->adapter->async);
}

static void call_by_address(const char *address, DAT_CONN_QUAL qualifier, struct endpoint *caller)
{
    struct contact contact = {.qualifier = qualifier};
    struct sockaddr_in plain = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(address)};
    memcpy(&contact.address, &plain, sizeof plain);
    OK(start_connect(caller->ep, contact, NULL, 0));
}

CASE(a_plain_address_finds_a_listener_that_starts_late)
{
    enum { QUALIFIER = 5151 };
    struct pair pair = pair_new(USUAL_DEPTH);
    DAT_EVD_HANDLE requests = evd_new(pair.far->adapter, 4, DAT_EVD_CR_FLAG);
    DAT_PSP_HANDLE psp;
    call_by_address("192.0.2.1", QUALIFIER, pair.near);
    sleep_us(100000);
    OK(dat_psp_create(pair.far->adapter->ia, QUALIFIER, requests, DAT_PSP_CONSUMER_FLAG, &psp));
    OK(dat_cr_accept(next_request(requests), pair.far->ep, 0, NULL));
    await_established(pair.near);
    await_established(pair.far);
    CHECK_CARRIES(pair.near, pair.far);
}

/* It needs an interface that uses ARP, on 203.0.113.0/24. */
CASE_THAT_IS(NOISY, an_address_that_nobody_has_is_unreachable)
{
    struct endpoint *caller = endpoint_new(adapter_open(near_name), USUAL_DEPTH);
    call_by_address("203.0.113.7", 5151, caller);
    EXPECT_CONNECTION(caller, DAT_CONNECTION_EVENT_UNREACHABLE);
    CHECK(strstr(take_output(), "203.0.113.7"));
}

/* It needs strict_adapter.so. */
CASE_THAT_IS(NOISY | ALONE, a_fatal_error_reaches_the_async_evd_and_breaks_connections)
{
    set_variable("STRICT_FATAL", "1");
    struct pair pair = pair_connect(USUAL_DEPTH);
    CHECK_EQUAL(system("ip link set rig0 down && ip link set rig0 up"), 0);
    DAT_EVENT event = EXPECT_EVENT(pair.near->adapter->async, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
    CHECK_EQUAL(event.event_data.asynch_error_event_data.reason, DAT_IA_CATASTROPHIC_ERROR);
    EXPECT_CONNECTION(pair.near, DAT_CONNECTION_EVENT_BROKEN);
}

CASE(a_message_is_carried)
{
    struct pair pair = pair_connect(USUAL_DEPTH);
    CHECK_CARRIES(pair.near, pair.far);
    note("%s", pair.near->adapter->limits.adapter_name);
}

CASE_THAT_IS(NOISY | ALONE, a_partition_key_that_the_port_lacks_fails_the_open)
{
    set_variable("DAPL_IB_PKEY", "0x8002");
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia;
    REFUSED(dat_ia_open((char *)near_name, 8, &async, &ia), DAT_INVALID_PARAMETER);
    CHECK(strstr(take_output(), "DAPL_IB_PKEY=0x8002"));
}
