//! What each of the daemon's counters counts.

/// `None` for a name that is no counter.
pub fn meaning(counter: &str) -> Option<String> {
    let meaning = match counter.strip_prefix("MCM_")? {
        "IA_OPEN" => "clients that opened the port",
        "IA_CLOSE" => "clients that closed it",
        "PD_CREATE" => "protection domains made",
        "PD_FREE" => "protection domains freed",
        "MR_CREATE" => "regions registered",
        "MR_FREE" => "regions freed",
        "CQ_CREATE" => "completion queues made",
        "CQ_FREE" => "completion queues freed",
        "CQ_POLL" => "polls of a completion queue",
        "CQ_REARM" => "times that a completion queue was armed for a sleep",
        "CQ_EVENT" => "wake-ups by a completion",
        "MX_SEND" => "sends taken from clients",
        "MX_SEND_INLINE" => "sends taken with their data inline",
        "MX_WRITE" => "writes taken from clients",
        "MX_WRITE_SEG" => "segments staged in a send pool",
        "MX_WRITE_INLINE" => "writes taken with their data inline",
        "MX_WR_STALL" => "waits for a slot in the peer's ring",
        "MX_MR_STALL" => "waits for room in a send pool; see buffer_pool_mb",
        "MX_RR_STALL" => "waits for room in a receive pool; see buffer_pool_mb",
        "QP_CREATE" => "queue pairs made",
        "QP_SEND" => "sends posted to the device",
        "QP_SEND_INLINE" => "sends posted inline",
        "QP_WRITE" => "writes posted to the device",
        "QP_WRITE_INLINE" => "writes posted inline",
        "QP_WRITE_DONE" => "writes completed",
        "QP_READ" => "reads and atomics posted to the device",
        "QP_READ_DONE" => "reads and atomics completed",
        "QP_RECV" => "receives taken from clients",
        "QP_FREE" => "queue pairs freed",
        "QP_EVENT" => "device events about a queue pair",
        "MEM_ALLOC" => "rings allocated",
        "MEM_ALLOC_DATA" => "pools allocated",
        "MEM_FREE" => "rings and pools freed",
        "ASYNC_ERROR" => "failures of the device or the port",
        "ASYNC_QP_ERROR" => "failures of a queue pair",
        "ASYNC_CQ_ERROR" => "overflows of a completion queue",
        "SCIF_SEND" => "messages sent to cards",
        "SCIF_RECV" => "messages received from cards",
        "SCIF_READ_FROM" => "copies from a card begun",
        "SCIF_READ_FROM_DONE" => "copies from a card ended",
        "SCIF_WRITE_TO" => "copies to a card begun",
        "SCIF_WRITE_TO_DONE" => "copies to a card ended",
        "SCIF_SIGNAL" => "batches of copies ended",
        "LISTEN_CREATE" => "listeners made",
        "LISTEN_FREE" => "listeners freed",
        "CM_CONN_EVENT" => "connections established",
        "CM_DISC_EVENT" => "connections ended",
        "CM_TIMEOUT_EVENT" => "connections that timed out",
        "CM_ERR_EVENT" => "connections that failed",
        "CM_TX_POLL" => "polls for connection messages that were sent",
        "CM_RX_POLL" => "polls for connection messages that have come",
        "CM_MSG_POST" => "receives posted for connection messages",
        "CM_REQ_FULLQ_POLL" => "connection messages that waited for a full queue",
        "CM_REQ_ACCEPT" => "connection requests accepted",
        "CM_ACTIVE_EST" => "connections that clients asked for",
        "CM_PASSIVE_EST" => "connections that clients accepted",
        "CM_ERR" => "malformed connection messages",
        "CM_ERR_REQ_FULLQ" => "requests refused by a full port table",
        "CM_ERR_REFUSED" => "requests that found no listener",
        "CM_ERR_RESET" => "connections broken by a fault",
        "CM_ERR_TIMEOUT" => "handshakes given up",
        "CM_ERR_UNEXPECTED_STATE" => "connection messages out of turn",
        "CM_ERR_UNEXPECTED_MSG" => "messages for no known connection",
        other => return meaning_for_a_message(other),
    };
    Some(meaning.into())
}

/// Such a name is `CM_` or `CM_ERR_`, a message, and what happened to it.
fn meaning_for_a_message(name: &str) -> Option<String> {
    let name = name.strip_prefix("CM_ERR_").or(name.strip_prefix("CM_"))?;
    let (message, fate) = name.rsplit_once('_')?;
    let message = match message {
        "MSG" => "connection messages",
        "REQ" => "connection requests",
        "REP" => "replies to requests",
        "RTU" => "confirmations of replies",
        "REJ" => "rejections by a provider",
        "REJ_USER" => "rejections by a program",
        "DREQ" => "disconnect requests",
        "DREP" => "disconnect replies",
        _ => return None,
    };
    let fate = match fate {
        "OUT" | "TX" => "sent",
        "IN" | "RX" => "received",
        "DUP" => "received twice",
        "RETRY" => "sent again",
        _ => return None,
    };
    Some(format!("{message} {fate}"))
}

pub fn is_about_cards(counter: &str) -> bool {
    counter.starts_with("MCM_SCIF_")
}
