/* Handles of every type: good, null, freed and of the wrong type. */
#include "support.h"

enum { TYPES = DAT_HANDLE_TYPE_SRQ + 1 };

/* One object of each type that the provider has, by its DAT_HANDLE_TYPE. */
struct zoo {
    struct adapter *adapter;
    DAT_HANDLE of[TYPES];
};

static struct zoo zoo_new(void)
{
    struct adapter *adapter = adapter_open(near_name);
    struct zoo zoo = {.adapter = adapter};
    DAT_HANDLE *of = zoo.of;
    DAT_CONN_QUAL qualifier;
    DAT_EVD_HANDLE requests = evd_new(adapter, 8, DAT_EVD_CR_FLAG);
    of[DAT_HANDLE_TYPE_IA] = adapter->ia;
    of[DAT_HANDLE_TYPE_EP] = endpoint_new(adapter, 4)->ep;
    of[DAT_HANDLE_TYPE_EVD] = evd_new(adapter, 8, DAT_EVD_DTO_FLAG);
    of[DAT_HANDLE_TYPE_LMR] = buffer_new(adapter, 64)->lmr;
    OK(dat_pz_create(adapter->ia, &of[DAT_HANDLE_TYPE_PZ]));
    OK(dat_cno_create(adapter->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &of[DAT_HANDLE_TYPE_CNO]));
    OK(dat_psp_create_any(adapter->ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG,
                          &of[DAT_HANDLE_TYPE_PSP]));
    OK(dat_rsp_create(adapter->ia, 20000, endpoint_new(adapter, 4)->ep, requests,
                      &of[DAT_HANDLE_TYPE_RSP]));
    OK(start_connect(endpoint_new(adapter, 4)->ep, contact_at(adapter, qualifier), NULL, 0));
    of[DAT_HANDLE_TYPE_CR] = next_request(requests);
    if (adapter_features(adapter) & WINDOWS)
        OK(dat_rmr_create(adapter->pz, &of[DAT_HANDLE_TYPE_RMR]));
    if (adapter_features(adapter) & SHARED_QUEUES)
        OK(dat_srq_create(adapter->ia, adapter->pz, &(DAT_SRQ_ATTR){8, 1, 0},
                          &of[DAT_HANDLE_TYPE_SRQ]));
    return zoo;
}

#define FOR_EACH_TYPE(type, zoo) \
    for (int type = 0; type < TYPES; type++) \
        if ((zoo).of[type] && (trying("handle type %d", type), true))

static DAT_RETURN reject(DAT_CR_HANDLE cr)
{
    return dat_cr_reject(cr, 0, NULL);
}

static DAT_RETURN (*const FREE[TYPES])(DAT_HANDLE) = {
    [DAT_HANDLE_TYPE_CR] = reject,        [DAT_HANDLE_TYPE_EP] = dat_ep_free,
    [DAT_HANDLE_TYPE_EVD] = dat_evd_free, [DAT_HANDLE_TYPE_LMR] = dat_lmr_free,
    [DAT_HANDLE_TYPE_PSP] = dat_psp_free, [DAT_HANDLE_TYPE_PZ] = dat_pz_free,
    [DAT_HANDLE_TYPE_RMR] = dat_rmr_free, [DAT_HANDLE_TYPE_RSP] = dat_rsp_free,
    [DAT_HANDLE_TYPE_CNO] = dat_cno_free, [DAT_HANDLE_TYPE_SRQ] = dat_srq_free,
};

CASE(each_knows_its_type_and_keeps_a_context)
{
    struct zoo zoo = zoo_new();
    FOR_EACH_TYPE(type, zoo) {
        DAT_HANDLE_TYPE reported;
        OK(dat_get_handle_type(zoo.of[type], &reported));
        CHECK_EQUAL(reported, type);
        OK(dat_set_consumer_context(zoo.of[type], cookie(mix(type))));
    }
    FOR_EACH_TYPE(type, zoo) {
        DAT_CONTEXT context;
        OK(dat_get_consumer_context(zoo.of[type], &context));
        CHECK_EQUAL(context.as_64, mix(type));
    }
}

