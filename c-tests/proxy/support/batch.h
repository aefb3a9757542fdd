/* Transfers in one direction that are posted together, and then verified byte for byte. */
#pragma once

#include "support.h"

enum { SEGMENT = 128 * KIB, MOST_IN_A_BATCH = 400 };

enum form { SEND, WRITE, WRITE_WITH_IMMEDIATE, FORMS };

struct item {
    enum form form;
    size_t size;
    int pieces; /* Of the source and of a receive. 0 means 1. */
};

struct batch {
    struct endpoint *from, *to;
    struct buffer *source, *target;
    struct item items[MOST_IN_A_BATCH];
    size_t count;
    uint64_t seed;
};

/* The endpoints need a depth of more than MOST_IN_A_BATCH. */
struct batch *batch_new(struct endpoint *from, struct endpoint *to, size_t room);
void batch_add(struct batch *batch, struct item item);
/* Ends with an empty send, whose arrival shows that the writes have landed. */
void batch_post(struct batch *batch);
/* Leaves the batch empty. */
void batch_verify(struct batch *batch);
void batch_run(struct batch *batch);
