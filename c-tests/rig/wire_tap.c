/*
 * A preload that records, and can lose, what any provider puts on a verbs device.
 *
 *   TAP_FILE=PATH     appends a line for each post, with datagrams as in tests/captures/
 *   TAP_LOSS=PERCENT  loses that share of the datagrams, and notes each loss in TAP_FILE
 */
#include "preload.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_DATAGRAM = 4096 };

static struct ibv_context_ops driver;
static int record = -1;
static long loss_percent;

__attribute__((constructor)) static void configure(void)
{
    const char *path = getenv("TAP_FILE"), *loss = getenv("TAP_LOSS");
    if (path)
        record = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    loss_percent = loss ? atol(loss) : 0;
}

static void record_datagram(struct ibv_qp *qp, const struct ibv_send_wr *request)
{
    char hex[2 * LONGEST_DATAGRAM + 1] = "";
    size_t length = 0;
    for (int part = 0; part < request->num_sge; part++) {
        const unsigned char *bytes = (void *)(uintptr_t)request->sg_list[part].addr;
        for (size_t at = 0; at < request->sg_list[part].length && length < LONGEST_DATAGRAM; at++)
            sprintf(hex + 2 * length++, "%02x", bytes[at]);
    }
    dprintf(record, "datagram qpn=%#x to_qpn=%#x qkey=%#x len=%zu %s\n", qp->qp_num,
            request->wr.ud.remote_qpn, request->wr.ud.remote_qkey, length, hex);
}

static void record_request(struct ibv_qp *qp, const struct ibv_send_wr *request)
{
    struct ibv_qp_attr now;
    struct ibv_qp_init_attr created;
    if (ibv_query_qp(qp, &now, IBV_QP_DEST_QPN | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_TIMEOUT, &created))
        abort();
    dprintf(record,
            "request qpn=%#x to_qpn=%#x inline=%d mtu=%d ack=%d,%d rnr=%d,%d gid=%d class=%d\n",
            qp->qp_num, now.dest_qp_num, !!(request->send_flags & IBV_SEND_INLINE),
            128 << now.path_mtu, now.timeout, now.retry_cnt, now.min_rnr_timer, now.rnr_retry,
            now.ah_attr.grh.sgid_index, now.ah_attr.grh.traffic_class);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    if (qp->qp_type != IBV_QPT_UD) {
        record_request(qp, request);
    } else if (random() % 100 >= loss_percent) {
        record_datagram(qp, request);
    } else {
        /* With a wrong key the send completes as usual, and the receiver drops it. */
        struct ibv_send_wr lost = *request;
        lost.wr.ud.remote_qkey ^= 0xff;
        dprintf(record, "lost qpn=%#x\n", qp->qp_num);
        return driver.post_send(qp, &lost, refused);
    }
    return driver.post_send(qp, request, refused);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    if (qp->qp_type != IBV_QPT_UD && request->num_sge > 0)
        dprintf(record, "receive qpn=%#x\n", qp->qp_num);
    return driver.post_recv(qp, request, refused);
}

/* A query would not show these: on RoCE the kernel takes the hop limit from its route. */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    if (mask & IBV_QP_AV)
        dprintf(record, "path sl=%d hops=%d\n", attr->ah_attr.sl, attr->ah_attr.grh.hop_limit);
    return REAL(ibv_modify_qp)(qp, attr, mask);
}

/* Posts are inline functions, which call through the context's table. A domain comes before them. */
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    if (context->ops.post_send != post_send) {
        driver = context->ops;
        context->ops.post_send = post_send;
        context->ops.post_recv = post_recv;
    }
    return REAL(ibv_alloc_pd)(context);
}
