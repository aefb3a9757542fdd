//! Regions, and the windows onto them.

use std::sync::Arc;

use fabric::{Access, Binding, Key};
use parking_lot::Mutex;

use crate::engine::lock::Shared;
use crate::local::grant::{DomainId, Grant};
use crate::local::regions::Origin;

pub struct Region {
    pub shared: Arc<Shared>,
    pub key: Key,
}

impl Region {
    /// The key of a window onto it. `None` if it does not allow that.
    pub fn bind(&self, domain: DomainId, binding: &Binding<'_>) -> Option<Self> {
        let Binding {
            address,
            length,
            access,
            ..
        } = *binding;
        let grant = Grant {
            domain,
            access,
            address,
            length,
        };
        let mut need = Grant {
            access: Access::empty(),
            ..grant
        };
        (need.access).set(
            Access::LOCAL_WRITE,
            access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC),
        );
        let local = &mut self.shared.lock().local;
        local.regions.allows(self.key, &need).then_some(())?;
        let key =
            (local.regions).add(&local.tables, grant, Origin::Window(self.key), Vec::new())?;
        Some(Self {
            shared: self.shared.clone(),
            key,
        })
    }
}

impl fabric::Region for Region {
    fn local_key(&self) -> Key {
        self.key
    }

    fn remote_key(&self) -> Key {
        self.shared.remote_key(self.key)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.shared.remove_key(self.key);
    }
}

/// Each binding is a key of its own.
pub struct Window {
    pub domain: DomainId,
    pub bound: Mutex<Option<Region>>,
}

impl fabric::Window for Window {}
