#include <dat2/dat_ib_extensions.h>
#include <string.h>

_Static_assert(sizeof(long double) == 16, "reduction.rs counts on this size");

void daplomcm_combine_long_doubles(unsigned operation, char *to, const char *left,
				   const char *right, size_t bytes)
{
	for (size_t offset = 0; offset < bytes; offset += sizeof(long double)) {
		/* x86 leaves six of the bytes unused. */
		union { char bytes[16]; long double number; } result = { .bytes = { 0 } };
		long double a, b;

		memcpy(&a, left + offset, sizeof a);
		memcpy(&b, right + offset, sizeof b);
		switch (operation) {
		case DAT_IB_COLLECTIVE_REDUCE_OP_MAX:
			result.number = b > a ? b : a;
			break;
		case DAT_IB_COLLECTIVE_REDUCE_OP_MIN:
			result.number = b < a ? b : a;
			break;
		case DAT_IB_COLLECTIVE_REDUCE_OP_SUM:
			result.number = a + b;
			break;
		default:
			result.number = a * b;
			break;
		}
		memcpy(to + offset, result.bytes, sizeof result.bytes);
	}
}
