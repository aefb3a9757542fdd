/*
 * What the provider imports, to link against. The linker takes only the names, their version and
 * the soname, so the provider runs with any libdat2 and is built with none.
 */
void dat_registry_add_provider(void) {}
void dat_registry_remove_provider(void) {}
void dats_get_ia_handle(void) {}
