//! What all IAs of a process share. A forked child starts with a new one.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::adapter::Adapter;
use super::attributes::NamedLists;
use super::handle::Vacancies;
use super::refusal::{Outcome, Refusal};
use crate::transport::Description;
use dat_abi::*;
use fabric::LinkLayer;
use fabric::settings::InstanceData;

/// One line of dat.conf.
#[derive(Default)]
pub struct Line {
    pub name: String,
    pub instance_data: String,
    /// The address of the line's function table.
    pub table: usize,
    /// Those of the tables that do the same, and are faster on one fabric.
    pub shm_table: usize,
    pub verbs_table: usize,
}

impl Line {
    /// The table for the objects on a transport.
    pub(super) fn table_for(&self, transport: &Description) -> usize {
        match (&transport.proxy, transport.device.link_layer) {
            (Some(_), _) => self.table,
            (None, LinkLayer::SharedMemory) => self.shm_table,
            (None, _) => self.verbs_table,
        }
    }

    pub(super) fn instance(&self) -> Outcome<InstanceData> {
        InstanceData::parse(&self.instance_data).map_err(|error| {
            let cause = error.during(format_args!("{:?}", self.name));
            Refusal::new(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED, cause)
        })
    }
}

#[derive(Default)]
pub struct Process {
    pub(super) vacancies: Vacancies,
    pub(super) named_lists: NamedLists,
    /// By function table.
    pub(super) adapters: Mutex<HashMap<usize, Weak<Adapter>>>,
}

impl Process {
    pub(super) fn adapter(&self, line: &Line) -> Outcome<Arc<Adapter>> {
        let mut adapters = self.adapters.lock();
        let open = adapters.get(&line.table).and_then(Weak::upgrade);
        if let Some(adapter) = open.filter(|adapter| !adapter.router.has_failed()) {
            return Ok(adapter);
        }
        let adapter = Arc::new(Adapter::open(self, line)?);
        adapters.insert(line.table, Arc::downgrade(&adapter));
        Ok(adapter)
    }
}
