/* The entry points that stable Rust cannot define. */
#include <dat2/dat_registry.h>

void registry_start(void);
DAT_RETURN registry_extension(DAT_HANDLE handle, DAT_EXTENDED_OP operation, va_list arguments);
DAT_RETURN registry_open_query(const char *name, DAT_EXTENDED_OP operation, va_list arguments,
			       DAT_IA_HANDLE *opened);

/* Before the program can change its directory, or lose sight of the files. */
__attribute__((constructor)) static void start(void)
{
	registry_start();
}

/* The provider gets the name in place of a handle. The next argument is where it puts its IA. */
static DAT_RETURN open_query(DAT_EXTENDED_OP operation, va_list *arguments)
{
	const char *name = va_arg(*arguments, const char *);
	DAT_IA_HANDLE *opened;
	va_list rest;

	va_copy(rest, *arguments);
	opened = va_arg(rest, DAT_IA_HANDLE *);
	va_end(rest);
	return registry_open_query(name, operation, *arguments, opened);
}

DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP operation, ...)
{
	DAT_RETURN result;
	va_list arguments;

	va_start(arguments, operation);
	if (operation & DAT_OPEN_EXTENSION_BASE)
		result = open_query(operation, &arguments);
	else
		result = registry_extension(handle, operation, arguments);
	va_end(arguments);
	return result;
}
