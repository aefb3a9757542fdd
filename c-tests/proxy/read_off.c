/* What an IA that advertises RDMA read is told of a peer with read=off. */
#include "support/daemon.h"

CASE_THAT_IS(NOISY, one_warning_names_the_step_and_reads_still_work)
{
    for (int round = 0; round < 2; round++) {
        struct pair pair = pair_connect(4);
        struct buffer *local = buffer_new(pair.near->adapter, 8), *source = buffer_new(pair.far->adapter, 8);
        OK(post_read(pair.near, whole(local), remote(source), 1));
        EXPECT_TRANSFER(pair.near->requests, 1, 8);
        bool is_warned = strstr(take_output(), "remove read=off from the peer's dat.conf");
        CHECK_EQUAL(is_warned, round == 0);
    }
}
