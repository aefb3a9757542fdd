/*
 * The half of strict_adapter.so that gives Soft-RoCE the habits of a subnet.
 *
 *   STRICT_FATAL=1         a port that goes down is reported as a fatal error of the device
 *   STRICT_ARP_TIMEOUTS=N  the first N look-ups of an address time out
 *   STRICT_KEYS=PATH       the partition table is this file's hexadecimal numbers, and may change.
 *                          Each send appends its type and key to PATH.sent. Interfaces named ib* are
 *                          IPoIB. Changes of the GID table come as a new subnet manager, a new
 *                          partition table and a new LID, in turn.
 */
#include "strict_adapter.h"

#include <endian.h>
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NEXT(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))

enum { MOST_KEYS = 8, TABLE = 1 << 16 };

/* By the pair's number. */
static uint16_t indices[TABLE];

/* 0 for a vacant entry. */
static uint16_t key_at(int index)
{
    const char *path = getenv("STRICT_KEYS");
    if (!path)
        return index == 0 ? 0xffff : 0;
    FILE *table = fopen(path, "re");
    if (!table)
        abort();
    uint16_t key = 0;
    for (int place = 0; place <= index; place++)
        if (fscanf(table, "%hx", &key) != 1)
            key = 0;
    fclose(table);
    return key;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key)
{
    (void)context, (void)port;
    *key = htobe16(key_at(index));
    errno = ENOENT;
    return index < MOST_KEYS ? 0 : -1;
}

uint16_t take_partition_index(const struct ibv_qp *qp, uint16_t index)
{
    indices[qp->qp_num % TABLE] = index;
    return 0;
}

void record_partition(const struct ibv_qp *qp)
{
    const char *table = getenv("STRICT_KEYS");
    if (!table)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.sent", table);
    FILE *record = fopen(path, "ae");
    if (!record)
        abort();
    fprintf(record, "%s %04x\n", qp->qp_type == IBV_QPT_UD ? "UD" : "RC", key_at(indices[qp->qp_num % TABLE]));
    fclose(record);
}

enum ibv_event_type disguised(enum ibv_event_type type)
{
    static const enum ibv_event_type changes[] = {IBV_EVENT_SM_CHANGE, IBV_EVENT_PKEY_CHANGE, IBV_EVENT_LID_CHANGE};
    static _Atomic unsigned turn;
    if (type == IBV_EVENT_PORT_ERR && getenv("STRICT_FATAL"))
        return IBV_EVENT_DEVICE_FATAL;
    if (type == IBV_EVENT_GID_CHANGE && getenv("STRICT_KEYS"))
        return changes[turn++ % (sizeof changes / sizeof *changes)];
    return type;
}

int getifaddrs(struct ifaddrs **list)
{
    int status = NEXT(getifaddrs)(list);
    if (status != 0 || !getenv("STRICT_KEYS"))
        return status;
    for (struct ifaddrs *entry = *list; entry; entry = entry->ifa_next)
        if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_PACKET && strncmp(entry->ifa_name, "ib", 2) == 0)
            ((struct sockaddr_ll *)entry->ifa_addr)->sll_hatype = ARPHRD_INFINIBAND;
    return 0;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    static _Atomic int look_ups;
    const char *timeouts = getenv("STRICT_ARP_TIMEOUTS");
    int status = NEXT(rdma_get_cm_event)(channel, event);
    if (status == 0 && (*event)->event == RDMA_CM_EVENT_ADDR_RESOLVED && timeouts && look_ups++ < atoi(timeouts)) {
        (*event)->event = RDMA_CM_EVENT_ADDR_ERROR;
        (*event)->status = -ETIMEDOUT;
    }
    return status;
}
