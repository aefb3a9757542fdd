/* What the preloads that stand in front of libibverbs share. */
#pragma once

#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>

/* The function in libibverbs itself. So two preloads that replace one function do not stack. */
#define REAL(name) ((typeof(&name))dlvsym(RTLD_NEXT, #name, "IBVERBS_1.1"))
