//! An interface adapter: one open of an IA name, and the owner of all that is made on it.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::adapter::Adapter;
use super::attributes::Profile;
use super::counters::IaCounters;
use super::handle::{Handle, Kind, Object, Vacancies};
use super::refusal::{Outcome, Refusal, within};
use super::traffic::Traffic;
use dat_abi::*;

pub struct Ia {
    pub handle: Handle,
    pub counters: IaCounters,
    pub(super) adapter: Arc<Adapter>,
    pub(super) vacancies: &'static Vacancies,
    table: usize,
    /// The small number that libdat2 gives the consumer in place of our handle.
    public_handle: OnceLock<usize>,
    pub(super) async_evd: Mutex<Option<(Arc<dyn AsyncEvd>, InUse)>>,
    /// That of the connections and EVDs that have ended.
    pub(super) traffic: Option<Mutex<Traffic>>,
    /// Its member of collective groups.
    pub member: Mutex<Option<Handle>>,
    family: Mutex<Family>,
}

/// Keeps the async EVD from being freed.
type InUse = Box<dyn Send + Sync>;

/// What an IA asks of its async EVD.
pub trait AsyncEvd: Send + Sync {
    fn handle(&self) -> Handle;
    fn raise(&self, error: AsyncError);
    fn make_room_for(&self, errors: usize);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AsyncError {
    pub number: DAT_EVENT_NUMBER,
    pub about: usize,
    pub reason: u32,
}

#[derive(Default)]
struct Family {
    children: HashMap<Handle, Kind>,
    counts: [u32; Kind::COUNT],
    closed: bool,
}

impl Object for Ia {
    const KIND: Kind = Kind::Ia;
}

impl Ia {
    pub(super) fn new(adapter: Arc<Adapter>, vacancies: &'static Vacancies, table: usize) -> Self {
        Self {
            handle: vacancies.take(table),
            counters: IaCounters::new(adapter.clone()),
            traffic: adapter.counters_time.map(|_| Mutex::default()),
            table,
            adapter,
            vacancies,
            public_handle: OnceLock::new(),
            async_evd: Mutex::default(),
            member: Mutex::default(),
            family: Mutex::default(),
        }
    }

    /// Another IA of the same name and address, for the provider's own objects.
    pub fn sibling(&self) -> Arc<Self> {
        let ia = Arc::new(Self::new(self.adapter.clone(), self.vacancies, self.table));
        ia.handle.fill(&ia);
        ia
    }

    pub(super) fn stop_adopting(&self, graceful: bool) -> Outcome<Vec<(Handle, Kind)>> {
        let mut family = self.family.lock();
        if family.closed {
            return Err(Self::KIND.invalid());
        }
        let mut kinds = family.children.values();
        // A group shows in its EVD.
        let may_stay =
            |kind: &Kind| matches!(kind, Kind::Cr | Kind::Cno | Kind::Group | Kind::Member);
        if graceful && let Some(kind) = kinds.find(|kind| !may_stay(kind)) {
            let cause = format!("the IA still has {}s", kind.name());
            return Err(Refusal::state(DAT_INVALID_STATE_IA_IN_USE, cause).routine());
        }
        family.closed = true;
        Ok(family.children.drain().collect())
    }

    pub(super) fn children(&self) -> Vec<Handle> {
        self.family.lock().children.keys().copied().collect()
    }

    pub fn profile(&self) -> &Profile {
        &self.adapter.profile
    }

    pub(super) fn count(&self, counter: DAT_IA_COUNTERS) {
        self.counters.own.add(counter);
    }

    fn async_evd(&self) -> Option<Arc<dyn AsyncEvd>> {
        Some(self.async_evd.lock().as_ref()?.0.clone())
    }

    pub fn async_evd_handle(&self) -> Option<Handle> {
        self.async_evd().map(|evd| evd.handle())
    }

    pub fn learn_public_handle(&self, look_up: impl FnOnce() -> DAT_IA_HANDLE) {
        self.public_handle.get_or_init(|| look_up() as usize);
    }

    pub(super) fn public_handle(&self) -> DAT_IA_HANDLE {
        let known = self.public_handle.get();
        known.map_or(self.handle.raw(), |&index| index as DAT_IA_HANDLE)
    }

