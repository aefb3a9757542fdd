//! Opening and closing IAs, and what all those of a process share.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use dat_abi::*;
use fabric::settings::{InstanceData, Settings};
use parking_lot::Mutex;

use super::adapter::Adapter;
use super::attributes::{NamedLists, Profile};
use super::dispatch::dispatch;
use super::evd::Evd;
use super::handle::{Handle, Kind, Object, Vacancies};
use super::ia::{Ia, is_graceful};
use super::refusal::{Outcome, Refusal, within};
use super::routes::Routes;
use super::traffic_log;
use super::usage::Use;
use crate::transport::select;

/// One line of dat.conf.
#[derive(Default)]
pub struct ConfEntry {
    pub name: String,
    pub instance_data: String,
    /// The address of its function table.
    pub table: usize,
    /// That of the same functions, with the data path compiled for verbs.
    pub verbs_table: usize,
}

impl ConfEntry {
    /// Runs `open` on what the entry says, and names the entry in any refusal.
    fn with_instance<T>(
        &self,
        open: impl FnOnce(&InstanceData, &Settings) -> sys::error::Result<T>,
    ) -> Outcome<T> {
        sys::standard_streams::reserve();
        let named = |error: sys::error::Error| error.during(format_args!("{:?}", self.name));
        let not_found =
            |error| Refusal::new(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED, error);
        let instance = InstanceData::parse(&self.instance_data)
            .map_err(named)
            .map_err(not_found)?;
        (open(&instance, &Settings::from_env()).map_err(named))
            .map_err(Refusal::lacking(DAT_RESOURCE_DEVICE))
    }
}

/// A forked child starts with a new one.
#[derive(Default)]
pub struct Process {
    vacancies: Vacancies,
    pub(super) named_lists: NamedLists,
    /// By function table.
    pub(super) adapters: Mutex<HashMap<usize, Weak<Adapter>>>,
}

impl Process {
    fn adapter(&self, entry: &ConfEntry) -> Outcome<Arc<Adapter>> {
        let mut adapters = self.adapters.lock();
        let open = adapters.get(&entry.table).and_then(Weak::upgrade);
        if let Some(adapter) = open.filter(|adapter| !adapter.routes.has_failed.load(Relaxed)) {
            return Ok(adapter);
        }
        sys::biased::enable();
        let routes = Arc::new(Routes::default());
        let its_own = routes.clone();
        let observer = Box::new(move |event| dispatch(&its_own, event));
        let transport =
            entry.with_instance(|instance, settings| select::open(instance, settings, observer))?;
        let description = transport.description().clone();
        let profile = Profile::new(&self.named_lists, &entry.name, description);
        let adapter = Arc::new(Adapter::new(profile, transport, routes));
        adapters.insert(entry.table, Arc::downgrade(&adapter));
        Ok(adapter)
    }

    pub fn open(
        &'static self,
        entry: &ConfEntry,
        async_length: DAT_COUNT,
        shared_async_evd: Option<Arc<Evd>>,
    ) -> Outcome<Arc<Ia>> {
        let adapter = self.adapter(entry)?;
        let device = &adapter.profile.description.device;
        let async_evd = match shared_async_evd {
            Some(evd)
                if evd.is_async() && evd.ia.profile().description.device.name == device.name =>
            {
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
        let table = match adapter.transport.is_on_verbs() {
            true => entry.verbs_table,
            false => entry.table,
        };
        let ia = Arc::new(Ia::new(adapter, &self.vacancies, table));
        // It is no child, since it may outlive this IA in another.
        let own =
            |length| Use::new(ia.publish(|handle| Evd::for_async_errors(&ia, handle, length)));
        let async_evd = async_evd.or_else(own)?;
        *ia.async_evd.lock() = Some((Arc::<Evd>::clone(&async_evd), Box::new(async_evd)));
        ia.handle.fill(&ia);
        (ia.adapter.routes.ias.lock()).insert(ia.handle, Arc::<Ia>::downgrade(&ia));
        if let Some(period) = ia.adapter.counters_time.filter(|it| !it.is_zero()) {
            traffic_log::repeat(&ia, period);
        }
        Ok(ia)
    }

    pub fn probe(&'static self, entry: &ConfEntry) -> Outcome<Arc<Probe>> {
        let description = entry.with_instance(select::describe)?;
        let profile = Profile::new(&self.named_lists, &entry.name, description);
        let vacancies = &self.vacancies;
        let probe = Arc::new(Probe {
            handle: vacancies.take(entry.table),
            profile,
            vacancies,
        });
        probe.handle.fill(&probe);
        Ok(probe)
    }
}

pub fn close(ia: &Ia, flags: DAT_CLOSE_FLAGS) -> Outcome {
    let mut children = ia.stop_adopting(is_graceful(flags)?)?;
    ia.handle.vacate();
    children.sort_unstable_by_key(|(_, kind)| *kind);
    for (child, _) in children {
        // One child's end may take another with it.
        let _ = ia.release(child);
    }
    traffic_log::write(ia, "at its close");
    ia.adapter.routes.ias.lock().remove(&ia.handle);
    let async_evd = ia.async_evd_handle().and_then(Handle::get::<Evd>);
    ia.async_evd.lock().take();
    // Refused while another IA shares it.
    let _ = async_evd.map(|evd| evd.free());
    ia.vacancies.give_back(ia.handle);
    ia.adapter.routes.outwait_event();
    Ok(())
}

/// The IA of an open-query: attributes, with no transport behind them.
pub struct Probe {
    pub handle: Handle,
    pub profile: Profile,
    vacancies: &'static Vacancies,
}

impl Object for Probe {
    const KIND: Kind = Kind::Probe;
}

impl Probe {
    pub fn free(&self) -> Outcome {
        self.handle.vacate().ok_or_else(|| Self::KIND.invalid())?;
        self.vacancies.give_back(self.handle);
        Ok(())
    }
}
