#include "support.h"

#include <stdarg.h>

static _Thread_local char context[200];

void trying(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
}

void fail_at(struct site site, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: %s%s%s\n", site.file, site.line, message,
            context[0] ? "; while trying " : "", context);
    peer_alert_parent();
    _exit(EXIT_FAILURE);
}

static const char *describe(DAT_RETURN code, char text[static 128])
{
    const char *type = "unknown", *subtype = "";
    dat_strerror(code, &type, &subtype);
    snprintf(text, 128, "%#010x %s %s", code, type, subtype);
    return text;
}

void fail_code(struct site site, const char *call, DAT_RETURN actual, DAT_RETURN expected)
{
    char actual_text[128], expected_text[128];
    fail_at(site, "%s gave [%s], expected [%s]", call, describe(actual, actual_text),
            describe(expected, expected_text));
}

void check_equal(struct site site, const char *text, int64_t actual, int64_t expected)
{
    if (actual != expected)
        fail_at(site, "%s is %" PRId64 " (%#" PRIx64 "), expected %" PRId64 " (%#" PRIx64 ")", text,
                actual, actual, expected, expected);
}

void check_text(struct site site, const char *text, const char *actual, const char *expected)
{
    if (!actual || strcmp(actual, expected) != 0)
        fail_at(site, "%s is \"%s\", expected \"%s\"", text, actual ? actual : "(null)", expected);
}

long check_system(struct site site, const char *call, long result)
{
    if (result < 0)
        fail_at(site, "%s: %s", call, strerror(errno));
    return result;
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    CHECK(memory);
    return memory;
}
