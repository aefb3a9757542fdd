/* The exports of libdaplomcm.so.2. libdat2 calls them; a program includes <dat2/udat.h>. */

#ifndef DAPLOMCM_H
#define DAPLOMCM_H

/* Written by cbindgen. The test `header_is_current` says how to renew it. */

#include <stdarg.h>
#include <dat2/udat.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Registers the function table of one dat.conf line. libdat2 calls it before the first open.
 *
 * # Safety
 * `info` points to the line's key, and `instance_data` is null or a C string.
 */
void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data);

/**
 * Withdraws the table again, after the last close.
 *
 * # Safety
 * `info` points to the line's key.
 */
void dat_provider_fini(const DAT_PROVIDER_INFO *info);

/**
 * Carries out an operation of `dat_ib_extensions.h`. Consumers call `dat_extension_op`.
 *
 * # Safety
 * `handle` and `arguments` are what that header prescribes for `operation`.
 */
DAT_RETURN dapl_extensions(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments);

extern int pthread_setcancelstate(int state, int *old);

extern DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE either, DAT_IA_HANDLE *other);

extern void mcm_read_arguments(DAT_EXTENDED_OP operation, va_list list, mcm_arguments *out);

extern DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *table,
                                            const DAT_PROVIDER_INFO *info);

extern DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *table,
                                               const DAT_PROVIDER_INFO *info);

extern void mcm_set_wait_starts(mcm_wait_starts starts);

extern DAT_RETURN mcm_evd_wait(DAT_HANDLE evd,
                               DAT_TIMEOUT timeout,
                               DAT_COUNT threshold,
                               DAT_EVENT *event,
                               DAT_COUNT *more);

extern DAT_RETURN mcm_cno_wait(DAT_HANDLE cno, DAT_TIMEOUT timeout, DAT_HANDLE *evd);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* DAPLOMCM_H */
