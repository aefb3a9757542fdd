/* The exports of libdaplomcm.so.2. libdat2 calls them; a program includes <dat2/udat.h>. */

#ifndef DAPLOMCM_H
#define DAPLOMCM_H

/* Written by cbindgen. `UPDATE=1 cargo test --test generated` renews it. */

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

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* DAPLOMCM_H */
