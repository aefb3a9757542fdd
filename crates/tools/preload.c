/* What dapl-run puts into every process of a job, on every node. */
#define _GNU_SOURCE
#include <dat2/udat.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Intel MPI declines DAPL below this. */
#define ENOUGH_LOCKED_MEMORY ((rlim_t)32 << 20)
/* Some programs close every possible descriptor in turn, and a hard limit can be a billion. */
#define ENOUGH_DESCRIPTORS ((rlim_t)65536)

static void raise_soft_limit(__rlimit_resource_t resource, rlim_t enough)
{
    struct rlimit limit;
    if (prlimit(0, resource, NULL, &limit) != 0 || limit.rlim_cur >= enough)
        return;
    limit.rlim_cur = limit.rlim_max < enough ? limit.rlim_max : enough;
    prlimit(0, resource, &limit, NULL);
}

/* Here and not in dapl-run, since limits do not travel to other nodes. */
__attribute__((constructor)) static void raise_soft_limits(void)
{
    raise_soft_limit(RLIMIT_MEMLOCK, RLIM_INFINITY);
    raise_soft_limit(RLIMIT_NOFILE, ENOUGH_DESCRIPTORS);
}

/* On some machines MPI_Init asks for the next token of no string. Old glibc answered "none", and a new one crashes. */
char *strtok(char *restrict text, const char *restrict separators)
{
    static char *rest;
    return text || rest ? strtok_r(text, separators, &rest) : NULL;
}

#define FROM(library, name) ((typeof(&name))dlsym(library, #name))

/* On libfabric a device is named INTERFACE/PROVIDER, perhaps with its ports behind that. */
static bool is_shm_or_tcp(const char *device)
{
    return strcmp(device, "shm") == 0 || strstr(device, "/tcp");
}

static bool opens_in_software(void *libdat2, char *name)
{
    DAT_EVD_HANDLE errors = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia;
    if (FROM(libdat2, dat_ia_openv)(name, 1, &errors, &ia, DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_FALSE) != DAT_SUCCESS)
        return false;
    DAT_PROVIDER_ATTR provider;
    bool is_software = false;
    if (FROM(libdat2, dat_ia_query)(ia, &errors, 0, NULL, DAT_PROVIDER_FIELD_ALL, &provider) == DAT_SUCCESS) {
        for (DAT_COUNT nth = 0; nth < provider.num_provider_specific_attr; nth++) {
            const DAT_NAMED_ATTR *attribute = &provider.provider_specific_attr[nth];
            is_software |= strcmp(attribute->name, "DAT_IB_DEVICE_NAME") == 0 && is_shm_or_tcp(attribute->value);
        }
    }
    FROM(libdat2, dat_ia_close)(ia, DAT_CLOSE_ABRUPT_FLAG);
    return is_software;
}

/* The variable is a list with commas. False if it is unset. */
static bool names_only_software(const char *variable)
{
    char names[4 * DAT_NAME_MAX_LENGTH], *rest;
    snprintf(names, sizeof names, "%s", getenv(variable) ?: "");
    char *name = strtok_r(names, ", ", &rest);
    void *libdat2 = name ? dlopen("libdat2.so.2", RTLD_NOW | RTLD_GLOBAL) : NULL;
    while (libdat2 && name && opens_in_software(libdat2, name))
        name = strtok_r(NULL, ", ", &rest);
    return libdat2 && !name;
}

/* What a name means differs from node to node, and only the provider can tell. */
static bool fabric_locks_nothing(void)
{
    if (access("/dev/infiniband", F_OK) != 0)
        return true;
    if (getenv("I_MPI_DAPL_UD") && !names_only_software("I_MPI_DAPL_UD_PROVIDER"))
        return false;
    return names_only_software(getenv("I_MPI_DAPL_PROVIDER_LIST") ? "I_MPI_DAPL_PROVIDER_LIST" : "I_MPI_DAPL_PROVIDER");
}

/* Changes only what is reported. The kernel's limit holds. */
int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
    /* libibverbs asks too, while an IA opens. */
    static __thread bool is_asking;
    int status = prlimit(0, resource, NULL, limit);
    if (status != 0 || resource != RLIMIT_MEMLOCK || limit->rlim_cur >= ENOUGH_LOCKED_MEMORY || is_asking)
        return status;
    int earlier_error = errno;
    is_asking = true;
    if (fabric_locks_nothing())
        limit->rlim_cur = limit->rlim_max = RLIM_INFINITY;
    is_asking = false;
    errno = earlier_error;
    return 0;
}
