/* Members, groups and their events. The suite `collectives` checks the results against MPI's. */
#include "support.h"

#define SUM DAT_IB_COLLECTIVE_REDUCE_OP_SUM
#define UINT64 DAT_IB_COLLECTIVE_TYPE_UINT64
#define EACH(rank) for (struct rank *rank = ranks; rank < ranks + RANKS; rank++)

enum { RANKS = 3, ID = 7 };

/* Each has an IA of its own. While one waits, the others' threads must do their share. */
static struct rank {
    struct adapter *adapter;
    DAT_EVD_HANDLE evd;
    DAT_IB_COLLECTIVE_HANDLE group;
    unsigned number;
} ranks[RANKS];
static DAT_IB_COLLECTIVE_MEMBER members[RANKS];
static DAT_UINT32 member_size;

#define ENDS(rank, type, context) ends(HERE, WAIT_EVENT((rank)->evd), type, DAT_OP_SUCCESS, context)
#define FAILS(rank, type, context) ends(HERE, WAIT_EVENT((rank)->evd), type, DAT_IB_COLL_COMP_ERR, context)

static DAT_HANDLE ends(struct site site, DAT_EVENT event, DAT_IB_EXT_TYPE type, DAT_IB_STATUS status,
                       uint64_t context)
{
    DAT_IB_EXTENSION_EVENT_DATA data;
    memcpy(&data, event.event_extension_data, sizeof data);
    check_equal(site, "the event", event.event_number, DAT_IB_COLLECTIVE_EVENT);
    check_equal(site, "its type", data.type, type);
    check_equal(site, "its status", data.status, status);
    check_equal(site, "its context", data.coll.context.as_64, context);
    return data.coll.handle;
}

static void open_rank(unsigned number)
{
    struct adapter *adapter = adapter_open(number % 2 ? far_name : near_name);
    ranks[number] = (struct rank){adapter, evd_new(adapter, 8, (DAT_EVD_FLAGS)DAT_IB_EVD_EXTENSION_FLAG), NULL, number};
    OK(dat_ib_collective_create_member(adapter->ia, NULL, &members[number], &member_size));
}

static DAT_RETURN create(struct rank *rank, int count, unsigned id)
{
    return dat_ib_collective_create_group(members, count, rank->number, id, NULL, rank->evd, rank->adapter->pz,
                                          cookie(id));
}

static void create_all(void)
{
    EACH(rank) OK(create(rank, RANKS, ID));
    EACH(rank) rank->group = ENDS(rank, DAT_IB_COLLECTIVE_CREATE_DATA, ID);
}

static void form(void)
{
    for (unsigned number = 0; number < RANKS; number++)
        open_rank(number);
    create_all();
}

static DAT_RETURN barrier(struct rank *rank)
{
    return dat_ib_collective_barrier(rank->group, cookie(0), 0);
}

CASE(every_operation_is_advertised)
{
    struct adapter *adapter = adapter_open(near_name);
    const char *names[] = {
        DAT_IB_COLL_BARRIER, DAT_IB_COLL_BROADCAST, DAT_IB_COLL_SCATTER, DAT_IB_COLL_SCATTERV,
        DAT_IB_COLL_GATHER, DAT_IB_COLL_GATHERV, DAT_IB_COLL_ALLGATHER, DAT_IB_COLL_ALLGATHERV,
        DAT_IB_COLL_ALLTOALL, DAT_IB_COLL_ALLTOALLV, DAT_IB_COLL_REDUCE, DAT_IB_COLL_ALLREDUCE,
        DAT_IB_COLL_REDUCE_SCATTER, DAT_IB_COLL_SCAN, DAT_IB_COLL_SET_CLOCK, DAT_IB_COLL_READ_CLOCK,
    };
    for (size_t index = 0; index < COUNT(names); index++)
        CHECK_TEXT(named_attribute(&adapter->provider, names[index]), "TRUE");
}

