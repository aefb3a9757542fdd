#define _GNU_SOURCE
#include "shim.h"

#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NANOSECONDS_PER_SECOND 1000000000

static void read_segments(va_list *list, struct mcm_arguments *out)
{
	out->segment_count = va_arg(*list, DAT_COUNT);
	out->segments = va_arg(*list, DAT_LMR_TRIPLET *);
}

void mcm_read_arguments(DAT_EXTENDED_OP operation, va_list given, struct mcm_arguments *out)
{
	va_list list;

	va_copy(list, given);
	switch (operation) {
	case DAT_IB_CMP_AND_SWAP_OP:
		out->compare = va_arg(list, DAT_UINT64);
		/* fall through */
	case DAT_IB_FETCH_AND_ADD_OP:
		out->operand = va_arg(list, DAT_UINT64);
		out->segments = va_arg(list, DAT_LMR_TRIPLET *);
		out->context = va_arg(list, DAT_DTO_COOKIE).as_64;
		out->remote = va_arg(list, DAT_RMR_TRIPLET *);
		out->flags = va_arg(list, DAT_UINT32);
		break;
	case DAT_IB_RDMA_WRITE_IMMED_OP:
		read_segments(&list, out);
		out->context = va_arg(list, DAT_DTO_COOKIE).as_64;
		out->remote = va_arg(list, DAT_RMR_TRIPLET *);
		out->immediate = va_arg(list, DAT_UINT32);
		out->flags = va_arg(list, DAT_UINT32);
		break;
	case DAT_IB_UD_SEND_OP:
		read_segments(&list, out);
		out->address_handle = va_arg(list, DAT_IB_ADDR_HANDLE *);
		out->context = va_arg(list, DAT_DTO_COOKIE).as_64;
		out->flags = va_arg(list, DAT_UINT32);
		break;
	case DAT_IB_UD_CM_FREE_OP:
		out->context = va_arg(list, DAT_CONTEXT).as_64;
		break;
	case DAT_IB_UD_AH_FREE_OP:
		out->address_handle = va_arg(list, DAT_IB_ADDR_HANDLE *);
		break;
	case DAT_IB_QUERY_COUNTERS_OP:
		out->counter = va_arg(list, int);
		out->values = va_arg(list, DAT_UINT64 *);
		out->reset = va_arg(list, int);
		break;
	case DAT_IB_PRINT_COUNTERS_OP:
		out->counter = va_arg(list, int);
		out->reset = va_arg(list, int);
		break;
	case DAT_IB_START_COUNTERS_OP:
	case DAT_IB_STOP_COUNTERS_OP:
		out->counter = va_arg(list, int);
		break;
	case DAT_IB_OPEN_QUERY_OP:
		out->ia = va_arg(list, DAT_IA_HANDLE *);
		out->ia_mask = va_arg(list, DAT_IA_ATTR_MASK);
		out->ia_attributes = va_arg(list, DAT_IA_ATTR *);
		out->provider_mask = va_arg(list, DAT_PROVIDER_ATTR_MASK);
		out->provider_attributes = va_arg(list, DAT_PROVIDER_ATTR *);
		break;
	default:
		break;
	}
	va_end(list);
}

enum layout { ABSENT, ONE_SIZE, SIZES, SIZES_AND_OFFSETS };

/* The arguments that the data operations have before their context and flags. */
static const struct {
	enum layout source, target;
	_Bool reduces, has_root;
} shapes[] = {
	[DAT_IB_COLLECTIVE_SCATTER_OP] = { ONE_SIZE, ONE_SIZE, .has_root = 1 },
	[DAT_IB_COLLECTIVE_SCATTERV_OP] = { SIZES_AND_OFFSETS, ONE_SIZE, .has_root = 1 },
	[DAT_IB_COLLECTIVE_GATHER_OP] = { ONE_SIZE, ONE_SIZE, .has_root = 1 },
	[DAT_IB_COLLECTIVE_GATHERV_OP] = { ONE_SIZE, SIZES_AND_OFFSETS, .has_root = 1 },
	[DAT_IB_COLLECTIVE_ALLGATHER_OP] = { ONE_SIZE, .target = ONE_SIZE },
	[DAT_IB_COLLECTIVE_ALLGATHERV_OP] = { ONE_SIZE, .target = SIZES_AND_OFFSETS },
	[DAT_IB_COLLECTIVE_ALLTOALL_OP] = { ONE_SIZE, .target = ONE_SIZE },
	[DAT_IB_COLLECTIVE_ALLTOALLV_OP] = { SIZES_AND_OFFSETS, .target = SIZES_AND_OFFSETS },
	[DAT_IB_COLLECTIVE_REDUCE_OP] = { ONE_SIZE, ONE_SIZE, .reduces = 1, .has_root = 1 },
	[DAT_IB_COLLECTIVE_ALLREDUCE_OP] = { ONE_SIZE, ONE_SIZE, .reduces = 1 },
	[DAT_IB_COLLECTIVE_REDUCE_SCATTER_OP] = { ONE_SIZE, SIZES, .reduces = 1 },
	[DAT_IB_COLLECTIVE_SCAN_OP] = { ONE_SIZE, ONE_SIZE, .reduces = 1 },
	[DAT_IB_COLLECTIVE_BROADCAST_OP] = { ONE_SIZE, .has_root = 1 },
	[DAT_IB_COLLECTIVE_BARRIER_OP] = { .source = ABSENT },
};

