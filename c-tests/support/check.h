/* Checks. One that fails names its file, its line and what it saw, and ends the process. */
#pragma once

struct site {
    const char *file;
    int line;
};
#define HERE ((struct site){__FILE__, __LINE__})

#define FAIL(...) fail_at(HERE, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))
#define CHECK_EQUAL(actual, expected) \
    check_equal(HERE, #actual, (int64_t)(actual), (int64_t)(expected))
#define CHECK_TEXT(actual, expected) check_text(HERE, #actual, actual, expected)
/* A system call, which fails with a negative result. */
#define SYSTEM(call) check_system(HERE, #call, call)

/* A DAT call that must succeed. */
#define OK(call) RETURNS(call, DAT_SUCCESS)
/* A DAT call that must return exactly this value: class, type and subtype. */
#define RETURNS(call, code) check_code(HERE, #call, call, code, ~0u)
/* A DAT call that must fail with this type, or with this type and subtype. */
#define REFUSED(call, type) check_code(HERE, #call, call, type, DAT_TYPE_MASK)
#define REFUSED_AS(call, type, subtype) \
    RETURNS(call, DAT_CLASS_ERROR | (DAT_RETURN)(type) | (DAT_RETURN)(subtype))

/* Adds the loop's variables, or the like, to the report of any later failure in this thread. */
void trying(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void fail_at(struct site site, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
_Noreturn void fail_code(struct site site, const char *call, DAT_RETURN actual,
                         DAT_RETURN expected);
void check_equal(struct site site, const char *text, int64_t actual, int64_t expected);
void check_text(struct site site, const char *text, const char *actual, const char *expected);
long check_system(struct site site, const char *call, long result);

static inline void check_code(struct site site, const char *call, DAT_RETURN actual,
                              DAT_RETURN expected, DAT_RETURN mask)
{
    if ((actual & mask) != expected)
        fail_code(site, call, actual, expected);
}

/* Zeroed memory, never null. */
void *allocate(size_t count, size_t size);
