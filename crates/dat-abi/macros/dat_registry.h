#define DAT_PROVIDER_INIT_FUNC_NAME dat_provider_init
#define DAT_PROVIDER_FINI_FUNC_NAME dat_provider_fini

#ifndef DAT_HANDLE_TO_PROVIDER
#define DAT_HANDLE_TO_PROVIDER(handle) (*(DAT_PROVIDER **)(handle))
#endif

/* Calls that go straight to the table. An IA's handle must be the provider's own pointer. */
#define DAT_IA_HA_RELATED(ia, name, is_related) \
  DAT_HANDLE_TO_PROVIDER(ia)->ia_ha_related_func(ia, name, is_related)
#define DAT_HANDLE_EXTENDEDOP(handle, operation, arguments) \
  DAT_HANDLE_TO_PROVIDER(handle)->handle_extendedop_func(handle, operation, arguments)