static void read_buffer(va_list *list, enum layout layout, struct mcm_buffer *out)
{
	if (layout != ABSENT)
		out->start = va_arg(*list, void *);
	if (layout == ONE_SIZE)
		out->size = va_arg(*list, DAT_COUNT);
	if (layout == SIZES || layout == SIZES_AND_OFFSETS)
		out->sizes = va_arg(*list, DAT_COUNT *);
	if (layout == SIZES_AND_OFFSETS)
		out->offsets = va_arg(*list, DAT_COUNT *);
}

void mcm_read_collective(DAT_EXTENDED_OP operation, va_list given, struct mcm_collective *out)
{
	va_list list;

	va_copy(list, given);
	switch (operation) {
	case DAT_IB_COLLECTIVE_CREATE_MEMBER_OP:
		/* No call blocks, so the progress function is never needed. */
		(void)va_arg(list, void *);
		out->members = va_arg(list, DAT_IB_COLLECTIVE_MEMBER *);
		out->member_size = va_arg(list, DAT_UINT32 *);
		break;
	case DAT_IB_COLLECTIVE_FREE_MEMBER_OP:
		out->member = va_arg(list, DAT_IB_COLLECTIVE_MEMBER);
		break;
	case DAT_IB_COLLECTIVE_CREATE_GROUP_OP:
		out->members = va_arg(list, DAT_IB_COLLECTIVE_MEMBER *);
		out->count = va_arg(list, DAT_COUNT);
		out->rank = va_arg(list, DAT_IB_COLLECTIVE_RANK);
		out->id = va_arg(list, DAT_IB_COLLECTIVE_ID);
		/* The members' own bytes tell who shares a host. */
		(void)va_arg(list, DAT_IB_COLLECTIVE_GROUP *);
		out->pz = va_arg(list, DAT_PZ_HANDLE);
		out->context = va_arg(list, DAT_CONTEXT).as_64;
		break;
	case DAT_IB_COLLECTIVE_FREE_GROUP_OP:
		break;
	case DAT_IB_COLLECTIVE_SET_CLOCK_OP:
		out->clock = va_arg(list, DAT_UINT64);
		out->context = va_arg(list, DAT_CONTEXT).as_64;
		break;
	case DAT_IB_COLLECTIVE_READ_CLOCK_OP:
		out->reading = va_arg(list, DAT_UINT64 *);
		break;
	default:
		read_buffer(&list, shapes[operation].source, &out->source);
		read_buffer(&list, shapes[operation].target, &out->target);
		if (shapes[operation].reduces) {
			out->operation = va_arg(list, DAT_UINT32);
			out->data_type = va_arg(list, DAT_UINT32);
		}
		if (shapes[operation].has_root)
			out->rank = va_arg(list, DAT_IB_COLLECTIVE_RANK);
		out->context = va_arg(list, DAT_CONTEXT).as_64;
		out->flags = va_arg(list, DAT_UINT32);
		break;
	}
	va_end(list);
}

static struct mcm_wait_starts wait_starts;

void mcm_set_wait_starts(struct mcm_wait_starts starts)
{
	wait_starts = starts;
}

/* A cancellation point. It may end early, as on a signal: the wait then simply looks again. */
static void sleep_once(const struct mcm_wait *wait)
{
	const struct timespec span = {
		.tv_sec = wait->nanoseconds / NANOSECONDS_PER_SECOND,
		.tv_nsec = wait->nanoseconds % NANOSECONDS_PER_SECOND,
	};
	const struct timespec *limit = wait->nanoseconds < 0 ? NULL : &span;

	if (wait->futex) {
		int type;

		/* A raw system call can be cancelled only asynchronously. */
		pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
		syscall(SYS_futex, wait->futex, FUTEX_WAIT, wait->expected, limit, NULL, 0);
		pthread_setcanceltype(type, &type);
	} else {
		struct pollfd inputs[] = {
			{ .fd = wait->descriptors[0], .events = POLLIN },
			{ .fd = wait->descriptors[1], .events = POLLIN },
		};

		ppoll(inputs, 2, limit, NULL);
	}
}

static void sleep_or_abandon(struct mcm_wait *wait)
{
	pthread_cleanup_push(wait->abandon, wait);
	sleep_once(wait);
	pthread_cleanup_pop(0);
}

/*
 * Asynchronous cancellation would strike inside Rust, so it is put off until a sleep or the end of
 * the wait. Returns the thread's own type of cancellation.
 */
static int begin(void)
{
	int type;

	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
	pthread_testcancel();
	return type;
}

static DAT_RETURN finish(struct mcm_wait *wait, int type, DAT_RETURN result)
{
	while (wait->resume) {
		sleep_or_abandon(wait);
		result = wait->resume(wait);
	}
	if (type != PTHREAD_CANCEL_DEFERRED)
		pthread_setcanceltype(type, &type);
	return result;
}

DAT_RETURN mcm_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			DAT_EVENT *event, DAT_COUNT *more)
{
	struct mcm_wait wait = { .resume = NULL };
	const int type = begin();

	return finish(&wait, type, wait_starts.evd(&wait, evd, timeout, threshold, event, more));
}

DAT_RETURN mcm_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd)
{
	struct mcm_wait wait = { .resume = NULL };
	const int type = begin();

	return finish(&wait, type, wait_starts.cno(&wait, cno, timeout, evd));
}
