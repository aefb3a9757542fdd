/*
 * A preload that makes Soft-RoCE as unforgiving as adapters and their drivers are:
 *
 * - a region's local key differs from its remote key;
 * - only a little data fits inline, and no attribute says how much, and more is EINVAL or ENOMEM;
 * - the fields of a completion that ibv_poll_cq(3) leaves undefined hold junk;
 * - a completion queue cannot be resized;
 * - max_qp_wr counts blocks, of which a request takes several (mlx5);
 * - a send on a pair that never reached RTS is ENOMEM (mlx5);
 * - a poll stores into a short receive, unless mlx5dv_create_qp was told otherwise (mlx5);
 * - the process aborts at a receive's segment of length 0 (2 GiB to mlx4 and mlx5), at an empty list
 *   that is not null (irdma reads it), and at a read from a pair that may ask more than its peer serves.
 *
 *   STRICT_READS=N    devices that are opened from now on serve and ask for N reads at once
 *   STRICT_LAST_WQE=1 what completes on a shared queue shows only some time after a pair's flush, and
 *                     is followed by the last-WQE event. The device has no other events.
 *
 * strict_subnet.c is the other half: partitions, the port's events and look-ups.
 */
#include "strict_adapter.h"

#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { LOCAL_KEY_MASK = 0x5a000000, MOST_INLINE = 60, MOST_SEGMENTS = 64 };
enum { BLOCKS = 8192, BLOCK_BYTES = 64, REQUEST_HEADER_BYTES = 192, MOST_SCATTERED = 64 };
enum { TABLE = 1 << 16, LAST_WQE_DELAY_NS = 100000000, SOME_VENDOR = 0x1234 };

static struct ibv_context_ops driver;

/* By number. */
static struct pair {
    bool was_ready, scatters;
    uint8_t reads_in, reads_out;
    uint32_t peer;
} pairs[TABLE];

/* Where each receive begins, by id. */
static struct {
    uint64_t id, address;
} receives[TABLE];

/* For STRICT_LAST_WQE, which serves one pair on a shared queue. */
static struct ibv_qp *_Atomic sharing_pair;
static struct ibv_cq *_Atomic withheld_queue;
/* A timer takes the place of a device's event descriptor. These are the real ones, by the timer's. */
static int event_descriptors[TABLE];

/* The kernel is told the real descriptor whenever a queue is made. */
#define WITH_REAL_EVENTS(context, call) \
    ({ \
        int shown = (context)->async_fd; \
        (context)->async_fd = getenv("STRICT_LAST_WQE") ? event_descriptors[shown] : shown; \
        typeof(call) made = call; \
        (context)->async_fd = shown; \
        made; \
    })

static _Noreturn void object(const char *complaint)
{
    fprintf(stderr, "strict adapter: %s\n", complaint);
    abort();
}

static struct pair *pair_of(uint32_t number)
{
    return &pairs[number % TABLE];
}

#undef ibv_reg_mr
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
    struct ibv_mr *region = REAL(ibv_reg_mr)(pd, address, length, access);
    if (region)
        region->lkey ^= LOCAL_KEY_MASK;
    return region;
}

#undef ibv_reg_mr_iova
struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, int access)
{
    struct ibv_mr *region = ((typeof(&ibv_reg_mr_iova))dlsym(RTLD_NEXT, __func__))(pd, address, length, iova, access);
    if (region)
        region->lkey ^= LOCAL_KEY_MASK;
    return region;
}

static struct ibv_sge *unmask(struct ibv_sge *copy, const struct ibv_sge *segments, int count)
{
    if (count > MOST_SEGMENTS)
        object("too many segments");
    if (count == 0 && segments)
        object("an empty list of segments is not null");
    for (int index = 0; index < count; index++) {
        copy[index] = segments[index];
        copy[index].lkey ^= LOCAL_KEY_MASK;
    }
    return copy;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    const struct pair *pair = pair_of(qp->qp_num), *peer = pair_of(pair->peer);
    if (!pair->was_ready)
        return ENOMEM;
    /* A peer in another process is unknown. */
    if (request->opcode == IBV_WR_RDMA_READ && peer->peer == qp->qp_num && pair->reads_out > peer->reads_in)
        object("a pair may ask for more reads than its peer serves");
    record_partition(qp);
    struct ibv_sge segments[MOST_SEGMENTS];
    struct ibv_send_wr copy = *request;
    copy.sg_list = unmask(segments, request->sg_list, request->num_sge);
    return driver.post_send(qp, &copy, refused);
}

