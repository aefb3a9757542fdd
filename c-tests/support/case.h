/*
 * Named cases. A file of CASE functions is a program (see runner.c for its options):
 *
 *     CASE(send_arrives)
 *     {
 *         struct pair pair = pair_connect(USUAL_DEPTH);
 *         CHECK_CARRIES(pair.near, pair.far);
 *     }
 *
 * The adapters that a case leaves open are closed for it. A case fails if anything is printed
 * while it runs, unless it is NOISY. A program that has a `main` of its own may use all the other
 * headers, and not this one.
 */
#pragma once

enum trait {
    NOISY = 1 << 0, /* It provokes errors, which the provider may log. */
    ALONE = 1 << 1, /* It changes the process, or counts on a fresh one. */
    /* It makes no sense under valgrind, or in a slow machine: it runs only at full scale. */
    FULL_SCALE = 1 << 2,
};

#define CASE(name) CASE_THAT_IS(0, name)
#define CASE_THAT_IS(traits, name) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) \
    { \
        add_case(#name, traits, name); \
    } \
    static void name(void)
void add_case(const char *name, unsigned traits, void (*body)(void));

/* The IA names of the two ends. They are the same unless the program was given two. */
extern const char *near_name, *far_name;

/* A count or a size, divided by --scale. At least 1. */
size_t scaled(size_t full);
bool at_full_scale(void);

/* The features that both ends have. The first call opens and closes their adapters. */
unsigned common_features(void);
/* Whether both ends have all these features. */
bool provided(unsigned features);
/* Whether the far end is MXS or MFO. */
bool daemon_receives(void);
/* At the far end. Soft-RoCE has one status for every bad receive. */
DAT_DTO_COMPLETION_STATUS status_of_bad_receive(DAT_DTO_COMPLETION_STATUS on_an_adapter);
/* At the near end. Proxy-in has one status for all that it cannot deliver. */
DAT_DTO_COMPLETION_STATUS status_of_refused_send(void);
/* Ends the case as not applicable unless both ends have all these features, or if they do. */
#define REQUIRE(features) (provided(features) ? (void)0 : not_applicable("needs " #features))
#define REQUIRE_LACK(features) (provided(features) ? not_applicable("has " #features) : (void)0)
_Noreturn void not_applicable(const char *reason);
/* Ends a case that this machine or user cannot run. The program then exits with 77. */
_Noreturn void cannot_run(const char *reason);

/* Adds a figure, or the like, to the case's result line. */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* What the case's processes have printed since the last call. Valid until the next. */
const char *take_output(void);

/* Two endpoints in this process, each on an adapter of its own. */
struct pair {
    struct endpoint *near, *far;
};
struct pair pair_new(DAT_COUNT depth);
/* The near end is the active one. */
struct pair pair_connect(DAT_COUNT depth);

/* One end of a connection between two processes. */
struct side {
    struct endpoint *endpoint;
    struct peer peer;
};
/* Runs `far` in a child, on an endpoint that is connected to the one that is returned. */
struct side side_start(void (*far)(struct side), DAT_COUNT depth);
/* Runs `near` here and `far` in a child. Neither end closes before both have returned. */
void run_sides(void (*near)(struct side), void (*far)(struct side), DAT_COUNT depth);

/* Sets a variable for the adapters that are opened from now on. The case must be ALONE. */
void set_variable(const char *name, const char *value);
/* Makes a silent peer show within seconds, where only timers can tell. The case must be ALONE. */
void shorten_timers(void);
