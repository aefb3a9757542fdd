/* Phase 11: MVAPICH2's order of teardown, with receives still posted and ranks out of step. */

static enum outcome finalise(void)
{
    exchange_with_all(CLOSE, 64);
    drain_all();
    expect_no_event(adapter.transfers);
    expect_no_event(adapter.async);
    barrier();
    usleep(rank * 20000);

    FOR_EACH_PEER(peer) {
        const struct queue *receives = &links[peer].receives;
        ENSURE(receives->posted - receives->completed == RECEIVE_DEPTH,
               "rank %d sent a message too many", peer);
        region_free(links[peer].inbox);
        region_free(links[peer].outbox);
        for (enum area area = 0; area < AREA_COUNT; area++)
            region_free(areas[peer][area].here);
    }
    disconnect_links(links, ranks);
    expect_no_event(adapter.connections);

    FOR_EACH_PEER(peer)
        OK(dat_ep_free(links[peer].ep));
    service_close(&first_service);
    OK(dat_evd_free(adapter.transfers));
    OK(dat_evd_free(adapter.connections));
    OK(dat_pz_free(adapter.pz));
    OK(dat_ia_close(adapter.ia, DAT_CLOSE_GRACEFUL_FLAG));

    /* A joined thread stays listed for a moment. */
    AWAIT(count_entries("/proc/self/task") == threads_at_start, "the provider's threads to end");
    int leaked = count_entries("/proc/self/fd") - descriptors_at_start;
    ENSURE(leaked == 0, "%d descriptors stay open", leaked);
    return PASSED;
}
