//! The group's clock. One rank sets it, and the news goes down a binomial tree with no call by the
//! others. A *time* is in nanoseconds, on a scale that the hosts share.

use super::frame::{Frame, Setting};
use super::peers::Peers;
use super::wire::Fault;
use crate::topology::{Rank, Topology, Tree};

#[derive(Default)]
pub struct Clock {
    latest: Option<Setting>,
    /// For each origin whose news is under way here, the ranks that have yet to take it.
    relays: Vec<(Rank, Vec<Rank>)>,
}

impl Clock {
    /// The time of the latest setting, and the reading at that time.
    pub fn setting(&self) -> Option<(u64, u64)> {
        self.latest.map(|it| (it.time, it.reading))
    }

    pub fn is_relaying(&self, origin: Rank) -> bool {
        self.relays.iter().any(|it| it.0 == origin)
    }

    pub fn is_idle(&self) -> bool {
        self.relays.is_empty()
    }

    pub fn set(&mut self, topology: &Topology, peers: &mut Peers, setting: Setting) {
        self.latest = self.latest.max(Some(setting));
        let (origin, ranks) = (setting.origin, topology.ranks());
        let below = Tree::binomial(ranks).children((topology.me + ranks - origin) % ranks);
        let below: Vec<_> = below.map(|child| (child + origin) % ranks).collect();
        for &rank in &below {
            peers.owe(rank, Frame::Clock(setting));
        }
        self.relays.push((origin, below));
    }

    pub fn taken(&mut self, origin: Rank, by: Rank) {
        for (_, awaited) in self.relays.iter_mut().filter(|it| it.0 == origin) {
            awaited.retain(|rank| *rank != by);
        }
    }

    /// Reports the relays that are complete to their parents.
    pub fn advance(&mut self, topology: &Topology, peers: &mut Peers) -> Result<(), Fault> {
        let mut awaited = self.relays.iter().flat_map(|it| &it.1);
        if let Some(&lost) = awaited.find(|rank| peers.all[**rank].is_lost) {
            return Err(Fault::Lost(lost));
        }
        let ranks = topology.ranks();
        for (origin, _) in self.relays.extract_if(.., |it| it.1.is_empty()) {
            let me = (topology.me + ranks - origin) % ranks;
            if let Some(above) = Tree::binomial(ranks).parent(me) {
                peers.owe((above + origin) % ranks, Frame::ClockTaken(origin));
            }
        }
        Ok(())
    }
}
