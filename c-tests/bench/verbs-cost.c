/*
 * Posts and completes transfers one at a time, for callgrind to count what runs inside the
 * `counted_` functions. Each kind of transfer ends in a dump that bears its name. Those
 * functions and the `provider_` ones are left out of the sums: they are no part of a post.
 *
 *   verbs-cost ROUNDS IA_NAME    through libdat2 and that provider
 *   verbs-cost ROUNDS            on the first verbs device, with nothing in between
 */
#include "support.h"

#include <infiniband/verbs.h>
#include <valgrind/callgrind.h>

/* A tail call would leave the function, and so the count. */
#define COUNTED __attribute__((noipa, optimize("no-optimize-sibling-calls")))

/* A completion has landed by then, so that no empty poll is counted. */
enum { SETTLE_US = 5000, LARGEST = 4096, INLINE_BYTES = 64, FIRST_ROUNDS = 500, WARM_UP = 4 };

enum kind { SEND, WRITE, RECEIVE };

static const struct transfer {
    const char *name;
    enum kind kind;
    uint32_t length;
} TRANSFERS[] = {
    {"send, 8 bytes", SEND, 8},
    {"send, 4 KiB", SEND, LARGEST},
    {"RDMA write, 8 bytes", WRITE, 8},
    {"RDMA write, 4 KiB", WRITE, LARGEST},
    {"receive, 8 bytes", RECEIVE, 8},
};

/* The near end sends or writes, and the far end receives. */
struct contender {
    bool (*post_request)(const struct transfer *), (*post_receive)(const struct transfer *);
    bool (*reap_request)(void), (*reap_receive)(void);
};

static struct pair pair;
/* Made beforehand, so that no helper of the tests is counted. */
static DAT_LMR_TRIPLET source, sink;
static DAT_RMR_TRIPLET target;

static bool provider_request(const struct transfer *transfer)
{
    DAT_DTO_COOKIE cookie = {.as_64 = 1};
    source.segment_length = transfer->length;
    return (transfer->kind == WRITE ? dat_ep_post_rdma_write(pair.near->ep, 1, &source, cookie, &target, 0)
                                    : dat_ep_post_send(pair.near->ep, 1, &source, cookie, 0)) == DAT_SUCCESS;
}

static bool provider_receive(const struct transfer *transfer)
{
    sink.segment_length = transfer->length;
    return dat_ep_post_recv(pair.far->ep, 1, &sink, (DAT_DTO_COOKIE){.as_64 = 1}, 0) == DAT_SUCCESS;
}

static bool provider_reap(DAT_EVD_HANDLE evd)
{
    DAT_EVENT event;
    return dat_evd_dequeue(evd, &event) == DAT_SUCCESS &&
           event.event_data.dto_completion_event_data.status == DAT_DTO_SUCCESS;
}

static bool provider_reap_request(void)
{
    return provider_reap(pair.near->requests);
}

static bool provider_reap_receive(void)
{
    return provider_reap(pair.far->receives);
}

static struct contender set_up_dat(const char *name)
{
    struct adapter *adapter = adapter_open(name);
    pair = (struct pair){endpoint_new(adapter, USUAL_DEPTH), endpoint_new(adapter, USUAL_DEPTH)};
    connect_endpoints(pair.near, pair.far);
    struct buffer *far = buffer_new(adapter, LARGEST);
    source = whole(buffer_new(adapter, LARGEST));
    sink = whole(far);
    target = remote(far);
    return (struct contender){provider_request, provider_receive, provider_reap_request, provider_reap_receive};
}

/* One queue pair, connected to itself. */
static struct ibv_qp *qp;
static struct ibv_mr *region;

static bool raw_request(const struct transfer *transfer)
{
    struct ibv_sge from = {(uintptr_t)region->addr, transfer->length, region->lkey};
    struct ibv_send_wr request, *refused;
    request.wr_id = 1;
    request.next = NULL;
    request.sg_list = &from;
    request.num_sge = 1;
    request.opcode = transfer->kind == WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_SEND;
    request.send_flags = IBV_SEND_SIGNALED | (from.length <= INLINE_BYTES ? IBV_SEND_INLINE : 0);
    request.wr.rdma.remote_addr = from.addr + LARGEST;
    request.wr.rdma.rkey = region->rkey;
    return ibv_post_send(qp, &request, &refused) == 0;
}

