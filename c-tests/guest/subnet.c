/* InfiniBand's partitions and addresses. subnet.sh says which preload each case needs. */
#include "support.h"

#include <sys/mman.h>

/* The changes of the GID table become those events. */
static void rewrite_partitions(const char *keys)
{
    char command[256];
    snprintf(command, sizeof command, "echo %s >$STRICT_KEYS.new && mv $STRICT_KEYS.new $STRICT_KEYS", keys);
    CHECK_EQUAL(system(command), 0);
    CHECK_EQUAL(system("for verb in add delete add delete; do ip address $verb 192.0.2.8/24 dev rig0; done"), 0);
    sleep_us(200000);
}

CASE(routine_changes_go_unnoticed)
{
    struct pair pair = pair_connect(4);
    rewrite_partitions("ffff 8001 8002 8004");
    CHECK_CARRIES(pair.near, pair.far);
    CHECK_EMPTY(pair.near->adapter->async);
}

CASE(a_key_that_moves_is_followed)
{
    struct pair before = pair_connect(4);
    CHECK_CARRIES(before.near, before.far);
    struct pair made_before = {endpoint_new(before.near->adapter, 4), endpoint_new(before.far->adapter, 4)};
    rewrite_partitions("ffff 8002 8001");
    struct pair made_after = {endpoint_new(before.near->adapter, 4), endpoint_new(before.far->adapter, 4)};
    connect_endpoints(made_before.near, made_before.far);
    connect_endpoints(made_after.near, made_after.far);
    CHECK_CARRIES(made_before.near, made_before.far);
    CHECK_CARRIES(made_after.near, made_after.far);
    CHECK_EMPTY(before.near->adapter->async);
}

/* For clients of mpxyd. */
CASE_THAT_IS(NOISY, the_loss_of_our_key_is_fatal)
{
    struct pair pair = pair_connect(4);
    rewrite_partitions("ffff 8001");
    EXPECT_EVENT(pair.near->adapter->async, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
}

/* MVAPICH2 keeps no more of an address. */
CASE(sixteen_bytes_of_an_address_reach_a_port_that_needs_a_grh)
{
    size_t page = (size_t)getpagesize();
    struct pair pair = pair_new(4);
    struct contact contact = adapter_contact(pair.far->adapter);
    uint8_t *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    SYSTEM(mprotect(pages + page, page, PROT_NONE));
    void *kept = memcpy(pages + page - sizeof(struct sockaddr), &contact.address, sizeof(struct sockaddr));
    OK(dat_ep_connect(pair.near->ep, kept, contact.qualifier, PATIENCE_US, 0, NULL, DAT_QOS_BEST_EFFORT,
                      DAT_CONNECT_DEFAULT_FLAG));
    start_accept(pair.far);
    await_established(pair.near);
    await_established(pair.far);
    CHECK_CARRIES(pair.near, pair.far);
    SYSTEM(munmap(pages, 2 * page));
}
