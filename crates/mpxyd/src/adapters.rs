//! The adapters of one port: the shared one, and those that clients have to themselves.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::adapter::Adapter;

/// The number of the shared adapter. Any other has that of its client.
pub const SHARED: u32 = 0;
/// How long an adapter may outlive its client, to see its last DREQs answered.
const LINGER: Duration = Duration::from_secs(4);

pub struct Adapters {
    own: BTreeMap<u32, Adapter>,
    pub shared: Adapter,
    /// Those whose client has gone, with when they must follow.
    lingering: Vec<(Instant, u32)>,
    /// What closed ones had counted.
    counted: BTreeMap<&'static str, u64>,
}

impl Adapters {
    pub fn new(shared: Adapter) -> Self {
        Self {
            own: BTreeMap::new(),
            shared,
            lingering: Vec::new(),
            counted: BTreeMap::new(),
        }
    }

    /// The one that serves this client.
    pub fn of(&mut self, client: u32) -> &mut Adapter {
        self.own.get_mut(&client).unwrap_or(&mut self.shared)
    }

    /// The lowest number above `number`.
    pub fn after(&self, number: u32) -> Option<u32> {
        self.own.range(number + 1..).next().map(|(&next, _)| next)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Adapter> {
        self.own.values().chain([&self.shared])
    }

    pub fn add(&mut self, client: u32, mut adapter: Adapter) {
        adapter.counters = self.shared.counters.clone();
        adapter.cm.neighbours = self.shared.cm.neighbours.clone();
        let own = adapter.cm.address;
        (adapter.cm.neighbours.lock()).insert((own.lid, own.queue_pair), client);
        self.own.insert(client, adapter);
    }

    pub fn deadline(&self) -> Option<Instant> {
        let lingering = self.lingering.iter().map(|&(until, _)| until);
        let deadlines = self.iter().filter_map(Adapter::deadline);
        deadlines.chain(lingering).min()
    }

    pub fn release(&mut self, client: u32) {
        if self.own.contains_key(&client) {
            self.lingering.push((Instant::now() + LINGER, client));
        }
    }

    /// Takes out one whose client has gone, and that has said all that it had to.
    pub fn take_finished(&mut self) -> Option<Adapter> {
        let place = self.lingering.iter().position(|(until, client)| {
            let adapter = self.own.get_mut(client).expect("it lingers");
            adapter.cm.machine.is_at_rest() && adapter.cm.mailbox.flush()
                || *until <= Instant::now()
        })?;
        let adapter = self.own.remove(&self.lingering.swap_remove(place).1)?;
        let own = adapter.cm.address;
        (adapter.cm.neighbours.lock()).remove(&(own.lid, own.queue_pair));
        for (name, value) in adapter.cm.daemon_counters() {
            *self.counted.entry(name).or_default() += value;
        }
        Some(adapter)
    }

    pub fn counter_values(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let mut sums = self.counted.clone();
        for (name, value) in self.iter().flat_map(|it| it.cm.daemon_counters()) {
            *sums.entry(name).or_default() += value;
        }
        let in_order = self.shared.cm.daemon_counters();
        (self.shared.counters.values()).chain(in_order.map(move |(name, _)| (name, sums[name])))
    }

    pub fn reset_counters(&mut self) {
        self.shared.counters.reset();
        self.counted.clear();
        self.shared.cm.reset_counters();
        self.own.values_mut().for_each(|it| it.cm.reset_counters());
    }
}
