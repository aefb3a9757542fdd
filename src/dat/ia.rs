//! An interface adapter: one open of an IA name, and the owner of all that is made on it.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::adapter::Adapter;
use super::attributes::Profile;
use super::counters::IaCounters;
use super::evd::Evd;
use super::event::Alarm;
use super::handle::{Handle, Kind, Object, Typed};
use super::process::{Line, Process};
use super::refusal::{Outcome, Refusal, within};
use super::usage::Use;
use dat_abi::*;

pub struct Ia {
    pub handle: Handle,
    pub counters: IaCounters,
    pub(super) adapter: Arc<Adapter>,
    process: &'static Process,
    table: usize,
    /// The small number that libdat2 gives the consumer in place of our handle.
    public_handle: OnceLock<usize>,
    async_evd: Mutex<Option<Use<Evd>>>,
    family: Mutex<Family>,
}

#[derive(Default)]
struct Family {
    children: HashMap<Handle, Kind>,
    counts: [u32; Kind::COUNT],
    closed: bool,
}

impl Object for Ia {}

impl Typed for Ia {
    const KIND: Kind = Kind::Ia;
}

impl Ia {
    pub fn open(
        process: &'static Process,
        line: &Line,
        async_length: DAT_COUNT,
        shared_async_evd: Option<Arc<Evd>>,
    ) -> Outcome<Arc<Self>> {
        let adapter = process.adapter(line)?;
        let device = &adapter.profile.description.device;
        let async_evd = match shared_async_evd {
            Some(evd) if evd.is_async() && evd.ia.device_name() == device.name => {
                Ok(Use::new(evd)?)
            }
            Some(_) => {
                let cause = "the EVD is not an async EVD of this device";
                return Err(Refusal::handle(DAT_INVALID_HANDLE_EVD_ASYNC, cause));
            }
            None => {
                let lengths = 1..=device.limits.completion_depth;
                Err(within(2, "the async EVD's length", async_length, lengths)?)
            }
        };
        let ia = Arc::new(Self {
            handle: process.vacancies.take(line.table),
            counters: IaCounters::new(&adapter),
            table: line.table_for(&adapter.profile.description),
            adapter,
            process,
            public_handle: OnceLock::new(),
            async_evd: Mutex::default(),
            family: Mutex::default(),
        });
        // It is no child, since it may outlive this IA in another.
        let own = |length| Use::new(ia.publish(|handle| Evd::for_alarms(&ia, handle, length)));
        *ia.async_evd.lock() = Some(async_evd.or_else(own)?);
        ia.handle.fill(&ia);
        (ia.adapter.router.ias.lock()).insert(ia.handle, Arc::downgrade(&ia));
        Ok(ia)
    }

    pub fn free(&self, flags: DAT_CLOSE_FLAGS) -> Outcome {
        let mut children = self.stop_adopting(is_graceful(flags)?)?;
        self.handle.vacate();
        children.sort_unstable_by_key(|(_, kind)| *kind);
        for (child, _) in children {
            // One child's end may take another with it.
            let _ = self.release(child);
        }
        self.adapter.router.ias.lock().remove(&self.handle);
        let async_evd = self.async_evd();
        self.async_evd.lock().take();
        if let Some(evd) = async_evd {
            // Refused while another IA shares it.
            let _ = evd.free();
        }
        self.process.vacancies.give_back(self.handle);
        self.adapter.router.outwait_event();
        Ok(())
    }

    fn stop_adopting(&self, graceful: bool) -> Outcome<Vec<(Handle, Kind)>> {
        let mut family = self.family.lock();
        if family.closed {
            return Err(Self::KIND.invalid());
        }
        let mut kinds = family.children.values();
        if graceful && let Some(kind) = kinds.find(|kind| !matches!(kind, Kind::Cr | Kind::Cno)) {
            let cause = format!("the IA still has {}s", kind.name());
            return Err(Refusal::state(DAT_INVALID_STATE_IA_IN_USE, cause).routine());
        }
        family.closed = true;
        Ok(family.children.drain().collect())
    }

    pub fn profile(&self) -> &Profile {
        &self.adapter.profile
    }

    fn device_name(&self) -> &str {
        &self.profile().description.device.name
    }

    pub fn async_evd(&self) -> Option<Arc<Evd>> {
        self.async_evd.lock().as_deref().cloned()
    }

    pub fn learn_public_handle(&self, look_up: impl FnOnce() -> DAT_IA_HANDLE) {
        self.public_handle.get_or_init(|| look_up() as usize);
    }

    pub(super) fn public_handle(&self) -> DAT_IA_HANDLE {
        let known = self.public_handle.get();
        known.map_or(self.handle.raw(), |&index| index as DAT_IA_HANDLE)
    }

    fn publish<T: Typed>(&self, build: impl FnOnce(Handle) -> T) -> Arc<T> {
        let handle = self.process.vacancies.take(self.table);
        let object = Arc::new(build(handle));
        handle.fill(&object);
        object
    }

    /// Gives a new object its handle, if the IA has room for one more of its kind.
    pub(super) fn adopt<T: Typed>(&self, build: impl FnOnce(Handle) -> T) -> Outcome<Arc<T>> {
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
            Kind::Pz => (limits.zones, DAT_RESOURCE_PROTECTION_DOMAIN),
            // The transport's tables bound these.
            _ => (u32::MAX, DAT_RESOURCE_MEMORY),
        }
    }

    /// Ends an object and its handle, whoever still uses it.
    pub(super) fn release(&self, handle: Handle) -> Outcome {
        let freed = || Refusal::handle(DAT_NO_SUBTYPE, "another thread has freed the object");
        let (kind, object) = handle.vacate().ok_or_else(freed)?;
        object.close();
        drop(object);
        let mut family = self.family.lock();
        if family.children.remove(&handle).is_some() {
            family.counts[kind as usize] -= 1;
        }
        self.process.vacancies.give_back(handle);
        Ok(())
    }

    /// Refuses an object of the given kind that was made on `owner`, if that is another IA.
    pub(super) fn must_be(&self, owner: &Self, kind: Kind) -> Outcome {
        let same = self.handle == owner.handle;
        same.then_some(()).ok_or_else(|| kind.invalid())
    }

    pub(super) fn raise(&self, number: DAT_EVENT_NUMBER, about: DAT_HANDLE, reason: u32) {
        self.counters.own.add(DCNT_IA_ASYNC_ERROR);
        if let Some(evd) = self.async_evd() {
            let about = about as usize;
            evd.sound(Alarm {
                number,
                about,
                reason,
            });
        }
    }

    /// Endpoints of a shared queue each raise an alarm as they disconnect, often all at once.
    pub(super) fn make_room_for_alarms(&self) {
        let endpoints = self.family.lock().counts[Kind::Ep as usize];
        if let Some(evd) = self.async_evd() {
            evd.make_room_for(endpoints as usize);
        }
    }

    pub(super) fn check_private_data(&self, position: u32, bytes: &[u8]) -> Outcome {
        let limit = self.profile().description.private_data_limit as u32;
        within(
            position,
            "the private data's size",
            bytes.len() as i64,
            0..=limit,
        )
        .map(drop)
    }
}

/// Checks the flags of a close or a disconnect.
pub fn is_graceful(flags: DAT_CLOSE_FLAGS) -> Outcome<bool> {
    match flags {
        DAT_CLOSE_ABRUPT_FLAG => Ok(false),
        DAT_CLOSE_GRACEFUL_FLAG => Ok(true),
        _ => Err(Refusal::argument(
            2,
            format_args!("{flags:#x} is no close flag"),
        )),
    }
}
