/* What a host is told of a peer whose daemon receives for it over SCIF. */
#include "support/daemon.h"

CASE_THAT_IS(NOISY, one_warning_and_a_refusal_of_each_read_and_atomic)
{
    for (int round = 0; round < 2; round++) {
        struct pair pair = pair_connect(4);
        struct buffer *local = buffer_new(pair.near->adapter, 8), *target = buffer_new(pair.far->adapter, 8);
        REFUSED(post_read(pair.near, whole(local), remote(target), 1), DAT_MODEL_NOT_SUPPORTED);
        REFUSED(post_fetch_add(pair.near, whole(local), remote(target), 1, 1), DAT_MODEL_NOT_SUPPORTED);
        CHECK_CARRIES(pair.near, pair.far);
        bool is_warned = strstr(take_output(), "set DAPL_MCM_RDMA_READ=0");
        CHECK_EQUAL(is_warned, round == 0);
    }
}
