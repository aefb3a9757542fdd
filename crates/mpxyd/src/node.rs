//! The data thread of a node: the clients of one card, or all those of the Unix socket.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{Timespec, epoll};

use super::adapter::Adapter;
use super::adapters::SHARED;
use super::client::{Client, PendingOpen, Prepared};
use super::config::Config;
use super::ids::Ids;
use super::pace::Pace;
use super::port::Port;
use super::tasks::{TaskQueue, TaskSender};
use super::worker::Workers;
use fabric::Device;
use fabric::settings::Settings;
use proxy::link::unix::most_own_addresses;
use proxy::link::{MOST_CLIENTS, Permit, Quota};
use sys::error::{Error, ErrorKind, Result};
use sys::thread;

const MAX_PORTS: usize = 32;

/// How often a thread that is awake asks the kernel about its descriptors.
const CHECK_INTERVAL: Duration = Duration::from_micros(50);

/// Marks the number of an adapter in a key. No client's has it, so none makes the mailbox's token.
const ADAPTER: u32 = 1 << 31;

/// A descriptor's key is its port's number, and its client's or adapter's. The task queue's is 0.
fn key(port: u32, client: u32) -> epoll::EventData {
    epoll::EventData::new_u64(u64::from(port) << 32 | u64::from(client))
}

fn open_device(pending: &PendingOpen, config: &Config) -> Result<Arc<dyn Device>> {
    let settings = Settings {
        max_inline: Some(config.mcm_ib_inline),
        ..Settings::from_env()
    };
    let (name, port) = &pending.port_name;
    devices::open(name, *port, &settings)
}

fn unwatch<'a>(epoll: &OwnedFd, descriptors: impl IntoIterator<Item = BorrowedFd<'a>>) {
    for descriptor in descriptors {
        // It may have been taken out before.
        let _ = epoll::delete(epoll, descriptor);
    }
}

pub struct Node {
    pub ports: BTreeMap<u32, Port>,
    port_quota: Arc<Quota>,
    /// For the adapters that clients have to themselves.
    address_quota: Arc<Quota>,
    workers: Workers,
    pub task_sender: TaskSender<Node>,
    task_queue: TaskQueue<Node>,
    epoll: OwnedFd,
    /// Numbers ports and clients.
    numbers: Ids,
    /// Clients whose open is under way.
    pending_opens: usize,
    pub stopping: bool,
}

