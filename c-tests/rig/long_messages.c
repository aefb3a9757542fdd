/* Has a port say that a message may have 1 GiB, as adapters do. Soft-RoCE carries more than the 8 MiB that it claims. */
#include "preload.h"

#undef ibv_query_port
int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attributes)
{
    int error = REAL(ibv_query_port)(context, port, attributes);
    ((struct ibv_port_attr *)attributes)->max_msg_sz = 1 << 30;
    return error;
}