    pub(super) fn publish<T: Object>(&self, build: impl FnOnce(Handle) -> T) -> Arc<T> {
        let handle = self.vacancies.take(self.table);
        let object = Arc::new(build(handle));
        handle.fill(&object);
        object
    }

    /// Gives a new object its handle, if the IA has room for one more of its kind.
    pub fn adopt<T: Object>(&self, build: impl FnOnce(Handle) -> T) -> Outcome<Arc<T>> {
        let (limit, resource) = self.limit(T::KIND);
        let mut family = self.family.lock();
        if family.closed {
            return Err(Self::KIND.invalid());
        }
        if family.counts[T::KIND as usize] >= limit {
            let cause = format!("the IA has its limit of {limit} {}s", T::KIND.name());
            return Err(Refusal::exhausted(resource, cause));
        }
        family.counts[T::KIND as usize] += 1;
        Ok(self.publish(|handle| {
            family.children.insert(handle, T::KIND);
            build(handle)
        }))
    }

    fn limit(&self, kind: Kind) -> (u32, DAT_RETURN_SUBTYPE) {
        let limits = self.adapter.limits();
        match kind {
            Kind::Ep => (limits.queue_pairs, DAT_RESOURCE_TEP),
            Kind::Evd | Kind::Cno => (limits.completion_queues, DAT_RESOURCE_TEVD),
            Kind::Lmr => (limits.regions, DAT_RESOURCE_MEMORY_REGION),
            Kind::Rmr => (limits.windows, DAT_RESOURCE_MEMORY_REGION),
            Kind::Srq => (limits.shared_queues, DAT_RESOURCE_SRQ),
            Kind::Pz => (limits.domains, DAT_RESOURCE_PROTECTION_DOMAIN),
            // The transport's tables bound these.
            _ => (u32::MAX, DAT_RESOURCE_MEMORY),
        }
    }

    /// Ends an object and its handle, whoever still uses it.
    pub fn release(&self, handle: Handle) -> Outcome {
        let freed = || Refusal::handle(DAT_NO_SUBTYPE, "another thread has freed the object");
        let (kind, object) = handle.vacate().ok_or_else(freed)?;
        object.close();
        drop(object);
        let mut family = self.family.lock();
        if family.children.remove(&handle).is_some() {
            family.counts[kind as usize] -= 1;
        }
        self.vacancies.give_back(handle);
        Ok(())
    }

    /// Refuses an object of the given kind that was made on `owner`, if that is another IA.
    pub(super) fn must_be(&self, owner: &Self, kind: Kind) -> Outcome {
        let same = self.handle == owner.handle;
        same.then_some(()).ok_or_else(|| kind.invalid())
    }

    pub(super) fn raise(&self, number: DAT_EVENT_NUMBER, about: DAT_HANDLE, reason: u32) {
        self.count(DCNT_IA_ASYNC_ERROR);
        if let Some(evd) = self.async_evd() {
            let about = about as usize;
            evd.raise(AsyncError {
                number,
                about,
                reason,
            });
        }
    }

    /// Endpoints of a shared queue each raise an error as they disconnect, often all at once.
    pub(super) fn make_room_for_async_errors(&self) {
        let endpoints = self.family.lock().counts[Kind::Ep as usize];
        if let Some(evd) = self.async_evd() {
            evd.make_room_for(endpoints as usize);
        }
    }

    pub(super) fn check_private_data(&self, position: u32, bytes: &[u8]) -> Outcome {
        let limit = self.profile().description.private_data_limit as u32;
        let size = bytes.len() as i64;
        within(position, "the private data's size", size, 0..=limit).map(drop)
    }
}

/// Checks the flags of a close or a disconnect.
pub fn is_graceful(flags: DAT_CLOSE_FLAGS) -> Outcome<bool> {
    match flags {
        DAT_CLOSE_ABRUPT_FLAG => Ok(false),
        DAT_CLOSE_GRACEFUL_FLAG => Ok(true),
        _ => Err(Refusal::unknown(2, format!("{flags:#x}"), "close flag")),
    }
}
