/* Events that must come, and events that must not. */
#pragma once

/* The next event, of any kind, by sleeping in dat_evd_wait or by spinning on dat_evd_dequeue. */
#define WAIT_EVENT(evd) wait_event(HERE, evd)
#define POLL_EVENT(evd) poll_event(HERE, evd)

/* Each of these waits for the next event, checks it, and returns it. */
#define EXPECT_EVENT(evd, number) expect_event(HERE, evd, number)
#define EXPECT_CONNECTION(endpoint, number) expect_connection(HERE, endpoint, number)
#define EXPECT_STATUS(evd, id, status) check_completion(HERE, WAIT_EVENT(evd), id, status)
/* A successful completion of this length. */
#define EXPECT_TRANSFER(evd, id, length) expect_transfer(HERE, evd, id, length)
#define CHECK_TRANSFER(event, id, length) check_transfer(HERE, event, id, length)

/* The EVD is empty now; it is still empty after a moment. */
#define CHECK_EMPTY(evd) check_quiet(HERE, evd, 0)
#define EXPECT_QUIET(evd) check_quiet(HERE, evd, 20000)

/* Takes an event if there is one. */
bool try_event(DAT_EVD_HANDLE evd, DAT_EVENT *event);

static inline DAT_DTO_COMPLETION_EVENT_DATA completion_of(DAT_EVENT event)
{
    return event.event_data.dto_completion_event_data;
}

static inline DAT_IB_EXTENSION_EVENT_DATA extension_of(DAT_EVENT event)
{
    DAT_IB_EXTENSION_EVENT_DATA extension;
    memcpy(&extension, event.event_extension_data, sizeof extension);
    return extension;
}

DAT_EVENT wait_event(struct site site, DAT_EVD_HANDLE evd);
DAT_EVENT poll_event(struct site site, DAT_EVD_HANDLE evd);
DAT_EVENT expect_event(struct site site, DAT_EVD_HANDLE evd, unsigned number);
DAT_CONNECTION_EVENT_DATA expect_connection(struct site site, struct endpoint *endpoint,
                                            unsigned number);
DAT_EVENT check_completion(struct site site, DAT_EVENT event, uint64_t id,
                           DAT_DTO_COMPLETION_STATUS status);
DAT_EVENT check_transfer(struct site site, DAT_EVENT event, uint64_t id, size_t length);
DAT_EVENT expect_transfer(struct site site, DAT_EVD_HANDLE evd, uint64_t id, size_t length);
void check_quiet(struct site site, DAT_EVD_HANDLE evd, unsigned microseconds);

DAT_RETURN post_software_event(DAT_EVD_HANDLE evd, uintptr_t value);
#define EXPECT_SOFTWARE_EVENT(evd, value) \
    CHECK_EQUAL(EXPECT_EVENT(evd, DAT_SOFTWARE_EVENT).event_data.software_event_data.pointer, value)

/* An event of the adapter's async EVD, about this object. Gives the reason. */
#define EXPECT_ASYNC(adapter, number, object) expect_async(HERE, adapter, number, object)
DAT_COUNT expect_async(struct site site, struct adapter *adapter, unsigned number,
                       DAT_HANDLE object);

DAT_EVD_PARAM evd_parameters(DAT_EVD_HANDLE evd);
/* Waits until this many events are queued, and takes none. */
void await_queued(DAT_EVD_HANDLE evd, DAT_COUNT count);
