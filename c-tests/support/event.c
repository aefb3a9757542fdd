#include "support.h"

bool try_event(DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
    DAT_RETURN code = dat_evd_dequeue(evd, event);
    if (code != DAT_SUCCESS)
        check_code(HERE, "dat_evd_dequeue", code, DAT_QUEUE_EMPTY, DAT_TYPE_MASK);
    return code == DAT_SUCCESS;
}

DAT_EVENT wait_event(struct site site, DAT_EVD_HANDLE evd)
{
    DAT_EVENT event;
    DAT_COUNT more;
    check_code(site, "dat_evd_wait", dat_evd_wait(evd, PATIENCE_US, 1, &event, &more), DAT_SUCCESS,
               ~0u);
    check_equal(site, "the event's EVD", (intptr_t)event.evd_handle, (intptr_t)evd);
    return event;
}

DAT_EVENT poll_event(struct site site, DAT_EVD_HANDLE evd)
{
    DAT_EVENT event;
    for (struct spin spin = {0}; !try_event(evd, &event);)
        spin_once(&spin, site, "an event has come");
    return event;
}

DAT_EVENT expect_event(struct site site, DAT_EVD_HANDLE evd, unsigned number)
{
    DAT_EVENT event = wait_event(site, evd);
    check_equal(site, "the event's number", event.event_number, number);
    return event;
}

DAT_CONNECTION_EVENT_DATA expect_connection(struct site site, struct endpoint *endpoint,
                                            unsigned number)
{
    DAT_CONNECTION_EVENT_DATA data =
        expect_event(site, endpoint->connections, number).event_data.connect_event_data;
    check_equal(site, "the event's EP", (intptr_t)data.ep_handle, (intptr_t)endpoint->ep);
    return data;
}

DAT_EVENT check_completion(struct site site, DAT_EVENT event, uint64_t id,
                           DAT_DTO_COMPLETION_STATUS status)
{
    if ((unsigned)event.event_number != DAT_IB_DTO_EVENT)
        check_equal(site, "the event's number", event.event_number, DAT_DTO_COMPLETION_EVENT);
    DAT_DTO_COMPLETION_EVENT_DATA completion = completion_of(event);
    if (completion.user_cookie.as_64 != id || completion.status != status)
        fail_at(site, "cookie %" PRIu64 " has status %d, expected cookie %" PRIu64 " with status %d",
                completion.user_cookie.as_64, completion.status, id, status);
    return event;
}

DAT_EVENT check_transfer(struct site site, DAT_EVENT event, uint64_t id, size_t length)
{
    check_completion(site, event, id, DAT_DTO_SUCCESS);
    check_equal(site, "the length", completion_of(event).transfered_length, (int64_t)length);
    return event;
}

DAT_EVENT expect_transfer(struct site site, DAT_EVD_HANDLE evd, uint64_t id, size_t length)
{
    return check_transfer(site, wait_event(site, evd), id, length);
}

void check_quiet(struct site site, DAT_EVD_HANDLE evd, unsigned microseconds)
{
    if (microseconds)
        sleep_us(microseconds);
    DAT_EVENT event;
    if (try_event(evd, &event))
        fail_at(site, "an event came: number %#x (as a completion: cookie %" PRIu64 ", status %d)",
                event.event_number, completion_of(event).user_cookie.as_64,
                completion_of(event).status);
}

DAT_RETURN post_software_event(DAT_EVD_HANDLE evd, uintptr_t value)
{
    DAT_EVENT event = {.event_number = DAT_SOFTWARE_EVENT};
    event.event_data.software_event_data.pointer = (void *)value;
    return dat_evd_post_se(evd, &event);
}

DAT_COUNT expect_async(struct site site, struct adapter *adapter, unsigned number,
                       DAT_HANDLE object)
{
    DAT_ASYNCH_ERROR_EVENT_DATA data =
        expect_event(site, adapter->async, number).event_data.asynch_error_event_data;
    check_equal(site, "the event's object", (intptr_t)data.dat_handle, (intptr_t)object);
    return data.reason;
}

DAT_EVD_PARAM evd_parameters(DAT_EVD_HANDLE evd)
{
    DAT_EVD_PARAM parameters;
    OK(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &parameters));
    return parameters;
}

static DAT_COUNT count_queued(DAT_EVD_HANDLE evd, DAT_COUNT most)
{
    DAT_EVENT event;
    DAT_COUNT queued;
    REFUSED(dat_evd_wait(evd, 0, most + 1, &event, &queued), DAT_TIMEOUT_EXPIRED);
    return queued;
}

void await_queued(DAT_EVD_HANDLE evd, DAT_COUNT count)
{
    AWAIT(count_queued(evd, count) == count);
}
