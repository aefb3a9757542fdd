/* Everything that a C test on libdat2 needs. Include it before any system header. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include <dat2/udat.h>

#include <dat2/dat_ib_extensions.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

#include "check.h"
#include "clock.h"
#include "process.h"

#include "adapter.h"
#include "buffer.h"
#include "endpoint.h"
#include "event.h"
#include "peer.h"
#include "stream.h"

#include "case.h"
