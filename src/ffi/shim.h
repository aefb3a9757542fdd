/* What stable Rust cannot do: read a va_list, and sleep where pthread_cancel may strike. */
#ifndef MCM_SHIM_H
#define MCM_SHIM_H

#include <netinet/in.h>
#include <stdarg.h>
#include <stdint.h>

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>
#include <dat2/dat_registry.h>

/* The arguments of an extended operation. Each operation fills its own. */
struct mcm_arguments {
	DAT_COUNT segment_count;
	const DAT_LMR_TRIPLET *segments;
	const DAT_RMR_TRIPLET *remote;
	const DAT_IB_ADDR_HANDLE *address_handle;
	DAT_UINT64 compare;
	DAT_UINT64 operand;
	DAT_UINT64 context;
	DAT_UINT32 immediate;
	DAT_UINT32 flags;

	int counter;
	int reset;
	DAT_UINT64 *values;

	DAT_IA_HANDLE *ia;
	DAT_IA_ATTR_MASK ia_mask;
	DAT_IA_ATTR *ia_attributes;
	DAT_PROVIDER_ATTR_MASK provider_mask;
	DAT_PROVIDER_ATTR *provider_attributes;
};

void mcm_read_arguments(DAT_EXTENDED_OP operation, va_list list, struct mcm_arguments *out);

/* One size, or else a size and perhaps an offset for each rank. */
struct mcm_buffer {
	void *start;
	DAT_COUNT size;
	const DAT_COUNT *sizes;
	const DAT_COUNT *offsets;
};

/* The arguments of a collective operation. Each fills its own. */
struct mcm_collective {
	struct mcm_buffer source;
	struct mcm_buffer target;
	DAT_UINT32 operation;
	DAT_UINT32 data_type;
	/* The root, or the caller's place in a new group. */
	DAT_UINT32 rank;
	DAT_UINT32 flags;
	DAT_UINT64 context;

	DAT_IB_COLLECTIVE_MEMBER member;
	DAT_IB_COLLECTIVE_MEMBER *members;
	DAT_UINT32 *member_size;
	DAT_COUNT count;
	DAT_UINT32 id;
	DAT_PZ_HANDLE pz;

	DAT_UINT64 clock;
	DAT_UINT64 *reading;
};

void mcm_read_collective(DAT_EXTENDED_OP operation, va_list list, struct mcm_collective *out);

/* A wait in progress. Rust says how to sleep, and keeps its own state here meanwhile. */
struct mcm_wait {
	/* Null when the wait is over. */
	DAT_RETURN (*resume)(struct mcm_wait *);
	void (*abandon)(void *wait);

	/* Null to poll the descriptors instead. */
	const uint32_t *futex;
	uint32_t expected;
	int descriptors[2];
	/* Negative for no limit. */
	int64_t nanoseconds;

	uint64_t state[10];
};

struct mcm_wait_starts {
	DAT_RETURN (*evd)(struct mcm_wait *, DAT_EVD_HANDLE, DAT_TIMEOUT, DAT_COUNT, DAT_EVENT *,
			  DAT_COUNT *);
	DAT_RETURN (*cno)(struct mcm_wait *, DAT_CNO_HANDLE, DAT_TIMEOUT, DAT_EVD_HANDLE *);
};

/* Handed over at run time, since a Rust function that C could name would be exported. */
void mcm_set_wait_starts(struct mcm_wait_starts starts);

DAT_RETURN mcm_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			DAT_EVENT *event, DAT_COUNT *more);
DAT_RETURN mcm_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd);

#endif
