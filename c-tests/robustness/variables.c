/* Every variable of the manual, set to nonsense, draws one warning and does no harm. */
#include "support.h"

static struct variable {
    char name[64], accepts[64];
} variables[128];
static size_t variable_count;

/* The page is generated from the library's own table. Suites run from the top of the tree. */
static void read_the_manual(void)
{
    FILE *manual = fopen("docs/settings.md", "re");
    CHECK(manual);
    for (char line[1024]; fgets(line, sizeof line, manual);) {
        CHECK(variable_count < COUNT(variables));
        struct variable *next = &variables[variable_count];
        if (sscanf(line, "| `%63[A-Z_]` | %63[^|]", next->name, next->accepts) == 2) {
            next->accepts[strlen(next->accepts) - 1] = '\0';
            variable_count++;
        }
    }
    fclose(manual);
    CHECK(variable_count > 30);
}

static void set_all_to(const char *value)
{
    read_the_manual();
    for (size_t index = 0; index < variable_count; index++)
        set_variable(variables[index].name, value);
    struct pair pair = pair_connect(4);
    CHECK_CARRIES(pair.near, pair.far);

    size_t warnings[COUNT(variables)] = {0};
    for (char *rest = (char *)take_output(), *line; (line = strsep(&rest, "\n")) && line[0];) {
        trying("%.180s", line);
        const char *subject = strstr(line, "warning: DAPL_");
        char name[64];
        CHECK(subject && sscanf(subject, "warning: %63[A-Z_]", name) == 1);
        size_t index = 0;
        while (strcmp(variables[index].name, name) != 0)
            CHECK(++index < variable_count);
        CHECK(strstr(line, variables[index].accepts) && strstr(line, "using "));
        warnings[index]++;
    }
    for (size_t index = 0; index < variable_count; index++) {
        trying("%s", variables[index].name);
        CHECK_EQUAL(warnings[index], 1);
    }
}

CASE_THAT_IS(ALONE | NOISY, empty)
{
    set_all_to("");
}

CASE_THAT_IS(ALONE | NOISY, junk)
{
    set_all_to("12 %s\nmonkeys\xff");
}

CASE_THAT_IS(ALONE | NOISY, negative)
{
    set_all_to("-1");
}

CASE_THAT_IS(ALONE | NOISY, huge)
{
    set_all_to("4294967297");
}

CASE_THAT_IS(ALONE | NOISY, past_64_bits)
{
    set_all_to("18446744073709551617");
}