static bool raw_receive(const struct transfer *transfer)
{
    struct ibv_sge into = {(uintptr_t)region->addr + LARGEST, transfer->length, region->lkey};
    struct ibv_recv_wr request = {.wr_id = 1, .sg_list = &into, .num_sge = 1}, *refused;
    return ibv_post_recv(qp, &request, &refused) == 0;
}

static bool raw_reap(struct ibv_cq *queue)
{
    struct ibv_wc completion;
    return ibv_poll_cq(queue, 1, &completion) == 1 && completion.status == IBV_WC_SUCCESS;
}

static bool raw_reap_request(void)
{
    return raw_reap(qp->send_cq);
}

static bool raw_reap_receive(void)
{
    return raw_reap(qp->recv_cq);
}

static void enter(enum ibv_qp_state state, struct ibv_qp_attr attributes, int mask)
{
    attributes.qp_state = state;
    CHECK_EQUAL(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask), 0);
}

static void *do_nothing(void *nothing)
{
    return nothing;
}

/* The LID shim supplies the route, as it does for the providers. */
static struct contender set_up_raw(void)
{
    enum { RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };
    /* Every provider has a thread, which makes the driver's `write` a dearer call. */
    thread_finish(thread_start(do_nothing, NULL));
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *device;
    struct ibv_pd *domain;
    CHECK(devices && devices[0] && (device = ibv_open_device(devices[0])));
    CHECK((domain = ibv_alloc_pd(device)));
    CHECK((region = ibv_reg_mr(domain, allocate(2, LARGEST), 2 * LARGEST, RIGHTS)));
    struct ibv_qp_init_attr shape = {
        .send_cq = ibv_create_cq(device, USUAL_DEPTH, NULL, NULL, 0),
        .recv_cq = ibv_create_cq(device, USUAL_DEPTH, NULL, NULL, 0),
        .cap = {USUAL_DEPTH, USUAL_DEPTH, 1, 1, INLINE_BYTES},
        .qp_type = IBV_QPT_RC,
    };
    CHECK(shape.send_cq && shape.recv_cq && (qp = ibv_create_qp(domain, &shape)));
    struct ibv_qp_attr path = {
        .port_num = 1,
        .qp_access_flags = RIGHTS,
        .ah_attr = {.dlid = 1, .port_num = 1},
        .path_mtu = IBV_MTU_4096,
        .dest_qp_num = qp->qp_num,
    };
    enter(IBV_QPS_INIT, path, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS);
    enter(IBV_QPS_RTR, path,
          IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
              IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    enter(IBV_QPS_RTS, path,
          IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
              IBV_QP_MAX_QP_RD_ATOMIC);
    return (struct contender){raw_request, raw_receive, raw_reap_request, raw_reap_receive};
}

COUNTED static bool counted_post(bool (*post)(const struct transfer *), const struct transfer *what)
{
    return post(what);
}

COUNTED static bool counted_reap(bool (*reap)(void))
{
    return reap();
}

static void carry(const struct contender *by, const struct transfer *transfer)
{
    if (transfer->kind == RECEIVE) {
        CHECK(counted_post(by->post_receive, transfer) && by->post_request(transfer));
        sleep_us(SETTLE_US);
        CHECK(counted_reap(by->reap_receive) && by->reap_request());
        return;
    }
    CHECK(transfer->kind == WRITE || by->post_receive(transfer));
    CHECK(counted_post(by->post_request, transfer));
    sleep_us(SETTLE_US);
    CHECK(counted_reap(by->reap_request));
    CHECK(transfer->kind == WRITE || by->reap_receive());
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 || argc == 3);
    struct contender contender = argc == 3 ? set_up_dat(argv[2]) : set_up_raw();
    /* A long run's steady state is what counts. */
    for (int round = 0; round < FIRST_ROUNDS; round++)
        carry(&contender, TRANSFERS);
    for (const struct transfer *transfer = TRANSFERS; transfer < TRANSFERS + COUNT(TRANSFERS);
         transfer++) {
        trying("%s", transfer->name);
        for (int round = -WARM_UP; round < atoi(argv[1]); round++) {
            if (round == 0)
                CALLGRIND_DUMP_STATS_AT("warm-up"); /* Zeroing would leave the PLT's counts. */
            carry(&contender, transfer);
        }
        CALLGRIND_DUMP_STATS_AT(transfer->name);
    }
    adapter_close_all();
}
