/*
 * Connects two endpoints and sends a greeting from one to the other.
 *
 *     cc -o hello hello.c -ldat2
 *     ./hello ofa-v2-auto
 *
 * Both ends live in one process to keep it short. In a real program the server publishes its
 * address and qualifier, and the client runs elsewhere.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dat2/udat.h>

#define QUEUE_LENGTH 8
#define TIMEOUT_US 10000000
#define CHECK(call) check(call, #call)

static void check(DAT_RETURN status, const char *call)
{
    const char *major = "unknown", *minor = "";

    if (status == DAT_SUCCESS)
        return;
    dat_strerror(status, &major, &minor);
    fprintf(stderr, "%s: %s %s\nRun dapl-info to check the set-up.\n", call, major, minor);
    exit(1);
}

/* Everything that DAT has to say arrives as an event on an event dispatcher (EVD). */
static DAT_EVENT await(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER wanted)
{
    DAT_EVENT event;
    DAT_COUNT more;

    CHECK(dat_evd_wait(evd, TIMEOUT_US, 1, &event, &more));
    if (event.event_number != wanted ||
        (wanted == DAT_DTO_COMPLETION_EVENT &&
         event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)) {
        fprintf(stderr, "wanted a successful event %#x, got %#x\n", wanted, event.event_number);
        exit(1);
    }
    return event;
}

int main(int argc, char **argv)
{
    static struct {
        char out[32], in[32];
    } memory = {.out = "hello over DAT"};

    /* The name selects a line of dat.conf, and so the provider and the device. */
    DAT_IA_HANDLE ia;
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_ATTR adapter;
    CHECK(dat_ia_open(argc > 1 ? argv[1] : "ofa-v2-auto", QUEUE_LENGTH, &async, &ia));
    CHECK(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &adapter, 0, NULL));

    /* Transfers touch only registered memory, in the endpoint's protection zone. */
    DAT_PZ_HANDLE pz;
    DAT_LMR_HANDLE lmr;
    DAT_LMR_CONTEXT key;
    DAT_RMR_CONTEXT remote_key;
    DAT_VLEN length;
    DAT_VADDR address;
    CHECK(dat_pz_create(ia, &pz));
    CHECK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){.for_va = &memory},
                         sizeof memory, pz, DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
                         DAT_VA_TYPE_VA, &lmr, &key, &remote_key, &length, &address));

    DAT_EVD_HANDLE requests, connections, receives, sends;
    CHECK(dat_evd_create(ia, QUEUE_LENGTH, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG, &requests));
    CHECK(dat_evd_create(ia, QUEUE_LENGTH, DAT_HANDLE_NULL, DAT_EVD_CONNECTION_FLAG, &connections));
    CHECK(dat_evd_create(ia, QUEUE_LENGTH, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &receives));
    CHECK(dat_evd_create(ia, QUEUE_LENGTH, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &sends));

    DAT_EP_HANDLE server, client;
    CHECK(dat_ep_create(ia, pz, receives, sends, connections, NULL, &server));
    CHECK(dat_ep_create(ia, pz, receives, sends, connections, NULL, &client));

    /* The server listens on a free qualifier, and posts its receive before anyone can send. */
    DAT_PSP_HANDLE psp;
    DAT_CONN_QUAL qualifier;
    DAT_DTO_COOKIE cookie = {.as_64 = 0};
    DAT_LMR_TRIPLET in = {
        .virtual_address = (uintptr_t)memory.in, .segment_length = sizeof memory.in, .lmr_context = key};
    CHECK(dat_psp_create_any(ia, &qualifier, requests, DAT_PSP_CONSUMER_FLAG, &psp));
    CHECK(dat_ep_post_recv(server, 1, &in, cookie, DAT_COMPLETION_DEFAULT_FLAG));

    /* The client calls, the server accepts, and each end hears that it is connected. */
    CHECK(dat_ep_connect(client, adapter.ia_address_ptr, qualifier, TIMEOUT_US, 0, NULL,
                         DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
    DAT_EVENT request = await(requests, DAT_CONNECTION_REQUEST_EVENT);
    CHECK(dat_cr_accept(request.event_data.cr_arrival_event_data.cr_handle, server, 0, NULL));
    await(connections, DAT_CONNECTION_EVENT_ESTABLISHED);
    await(connections, DAT_CONNECTION_EVENT_ESTABLISHED);

    /* A buffer belongs to the provider from its post until its completion. */
    DAT_LMR_TRIPLET out = {
        .virtual_address = (uintptr_t)memory.out, .segment_length = strlen(memory.out) + 1, .lmr_context = key};
    CHECK(dat_ep_post_send(client, 1, &out, cookie, DAT_COMPLETION_DEFAULT_FLAG));
    await(sends, DAT_DTO_COMPLETION_EVENT);
    await(receives, DAT_DTO_COMPLETION_EVENT);
    printf("%s received \"%s\"\n", adapter.adapter_name, memory.in);

    CHECK(dat_ep_disconnect(client, DAT_CLOSE_GRACEFUL_FLAG));
    await(connections, DAT_CONNECTION_EVENT_DISCONNECTED);
    await(connections, DAT_CONNECTION_EVENT_DISCONNECTED);

    /* An abrupt close frees everything that was made on the adapter. */
    CHECK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
    return 0;
}