static struct ibv_recv_wr admit_receive(const struct ibv_recv_wr *request, struct ibv_sge *segments)
{
    struct ibv_recv_wr copy = *request;
    copy.sg_list = unmask(segments, request->sg_list, request->num_sge);
    for (int index = 0; index < copy.num_sge; index++)
        if (segments[index].length == 0)
            object("a receive has a segment of length 0");
    receives[copy.wr_id % TABLE].id = copy.wr_id;
    receives[copy.wr_id % TABLE].address = copy.num_sge ? segments[0].addr : 0;
    return copy;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    struct ibv_sge segments[MOST_SEGMENTS];
    struct ibv_recv_wr copy = admit_receive(request, segments);
    return driver.post_recv(qp, &copy, refused);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    struct ibv_sge segments[MOST_SEGMENTS];
    struct ibv_recv_wr copy = admit_receive(request, segments);
    return driver.post_srq_recv(srq, &copy, refused);
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *request)
{
    if (!pair_of(qp->qp_num)->was_ready)
        return ENOMEM;
    struct ibv_mw_bind copy = *request;
    struct ibv_mr region = *request->bind_info.mr;
    region.lkey ^= LOCAL_KEY_MASK;
    copy.bind_info.mr = &region;
    return driver.bind_mw(qp, window, &copy);
}

/* Soft-RoCE has placed the bytes already, so storing one of them again is enough. */
static void scatter(const struct ibv_wc *entry)
{
    volatile char *first = (char *)(uintptr_t)receives[entry->wr_id % TABLE].address;
    bool is_short = entry->byte_len > 0 && entry->byte_len <= MOST_SCATTERED;
    if (pair_of(entry->qp_num)->scatters && is_short && receives[entry->wr_id % TABLE].id == entry->wr_id && first)
        *first = *first;
}

static int poll_cq(struct ibv_cq *queue, int most, struct ibv_wc *entries)
{
    int count = queue == withheld_queue ? 0 : driver.poll_cq(queue, most, entries);
    for (struct ibv_wc *entry = entries; entry < entries + count; entry++) {
        struct ibv_wc valid = *entry;
        if (valid.status != IBV_WC_SUCCESS) {
            memset(entry, 0xff, sizeof *entry);
            entry->wr_id = valid.wr_id;
            entry->status = valid.status;
            entry->qp_num = valid.qp_num;
        } else if (valid.opcode == IBV_WC_SEND || valid.opcode == IBV_WC_RDMA_WRITE) {
            entry->byte_len = ~0u;
        } else if (valid.opcode == IBV_WC_RECV) {
            scatter(entry);
        }
    }
    return count;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *token, struct ibv_comp_channel *channel,
                             int vector)
{
    return WITH_REAL_EVENTS(context, REAL(ibv_create_cq)(context, depth, token, channel, vector));
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *request)
{
    return WITH_REAL_EVENTS(pd->context, REAL(ibv_create_srq)(pd, request));
}

int ibv_resize_cq(struct ibv_cq *queue, int depth)
{
    (void)queue, (void)depth;
    return EOPNOTSUPP;
}

static struct ibv_qp *create_pair(struct ibv_pd *pd, struct ibv_qp_init_attr *request, bool scatters)
{
    const struct ibv_qp_cap *wanted = &request->cap;
    size_t bytes = REQUEST_HEADER_BYTES + wanted->max_send_sge * sizeof(struct ibv_sge);
    size_t blocks = wanted->max_send_wr * ((bytes + BLOCK_BYTES - 1) / BLOCK_BYTES);
    if (wanted->max_inline_data > MOST_INLINE || blocks > BLOCKS) {
        errno = wanted->max_inline_data > 4 * MOST_INLINE ? ENOMEM : EINVAL;
        return NULL;
    }
    struct ibv_qp *qp = WITH_REAL_EVENTS(pd->context, REAL(ibv_create_qp)(pd, request));
    if (qp)
        *pair_of(qp->qp_num) = (struct pair){.scatters = scatters};
    if (qp && qp->srq && getenv("STRICT_LAST_WQE")) {
        sharing_pair = qp;
        withheld_queue = qp->recv_cq;
    }
    return qp;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *request)
{
    return create_pair(pd, request, true);
}

