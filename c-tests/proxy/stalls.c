/* No endpoint holds up another. The suite has made the pools 8 MiB each. */
#include "support/daemon.h"

#include <sys/wait.h>

/* The pool has room for 64 segments. */
enum { MANY = 70, FEW = 5 };

static struct pair one_more(struct pair pair)
{
    struct pair more = {endpoint_new(pair.near->adapter, 4), endpoint_new(pair.far->adapter, 4)};
    connect_endpoints(more.near, more.far);
    return more;
}

static void check_goes_on(struct pair ready)
{
    struct buffer *source = buffer_new(ready.near->adapter, MIB), *target = buffer_new(ready.far->adapter, MIB);
    for (size_t size = 8; size <= MIB; size *= 32) {
        fill_pattern(source->bytes, size, size);
        OK(post_receive(ready.far, whole(target), size));
        OK(post_send(ready.near, segment(source, 0, size), size));
        EXPECT_TRANSFER(ready.far->receives, size, size);
        EXPECT_TRANSFER(ready.near->requests, size, size);
        CHECK_PATTERN(target->bytes, size, size);
    }
}

static void find_no_receive(int count, size_t size)
{
    struct pair ready = pair_connect(4), stalled[MANY];
    struct buffer *source = buffer_new(ready.near->adapter, size), *target = buffer_new(ready.far->adapter, size);
    fill_pattern(source->bytes, size, 1);
    for (int index = 0; index < count; index++) {
        stalled[index] = one_more(ready);
        OK(post_send(stalled[index].near, whole(source), index));
    }
    EXPECT_QUIET(stalled[count - 1].near->requests);
    check_goes_on(ready);
    for (int index = count; index-- > 0;) {
        memset(target->bytes, 0, size);
        OK(post_receive(stalled[index].far, whole(target), index));
        EXPECT_TRANSFER(stalled[index].far->receives, index, size);
        EXPECT_TRANSFER(stalled[index].near->requests, index, size);
        CHECK_PATTERN(target->bytes, size, 1);
    }
}

CASE(a_few_long_sends_find_no_receive)
{
    find_no_receive(FEW, 8 * MIB);
}

CASE(more_sends_than_the_pool_has_segments_find_no_receive)
{
    find_no_receive(MANY, 128 * KIB);
}

enum { STOPPED_SIZE = 2 * MIB, STOPPED = 12 };

static void stop_with_receives_posted(struct peer parent, void *unused)
{
    (void)unused;
    struct adapter *adapter = adapter_open(far_name);
    struct buffer *target = buffer_new(adapter, STOPPED * STOPPED_SIZE);
    struct endpoint *endpoints[STOPPED];
    for (int index = 0; index < STOPPED; index++) {
        accept_from_peer(endpoints[index] = endpoint_new(adapter, 4), parent);
        /* Two pieces, which a direct sender on shm cannot fill without this process. */
        DAT_LMR_TRIPLET pieces[] = {segment(target, index * STOPPED_SIZE, 8), segment(target, index * STOPPED_SIZE + 8, STOPPED_SIZE - 8)};
        OK(dat_ep_post_recv(endpoints[index]->ep, 2, pieces, cookie(index), 0));
    }
    raise(SIGSTOP);
    for (int index = 0; index < STOPPED; index++) {
        EXPECT_TRANSFER(endpoints[index]->receives, index, STOPPED_SIZE);
        CHECK_PATTERN(target->bytes + index * STOPPED_SIZE, STOPPED_SIZE, 1);
    }
    MEET(parent);
}

CASE_THAT_IS(ALONE, the_receiver_is_stopped)
{
    struct peer sleeper = peer_start(stop_with_receives_posted, NULL);
    struct pair ready = pair_connect(4);
    struct buffer *source = buffer_new(ready.near->adapter, STOPPED_SIZE);
    struct endpoint *endpoints[STOPPED];
    fill_pattern(source->bytes, STOPPED_SIZE, 1);
    for (int index = 0; index < STOPPED; index++)
        connect_to_peer(endpoints[index] = endpoint_new(ready.near->adapter, 4), sleeper);
    SYSTEM(waitpid(sleeper.pid, NULL, WUNTRACED));
    for (int index = 0; index < STOPPED; index++)
        OK(post_send(endpoints[index], whole(source), index));
    sleep_us(20000);
    check_goes_on(ready);
    SYSTEM(kill(sleeper.pid, SIGCONT));
    for (int index = 0; index < STOPPED; index++)
        EXPECT_TRANSFER(endpoints[index]->requests, index, STOPPED_SIZE);
    MEET(sleeper);
    peer_finish(sleeper);
}

static void stop_with_sends_posted(struct peer parent, void *unused)
{
    (void)unused;
    struct adapter *adapter = adapter_open(near_name);
    struct buffer *source = buffer_new(adapter, STOPPED_SIZE);
    struct endpoint *endpoints[STOPPED];
    fill_pattern(source->bytes, STOPPED_SIZE, 1);
    for (int index = 0; index < STOPPED; index++) {
        connect_to_peer(endpoints[index] = endpoint_new(adapter, 4), parent);
        OK(post_send(endpoints[index], whole(source), index));
    }
    MEET(parent);
    raise(SIGSTOP);
    for (int index = 0; index < STOPPED; index++)
        EXPECT_TRANSFER(endpoints[index]->requests, index, STOPPED_SIZE);
    MEET(parent);
}

CASE_THAT_IS(ALONE, the_sender_is_stopped)
{
    struct peer sleeper = peer_start(stop_with_sends_posted, NULL);
    struct pair ready = pair_connect(4);
    struct buffer *target = buffer_new(ready.far->adapter, STOPPED * STOPPED_SIZE);
    struct endpoint *endpoints[STOPPED];
    for (int index = 0; index < STOPPED; index++)
        accept_from_peer(endpoints[index] = endpoint_new(ready.far->adapter, 4), sleeper);
    MEET(sleeper);
    SYSTEM(waitpid(sleeper.pid, NULL, WUNTRACED));
    for (int index = 0; index < STOPPED; index++)
        OK(post_receive(endpoints[index], segment(target, index * STOPPED_SIZE, STOPPED_SIZE), index));
    sleep_us(20000);
    check_goes_on(ready);
    SYSTEM(kill(sleeper.pid, SIGCONT));
    for (int index = 0; index < STOPPED; index++) {
        EXPECT_TRANSFER(endpoints[index]->receives, index, STOPPED_SIZE);
        CHECK_PATTERN(target->bytes + index * STOPPED_SIZE, STOPPED_SIZE, 1);
    }
    MEET(sleeper);
    peer_finish(sleeper);
}