#define CHECK_OWNER(zoo, kind, query) \
    do { \
        DAT_##kind##_PARAM parameters; \
        if ((zoo).of[DAT_HANDLE_TYPE_##kind]) { \
            OK(query((zoo).of[DAT_HANDLE_TYPE_##kind], DAT_##kind##_FIELD_ALL, &parameters)); \
            CHECK(parameters.ia_handle == (zoo).adapter->ia); \
        } \
    } while (0)

CASE(queries_give_the_ia_handle_that_the_consumer_has)
{
    adapter_open(near_name);
    struct zoo zoo = zoo_new();
    CHECK_OWNER(zoo, PZ, dat_pz_query);
    CHECK_OWNER(zoo, LMR, dat_lmr_query);
    CHECK_OWNER(zoo, RMR, dat_rmr_query);
    CHECK_OWNER(zoo, EVD, dat_evd_query);
    CHECK_OWNER(zoo, CNO, dat_cno_query);
    CHECK_OWNER(zoo, EP, dat_ep_query);
    CHECK_OWNER(zoo, PSP, dat_psp_query);
    CHECK_OWNER(zoo, RSP, dat_rsp_query);
    CHECK_OWNER(zoo, SRQ, dat_srq_query);
}

CASE_THAT_IS(NOISY, a_handle_of_another_type_is_refused)
{
    struct zoo zoo = zoo_new();
    FOR_EACH_TYPE(given, zoo)
        for (int wanted = 0; wanted < TYPES; wanted++)
            if (FREE[given] && FREE[wanted] && given != wanted)
                REFUSED(FREE[wanted](zoo.of[given]), DAT_INVALID_HANDLE);

    DAT_HANDLE pz = zoo.of[DAT_HANDLE_TYPE_PZ];
    DAT_EVENT event;
    DAT_COUNT more;
    REFUSED(dat_evd_dequeue(pz, &event), DAT_INVALID_HANDLE);
    REFUSED(dat_evd_wait(pz, 0, 1, &event, &more), DAT_INVALID_HANDLE);
    REFUSED(dat_cno_wait(pz, 0, &pz), DAT_INVALID_HANDLE);
    struct endpoint impostor = {.ep = zoo.of[DAT_HANDLE_TYPE_EVD]};
    struct buffer *buffer = buffer_new(zoo.adapter, 8);
    REFUSED(post_receive(&impostor, whole(buffer), 1), DAT_INVALID_HANDLE);
    REFUSED(post_send(&impostor, whole(buffer), 1), DAT_INVALID_HANDLE);
    REFUSED(post_write(&impostor, whole(buffer), remote(buffer), 1), DAT_INVALID_HANDLE);
    REFUSED(post_write_immediate(&impostor, whole(buffer), remote(buffer), 0, 1), DAT_INVALID_HANDLE);
}

CASE_THAT_IS(NOISY, a_freed_handle_is_refused)
{
    struct zoo zoo = zoo_new();
    FOR_EACH_TYPE(type, zoo)
        if (FREE[type])
            OK(FREE[type](zoo.of[type]));
    /* New objects must not bring the old handles back to life. */
    for (int round = 0; round < 8; round++) {
        endpoint_new(zoo.adapter, 4);
        buffer_new(zoo.adapter, 8);
    }
    FOR_EACH_TYPE(type, zoo) {
        DAT_HANDLE_TYPE reported;
        if (FREE[type]) {
            REFUSED(FREE[type](zoo.of[type]), DAT_INVALID_HANDLE);
            REFUSED(dat_get_handle_type(zoo.of[type], &reported), DAT_INVALID_HANDLE);
        }
    }
}

CASE_THAT_IS(NOISY, handles_among_the_arguments_are_checked)
{
    struct zoo zoo = zoo_new();
    struct adapter *adapter = zoo.adapter;
    DAT_HANDLE ia = adapter->ia, pz = adapter->pz, dto = zoo.of[DAT_HANDLE_TYPE_EVD], made;
    DAT_HANDLE connections = evd_new(adapter, 8, DAT_EVD_CONNECTION_FLAG);
    DAT_HANDLE freed = evd_new(adapter, 8, DAT_EVD_DTO_FLAG | DAT_EVD_CR_FLAG);
    OK(dat_evd_free(freed));
    static uint64_t not_an_object[16];
    const DAT_HANDLE wrong[] = {freed, zoo.of[DAT_HANDLE_TYPE_LMR], not_an_object, (char *)pz + 1,
                                DAT_HANDLE_NULL};
    for (size_t index = 0; index < COUNT(wrong); index++) {
        trying("wrong handle %zu", index);
        DAT_HANDLE bad = wrong[index];
        struct buffer region;
        REFUSED(register_memory(adapter, bad, not_an_object, 8, ALL_RIGHTS, &region),
                DAT_INVALID_HANDLE);
        REFUSED(dat_psp_create(ia, 20001, bad, DAT_PSP_CONSUMER_FLAG, &made), DAT_INVALID_HANDLE);
        REFUSED(dat_cr_accept(zoo.of[DAT_HANDLE_TYPE_CR], bad, 0, NULL), DAT_INVALID_HANDLE);
        if (!bad)
            continue;
        REFUSED(dat_evd_create(ia, 8, bad, DAT_EVD_DTO_FLAG, &made), DAT_INVALID_HANDLE);
        REFUSED(dat_evd_modify_cno(dto, bad), DAT_INVALID_HANDLE);
        REFUSED(dat_ep_create(ia, bad, dto, dto, connections, NULL, &made), DAT_INVALID_HANDLE);
        REFUSED(dat_ep_create(ia, pz, bad, dto, connections, NULL, &made), DAT_INVALID_HANDLE);
        REFUSED(dat_ep_create(ia, pz, dto, bad, connections, NULL, &made), DAT_INVALID_HANDLE);
        REFUSED(dat_ep_create(ia, pz, dto, dto, bad, NULL, &made), DAT_INVALID_HANDLE);
    }
    REFUSED(dat_ep_create(ia, pz, connections, dto, connections, NULL, &made), DAT_INVALID_HANDLE);
    REFUSED(dat_ep_create(ia, pz, dto, dto, dto, NULL, &made), DAT_INVALID_HANDLE);
    REFUSED(dat_psp_create(ia, 20001, dto, DAT_PSP_CONSUMER_FLAG, &made), DAT_INVALID_HANDLE);
    REFUSED(dat_ep_create(ia, adapter_open("ofa-v2-auto-u")->pz, dto, dto, connections, NULL, &made),
            DAT_INVALID_HANDLE);
}

CASE_THAT_IS(NOISY, null_pointers_are_refused)
{
    struct zoo zoo = zoo_new();
    DAT_HANDLE ia = zoo.adapter->ia, evd = zoo.of[DAT_HANDLE_TYPE_EVD], ep = zoo.of[DAT_HANDLE_TYPE_EP];
    DAT_EVENT event;
    DAT_COUNT more;
    REFUSED(dat_pz_create(ia, NULL), DAT_INVALID_PARAMETER);
    REFUSED(dat_evd_create(ia, 8, NULL, DAT_EVD_DTO_FLAG, NULL), DAT_INVALID_PARAMETER);
    REFUSED(dat_ep_create(ia, NULL, NULL, NULL, NULL, NULL, NULL), DAT_INVALID_PARAMETER);
    REFUSED(dat_evd_dequeue(evd, NULL), DAT_INVALID_PARAMETER);
    REFUSED(dat_evd_wait(evd, 0, 1, NULL, &more), DAT_INVALID_PARAMETER);
    REFUSED(dat_evd_wait(evd, 0, 1, &event, NULL), DAT_INVALID_PARAMETER);
    REFUSED(dat_evd_query(evd, DAT_EVD_FIELD_ALL, NULL), DAT_INVALID_PARAMETER);
    REFUSED(dat_ep_query(ep, DAT_EP_FIELD_ALL, NULL), DAT_INVALID_PARAMETER);
    REFUSED(dat_cr_query(zoo.of[DAT_HANDLE_TYPE_CR], DAT_CR_FIELD_ALL, NULL), DAT_INVALID_PARAMETER);
    REFUSED(dat_get_handle_type(ep, NULL), DAT_INVALID_PARAMETER);
    REFUSED(dat_get_consumer_context(ep, NULL), DAT_INVALID_PARAMETER);
    REFUSED(dat_ep_post_recv(ep, 1, NULL, cookie(1), 0), DAT_INVALID_PARAMETER);
    REFUSED(start_connect(ep, adapter_contact(zoo.adapter), NULL, 8), DAT_INVALID_PARAMETER);
    CHECK(dat_ep_connect(ep, NULL, 1, DAT_TIMEOUT_INFINITE, 0, NULL, 0, 0) & DAT_CLASS_ERROR);
}

static void *close_in_vain(void *adapter)
{
    for (int round = 0; round < 20000; round++)
        REFUSED(dat_ia_close(((struct adapter *)adapter)->ia, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE);
    return NULL;
}

CASE(a_close_that_is_refused_does_not_hide_the_ia_from_another_thread)
{
    struct adapter *adapter = adapter_open(near_name);
    pthread_t other = thread_start(close_in_vain, adapter);
    close_in_vain(adapter);
    thread_finish(other);
}
