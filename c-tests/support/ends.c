/* The two ends that a case runs between. */
#include "support.h"

const char *near_name, *far_name;

static unsigned features_of(const char *name)
{
    struct adapter *adapter = adapter_open(name);
    unsigned features = adapter_features(adapter);
    adapter_close(adapter);
    return features;
}

unsigned common_features(void)
{
    static unsigned common;
    static bool known;
    if (!known) {
        common = features_of(near_name);
        if (strcmp(far_name, near_name) != 0)
            common &= features_of(far_name);
        known = true;
    }
    return common;
}

bool provided(unsigned features)
{
    return (common_features() & features) == features;
}

bool daemon_receives(void)
{
    static int known = -1;
    /* The suites name an IA after its role, which no attribute tells. */
    if (known < 0)
        known = !(features_of(far_name) & DIRECT) && !strstr(far_name, "mss");
    return known;
}

DAT_DTO_COMPLETION_STATUS status_of_bad_receive(DAT_DTO_COMPLETION_STATUS on_an_adapter)
{
    return provided(SOFT_ROCE) && !daemon_receives() ? DAT_DTO_ERR_LOCAL_EP : on_an_adapter;
}

DAT_DTO_COMPLETION_STATUS status_of_refused_send(void)
{
    return daemon_receives() ? DAT_DTO_ERR_REMOTE_ACCESS : DAT_DTO_ERR_REMOTE_RESPONDER;
}

struct pair pair_new(DAT_COUNT depth)
{
    struct endpoint *near = endpoint_new(adapter_open(near_name), depth);
    return (struct pair){near, endpoint_new(adapter_open(far_name), depth)};
}

struct pair pair_connect(DAT_COUNT depth)
{
    struct pair pair = pair_new(depth);
    connect_endpoints(pair.near, pair.far);
    return pair;
}

struct far_side {
    void (*body)(struct side);
    DAT_COUNT depth;
    bool meets_at_end;
};

static void run_far_side(struct peer parent, void *argument)
{
    const struct far_side *far = argument;
    struct side side = {endpoint_new(adapter_open(far_name), far->depth), parent};
    accept_from_peer(side.endpoint, parent);
    MEET(parent);
    far->body(side);
    if (far->meets_at_end)
        MEET(parent);
}

static struct side start(struct far_side far)
{
    struct side side = {.peer = peer_start(run_far_side, &far)};
    side.endpoint = endpoint_new(adapter_open(near_name), far.depth);
    connect_to_peer(side.endpoint, side.peer);
    MEET(side.peer);
    return side;
}

struct side side_start(void (*far)(struct side), DAT_COUNT depth)
{
    return start((struct far_side){far, depth, false});
}

void run_sides(void (*near)(struct side), void (*far)(struct side), DAT_COUNT depth)
{
    struct side side = start((struct far_side){far, depth, true});
    struct adapter *adapter = side.endpoint->adapter;
    near(side);
    MEET(side.peer);
    peer_finish(side.peer);
    adapter_close(adapter);
}

void set_variable(const char *name, const char *value)
{
    SYSTEM(setenv(name, value, true));
}

void shorten_timers(void)
{
    set_variable("DAPL_ACK_TIMER", "15");
    set_variable("DAPL_UCM_REP_TIME", "100");
    set_variable("DAPL_UCM_RTU_TIME", "100");
    set_variable("DAPL_UCM_TIMER", "20");
    set_variable("DAPL_UCM_RETRY", "5");
}
