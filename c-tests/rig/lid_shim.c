/* Makes a Soft-RoCE port look like an InfiniBand port with LID 1, so that
 * LID-routed providers can talk to each other inside one guest. Every address
 * is rerouted to the port's own IPv4 GID.
 *
 *   LD_PRELOAD=build/tests/lid_shim.so dtest ...
 *
 * With NEEDS_GRH=1 the port is one that needs a global route header, as under SR-IOV, and the
 * process aborts at a path that lacks the port's GID.
 */
#include "preload.h"

#include <stdlib.h>
#include <string.h>

enum { PORT = 1, IPV4_GID_INDEX = 1 };

static int (*real_query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);

static void pretend_infiniband(struct ibv_port_attr *attr)
{
    attr->lid = 1;
    attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
    attr->flags &= ~IBV_QPF_GRH_REQUIRED;
    if (getenv("NEEDS_GRH"))
        attr->flags |= IBV_QPF_GRH_REQUIRED;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
    int error = real_query_port(context, port, attr, size);
    if (!error)
        pretend_infiniband(attr);
    return error;
}

static void route_to_self(struct ibv_context *context, struct ibv_ah_attr *path)
{
    union ibv_gid own;
    ibv_query_gid(context, PORT, 0, &own);
    if (getenv("NEEDS_GRH") && (!path->is_global || memcmp(&path->grh.dgid, &own, sizeof own) != 0))
        abort();
    path->is_global = 1;
    path->grh.sgid_index = IPV4_GID_INDEX;
    path->grh.hop_limit = 1;
    ibv_query_gid(context, PORT, IPV4_GID_INDEX, &path->grh.dgid);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device)(device);
    if (context) {
        struct verbs_context *verbs = verbs_get_ctx(context);
        real_query_port = verbs->query_port;
        verbs->query_port = query_port;
    }
    return context;
}

/* The header turns ibv_query_port into the hook above; bindings call this symbol. */
#undef ibv_query_port
int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
    int error = REAL(ibv_query_port)(context, port, attr);
    if (!error)
        pretend_infiniband((struct ibv_port_attr *)attr);
    return error;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct ibv_ah_attr path = *attr;
    route_to_self(pd->context, &path);
    return REAL(ibv_create_ah)(pd, &path);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    struct ibv_qp_attr copy = *attr;
    if (mask & IBV_QP_AV)
        route_to_self(qp->context, &copy.ah_attr);
    return REAL(ibv_modify_qp)(qp, &copy, mask);
}
