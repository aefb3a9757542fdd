/*
 * A connection with mixed traffic in both directions: sends, writes, writes with immediate, reads
 * and atomics. Every byte is verified, and every cookie must complete once and in order, however
 * the connection ends.
 */
#pragma once

enum { STREAM_DEPTH = 16 };

struct stream {
    struct endpoint *endpoint;
    bool probes; /* When idle it keeps a write under way, which finds a dead peer on any fabric. */
    uint64_t sent, received;
    uint64_t bytes; /* Verified here. */
    bool established;
    DAT_EVENT_NUMBER ending; /* The event that ended the connection, or 0. */

    unsigned features;
    size_t largest;
    struct buffer *buffer;
    DAT_RMR_TRIPLET far;
    bool closing, requests_failed, receives_failed;
    uint64_t receives_done, credited, additions;
    uint64_t requests_posted, requests_done;
    struct stream_request {
        enum { REQUEST_OUTBOUND, REQUEST_READ, REQUEST_ADDITION } kind;
        size_t size;
    } requests[STREAM_DEPTH];
};

/* `features` says whether this end posts READS and ATOMICS. Both ends must have the same scale. */
struct stream *stream_new(struct adapter *adapter, unsigned features);
void stream_call(struct stream *stream, struct contact contact);
/* Returns the DAT code, since the caller may have gone. */
DAT_RETURN stream_accept(struct stream *stream, DAT_CR_HANDLE cr);
/* The two halves of a stream between processes, with all the features that both ends have. */
struct stream *stream_to_peer(struct adapter *adapter, struct peer peer);
struct stream *stream_from_peer(struct adapter *adapter, struct peer peer);

/* Does what can be done without waiting. Returns whether that was anything. */
bool stream_step(struct stream *stream);
/* Steps until the condition holds. It fails if nothing moves for PATIENCE_SECONDS. */
#define STREAM_UNTIL(stream, condition) \
    for (struct spin spin_ = {0}; !(condition);) \
    stream_step(stream) ? (void)(spin_.turns = 0) : spin_once(&spin_, HERE, #condition)
/* Steps until this many more messages have come. The connection must last. */
void stream_receive(struct stream *stream, uint64_t count);
/* Steps until the other end ends the connection, then frees the stream. */
void stream_follow(struct stream *stream);

void stream_disconnect(struct stream *stream);
/* Whether the connection has ended, and every cookie has completed. */
bool stream_is_over(const struct stream *stream);
/* Fails if there is an event too many. */
void stream_free(struct stream *stream);
/* Disconnects a stream that must still be connected, and frees it. */
void stream_close(struct stream *stream);
