/* The statements of the program that headers.sh writes. */
#include <stddef.h>
#include <stdio.h>

/* Tells the arithmetic types apart, and is 0 for any other. */
#define KIND(value) \
    _Generic(value, int: 1, unsigned: 2, long: 3, unsigned long: 4, long long: 5, \
             unsigned long long: 6, default: 0)

#define TYPE(type) \
    printf("%s of %zu, aligned to %zu, kind %d\n", #type, sizeof(type), _Alignof(type), \
           KIND(*(type *)0))
#define FIELD(type, field) \
    printf("%s.%s at %zu of %zu, kind %d\n", #type, #field, offsetof(type, field), \
           sizeof(((type *)0)->field), KIND(((type *)0)->field))
#define NUMBER(name) printf("%s = %#llx\n", #name, (unsigned long long)(name))
#define TEXT(name) printf("%s = \"%s\"\n", #name, name)