CASE_THAT_IS(ALONE, a_member_starts_no_thread_and_a_group_leaves_none)
{
    int before = count_threads(), descriptors = count_descriptors();
    struct adapter *adapter = adapter_open(near_name);
    if (adapter_features(adapter) & OFI_SOCKETS)
        not_applicable("that provider starts threads for each listener");
    int threads = count_threads();
    DAT_IB_COLLECTIVE_MEMBER first, second;
    OK(dat_ib_collective_create_member(adapter->ia, NULL, &first, &member_size));
    OK(dat_ib_collective_create_member(adapter->ia, NULL, &second, &member_size));
    CHECK(first == second);
    CHECK_EQUAL(count_threads(), threads);
    OK(dat_ib_collective_free_member(adapter->ia, NULL));
    OK(dat_ib_collective_free_member(adapter->ia, first));
    OK(dat_ib_collective_free_member(adapter->ia, second));
    form();
    OK(barrier(&ranks[0]));
    adapter_close(ranks[0].adapter);
    adapter_close_all();
    AWAIT(count_threads() == before);
    CHECK_EQUAL(count_descriptors(), descriptors);
}

CASE(ranks_may_come_late_and_make_a_group_again)
{
    for (unsigned number = 0; number < RANKS; number++)
        open_rank(number);
    OK(create(&ranks[0], RANKS, ID));
    OK(create(&ranks[2], RANKS, ID));
    check_quiet(HERE, ranks[0].evd, 150000);
    OK(create(&ranks[1], RANKS, ID));
    EACH(rank) rank->group = ENDS(rank, DAT_IB_COLLECTIVE_CREATE_DATA, ID);
    DAT_HANDLE_TYPE type;
    OK(dat_get_handle_type(ranks[0].group, &type));
    CHECK_EQUAL(type, DAT_IB_HANDLE_TYPE_COLLECTIVE);
    for (size_t round = 0; round < scaled(20); round++) {
        EACH(rank) {
            OK(dat_ib_collective_free_group(rank->group));
            OK(create(rank, RANKS, ID));
        }
        EACH(rank) rank->group = ENDS(rank, DAT_IB_COLLECTIVE_CREATE_DATA, ID);
    }
}

CASE(two_groups_do_not_wait_for_each_other)
{
    form();
    OK(barrier(&ranks[0]));
    OK(create(&ranks[0], 2, ID + 1));
    OK(create(&ranks[1], 2, ID + 1));
    CHECK(ENDS(&ranks[0], DAT_IB_COLLECTIVE_CREATE_DATA, ID + 1) != ranks[0].group);
    ENDS(&ranks[1], DAT_IB_COLLECTIVE_CREATE_DATA, ID + 1);
    OK(barrier(&ranks[1]));
    OK(barrier(&ranks[2]));
    EACH(rank) CHECK(ENDS(rank, DAT_IB_COLLECTIVE_BARRIER_STATUS, 0) == rank->group);
}

CASE(operations_end_in_order_and_a_success_can_be_suppressed)
{
    enum { TURNS = 60 };
    static uint64_t words[RANKS][TURNS];
    form();
    EACH(rank) for (int turn = 0; turn < TURNS; turn++) {
        uint64_t *word = &words[rank->number][turn];
        *word = turn + rank->number;
        OK(dat_ib_collective_allreduce(rank->group, NULL, 8, word, 8, SUM, UINT64, cookie(turn),
                                       turn % 2 ? 0 : DAT_COMPLETION_SUPPRESS_FLAG));
    }
    EACH(rank) for (int turn = 1; turn < TURNS; turn += 2) {
        DAT_EVENT event = rank->number ? WAIT_EVENT(rank->evd) : POLL_EVENT(rank->evd);
        ends(HERE, event, DAT_IB_COLLECTIVE_ALLREDUCE_STATUS, DAT_OP_SUCCESS, turn);
        CHECK_EQUAL(words[rank->number][turn - 1], 3 * turn);
        CHECK_EQUAL(words[rank->number][turn], 3 * turn + 3);
    }
}

