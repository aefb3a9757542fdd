/* What strict_subnet.c does for strict_adapter.c. */
#pragma once

#include "preload.h"

#include <stdbool.h>

/* Notes the pair's index, and gives the one that Soft-RoCE has. */
uint16_t take_partition_index(const struct ibv_qp *qp, uint16_t index);
void record_partition(const struct ibv_qp *qp);
enum ibv_event_type disguised(enum ibv_event_type type);
