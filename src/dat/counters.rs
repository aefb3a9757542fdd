//! The counters of IAs, EPs and EVDs.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::adapter::Adapter;
use super::refusal::{Outcome, Refusal};
use dat_abi::*;

const IA_COUNT: usize = DCNT_IA_ALL_COUNTERS as usize;
const EVD_COUNT: usize = DCNT_EVD_ALL_COUNTERS as usize;

/// The port's counters in sysfs, in the order of `DCNT_IA_LNK_*`.
const LINK_FILES: [&str; 9] = [
    "port_rcv_errors",
    "port_rcv_remote_physical_errors",
    "port_rcv_constraint_errors",
    "port_xmit_discards",
    "port_xmit_constraint_errors",
    "local_link_integrity_errors",
    "excessive_buffer_overrun_errors",
    "port_rcv_switch_relay_errors",
    "port_xmit_wait",
];

/// The same for `DCNT_IA_DIAG_*`. Only some drivers have them.
const DIAGNOSTIC_FILES: [&str; 9] = [
    "rq_num_rae",
    "rq_num_oos",
    "rq_num_rire",
    "rq_num_udsdprd",
    "sq_num_rae",
    "sq_num_oos",
    "sq_num_rire",
    "sq_num_rree",
    "sq_num_tree",
];

pub struct Counters<const N: usize>([AtomicU64; N]);
pub type EpCounters = Counters<{ DCNT_EP_ALL_COUNTERS as usize }>;

impl<const N: usize> Default for Counters<N> {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; N])
    }
}

impl<const N: usize> Counters<N> {
    pub(super) fn add(&self, counter: u32) {
        self.0[counter as usize].fetch_add(1, Relaxed);
    }

    /// For the data path: one plain instruction, exact unless two threads race on the counter.
    #[inline(always)]
    pub(super) fn bump(&self, counter: u32, amount: u64) {
        let counter = &self.0[counter as usize];
        counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
    }

    /// The consumer may have reset the counter since its bump.
    pub(super) fn take_back(&self, counter: u32, amount: u64) {
        let counter = &self.0[counter as usize];
        counter.store(counter.load(Relaxed).saturating_sub(amount), Relaxed);
    }

    /// A counter of transfers is followed by the counter of their bytes.
    #[inline(always)]
    pub(super) fn bump_with_bytes(&self, counter: u32, bytes: u64) {
        self.bump(counter, 1);
        self.bump(counter + 1, bytes);
    }

    pub fn read(&self, range: Range<usize>, reset: bool) -> Vec<u64> {
        let read = |it: &AtomicU64| {
            if reset {
                it.swap(0, Relaxed)
            } else {
                it.load(Relaxed)
            }
        };
        self.0[range].iter().map(read).collect()
    }
}

/// How a dequeue, or its poll, has ended. Each stands for several counters.
#[derive(Clone, Copy)]
pub(super) enum Tally {
    PolledAndFound,
    PolledInVain,
    /// The poll found something that only a second look could turn into an event.
    Polled,
    Found,
    NotFound,
}

#[derive(Default)]
pub struct EvdCounters {
    own: Counters<EVD_COUNT>,
    tallies: Counters<{ Tally::NotFound as usize + 1 }>,
    /// The totals at the last reset.
    zeros: Mutex<[u64; EVD_COUNT]>,
}

impl EvdCounters {
    #[inline(always)]
    pub(super) fn bump(&self, counter: u32) {
        self.own.bump(counter, 1);
    }

    #[inline(always)]
    pub(super) fn tally(&self, tally: Tally) {
        self.tallies.bump(tally as u32, 1);
    }

    fn total(&self, counter: usize) -> u64 {
        use Tally::*;
        let tallies: &[Tally] = match counter as u32 {
            DCNT_EVD_DEQUEUE => &[PolledAndFound, PolledInVain, Found, NotFound],
            DCNT_EVD_DEQUEUE_FOUND => &[PolledAndFound, Found],
            DCNT_EVD_DEQUEUE_NOT_FOUND => &[PolledInVain, NotFound],
            DCNT_EVD_DEQUEUE_POLL => &[PolledAndFound, PolledInVain, Polled],
            DCNT_EVD_DEQUEUE_POLL_FOUND => &[PolledAndFound, Polled],
            _ => return self.own.0[counter].load(Relaxed),
        };
        let count = |&tally: &Tally| self.tallies.0[tally as usize].load(Relaxed);
        tallies.iter().map(count).sum()
    }