bool mlx5dv_is_supported(struct ibv_device *device)
{
    (void)device;
    return true;
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *request,
                                struct mlx5dv_qp_init_attr *own)
{
    if (request->comp_mask != IBV_QP_INIT_ATTR_PD || request->pd->context != context)
        object("mlx5dv_create_qp lacks its domain");
    bool has_flags = own->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
    bool scatters = !has_flags || !(own->create_flags & MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE);
    /* The extended request begins as the plain one. */
    return create_pair(request->pd, (struct ibv_qp_init_attr *)request, scatters);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    struct ibv_qp_attr copy = *attributes;
    struct pair *pair = pair_of(qp->qp_num);
    if (mask & IBV_QP_PKEY_INDEX)
        copy.pkey_index = take_partition_index(qp, copy.pkey_index);
    if (mask & IBV_QP_DEST_QPN)
        pair->peer = copy.dest_qp_num;
    if (mask & IBV_QP_MAX_DEST_RD_ATOMIC)
        pair->reads_in = copy.max_dest_rd_atomic;
    if (mask & IBV_QP_MAX_QP_RD_ATOMIC)
        pair->reads_out = copy.max_rd_atomic;
    bool was_flushed = qp->state == IBV_QPS_ERR;
    int error = REAL(ibv_modify_qp)(qp, &copy, mask);
    pair->was_ready |= qp->state == IBV_QPS_RTS;
    if (qp == sharing_pair && qp->state == IBV_QPS_ERR && !was_flushed)
        timerfd_settime(qp->context->async_fd, 0, &(struct itimerspec){.it_value.tv_nsec = LAST_WQE_DELAY_NS}, NULL);
    return error;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    if (qp == sharing_pair) {
        sharing_pair = NULL;
        /* A driver removes the completions of a pair that it destroys. */
        for (struct ibv_wc lost; driver.poll_cq(qp->recv_cq, 1, &lost) > 0;) {}
        withheld_queue = NULL;
    }
    return REAL(ibv_destroy_qp)(qp);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    if (!getenv("STRICT_LAST_WQE")) {
        int status = REAL(ibv_get_async_event)(context, event);
        if (status == 0)
            event->event_type = disguised(event->event_type);
        return status;
    }
    uint64_t expiries;
    if (read(context->async_fd, &expiries, sizeof expiries) < 0)
        return -1;
    *event = (struct ibv_async_event){.element.qp = sharing_pair, .event_type = IBV_EVENT_QP_LAST_WQE_REACHED};
    withheld_queue = NULL;
    errno = EAGAIN;
    return event->element.qp ? 0 : -1;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    if (!getenv("STRICT_LAST_WQE"))
        REAL(ibv_ack_async_event)(event);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attributes)
{
    int error = REAL(ibv_query_device)(context, attributes);
    const char *reads = getenv("STRICT_READS");
    attributes->max_qp_wr = BLOCKS;
    if (reads)
        attributes->max_qp_rd_atom = attributes->max_qp_init_rd_atom = atoi(reads);
    if (getenv("STRICT_LAST_WQE"))
        attributes->vendor_id = SOME_VENDOR;
    return error;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device)(device);
    if (!context)
        return NULL;
    driver = context->ops;
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    context->ops.post_srq_recv = post_srq_recv;
    context->ops.bind_mw = bind_mw;
    context->ops.poll_cq = poll_cq;
    if (getenv("STRICT_LAST_WQE")) {
        int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
        if (timer < 0)
            object("no timer for the last-WQE event");
        event_descriptors[timer] = context->async_fd;
        context->async_fd = timer;
    }
    return context;
}
