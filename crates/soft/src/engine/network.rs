//! The carrier between hosts in the engine: which carrier reaches a peer, and who polls this one.
//!
//! A poll of libfabric is a system call. So the consumer's polls make it only while the network is
//! *active*, and the port's thread watches its descriptor unless a consumer is seen to poll.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fabric::{Path, Route};
use rustix::event::epoll::{self, EventFlags};
use sys::error::{Error, ErrorKind, Result};

use super::sender::Carrier;
use super::state::Engine;
use crate::local::delivery::Caller;
use crate::local::news::Due;
use crate::local::queues::Source;
use crate::shm::identity;
use crate::shm::port::Watched;
use crate::shm::remote::Remote;

/// A consumer that has not polled for this long, while a frame waited, is not relied on for a while.
const LONGEST_GAP: Duration = Duration::from_micros(200);
const MOST_MISSES: u32 = 8;

/// A link of one of the carriers.
#[derive(Clone, Copy)]
pub enum Reached {
    Shm(usize),
    Ofi(u32),
}

impl Engine {
    /// The link to a port, made now if there is none. Shared memory serves whom it can.
    fn reach(&mut self, route: &Route, port: u32) -> Result<Reached> {
        let (shm, news) = (&mut self.shm, &mut self.local.news);
        let (Some(network), Some(address)) =
            (self.network.as_deref_mut(), identity::socket_of(route))
        else {
            return shm.reach(route, port, news).map(Reached::Shm);
        };
        let link = network.ofi.link_to(&address);
        // A caller from this host may have claimed the address before its true owner had it.
        if let Some(link) = link.filter(|&link| !network.ofi.is_local_stranger(link)) {
            return Ok(Reached::Ofi(link));
        }
        if network.ofi.prefers_shm
            || address == network.ofi.address
            || shm.links.to_port(port, 0).is_some()
        {
            match shm.reach(route, port, news) {
                Err(error) if error.kind == ErrorKind::Unreachable => {}
                link => return link.map(Reached::Shm),
            }
        }
        news.due |= Due::WAKE_THREAD;
        link.map_or_else(|| network.ofi.call(address, &mut self.local), Ok)
            .map(Reached::Ofi)
    }

    /// The same for the port that takes a route's datagrams.
    pub fn reach_manager(&mut self, route: &Route) -> Result<Reached> {
        let (route, port) = identity::manager_of(route);
        self.reach(&route, port)
    }

    pub fn connect(&mut self, number: u32, path: &Path) -> Result<()> {
        let (port, queue_pair) = (identity::owner_of(&path.route), path.queue_pair);
        let source = |port, link| Source {
            port,
            link,
            queue_pair,
        };
        let carrier = match self.reach(&path.route, port)? {
            Reached::Shm(link) => {
                self.local.connect(number, source(port, link as u32))?;
                Carrier::Shm(Remote {
                    port,
                    link,
                    number: queue_pair,
                    ..Remote::default()
                })
            }
            Reached::Ofi(link) => {
                self.local.connect(number, source(link, u32::MAX))?;
                let ofi = &mut self.network.as_mut().expect("it has a link").ofi;
                ofi.connect(number, (link, queue_pair), &mut self.local);
                self.note_network_use();
                Carrier::Ofi
            }
        };
        let connection = &mut self.senders.known(number).connection;
        (connection.carrier, connection.is_ready) = (carrier, true);
        Ok(())
    }

    #[inline(never)]
    pub(super) fn give_network_credit(&mut self, number: u32, is_awaited: bool) {
        if let Some(network) = self.network.as_deref_mut() {
            network.ofi.give_credit(number, is_awaited, &mut self.local);
            self.note_network_use();
        }
    }

    /// Call after any use of the carrier.
    pub fn note_network_use(&mut self) {
        if self.network.as_ref().is_some_and(|it| it.ofi.is_busy)
            && !self.shm.port.network_is_active.load(Relaxed)
        {
            self.shm.port.network_is_active.store(true, Relaxed);
            self.local.news.due |= Due::TICK;
        }
    }

    /// Delivers what has arrived. Returns whether anything had.
    pub(super) fn deliver_from_network(&mut self, caller: Caller) -> bool {
        let Some(network) = self.network.as_deref_mut() else {
            return false;
        };
        let comes_back = caller == Caller::Consumer && !network.is_watched;
        network.ofi.poll(&mut self.local, caller, comes_back)
    }

    /// Sends the notes that are due, once the requests that could carry them have had their try.
    pub(super) fn finish_network_poll(&mut self, caller: Caller) {
        let Some(network) = self.network.as_deref_mut() else {
            return;
        };
        let now = (caller == Caller::Consumer).then(Instant::now);
        network.polled_at = now.unwrap_or(network.polled_at);
        network.ofi.send_notes(now);
        self.note_network_use();
    }

    /// Returns when to call it again.
    pub(super) fn keep_up_network(&mut self) -> Option<Instant> {
        self.network.as_mut()?.ofi.keep_up(&mut self.local)
    }

    /// Call before the consumer sleeps.
    pub fn leave_network_to_thread(&mut self) {
        if let Some(network) = self.network.as_deref_mut() {
            network.ofi.send_notes(None);
            if !network.is_watched {
                self.local.news.due |= Due::WAKE_THREAD;
            }
        }
    }

    /// Returns whether the network has been busy since the last tick. `has_found` says that the tick's own
    /// poll found a frame.
    pub(super) fn tick_network(&mut self, has_found: bool) -> bool {
        let Some(network) = self.network.as_deref_mut() else {
            return false;
        };
        network.distrusted_for = network.distrusted_for.saturating_sub(1);
        if !network.is_watched && has_found && network.polled_at.elapsed() > LONGEST_GAP {
            // It polls now and then, but waits for writes by watching memory.
            network.misses = MOST_MISSES.min(network.misses + 1);
            network.distrusted_for = 1 << network.misses;
        } else if !network.is_watched {
            network.misses = network.misses.saturating_sub(1);
        }
        let is_busy = network.ofi.tick();
        self.shm.port.network_is_active.store(is_busy, Relaxed);
        is_busy
    }

    /// Readies the thread's sleep. False if it must not sleep.
    pub(super) fn watch_network(&mut self) -> bool {
        let is_polled = self.consumer_polls()
            && !self.local.completions.any_armed()
            && self.shm.port.network_is_active.load(Relaxed);
        let Some(network) = self.network.as_deref_mut() else {
            return true;
        };
        let must_watch = !is_polled || network.distrusted_for > 0;
        if std::mem::replace(&mut network.is_watched, must_watch) != must_watch {
            // Out of the set, so that no packet has to tell it.
            let (set, [frames, _]) = (&self.shm.port.epoll, network.ofi.descriptors());
            let changed = match must_watch {
                true => epoll::add(set, frames, Watched::Network.encode(), EventFlags::IN),
                false => epoll::delete(set, frames),
            };
            if let Err(error) = changed {
                log::error!("{}", Error::system("watching the network", error));
                network.is_watched = !must_watch;
                self.local.news.due |= Due::TICK;
            }
        }
        !must_watch || network.ofi.may_sleep()
    }
}
