/*
 * A preload that makes Soft-RoCE as unforgiving as the manual pages let an adapter be:
 *
 * - a region's local key differs from its remote key;
 * - only a little data fits inline, and no attribute says how much, and more is EINVAL or ENOMEM;
 * - the fields of a completion that ibv_poll_cq(3) leaves undefined hold junk.
 *
 * With STRICT_FATAL=1, a port that goes down is reported as a fatal error of the device, which
 * Soft-RoCE never raises.
 */
#include "preload.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LOCAL_KEY_MASK = 0x5a000000, MOST_INLINE = 60, MOST_SEGMENTS = 64 };

static struct ibv_context_ops driver;

#undef ibv_reg_mr
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
    struct ibv_mr *region = REAL(ibv_reg_mr)(pd, address, length, access);
    if (region)
        region->lkey ^= LOCAL_KEY_MASK;
    return region;
}

static struct ibv_sge *unmask(struct ibv_sge *copy, const struct ibv_sge *segments, int count)
{
    if (count > MOST_SEGMENTS)
        abort();
    for (int index = 0; index < count; index++) {
        copy[index] = segments[index];
        copy[index].lkey ^= LOCAL_KEY_MASK;
    }
    return copy;
}

#define POST_UNMASKED(call, queue_type, request_type) \
    static int call(queue_type *queue, request_type *request, request_type **refused) \
    { \
        struct ibv_sge segments[MOST_SEGMENTS]; \
        request_type copy = *request; \
        copy.sg_list = unmask(segments, request->sg_list, request->num_sge); \
        return driver.call(queue, &copy, refused); \
    }
POST_UNMASKED(post_send, struct ibv_qp, struct ibv_send_wr)
POST_UNMASKED(post_recv, struct ibv_qp, struct ibv_recv_wr)
POST_UNMASKED(post_srq_recv, struct ibv_srq, struct ibv_recv_wr)

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *request)
{
    struct ibv_mw_bind copy = *request;
    struct ibv_mr region = *request->bind_info.mr;
    region.lkey ^= LOCAL_KEY_MASK;
    copy.bind_info.mr = &region;
    return driver.bind_mw(qp, window, &copy);
}

static int poll_cq(struct ibv_cq *queue, int most, struct ibv_wc *entries)
{
    int count = driver.poll_cq(queue, most, entries);
    for (struct ibv_wc *entry = entries; entry < entries + count; entry++) {
        struct ibv_wc valid = *entry;
        if (valid.status != IBV_WC_SUCCESS) {
            memset(entry, 0xff, sizeof *entry);
            entry->wr_id = valid.wr_id;
            entry->status = valid.status;
            entry->qp_num = valid.qp_num;
        } else if (valid.opcode == IBV_WC_SEND || valid.opcode == IBV_WC_RDMA_WRITE) {
            entry->byte_len = ~0u;
        }
    }
    return count;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *request)
{
    if (request->cap.max_inline_data <= MOST_INLINE)
        return REAL(ibv_create_qp)(pd, request);
    errno = request->cap.max_inline_data > 4 * MOST_INLINE ? ENOMEM : EINVAL;
    return NULL;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    int status = REAL(ibv_get_async_event)(context, event);
    if (status == 0 && event->event_type == IBV_EVENT_PORT_ERR && getenv("STRICT_FATAL"))
        event->event_type = IBV_EVENT_DEVICE_FATAL;
    return status;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device)(device);
    if (context) {
        driver = context->ops;
        context->ops.post_send = post_send;
        context->ops.post_recv = post_recv;
        context->ops.post_srq_recv = post_srq_recv;
        context->ops.bind_mw = bind_mw;
        context->ops.poll_cq = poll_cq;
    }
    return context;
}
