//! An IA on a transport that has nothing but one completion queue, made of loom's parts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::dat::adapter::Adapter;
use crate::dat::attributes::Profile;
use crate::dat::cno::Cno;
use crate::dat::evd::Evd;
use crate::dat::ia::Ia;
use crate::dat::open::{ConfEntry, Process};
use crate::dat::sync::{AtomicBool, Mutex};
use crate::dat::waiting::Changes;
use crate::transport::back_end::{Batch, PollBatch};
use crate::transport::{Description, Endpoint, EndpointConfig, Listener, RequestId, Transport};
use dat_abi::*;
use fabric::{
    Completion, CompletionQueue, DeviceInfo, Gid, Limits, LinkLayer, Mtu, ProtectionDomain, Sleep,
    Token,
};
use sys::error::Result;

/// It promises no more than the trait does: it wakes only an armed thread, and `is_quiet` orders
/// nothing.
#[derive(Default)]
pub struct Queue {
    /// The completions, and whether a thread is armed.
    state: Mutex<(VecDeque<Completion>, bool)>,
    filled: AtomicBool,
    pub changes: Changes,
}

impl Queue {
    pub fn push(&self, completion: Completion) {
        let mut state = self.state.lock();
        state.0.push_back(completion);
        self.filled.store(true, Relaxed);
        drop(state);
        self.wake();
    }
}

impl CompletionQueue for Queue {
    fn is_quiet(&self) -> bool {
        !self.filled.load(Relaxed)
    }

    fn poll(&self) -> Option<Completion> {
        let completions = &mut self.state.lock();
        let oldest = completions.0.pop_front();
        self.filled.store(!completions.0.is_empty(), Relaxed);
        oldest
    }

    fn resize(&self, _: u32) -> Result<()> {
        Ok(())
    }

    fn arm(&self) -> Result<Sleep> {
        let mut state = self.state.lock();
        state.1 = true;
        Ok(self.changes.sleep())
    }

    fn disarm(&self) {
        self.state.lock().1 = false;
    }

    fn wake(&self) {
        let state = self.state.lock();
        if state.1 {
            self.changes.note_change();
            self.changes.wake_all();
        }
    }

    fn watch(&self) {}
}

impl PollBatch for Queue {
    fn poll_batch(&self, batch: &mut Batch) {
        let completions = &mut self.state.lock();
        completions.0.drain(..).for_each(|it| batch.push(it));
        self.filled.store(false, Relaxed);
    }
}

struct QueueOnly(Description, Arc<Queue>);

impl Transport for QueueOnly {
    fn description(&self) -> &Description {
        &self.0
    }

    fn create_completion_queue(&self, _: u32, _: Token) -> Result<Arc<dyn CompletionQueue>> {
        Ok(self.1.clone())
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    fn create_domain(&self) -> Result<Arc<dyn ProtectionDomain>> {
        unreachable!()
    }

    fn create_endpoint(&self, _: &EndpointConfig) -> Result<Arc<dyn Endpoint>> {
        unreachable!()
    }

    fn listen(&self, _: u16, _: Token) -> Result<Listener> {
        unreachable!()
    }

    fn reject(&self, _: RequestId, _: Option<&[u8]>) {
        unreachable!()
    }
}

fn description() -> Description {
    let device = DeviceInfo {
        name: "loom".into(),
        port: 1,
        link_layer: LinkLayer::SharedMemory,
        lid: 1,
        gid: Gid::default(),
        routes_by_gid: false,
        service_level: 0,
        mtu: Mtu::Bytes256,
        node_guid: 0,
        vendor_id: 0,
        vendor_part_id: 0,
        hardware_version: 0,
        firmware_version: String::new(),
        limits: Limits {
            completion_queues: 4,
            completion_depth: 4,
            ..Limits::default()
        },
    };
    Description {
        device,
        address: Default::default(),
        protocol: "UCM",
        private_data_limit: 0,
        advertises_read: false,
        datagrams: false,
        proxy: None,
    }
}

pub struct Bench {
    pub ia: Arc<Ia>,
    pub queue: Arc<Queue>,
}

impl Bench {
    pub fn new() -> Self {
        let process: &Process = Box::leak(Box::default());
        let entry = ConfEntry {
            name: "loom".into(),
            ..ConfEntry::default()
        };
        let queue = Arc::new(Queue::default());
        let transport = Arc::new(QueueOnly(description(), queue.clone()));
        let profile = Profile::new(&process.named_lists, &entry.name, description());
        let adapter = Arc::new(Adapter::new(profile, transport, Arc::default()));
        (process.adapters.lock()).insert(entry.table, Arc::downgrade(&adapter));
        let ia = process.open(&entry, 1, None).unwrap();
        Self { ia, queue }
    }

    pub fn evd(&self, flags: DAT_EVD_FLAGS, cno: Option<Arc<Cno>>) -> Arc<Evd> {
        Evd::create(&self.ia, 4, cno, flags).unwrap().get().unwrap()
    }

    pub fn cno(&self) -> Arc<Cno> {
        Cno::create(&self.ia, None).unwrap().get().unwrap()
    }
}
