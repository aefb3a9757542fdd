/* Time, deadlines, and numbers that look random but repeat from run to run. */
#pragma once

/* How long anything that must happen may take. It is generous, since it only catches hangs. */
#define PATIENCE_SECONDS 30
#define PATIENCE_US (PATIENCE_SECONDS * 1000000u)

/* Seconds on the monotonic clock, which all processes share. */
double now(void);
void sleep_us(unsigned microseconds);

/* Spins until the condition holds. It yields ever more, so that a peer on this core can run. */
#define AWAIT(condition) \
    for (struct spin spin_ = {0}; !(condition);) \
    spin_once(&spin_, HERE, #condition)

struct spin {
    unsigned turns;
    double deadline;
};
void spin_once(struct spin *spin, struct site site, const char *awaited);

/* Scrambles a number. */
static inline uint64_t mix(uint64_t value)
{
    value = (value + 1) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
    return value ^ value >> 32;
}

/* The next number below `bound` of the sequence that `state` seeds. */
static inline uint64_t draw(uint64_t *state, uint64_t bound)
{
    *state = mix(*state);
    return *state % bound;
}
