/* What the conductor and the ranks of a soak share. */
#pragma once

#include "support.h"

#include <stdatomic.h>

/* The lasting ranks are never killed, so that a leak has the whole run to show in them. */
enum { RANKS = 8, LASTING_RANKS = 2, MOST_NAMES = 4 };

struct holdings {
    size_t heap, resident;
    int descriptors, mappings, threads;
};

struct rank_board {
    /* Odd while the contacts are good. The conductor makes it even before it kills the rank. */
    _Atomic unsigned life;
    struct contact contacts[MOST_NAMES];
    _Atomic uint64_t bytes, messages, connections;
    /* The last rest in which it had no connection left, and what it then held. */
    _Atomic unsigned rested;
    struct holdings holdings;
};

struct board {
    char **names;
    size_t name_count;
    /* While it is not 0, the ranks close their connections and make no new ones. */
    _Atomic unsigned rest;
    _Atomic bool finished;
    struct rank_board ranks[RANKS];
};
extern struct board *board;

/* `rank` points into the board. */
void run_rank(struct peer conductor, void *rank);
