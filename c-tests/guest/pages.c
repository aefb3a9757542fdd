/* What a verbs device does with a process's pages: those that are read-only, and those of a forked child. */
#include "support.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { PAGE = 4096 };

/* The first of its two pages is read-only, and so is the second unless `partly`. */
static void check_read_only(bool partly)
{
    struct pair pair = pair_connect(4);
    struct adapter *near = pair.near->adapter;
    uint8_t *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fill_pattern(pages, 2 * PAGE, 1);
    SYSTEM(mprotect(pages, partly ? PAGE : 2 * PAGE, PROT_READ));
    struct buffer region, *copy = buffer_new(pair.far->adapter, 2 * PAGE);
    OK(register_memory(near, near->pz, pages, 2 * PAGE, ALL_RIGHTS, &region));

    OK(post_receive(pair.far, whole(copy), 1));
    OK(post_send(pair.near, whole(&region), 1));
    EXPECT_TRANSFER(pair.far->receives, 1, 2 * PAGE);
    CHECK_PATTERN(copy->bytes, 2 * PAGE, 1);
    memset(copy->bytes, 0, 2 * PAGE);
    OK(post_read(pair.far, whole(copy), remote(&region), 2));
    EXPECT_TRANSFER(pair.far->requests, 2, 2 * PAGE);
    CHECK_PATTERN(copy->bytes, 2 * PAGE, 1);

    memset(copy->bytes, 0, 2 * PAGE);
    OK(post_write(pair.far, segment(copy, 0, 64), remote(&region), 3));
    EXPECT_STATUS(pair.far->requests, 3, DAT_DTO_ERR_REMOTE_ACCESS);
    CHECK_PATTERN(pages, 2 * PAGE, 1);
    OK(dat_lmr_free(region.lmr));

    SYSTEM(mprotect(pages + PAGE, PAGE, PROT_NONE));
    REFUSED(register_memory(near, near->pz, pages, 2 * PAGE, ALL_RIGHTS, &region), DAT_INSUFFICIENT_RESOURCES);
    SYSTEM(munmap(pages, 2 * PAGE));
}

CASE_THAT_IS(NOISY, read_only_pages_are_registered_for_reading)
{
    check_read_only(false);
    check_read_only(true);
}

static void check_sent_and_written(struct pair pair, struct buffer *region, unsigned pattern)
{
    struct buffer *copy = buffer_new(pair.far->adapter, 2 * region->size);
    OK(post_write(pair.near, whole(region), within(remote(copy), region->size, region->size), 1));
    OK(post_receive(pair.far, segment(copy, 0, region->size), 2));
    OK(post_send(pair.near, whole(region), 2));
    EXPECT_TRANSFER(pair.near->requests, 1, region->size);
    EXPECT_TRANSFER(pair.near->requests, 2, region->size);
    EXPECT_TRANSFER(pair.far->receives, 2, region->size);
    CHECK_PATTERN(copy->bytes, region->size, pattern);
    CHECK_PATTERN(copy->bytes + region->size, region->size, pattern);
}

/* Where the file is open only for reading, the read may fail, but never gives old bytes. */
static void check_read(struct pair pair, struct buffer *region, unsigned pattern, bool may_fail)
{
    struct buffer *copy = buffer_new(pair.far->adapter, region->size);
    OK(post_read(pair.far, whole(copy), remote(region), 3));
    DAT_DTO_COMPLETION_STATUS status = completion_of(WAIT_EVENT(pair.far->requests)).status;
    if (may_fail && status != DAT_DTO_SUCCESS) {
        CHECK_EQUAL(status, DAT_DTO_ERR_REMOTE_ACCESS);
        CHECK(strstr(take_output(), "a peer cannot read a shared mapping"));
        return;
    }
    CHECK_EQUAL(status, DAT_DTO_SUCCESS);
    CHECK_PATTERN(copy->bytes, region->size, pattern);
}

/* The guest's kernel pins none of these pages where they are. */
CASE_THAT_IS(NOISY, read_only_pages_of_a_shared_file_are_registered)
{
    enum { START = PAGE + 5, SIZE = 2 * PAGE };
    struct pair pair = pair_connect(4);
    struct adapter *near = pair.near->adapter;
    int file = (int)SYSTEM(memfd_create("input", MFD_CLOEXEC));
    SYSTEM(ftruncate(file, 4 * PAGE));
    uint8_t *writers = mmap(NULL, 4 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int files[] = {file, (int)SYSTEM(open(path, O_RDONLY | O_CLOEXEC))};
    for (size_t nth = 0; nth < COUNT(files); nth++) {
        trying("a file that is open for %s", nth ? "reading" : "writing");
        uint8_t *pages = mmap(NULL, 5 * PAGE, PROT_READ, MAP_SHARED, files[nth], 0);
        fill_pattern(writers + START, SIZE, 1);
        struct buffer region;
        OK(register_memory(near, near->pz, pages + START, SIZE, ALL_RIGHTS, &region));
        check_sent_and_written(pair, &region, 1);
        fill_pattern(writers + START, SIZE, 2);
        check_sent_and_written(pair, &region, 2);
        fill_pattern(writers + START, SIZE, 3);
        check_read(pair, &region, 3, files[nth] != file);
        OK(dat_lmr_free(region.lmr));
        /* The last page lies past the file's end. */
        REFUSED(register_memory(near, near->pz, pages, 5 * PAGE, ALL_RIGHTS, &region), DAT_INSUFFICIENT_RESOURCES);
        SYSTEM(munmap(pages, 5 * PAGE));
        close(files[nth]);
    }
    SYSTEM(munmap(writers, 4 * PAGE));
}

void *__libc_malloc(size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);
static _Atomic pid_t last_to_use_the_heap;

void *malloc(size_t size)
{
    last_to_use_the_heap = getpid();
    return __libc_malloc(size);
}

void *realloc(void *block, size_t size)
{
    last_to_use_the_heap = getpid();
    return __libc_realloc(block, size);
}

void free(void *block)
{
    last_to_use_the_heap = getpid();
    __libc_free(block);
}

static bool has(const char *path, const char *text)
{
    static char contents[1 << 18];
    int file = (int)SYSTEM(open(path, O_RDONLY | O_CLOEXEC));
    size_t length = 0;
    for (ssize_t got; (got = read(file, contents + length, sizeof contents - 1 - length)) > 0;)
        length += (size_t)got;
    close(file);
    contents[length] = 0;
    return strstr(contents, text);
}

CASE(a_forked_child_lets_go_of_the_device_with_no_heap_and_no_read)
{
    struct pair pair = pair_connect(4);
    CHECK(has("/proc/self/maps", "/dev/infiniband/uverbs"));
    pid_t child = (pid_t)SYSTEM(fork());
    if (child == 0) {
        bool used_the_heap = last_to_use_the_heap == getpid(), has_read = !has("/proc/self/io", "syscr: 0\n");
        _exit(used_the_heap | has_read << 1 | has("/proc/self/maps", "/dev/infiniband/uverbs") << 2);
    }
    int status;
    SYSTEM(waitpid(child, &status, 0));
    CHECK(WIFEXITED(status));
    CHECK_EQUAL(WEXITSTATUS(status), 0);
    CHECK_CARRIES(pair.near, pair.far);
}