CASE(a_long_operation_needs_no_call_and_wakes_a_cno)
{
    size_t size = 100000 + scaled(5 * MIB);
    uint8_t *buffers[RANKS];
    DAT_CNO_HANDLE cno;
    DAT_EVD_HANDLE ready;
    form();
    OK(dat_cno_create(ranks[2].adapter->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    OK(dat_evd_modify_cno(ranks[2].evd, cno));
    EACH(rank) {
        fill_pattern(buffers[rank->number] = allocate(size, 1), size, rank->number);
        OK(dat_ib_collective_broadcast(rank->group, buffers[rank->number], size, 1, cookie(5), 0));
    }
    OK(dat_cno_wait(cno, DAT_TIMEOUT_INFINITE, &ready));
    CHECK(ready == ranks[2].evd);
    EACH(rank) ENDS(rank, DAT_IB_COLLECTIVE_BROADCAST_STATUS, 5);
    EACH(rank) {
        CHECK_PATTERN(buffers[rank->number], size, 1);
        free(buffers[rank->number]);
    }
}

CASE(allgather_takes_the_originals_size_too)
{
    uint32_t all[RANKS][RANKS] = {{10}, {0, 11}, {0}}, last = 12;
    form();
    OK(dat_ib_collective_allgather(ranks[0].group, NULL, 0, all[0], 12, cookie(0), 0));
    OK(dat_ib_collective_allgather(ranks[1].group, NULL, 4, all[1], 4, cookie(0), 0));
    OK(dat_ib_collective_allgather(ranks[2].group, &last, 4, all[2], 4, cookie(0), 0));
    EACH(rank) {
        ENDS(rank, DAT_IB_COLLECTIVE_ALLGATHER_STATUS, 0);
        CHECK(memcmp(all[rank->number], (uint32_t[]){10, 11, 12}, 12) == 0);
    }
}

CASE(one_member_sets_the_clock_of_all)
{
    const DAT_UINT64 setting = UINT64_C(1) << 60;
    DAT_UINT64 before = setting, reading;
    form();
    OK(dat_ib_collective_set_clock(ranks[1].group, setting, cookie(9)));
    ENDS(&ranks[1], DAT_IB_COLLECTIVE_CLOCK_SET_STATUS, 9);
    EACH(rank) {
        sleep_us(2000);
        OK(dat_ib_collective_read_clock(rank->group, &reading));
        CHECK(reading > before + 1000000 && reading < setting + UINT64_C(600000000000));
        before = reading;
    }
}

CASE_THAT_IS(NOISY, bad_arguments_are_refused_and_change_nothing)
{
    char buffer[48] = {0}, other[48];
    DAT_COUNT sizes[RANKS] = {8, -8, 8};
    form();
    DAT_HANDLE group = ranks[0].group;
    REFUSED(create(&ranks[0], RANKS, ID), DAT_INVALID_PARAMETER);
    REFUSED(create(&ranks[0], 0, ID + 1), DAT_INVALID_PARAMETER);
    REFUSED(create(&ranks[2], 2, ID + 1), DAT_INVALID_PARAMETER);
    members[1] = buffer;
    REFUSED(create(&ranks[0], RANKS, ID + 1), DAT_INVALID_PARAMETER);
    REFUSED(dat_ib_collective_free_member(ranks[0].adapter->ia, buffer), DAT_INVALID_PARAMETER);
    REFUSED(dat_ib_collective_free_member(ranks[0].adapter->ia, members[0]), DAT_INVALID_STATE);
    REFUSED(dat_evd_free(ranks[0].evd), DAT_INVALID_STATE);
    REFUSED(dat_ib_collective_barrier(ranks[0].evd, cookie(0), 0), DAT_INVALID_HANDLE);
    REFUSED(dat_ib_collective_broadcast(group, buffer, 8, RANKS, cookie(0), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ib_collective_broadcast(group, buffer, -1, 0, cookie(0), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ib_collective_broadcast(group, NULL, 8, 0, cookie(0), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ib_collective_scatter(group, buffer, 8, other, 8, 0, cookie(0), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ib_collective_gather(group, buffer, 8, other, 23, 0, cookie(0), 0), DAT_LENGTH_ERROR);
    REFUSED(dat_ib_collective_allgatherv(group, buffer, 8, other, sizes, sizes, cookie(0), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ib_collective_allgatherv(group, buffer, 8, other, NULL, sizes, cookie(0), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ib_collective_scan(group, buffer, 12, other, 12, SUM, UINT64, cookie(0), 0), DAT_INVALID_PARAMETER);
    REFUSED(dat_ib_collective_scan(group, buffer, 8, other, 8, DAT_IB_COLLECTIVE_REDUCE_OP_LAND,
                                   DAT_IB_COLLECTIVE_TYPE_DOUBLE, cookie(0), 0), DAT_INVALID_PARAMETER);
    EACH(rank) OK(barrier(rank));
    EACH(rank) ENDS(rank, DAT_IB_COLLECTIVE_BARRIER_STATUS, 0);
}

CASE(freeing_a_group_ends_what_is_in_flight)
{
    form();
    for (int turn = 0; turn < 1024; turn++)
        OK(dat_ib_collective_broadcast(ranks[0].group, NULL, 0, 1, cookie(turn), DAT_COMPLETION_SUPPRESS_FLAG));
    REFUSED(barrier(&ranks[0]), DAT_INSUFFICIENT_RESOURCES);
    OK(dat_ib_collective_free_group(ranks[0].group));
    for (int turn = 0; turn < 1024; turn++)
        FAILS(&ranks[0], DAT_IB_COLLECTIVE_BROADCAST_STATUS, turn);
    OK(dat_evd_free(ranks[0].evd));
    OK(dat_ib_collective_free_member(ranks[0].adapter->ia, members[0]));
}

CASE_THAT_IS(NOISY, a_longer_message_than_expected_fails_and_overruns_nothing)
{
    form();
    struct buffer *longer = buffer_new(ranks[0].adapter, 64 * KIB), *shorter = buffer_new(ranks[1].adapter, 32 * KIB);
    fill_pattern(longer->bytes, longer->size, 1);
    OK(dat_ib_collective_broadcast(ranks[0].group, longer->bytes, longer->size, 0, cookie(0), 0));
    OK(dat_ib_collective_broadcast(ranks[1].group, shorter->bytes, shorter->size, 0, cookie(0), 0));
    FAILS(&ranks[1], DAT_IB_COLLECTIVE_BROADCAST_STATUS, 0);
    FAILS(&ranks[0], DAT_IB_COLLECTIVE_BROADCAST_STATUS, 0);
    CHECK_FILLED(shorter->bytes, shorter->size, 0);
    CHECK(strstr(take_output(), "another size"));
}

CASE_THAT_IS(NOISY, ranks_that_each_wait_for_another_root_all_fail)
{
    form();
    EACH(rank) OK(dat_ib_collective_broadcast(rank->group, NULL, 0, (rank->number + 1) % RANKS, cookie(0), 0));
    EACH(rank) FAILS(rank, DAT_IB_COLLECTIVE_BROADCAST_STATUS, 0);
    EACH(rank) OK(barrier(rank));
    EACH(rank) FAILS(rank, DAT_IB_COLLECTIVE_BARRIER_STATUS, 0);
}

CASE_THAT_IS(NOISY, a_creation_with_other_members_fails)
{
    for (unsigned number = 0; number < RANKS; number++)
        open_rank(number);
    EACH(rank) OK(create(rank, rank->number ? RANKS : 2, ID));
    EACH(rank) CHECK(FAILS(rank, DAT_IB_COLLECTIVE_CREATE_DATA, ID) == DAT_HANDLE_NULL);
    EACH(rank) OK(dat_evd_free(rank->evd));
}

static void join_and_stay(struct peer parent, void *unused)
{
    (void)unused;
    open_rank(1);
    peer_tell(parent, members[1], member_size);
    for (int other = 0; other < RANKS; other += 2)
        peer_hear(HERE, parent, members[other] = allocate(member_size, 1), member_size);
    OK(create(&ranks[1], RANKS, ID));
    ENDS(&ranks[1], DAT_IB_COLLECTIVE_CREATE_DATA, ID);
    MEET(parent);
    pause();
}

CASE_THAT_IS(NOISY | ALONE, a_death_fails_every_survivor_that_waits)
{
    shorten_timers();
    struct peer child = peer_start(join_and_stay, NULL);
    open_rank(0);
    open_rank(2);
    peer_hear(HERE, child, members[1] = allocate(member_size, 1), member_size);
    for (int number = 0; number < RANKS; number += 2) {
        peer_tell(child, members[number], member_size);
        OK(create(&ranks[number], RANKS, ID));
    }
    for (int number = 0; number < RANKS; number += 2) {
        ranks[number].group = ENDS(&ranks[number], DAT_IB_COLLECTIVE_CREATE_DATA, ID);
        OK(barrier(&ranks[number]));
    }
    MEET(child);
    peer_kill(child);
    FAILS(&ranks[0], DAT_IB_COLLECTIVE_BARRIER_STATUS, 0);
    FAILS(&ranks[2], DAT_IB_COLLECTIVE_BARRIER_STATUS, 0);
    CHECK(strstr(take_output(), "rank 1 has died"));
    free(members[1]);
}
