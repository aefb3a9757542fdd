/* Transfers in one direction, timed until the last has arrived. */
#include "perf.h"

static void measure(struct flow *flow, void (*loop)(struct flow *flow, size_t count))
{
    size_t count = calibrate(flow, loop);
    memset(flow->in->bytes, 0, flow->in->size);
    MEET(flow->party->peer);
    double start = now();
    loop(flow, count);
    double rate = (double)count / (now() - start);
    if (flow->party->leads) {
        report("M/s", rate / 1e6);
        report("GB/s", rate * (double)flow->in->size / 1e9);
    }
}

static void sends(struct flow *flow, size_t count)
{
    if (flow->party->leads) {
        for (size_t left = count; left > 0; left--)
            flow_send(flow, left == 1);
        flow_settle(flow);
    } else {
        for (size_t left = count; left > 0; left--) {
            poll_transfer(flow->endpoint->receives);
            flow_receive(flow);
        }
    }
    MEET(flow->party->peer);
}

void send_stream(struct party *party)
{
    struct flow flow = flow_open(party);
    for (int posted = 0; posted < FLOW_DEPTH; posted++)
        flow_receive(&flow);
    measure(&flow, sends);
    if (!party->leads)
        flow_verify(&flow, party->amount);
}

/* The flows of a measurement of bursts. */
static size_t flow_count;

/* A window of sends, dealt out over the flows, and then one reply. Each receive is posted again as it
   completes. */
static void bursts(struct flow *flows, size_t count)
{
    bool leads = flows->party->leads;
    struct flow *flow = flows;
    for (size_t left = count; left > 0;) {
        for (size_t sends = flows->party->habits.window; sends > 0 && left > 0; sends--, left--) {
            if (leads) {
                flow_send(flow, left <= flow_count);
            } else {
                poll_transfer(flow->endpoint->receives);
                flow_receive(flow);
            }
            if (++flow == flows + flow_count)
                flow = flows;
        }
        if (leads) {
            poll_transfer(flows->endpoint->receives);
            flow_receive(flows);
        } else {
            flow_send(flows, left == 0);
        }
    }
    for (flow = flows; flow < flows + flow_count; flow++)
        flow_settle(flow);
}

/* Opens of one name share a port, so the others are NAME-2 and NAME-3. */
static struct adapter *open_apart(const struct party *party, size_t index)
{
    char name[DAT_NAME_MAX_LENGTH];
    snprintf(name, sizeof name, index ? "%s-%zu" : "%s", party->ia_name, index + 1);
    return adapter_open(name);
}

/* Each receiver has an IA of its own. They take turns on one core. */
static void measure_bursts(struct party *party, size_t receivers)
{
    struct flow *flows = allocate(receivers, sizeof *flows);
    for (flow_count = 0; flow_count < receivers; flow_count++) {
        bool is_open = party->leads && flow_count > 0;
        flows[flow_count] = flow_open_on(party, is_open ? flows->endpoint->adapter : open_apart(party, flow_count));
        for (int posted = 0; posted < FLOW_DEPTH; posted++)
            flow_receive(&flows[flow_count]);
    }
    measure(flows, bursts);
    for (size_t index = 0; index < (party->leads ? 1 : receivers); index++)
        flow_verify(&flows[index], party->amount);
    free(flows);
}

void send_bursts(struct party *party)
{
    measure_bursts(party, 1);
}

void fan_out(struct party *party)
{
    measure_bursts(party, 3);
}

/* The target sleeps on its socket, and makes no call. */
static void one_sided(struct flow *flow, size_t count, void (*post)(struct flow *flow, bool is_last))
{
    if (flow->party->leads) {
        for (size_t left = count; left > 0; left--)
            post(flow, left == 1);
        flow_settle(flow);
    }
    MEET(flow->party->peer);
}

static void writes(struct flow *flow, size_t count)
{
    one_sided(flow, count, flow_write);
}

static void reads(struct flow *flow, size_t count)
{
    one_sided(flow, count, flow_read);
}

void write_stream(struct party *party)
{
    struct flow flow = flow_open(party);
    measure(&flow, writes);
    if (!party->leads)
        flow_verify(&flow, party->amount);
}

/* The target polls an EVD until a send tells it of the end. */
static void polled_writes(struct flow *flow, size_t count)
{
    if (flow->party->leads) {
        for (size_t left = count; left > 0; left--)
            flow_write(flow, false);
        POSTED(dat_ep_post_send(flow->endpoint->ep, 0, NULL, NO_COOKIE, flow_next_flags(flow, true)));
        flow_settle(flow);
    } else {
        flow_receive(flow);
        poll_transfer(flow->endpoint->receives);
    }
    MEET(flow->party->peer);
}

void polled_write_stream(struct party *party)
{
    struct flow flow = flow_open(party);
    measure(&flow, polled_writes);
    if (!party->leads)
        flow_verify(&flow, party->amount);
}

void read_stream(struct party *party)
{
    struct flow flow = flow_open(party);
    measure(&flow, reads);
    if (party->leads)
        flow_verify(&flow, party->amount);
}