impl Node {
    pub fn new(workers: Workers) -> Result<Self> {
        let (task_sender, task_queue) = TaskSender::new()?;
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC);
        let node = Self {
            ports: BTreeMap::new(),
            port_quota: Quota::new(MAX_PORTS, "open ports"),
            address_quota: Quota::new(most_own_addresses(), "addresses for clients"),
            workers,
            task_sender,
            task_queue,
            epoll: epoll.map_err(|error| Error::system("epoll_create", error))?,
            numbers: Ids::default(),
            pending_opens: 0,
            stopping: false,
        };
        node.watch(node.task_queue.wake_up.as_fd(), key(0, 0))?;
        Ok(node)
    }

    fn client(&mut self, port: u32, client: u32) -> Option<&mut Client> {
        Some(self.ports.get_mut(&port)?.clients.get_mut(&client)?)
    }

    pub fn run(mut self) {
        let mut last_check = Instant::now();
        let (mut pace, mut is_crowded) = (Pace::new(last_check), false);
        while !self.stopping {
            let busy = self.pass();
            let now = Instant::now();
            if pace.is_crowded(now) != is_crowded {
                is_crowded = !is_crowded;
                thread::ask_for_short_slices(is_crowded);
            }
            if busy {
                pace.worked(now);
            } else if pace.may_spin(now) || self.must_spin() {
                let is_needed =
                    (self.clients()).fold(false, |any, client| client.session().needs_core() | any);
                if is_needed || pace.must_yield(now) {
                    std::thread::yield_now();
                    pace.yielded(now, Instant::now());
                }
            } else if self.sleep() {
                last_check = Instant::now();
                continue;
            } else {
                pace.worked(now);
            }
            if now - last_check >= CHECK_INTERVAL {
                self.wait(Some(Duration::ZERO));
                last_check = now;
            }
        }
        self.ports.values_mut().for_each(Port::close);
    }

    fn clients(&mut self) -> impl Iterator<Item = &mut Box<Client>> {
        (self.ports.values_mut()).flat_map(|port| port.clients.values_mut())
    }

    fn must_spin(&mut self) -> bool {
        self.workers.config.mcm_op_poll && self.clients().next().is_some()
    }

    fn pass(&mut self) -> bool {
        let ports = self.ports.values_mut();
        ports.fold(false, |busy, port| port.pass() | busy)
    }

    /// Asks to be woken by clients and devices, looks once more, and sleeps. False if it found work.
    fn sleep(&mut self) -> bool {
        let longest = self.clients().filter_map(|client| client.arm()).min();
        let is_idle = !self.pass();
        if is_idle {
            self.tidy();
            let deadline = self.ports.values().filter_map(Port::deadline).min();
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            self.wait(longest.into_iter().chain(left).min());
        }
        self.clients().for_each(|client| client.session().disarm());
        is_idle
    }

    /// Attends to the descriptors that are ready within `timeout`, and to the timers.
    fn wait(&mut self, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        let mut space = [MaybeUninit::uninit(); 64];
        // It can only be interrupted, as after SIGSTOP and SIGCONT.
        let ready = epoll::wait(&self.epoll, &mut space, timeout.as_ref());
        for event in ready.map_or(&[][..], |(ready, _)| ready) {
            let key = event.data.u64();
            match (self.ports.get_mut(&((key >> 32) as u32)), key as u32) {
                (Some(port), number @ ADAPTER..) => port.service(number - ADAPTER),
                (Some(port), client) => {
                    if let Some(client) = port.clients.get_mut(&client) {
                        client.session().on_readable();
                    }
                }
                (None, _) => self.run_tasks(),
            }
        }
        let now = Instant::now();
        self.ports.values_mut().for_each(|port| port.on_time(now));
        self.tidy();
    }

    fn run_tasks(&mut self) {
        self.task_queue.wake_up.clear();
        while let Ok(task) = self.task_queue.tasks.try_recv() {
            task(self);
        }
    }

    /// Lets go of clients that have gone, and of ports that have failed.
    fn tidy(&mut self) {
        let workers = &self.workers;
        for port in self.ports.values_mut() {
            for client in port.clients.values_mut() {
                unwatch(&self.epoll, client.take_dead_descriptors());
            }
            while let Some(client) = port.take_departed(workers.config.mcm_counters) {
                workers.sweeper.dispose(client);
            }
            while let Some(adapter) = port.adapters.take_finished() {
                unwatch(&self.epoll, [adapter.descriptor()]);
                workers.sweeper.dispose(adapter);
            }
        }
        while let Some(number) = self.find_port(|port| port.has_failed) {
            self.close_port(number);
        }
    }

    fn close_port(&mut self, number: u32) {
        if let Some(mut port) = self.ports.remove(&number) {
            port.permit = None;
            port.close();
            let of_clients = port.clients.values_mut().map(|client| client.session());
            unwatch(&self.epoll, of_clients.flat_map(|it| it.descriptors()));
            unwatch(&self.epoll, port.adapters.iter().map(Adapter::descriptor));
            self.workers.sweeper.dispose(port);
        }
    }

    /// Ports that nobody uses stay open until their places are needed.
    fn permit_for_port(&mut self, user: u32) -> Result<Permit> {
        loop {
            let unused = self.find_port(|port| port.pending_opens == 0 && port.clients.is_empty());
            match (self.port_quota.take(user), unused) {
                (Err(_), Some(number)) => self.close_port(number),
                (permit, _) => return permit,
            }
        }
    }

    fn find_port(&self, is_wanted: impl Fn(&Port) -> bool) -> Option<u32> {
        Some(*self.ports.iter().find(|(_, port)| is_wanted(port))?.0)
    }

    fn watch(&self, descriptor: BorrowedFd<'_>, key: epoll::EventData) -> Result<()> {
        let added = epoll::add(&self.epoll, descriptor, key, epoll::EventFlags::IN);
        added.map_err(|error| Error::system("epoll_ctl", error))
    }

    fn new_number(&mut self) -> u32 {
        let ports = &self.ports;
        let is_client = |number| ports.values().any(|it| it.clients.contains_key(&number));
        (self.numbers).next(|number| ports.contains_key(&number) || is_client(number))
    }

    /// The first step of an open: finds the port, or has it opened.
    pub fn apply(&mut self, pending: PendingOpen) {
        if self.clients().count() + self.pending_opens >= MOST_CLIENTS {
            let cause = format!("the daemon serves {MOST_CLIENTS} clients, which is its limit");
            return pending.refuse(&Error::new(ErrorKind::Exhausted, cause));
        }
        self.pending_opens += 1;
        if let Some(port) = self.find_port(|port| port.names.contains(&pending.port_name)) {
            return self.prepare(pending, port);
        }
        let (task_sender, config) = (self.task_sender.clone(), self.workers.config.clone());
        self.workers.opener.run(move || {
            let device = open_device(&pending, &config);
            // All clients of a card count as one user.
            let user = pending.session.client().user.unwrap_or(0);
            task_sender.send(move |node| {
                match device.and_then(|device| node.adopt(device, user)) {
                    Ok(port) => node.prepare(pending, port),
                    Err(error) => node.turn_away(pending, &error),
                }
            });
        });
    }

    /// The number of the device's port, which may be open under another name.
    fn adopt(&mut self, device: Arc<dyn Device>, user: u32) -> Result<u32> {
        let is_same = |port: &Port| {
            let (old, new) = (port.device().info(), device.info());
            // Each open of a port in software makes up a GID of its own.
            (&old.name, old.port) == (&new.name, new.port)
                && (old.gid == new.gid || new.link_layer.is_in_software())
        };
        if let Some(number) = self.find_port(is_same) {
            return Ok(number);
        }
        let permit = self.permit_for_port(user)?;
        let adapter = Adapter::new(device.clone(), device, None, &self.workers.config)?;
        let number = self.new_number();
        self.watch(adapter.descriptor(), key(number, ADAPTER + SHARED))?;
        let port = Port::new(adapter, permit);
        log::info!("opened {port}");
        self.ports.insert(number, port);
        Ok(number)
    }

    /// The second step: has the domain and the pools made.
    fn prepare(&mut self, pending: PendingOpen, number: u32) {
        let port = self.ports.get_mut(&number).expect("it was just found");
        port.add_name(&pending.port_name);
        port.pending_opens += 1;
        let (device, workers) = (port.device().clone(), self.workers.clone());
        let (permit, task_sender) = (self.permit_for_address(&pending), self.task_sender.clone());
        self.workers.opener.run(move || {
            let own_adapter = |permit| {
                let management = open_device(&pending, &workers.config)?;
                Adapter::new(device.clone(), management, Some(permit), &workers.config)
            };
            let prepared = (pending.prepare(&*device, &workers))
                .and_then(|prepared| Ok((prepared, permit.map(own_adapter).transpose()?)));
            task_sender.send(move |node| {
                (node.ports.entry(number)).and_modify(|port| port.pending_opens -= 1);
                match prepared {
                    Ok((prepared, adapter)) => node.admit(pending, prepared, adapter, number),
                    Err(error) => node.turn_away(pending, &error),
                }
            });
        });
    }

    /// `None` if the client must make do with the port's shared address, as all do on SCIF.
    fn permit_for_address(&self, pending: &PendingOpen) -> Option<Permit> {
        let permit = self.address_quota.take(pending.session.client().user?);
        let warn = |error: &Error| {
            log::warn!("a client shares its qualifiers with others: {error}; raise `ulimit -n`");
        };
        permit.inspect_err(warn).ok()
    }

    fn admit(&mut self, pending: PendingOpen, prepared: Prepared, own: Option<Adapter>, port: u32) {
        let number = self.new_number();
        let descriptors = pending.session.descriptors();
        let of_link = descriptors.into_iter().map(|it| (it, number));
        let of_adapter = own.as_ref().map(|own| (own.descriptor(), ADAPTER + number));
        let watch = |(descriptor, number)| self.watch(descriptor, key(port, number));
        let watched = of_link.chain(of_adapter).try_for_each(watch);
        let gone = || Error::new(ErrorKind::Failed, "the device has just failed");
        let found = match watched.and(self.ports.get_mut(&port).ok_or_else(gone)) {
            Ok(found) => found,
            Err(error) => return self.turn_away(pending, &error),
        };
        if let Some(mut own) = own {
            own.cm.log_prefix = format!("{}: ", pending.session.client().name);
            found.adapters.add(number, own);
        }
        let (adapter, workers) = (found.adapters.of(number), self.workers.clone());
        let tasks = (self.task_sender).for_part(move |node| node.client(port, number));
        let client = pending.admit(prepared, number, adapter, workers, tasks);
        found.clients.insert(number, Box::new(client));
        self.pending_opens -= 1;
    }

    fn turn_away(&mut self, pending: PendingOpen, error: &Error) {
        self.pending_opens -= 1;
        pending.refuse(error);
    }
}
