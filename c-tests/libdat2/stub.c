/* A provider that does nothing. A call returns the number of its slot, so a test sees where it went. */
#include <dat2/udat.h>

#include <dat2/dat_registry.h>
#include <stdlib.h>
#include <string.h>

static union {
    DAT_PROVIDER named;
    void *slots[sizeof(DAT_PROVIDER) / sizeof(void *)];
} table;
static DAT_PROVIDER *const adapter = &table.named, *const other = &table.named;
static char name[DAT_NAME_MAX_LENGTH];

#define DEFINE(slot) \
    static DAT_RETURN slot_##slot(DAT_HANDLE handle) \
    { \
        return handle == &adapter || handle == &other ? slot : DAT_INTERNAL_ERROR; \
    }
#define FILL(slot) table.slots[slot] = slot_##slot;
#define TEN(each, tens) \
    each(tens##0) each(tens##1) each(tens##2) each(tens##3) each(tens##4) \
    each(tens##5) each(tens##6) each(tens##7) each(tens##8) each(tens##9)
#define ALL(each) \
    TEN(each, ) TEN(each, 1) TEN(each, 2) TEN(each, 3) TEN(each, 4) \
    TEN(each, 5) TEN(each, 6) TEN(each, 7) each(80)
ALL(DEFINE)

/* Its asynchronous EVD stands for every handle that is not an IA's. */
static DAT_RETURN ia_open(DAT_NAME_PTR opened, DAT_COUNT length, DAT_EVD_HANDLE *evd,
                          DAT_IA_HANDLE *ia)
{
    (void)opened;
    if (length <= 0)
        return DAT_CLASS_ERROR | DAT_INVALID_PARAMETER | DAT_INVALID_ARG2;
    *evd = (DAT_HANDLE)&other;
    *ia = (DAT_HANDLE)&adapter;
    return DAT_SUCCESS;
}

static DAT_RETURN ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *evd, DAT_IA_ATTR_MASK ia_mask,
                           DAT_IA_ATTR *limits, DAT_PROVIDER_ATTR_MASK provider_mask,
                           DAT_PROVIDER_ATTR *provider)
{
    (void)evd;
    if (ia_mask)
        limits->extension_supported = DAT_EXTENSION_IB;
    if (provider_mask)
        *provider = (DAT_PROVIDER_ATTR){.dapl_version_major = DAT_VERSION_MAJOR};
    return ia_mask || provider_mask ? DAT_SUCCESS : slot_3(ia);
}

static DAT_RETURN ia_close(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
    (void)ia;
    return flags == DAT_CLOSE_ABRUPT_FLAG ? DAT_SUCCESS : DAT_CLASS_ERROR | DAT_INVALID_STATE;
}

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
    printf("init %s with \"%s\"\n", info->ia_name, instance_data);
    ALL(FILL)
    table.named.device_name = strcpy(name, info->ia_name);
    table.named.ia_open_func = ia_open;
    table.named.ia_query_func = ia_query;
    table.named.ia_close_func = ia_close;
    if (dat_registry_add_provider(&table.named, info) != DAT_SUCCESS)
        abort();
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
    printf("fini %s\n", info->ia_name);
    if (dat_registry_remove_provider(&table.named, info) != DAT_SUCCESS)
        abort();
}
