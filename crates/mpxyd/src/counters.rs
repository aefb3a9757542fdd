//! The counters of one node on one port. The connection machine keeps those of its own.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! counters {
    ($($counter:ident $name:literal)*) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Counter { $($counter,)* }

        const NAMES: [&str; [$($name,)*].len()] = [$(concat!("MCM_", $name),)*];
    };
}

counters! {
    Opened "IA_OPEN"
    Closed "IA_CLOSE"
    DomainCreated "PD_CREATE"
    DomainFreed "PD_FREE"
    RegionCreated "MR_CREATE"
    RegionFreed "MR_FREE"
    QueueCreated "CQ_CREATE"
    QueueFreed "CQ_FREE"
    QueuePolled "CQ_POLL"
    QueueArmed "CQ_REARM"
    QueueWoke "CQ_EVENT"
    SendTaken "MX_SEND"
    InlineSendTaken "MX_SEND_INLINE"
    WriteTaken "MX_WRITE"
    WriteSegmentStaged "MX_WRITE_SEG"
    InlineWriteTaken "MX_WRITE_INLINE"
    SlotStall "MX_WR_STALL"
    SendPoolStall "MX_MR_STALL"
    ReceivePoolStall "MX_RR_STALL"
    QueuePairCreated "QP_CREATE"
    SendPosted "QP_SEND"
    InlineSendPosted "QP_SEND_INLINE"
    WritePosted "QP_WRITE"
    InlineWritePosted "QP_WRITE_INLINE"
    WriteDone "QP_WRITE_DONE"
    ReadPosted "QP_READ"
    ReadDone "QP_READ_DONE"
    ReceivePosted "QP_RECV"
    QueuePairFreed "QP_FREE"
    QueuePairEvent "QP_EVENT"
    RingsAllocated "MEM_ALLOC"
    PoolAllocated "MEM_ALLOC_DATA"
    MemoryFreed "MEM_FREE"
    DeviceError "ASYNC_ERROR"
    QueuePairError "ASYNC_QP_ERROR"
    QueueError "ASYNC_CQ_ERROR"
    MessageSent "SCIF_SEND"
    MessageReceived "SCIF_RECV"
    FetchStarted "SCIF_READ_FROM"
    FetchDone "SCIF_READ_FROM_DONE"
    DeliveryStarted "SCIF_WRITE_TO"
    DeliveryDone "SCIF_WRITE_TO_DONE"
    CopySignalled "SCIF_SIGNAL"
    ListenerCreated "LISTEN_CREATE"
    ListenerFreed "LISTEN_FREE"
}

/// Only the node's data thread counts, so counting needs no locked instruction.
pub struct Counters([AtomicU64; NAMES.len()]);

impl Default for Counters {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; NAMES.len()])
    }
}

impl Counters {
    #[inline]
    pub fn count(&self, counter: Counter) {
        self.add(counter, 1);
    }

    #[inline]
    pub fn add(&self, counter: Counter, times: u32) {
        let value = &self.0[counter as usize];
        value.store(value.load(Relaxed) + u64::from(times), Relaxed);
    }

    pub fn values(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let values = self.0.iter().map(|value| value.load(Relaxed));
        NAMES.into_iter().zip(values)
    }

    pub fn reset(&self) {
        self.0.iter().for_each(|value| value.store(0, Relaxed));
    }
}
