/* The daemon's pools, which the suite has made minimal: 8 MiB each. */
#include "support/batch.h"
#include "support/daemon.h"

static uint64_t staged_bytes(void)
{
    return daemon_figure("send_pool_bytes") + daemon_figure("receive_pool_bytes");
}

CASE(two_connections_wrap_the_pool_and_give_it_all_back)
{
    enum { ROOM = 10 * MIB, DEPTH = MOST_IN_A_BATCH + 1 };
    struct pair first = pair_connect(DEPTH);
    struct pair second = {endpoint_new(first.near->adapter, DEPTH), endpoint_new(first.far->adapter, DEPTH)};
    connect_endpoints(second.near, second.far);
    struct batch *batches[] = {batch_new(first.near, first.far, ROOM), batch_new(second.near, second.far, ROOM)};

    uint64_t random = 7;
    for (int round = 0; round < 2; round++) {
        for (size_t index = 0; index < COUNT(batches); index++) {
            for (size_t size, total = 0; (total += size = 1 + draw(&random, 1000 << draw(&random, 12))) <= ROOM;)
                batch_add(batches[index], (struct item){draw(&random, FORMS), size, 1});
            batch_post(batches[index]);
        }
        batch_verify(batches[1]);
        batch_verify(batches[0]);
    }
    CHECK(daemon_figure("queue_pairs") >= 2);
    AWAIT(staged_bytes() == 0);
}

/* The suite runs this one with `mcm_eager_completion 1`. */
CASE(an_eager_success_is_delivered_after_a_disconnect)
{
    struct pair pair = pair_connect(USUAL_DEPTH);
    struct buffer *source = buffer_new(pair.near->adapter, MIB), *target = buffer_new(pair.far->adapter, MIB);
    fill_pattern(source->bytes, MIB, 1);
    OK(post_send(pair.near, whole(source), 1));
    EXPECT_TRANSFER(pair.near->requests, 1, MIB);
    memset(source->bytes, 0, MIB);
    OK(dat_ep_disconnect(pair.near->ep, DAT_CLOSE_ABRUPT_FLAG));
    OK(post_receive(pair.far, whole(target), 1));
    EXPECT_TRANSFER(pair.far->receives, 1, MIB);
    CHECK_PATTERN(target->bytes, MIB, 1);
}
