//! The work of the device's thread: sockets, and the rings when nobody polls.
//!
//! While a consumer polls busy rings, senders do not wake the thread. It ticks instead, to notice
//! when the polling or the traffic has stopped, and then sleeps for good.

use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::net::RecvFlags;

use super::engine::{Engine, Port};
use super::identity::UNMAPPED_USER;
use super::link::Greeting;
use super::progress::Drainer;
use fabric::Event;
use sys::hand_over;

pub const TICK: Duration = Duration::from_millis(2);
/// A tick takes the core from a consumer that polls, so ticks grow longer while that goes on.
const LONGEST_TICK: Duration = Duration::from_millis(8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Poke,
    Listener,
    Link(usize),
    Entry(u16),
    Lookup(u16),
}

impl Source {
    pub fn encode(self) -> EventData {
        let (kind, which) = match self {
            Self::Poke => (0, 0),
            Self::Listener => (1, 0),
            Self::Link(number) => (2, number as u16),
            Self::Entry(qualifier) => (3, qualifier),
            Self::Lookup(qualifier) => (4, qualifier),
        };
        EventData::new_u64(kind << 16 | u64::from(which))
    }

    fn decode(data: EventData) -> Self {
        let which = data.u64() as u16;
        match data.u64() >> 16 {
            0 => Self::Poke,
            1 => Self::Listener,
            2 => Self::Link(which.into()),
            3 => Self::Entry(which),
            _ => Self::Lookup(which),
        }
    }
}

impl Port {
    pub fn watch(&self, descriptor: impl AsFd, source: Source) -> rustix::io::Result<()> {
        // An eventfd signals an edge at every write, so it need never be read.
        let edge = if source == Source::Poke {
            EventFlags::ET
        } else {
            EventFlags::empty()
        };
        epoll::add(
            &self.epoll,
            descriptor,
            source.encode(),
            EventFlags::IN | edge,
        )
    }
}

impl Engine {
    pub fn service(&mut self, events: &mut Vec<Event>) -> Option<Duration> {
        let port = self.port();
        self.thread.awake = true;
        self.thread.servicing = true;
        port.home.bell().thread_wakes();

        let mut ready = [MaybeUninit::uninit(); 32];
        let ready = epoll::wait(&port.epoll, &mut ready, Some(&Timespec::default()));
        let ready = ready.map_or(&[][..], |(ready, _)| ready);
        for source in ready.iter().map(|event| Source::decode(event.data)) {
            self.attend(source);
        }
        if self.thread.last_tick.elapsed() >= self.thread.period {
            self.tick();
        }
        self.fence_receives();
        port.home.bell().thread_sleeps(!self.is_attended());
        match ready.is_empty() {
            true => self.progress_unasked(),
            false => self.progress(Drainer::Thread),
        }
        for (number, breach) in std::mem::take(&mut self.breaches) {
            log::error!("a peer on shm sent {breach}; its connections are closed");
            self.lose_peer(number, "broke the rules of its ring");
        }

        // Completions first: an orderly peer's last datagram comes before the news that it left.
        events.extend(self.completions.ready.drain(..).map(Event::CompletionReady));
        events.append(&mut self.events);
        let thread = &mut self.thread;
        thread.ticking = thread.attended
            || self.impatient
            || !port.hot.is_empty()
            || !thread.parked.is_empty()
            || self.directory.is_looking();
        (thread.awake, thread.servicing, thread.must_wake) = (false, false, false);
        if self.noticed || !port.home.bell().is_silent() {
            return Some(Duration::ZERO);
        }
        thread
            .ticking
            .then(|| thread.period.saturating_sub(thread.last_tick.elapsed()))
    }

    fn tick(&mut self) {
        self.thread.last_tick = Instant::now();
        let polled = self.port.polled_lately.swap(false, Relaxed);
        if self.thread.attended && !polled {
            self.port.home.bell().doubt_polling();
        }
        let is_busy = self.cool_idle_rings() | std::mem::take(&mut self.thread.has_stalled);
        self.thread.attended = is_busy && polled;
        let only_watches = self.thread.attended && !self.impatient && !self.directory.is_looking();
        self.thread.period = match only_watches {
            true => (2 * self.thread.period).min(LONGEST_TICK),
            false => TICK,
        };
        self.noticed |= std::mem::take(&mut self.impatient);
        self.finish_closing();
        self.take_back_turns();
        self.make_recounts();
        self.continue_handshakes();
        self.continue_lookups();
        for source in std::mem::take(&mut self.thread.parked) {
            self.set_interest(source, EventFlags::IN);
        }
    }

    fn attend(&mut self, source: Source) {
        match source {
            Source::Poke => {}
            Source::Listener => match (self.port.identity).answer(&self.port.identity.listener) {
                Ok(socket) => {
                    if let Err(error) = self.add_link(socket, Greeting::Listening) {
                        log::error!("{error}");
                    }
                }
                Err(error) => self.accept_failed(source, error),
            },
            Source::Link(number) => self.read_link(number),
            Source::Entry(qualifier) => self.answer_lookup(qualifier),
            Source::Lookup(qualifier) => self.continue_lookup(qualifier),
        }
    }

    fn read_link(&mut self, number: usize) {
        let Some(link) = self.links.get_mut(number) else {
            return;
        };
        let mut message = [0; 256];
        // After the greeting, a message is only a wake-up.
        if link.peer.is_some() || link.cut {
            if !matches!(
                rustix::net::recv(&*link.socket, &mut message, RecvFlags::DONTWAIT),
                Ok((1.., _)) | Err(Errno::AGAIN)
            ) {
                self.remove_link(number);
            }
            return;
        }
        match hand_over::receive(link.socket.as_fd(), &mut message) {
            // A wake-up, from a peer whose greeting the kernel has no room for yet.
            Ok((1, _)) => {}
            Ok((length @ 2.., descriptors)) => {
                if let Err(error) = self.read_greeting(number, &message[..length], descriptors) {
                    log::error!("a peer on shm was refused: {error}");
                    self.lose_peer(number, "was refused");
                }
            }
            Err(error @ (Errno::AGAIN | Errno::MFILE)) => {
                self.accept_failed(Source::Link(number), error)
            }
            _ => self.remove_link(number),
        }
    }

    /// A source that needs a descriptor which cannot be had stays readable, so it rests for a tick.
    pub fn accept_failed(&mut self, source: Source, error: Errno) {
        match error {
            Errno::AGAIN | Errno::CONNABORTED => {}
            Errno::PERM if self.port.identity.is_unmapped() => log::error!("{UNMAPPED_USER}"),
            Errno::PERM => log::debug!("a process of another user called, and was refused"),
            _ => {
                if !std::mem::replace(&mut self.thread.warned_of_descriptors, true) {
                    log::warn!(
                        "{}",
                        sys::error::Error::system("a peer on shm must wait", error)
                    );
                }
                // One shot, since a hang-up is reported even with no interest.
                self.set_interest(source, EventFlags::ONESHOT);
                self.thread.parked.push(source);
            }
        }
    }

    fn set_interest(&mut self, source: Source, flags: EventFlags) {
        let socket = match source {
            Source::Listener => Some(&self.port.identity.listener),
            Source::Link(number) => self.links.get_mut(number).map(|link| &*link.socket),
            Source::Entry(qualifier) => self.directory.entries.get(&qualifier),
            Source::Poke | Source::Lookup(_) => None,
        };
        if let Some(socket) = socket {
            let _ = epoll::modify(&self.port.epoll, socket, source.encode(), flags);
        }
    }
}
