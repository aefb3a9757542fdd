/*
 * calls EXPORT...: prints what libdat2 does with the provider of stub.c, under the name "stub", so
 * that two of them can be compared. Under callgrind, it leaves one dump for each call.
 */
#define _GNU_SOURCE
#include <dat2/udat.h>

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>
#include <valgrind/callgrind.h>

#define SHOW(call) printf("%s: %#x\n", #call, call)

/* The loader finds a function in its first call, so a later one is counted. */
#define COUNTED(name, call) \
    do { \
        CALLGRIND_ZERO_STATS; \
        call; \
        CALLGRIND_DUMP_STATS_AT(name); \
    } while (0)

/* Zeros do for all the other arguments, of which no call has more than 12 words. */
static DAT_RETURN call(void *function, DAT_HANDLE handle)
{
    return ((DAT_RETURN(*)(DAT_HANDLE, ...))function)(handle, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L, 0L,
                                                       0L, 0L, 0L);
}

static bool takes_an_ia(const char *name)
{
    return (strstr(name, "_create") && !strstr(name, "_rmr_")) || strstr(name, "_sync_") ||
           strstr(name, "_ia_");
}

static void forward(const char *name, DAT_IA_HANDLE ia, DAT_HANDLE other)
{
    void *function = dlsym(RTLD_DEFAULT, name);
    DAT_HANDLE handle = takes_an_ia(name) ? ia : other;
    printf("%s: slot %u, and %#x for no handle\n", name, call(function, handle),
           DAT_GET_TYPE(call(function, NULL)));
    COUNTED(name, call(function, handle));
}

static void name_code(DAT_RETURN code)
{
    const char *type, *subtype;
    if (dat_strerror(code, &type, &subtype) == DAT_SUCCESS)
        printf("%#x is %s %s\n", code, type, subtype);
}

int main(int count, char **arguments)
{
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia, second;
    DAT_HANDLE_TYPE type;
    SHOW(dat_ia_open("absent", 8, &evd, &ia));
    SHOW(dat_ia_openv("stub", 8, &evd, &ia, 2, 0, DAT_TRUE));
    SHOW(dat_ia_openv("stub", 8, &evd, &ia, 1, 2, DAT_FALSE));
    SHOW(dat_ia_open("stub", 0, &evd, &ia));
    SHOW(dat_ia_open("stub", 8, &evd, &ia));
    SHOW(dat_ia_open("stub", 8, &evd, &second));
    printf("handles %p and %p\n", ia, second);
    SHOW(dat_ia_close(second, DAT_CLOSE_GRACEFUL_FLAG));
    SHOW(dat_ia_close(second, DAT_CLOSE_ABRUPT_FLAG));
    COUNTED("dat_ia_openv", dat_ia_open("stub", 8, &evd, &second));
    COUNTED("dat_ia_close", dat_ia_close(second, DAT_CLOSE_ABRUPT_FLAG));
    SHOW(dat_get_handle_type(ia, &type));
    SHOW(dat_extension_op(ia, 0));
    for (int index = 1; index < count; index++)
        forward(arguments[index], ia, evd);
    SHOW(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
    SHOW(DAT_GET_TYPE(dat_pz_create(ia, &second)));

    name_code(DAT_SUCCESS);
    name_code(DAT_QUEUE_EMPTY);
    name_code(DAT_CLASS_ERROR | DAT_INVALID_HANDLE | DAT_INVALID_HANDLE_EP);
    name_code(DAT_CLASS_ERROR | DAT_NOT_IMPLEMENTED | DAT_THREAD_SAFETY_NOT_FOUND);
    name_code(DAT_CLASS_ERROR | DAT_ABORT | DAT_SUBTYPE_MASK);
    return 0;
}
