/* What a process sees that asks for a network which this machine lacks. */
#include "support.h"

#include <arpa/inet.h>

static void open_in_vain(void)
{
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia;
    RETURNS(dat_ia_open((char *)near_name, 8, &async, &ia), DAT_PROVIDER_NOT_FOUND);
}

/* The quickest try counts: this looks for a wait in the provider, and not for a busy machine. */
CASE(a_device_fails_the_open_without_a_wait_or_a_word)
{
    double took;
    int tries = 0;
    do {
        CHECK(++tries <= 20);
        double start = now();
        open_in_vain();
        took = now() - start;
    } while (took > 0.05);
    note("%.1f ms", took * 1e3);
}

CASE_THAT_IS(ALONE | NOISY, a_device_is_explained_in_the_debug_log)
{
    set_variable("DAPL_DBG_TYPE", "0x123");
    open_in_vain();
    const char *log = take_output();
    CHECK(strstr(log, near_name));
    CHECK(strstr(log, getenv("PRESENT_DEVICES") ?: "shm"));
}

CASE_THAT_IS(NOISY, another_host_is_named_as_the_cause_on_shm)
{
    REQUIRE(SHM);
    struct adapter *adapter = adapter_open(near_name);
    struct contact by_lid = adapter_contact(adapter), by_ipv4 = {.qualifier = by_lid.qualifier};
    by_lid.address.sin6_port ^= htons(1);
    struct sockaddr_in plain = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr("192.0.2.7")};
    memcpy(&by_ipv4.address, &plain, sizeof plain);

    const struct contact contacts[] = {by_lid, by_ipv4};
    for (size_t index = 0; index < COUNT(contacts); index++) {
        struct endpoint *caller = endpoint_new(adapter, USUAL_DEPTH);
        OK(start_connect(caller->ep, contacts[index], NULL, 0));
        EXPECT_CONNECTION(caller, DAT_CONNECTION_EVENT_UNREACHABLE);
        const char *log = take_output();
        CHECK(strstr(log, "another host") && strstr(log, "uses shm"));
    }
}