    pub fn read(&self, range: Range<usize>, reset: bool) -> Vec<u64> {
        let mut zeros = self.zeros.lock();
        let read = |counter| {
            let value = self.total(counter).saturating_sub(zeros[counter]);
            zeros[counter] += if reset { value } else { 0 };
            value
        };
        range.map(read).collect()
    }
}

pub struct IaCounters {
    adapter: Arc<Adapter>,
    pub(super) own: Counters<IA_COUNT>,
    /// For the counters that others keep: their last readings, where we are following them.
    followed: Mutex<[Option<u64>; IA_COUNT]>,
}

fn group(kind: DAT_IA_COUNTER_TYPE) -> Outcome<Range<usize>> {
    let (first, end) = match kind {
        DCNT_IA_CM => (DCNT_IA_CM_LISTEN, DCNT_IA_LNK_ERR_RCV),
        DCNT_IA_LNK => (DCNT_IA_LNK_ERR_RCV, DCNT_IA_DIAG_ERR_RQ_RAE),
        DCNT_IA_DIAG => (DCNT_IA_DIAG_ERR_RQ_RAE, DCNT_IA_ALL_COUNTERS),
        _ => return Err(Refusal::unknown(2, kind, "kind of counter")),
    };
    Ok(first as usize..end as usize)
}

/// That of a verbs device, or of the one beneath an IPoIB interface.
fn device_folder(name: &str) -> String {
    let link = name.split(':').next().unwrap_or(name);
    let beneath = std::fs::read_dir(format!("/sys/class/net/{link}/device/infiniband"));
    match beneath.ok().and_then(|mut devices| devices.next()?.ok()) {
        Some(device) => device.path().display().to_string(),
        None => format!("/sys/class/infiniband/{name}"),
    }
}

/// Reads the counters that the connection manager and the kernel keep. Absent ones read as 0.
fn reader(adapter: &Adapter) -> impl Fn(usize) -> u64 + use<> {
    let managed = adapter.transport.counters();
    let device = &adapter.profile.description.device;
    let port = format!("{}/ports/{}", device_folder(&device.name), device.port);
    move |counter| {
        let Some(index) = counter.checked_sub(DCNT_IA_LNK_ERR_RCV as usize) else {
            let found = managed
                .iter()
                .find(|(name, _)| *name == IA_COUNTER_NAMES[counter]);
            return found.map_or(0, |(_, value)| *value);
        };
        let path = match index.checked_sub(LINK_FILES.len()) {
            None => format!("{port}/counters/{}", LINK_FILES[index]),
            Some(index) => format!("{port}/hw_counters/{}", DIAGNOSTIC_FILES[index]),
        };
        let text = std::fs::read_to_string(path).unwrap_or_default();
        text.trim().parse().unwrap_or(0)
    }
}

impl IaCounters {
    /// The connection manager's counters run from the start.
    pub(super) fn new(adapter: Arc<Adapter>) -> Self {
        let managed = DCNT_IA_CM_LISTEN as usize..DCNT_IA_LNK_ERR_RCV as usize;
        let read = reader(&adapter);
        let followed = std::array::from_fn(|it| managed.contains(&it).then(|| read(it)));
        Self {
            adapter,
            own: Counters::default(),
            followed: Mutex::new(followed),
        }
    }

    pub fn read(&self, range: Range<usize>, reset: bool) -> Vec<u64> {
        self.catch_up();
        self.own.read(range, reset)
    }

    fn catch_up(&self) {
        let mut followed = self.followed.lock();
        let read = reader(&self.adapter);
        for (counter, last) in followed.iter_mut().enumerate() {
            let Some(last) = last else { continue };
            let now = read(counter);
            self.own.0[counter].fetch_add(now.saturating_sub(*last), Relaxed);
            *last = now;
        }
    }

    /// Counts one group from zero.
    pub fn start(&self, kind: DAT_IA_COUNTER_TYPE) -> Outcome {
        let mut followed = self.followed.lock();
        let read = reader(&self.adapter);
        for counter in group(kind)? {
            self.own.0[counter].store(0, Relaxed);
            followed[counter] = Some(read(counter));
        }
        Ok(())
    }

    /// Holds one group at its values.
    pub fn stop(&self, kind: DAT_IA_COUNTER_TYPE) -> Outcome {
        self.catch_up();
        self.followed.lock()[group(kind)?].fill(None);
        Ok(())
    }
}
