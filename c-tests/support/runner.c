/* The `main` of a file of cases. It runs them in child processes, so that one crash costs one case. */
#include "support.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <getopt.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static const char USAGE[] =
    "usage: %s [OPTION...] IA_NAME [FAR_IA_NAME]\n"
    "  --list           print the names of the cases\n"
    "  --case PATTERN   run only the cases that match; may be repeated\n"
    "  --scale N        divide counts and large sizes by N, for a slow machine\n"
    "  --together       let cases share a process where they can, to save start-up time\n";

enum { MOST_CASES = 128, CASE_SECONDS = 240, MOST_OUTPUT = 16384, EXIT_SKIPPED = 77 };

static struct test_case {
    const char *name;
    unsigned traits;
    void (*body)(void);
    bool chosen;
} cases[MOST_CASES];
static size_t case_count;

static size_t scale = 1;
static bool together;

/* Shared between the runner and the child that runs cases. */
static struct {
    size_t finished;
    bool skipped;
    char note[200];
} *progress;
static int results;  /* The real standard output. */
static int captured; /* What the running case prints. */
static off_t output_taken;
static jmp_buf case_end;
static const char *verdict;

void add_case(const char *name, unsigned traits, void (*body)(void))
{
    CHECK(case_count < MOST_CASES);
    cases[case_count++] = (struct test_case){name, traits, body, false};
}

size_t scaled(size_t full)
{
    return full > scale ? full / scale : 1;
}

bool at_full_scale(void)
{
    return scale == 1;
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(progress->note, sizeof progress->note, format, arguments);
    va_end(arguments);
}

static _Noreturn void end_case(const char *outcome, const char *reason)
{
    verdict = outcome;
    note("%s", reason);
    longjmp(case_end, 1);
}

void not_applicable(const char *reason)
{
    end_case("n/a", reason);
}

void cannot_run(const char *reason)
{
    progress->skipped = true;
    end_case("SKIP", reason);
}

const char *take_output(void)
{
    static char text[MOST_OUTPUT];
    fflush(NULL);
    off_t end = SYSTEM(lseek(captured, 0, SEEK_END));
    if (end - output_taken >= MOST_OUTPUT)
        output_taken = end - (MOST_OUTPUT - 1);
    text[SYSTEM(pread(captured, text, (size_t)(end - output_taken), output_taken))] = '\0';
    output_taken = end;
    return text;
}

static void run_case(const struct test_case *test)
{
    double start = now();
    SYSTEM(ftruncate(captured, 0));
    output_taken = 0;
    progress->note[0] = '\0';
    verdict = "ok";
    trying("%s", "");
    alarm(CASE_SECONDS);
    if (!setjmp(case_end)) {
        if (test->traits & FULL_SCALE && !at_full_scale())
            not_applicable("only at full scale");
        test->body();
    }
    adapter_close_all();
    if (!(test->traits & NOISY) && take_output()[0])
        FAIL("a good run must print nothing");
    dprintf(results, "%-4s %s/%s (%.0f ms)%s%s\n", verdict, program_invocation_short_name,
            test->name, (now() - start) * 1e3, progress->note[0] ? ": " : "", progress->note);
}

/* Runs the cases before `end` in one child, until one fails. */
static bool run_in_child(size_t end)
{
    pid_t child = (pid_t)SYSTEM(fork());
    if (!child) {
        SYSTEM(prctl(PR_SET_PDEATHSIG, SIGKILL));
        SYSTEM(setpgid(0, 0));
        SYSTEM(dup2(captured, STDOUT_FILENO));
        SYSTEM(dup2(captured, STDERR_FILENO));
        for (; progress->finished < end; progress->finished++)
            run_case(&cases[progress->finished]);
        exit(EXIT_SUCCESS);
    }
    /* The child is reaped last, so that its id still names the group of what it left running. */
    siginfo_t ending;
    SYSTEM(waitid(P_PID, (id_t)child, &ending, WEXITED | WNOWAIT));
    kill(-child, SIGKILL);
    SYSTEM(waitpid(child, NULL, 0));
    if (ending.si_code == CLD_EXITED && ending.si_status == 0 && progress->finished == end)
        return true;

    if (progress->finished < end)
        progress->finished++;
    dprintf(results, "FAIL %s/%s: %s %d\n", program_invocation_short_name,
            cases[progress->finished - 1].name,
            ending.si_code == CLD_EXITED ? "exit status" : "signal", ending.si_status);
    output_taken = 0;
    dprintf(results, "%s", take_output());
    return false;
}

static bool run_all(void)
{
    progress = allocate_shared(sizeof *progress);
    results = (int)SYSTEM(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
    captured = (int)SYSTEM(memfd_create("output", MFD_CLOEXEC));
    SYSTEM(fcntl(captured, F_SETFL, O_APPEND));

    bool passed = true;
    while (progress->finished < case_count) {
        size_t end = progress->finished + 1;
        while (together && end < case_count && !((cases[end - 1].traits | cases[end].traits) & ALONE))
            end++;
        passed &= run_in_child(end);
    }
    return passed;
}

static void choose(const char *pattern)
{
    bool found = false;
    for (size_t index = 0; index < case_count; index++)
        if (fnmatch(pattern, cases[index].name, 0) == 0)
            found = cases[index].chosen = true;
    if (!found)
        FAIL("no case matches \"%s\"; see --list", pattern);
}

static void keep_chosen(void)
{
    size_t kept = 0;
    for (size_t index = 0; index < case_count; index++)
        if (cases[index].chosen)
            cases[kept++] = cases[index];
    if (kept)
        case_count = kept;
}

/* Weak, so that a program with a `main` of its own can link all of this folder. */
__attribute__((weak)) int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"list", no_argument, NULL, 'l'},
        {"case", required_argument, NULL, 'c'},
        {"scale", required_argument, NULL, 's'},
        {"together", no_argument, NULL, 't'},
        {0},
    };
    bool understood = true;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'l':
            for (size_t index = 0; index < case_count; index++)
                puts(cases[index].name);
            return EXIT_SUCCESS;
        case 'c':
            choose(optarg);
            break;
        case 's':
            scale = strtoul(optarg, NULL, 10);
            break;
        case 't':
            together = true;
            break;
        default:
            understood = false;
        }
    }
    if (!understood || scale == 0 || argc - optind < 1 || argc - optind > 2) {
        fprintf(stderr, USAGE, argv[0]);
        return 2;
    }
    near_name = argv[optind];
    far_name = argv[argc - 1];
    keep_chosen();
    if (!run_all())
        return EXIT_FAILURE;
    return progress->skipped ? EXIT_SKIPPED : EXIT_SUCCESS;
}
