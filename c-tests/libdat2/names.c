/* names [NAME...]: prints what each name opens. With none, it lists those that libdat2 has. */
#include <dat2/udat.h>

#include <string.h>

static void describe(char *name)
{
    DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia;
    DAT_IA_ATTR limits;
    DAT_PROVIDER_ATTR provider;
    DAT_RETURN code = dat_ia_open(name, 8, &evd, &ia);
    if (code == DAT_SUCCESS)
        code = dat_ia_query(ia, &evd, DAT_IA_ALL, &limits, DAT_PROVIDER_FIELD_ALL, &provider);
    if (code != DAT_SUCCESS) {
        const char *type, *subtype;
        dat_strerror(code, &type, &subtype);
        printf("%s: %s\n", name, type);
        return;
    }
    for (int index = 0; index < provider.num_provider_specific_attr; index++) {
        DAT_NAMED_ATTR attribute = provider.provider_specific_attr[index];
        if (strcmp(attribute.name, "DAT_IB_PROVIDER_NAME") == 0)
            printf("%s: %s on %s\n", name, attribute.value, limits.adapter_name);
    }
    dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
}

static int list(void)
{
    enum { MOST = 256 };
    static DAT_PROVIDER_INFO entries[MOST], *pointers[MOST];
    DAT_COUNT count;
    for (int index = 0; index < MOST; index++)
        pointers[index] = &entries[index];
    if (dat_registry_list_providers(MOST, &count, pointers) != DAT_SUCCESS)
        return 1;
    for (int index = 0; index < count; index++)
        puts(entries[index].ia_name);
    return 0;
}

int main(int count, char **arguments)
{
    for (int index = 1; index < count; index++)
        describe(arguments[index]);
    return count == 1 ? list() : 0;
}
