//! The main thread: it accepts clients, and starts a node's threads at its first open.
//!
//! Each client is greeted on a thread of its own, so a slow one delays nobody.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use super::client::PendingOpen;
use super::config::Config;
use super::node::Node;
use super::placement::Placement;
use super::tasks::TaskSender;
use super::worker::{Worker, Workers, spawn_pinned};
use fabric::settings::DEFAULT_PROXY_SOCKET;
use proxy::link::{self, Channel, Listener, MOST_CLIENTS, Session};
use proxy::mix::{Direction, Message, Op, Report};
use sys::error::{Error, ErrorKind, Result};

/// How long a new client may take over its handshake, each part of its first message, and a report.
const PATIENCE: Duration = Duration::from_secs(10);
const WAIT_FOR_ROOM: Duration = Duration::from_millis(2);
/// A client that cannot be accepted for want of descriptors keeps the listener readable.
const PAUSE_WHEN_EXHAUSTED: Duration = Duration::from_millis(100);

pub struct Server {
    listeners: Vec<Box<dyn Listener>>,
    nodes: Arc<Nodes>,
}

struct Nodes {
    config: Arc<Config>,
    placement: Arc<Placement>,
    started: Instant,
    /// By SCIF node, and under `None` that of the Unix clients. Gone once the daemon stops.
    running: Mutex<Option<BTreeMap<Option<u16>, Running>>>,
}

struct Running {
    task_sender: TaskSender<Node>,
    thread: JoinHandle<()>,
}

impl Server {
    /// Listens on the Unix socket, and on SCIF where there is one. It starts no thread.
    pub fn bind(config: Config) -> Result<Self> {
        sys::biased::enable();
        let scif = link::scif::listen(config.scif_port_id, config.scif_listen_qlen)?;
        let path = &config.socket_path;
        let unix = match link::unix::listen(path, config.socket_group, config.socket_mode) {
            // What starts the original, which has no socket, must start us.
            Err(error) if scif.is_some() && path == Path::new(DEFAULT_PROXY_SOCKET) => {
                log::error!("{error}; only SCIF clients are served");
                None
            }
            unix => Some(unix?),
        };
        Ok(Self {
            listeners: [unix, scif].into_iter().flatten().collect(),
            nodes: Arc::new(Nodes {
                placement: Arc::new(Placement::new(&config, Path::new("/sys"))),
                config: Arc::new(config),
                started: Instant::now(),
                running: Mutex::new(Some(BTreeMap::new())),
            }),
        })
    }

    /// Serves until `stop` is readable. Then it ends every connection and closes the devices.
    pub fn run(self, stop: BorrowedFd<'_>) -> Result<()> {
        let outcome = self.accept_until(stop);
        drop(self.listeners);
        let running = self.nodes.running.lock().take().unwrap_or_default();
        for running in running.into_values() {
            running.task_sender.send(|node| node.stopping = true);
            // A panic there would have ended the process.
            let _ = running.thread.join();
        }
        outcome
    }

    fn accept_until(&self, stop: BorrowedFd<'_>) -> Result<()> {
        let descriptors = self.listeners.iter().map(AsFd::as_fd).chain([stop]);
        let watch = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
        let mut watched: Vec<_> = descriptors.map(watch).collect();
        // One for each listener, of which each of its greetings holds a clone.
        let greetings: Vec<_> = self.listeners.iter().map(|_| Arc::new(())).collect();
        loop {
            match rustix::event::poll(&mut watched, None) {
                Ok(_) => {}
                Err(Errno::INTR) => continue,
                Err(error) => return Err(Error::system("poll", error)),
            }
            let ready = watched.iter().enumerate();
            for (place, _) in ready.filter(|(_, watched)| !watched.revents().is_empty()) {
                let Some(listener) = self.listeners.get(place) else {
                    return Ok(());
                };
                if let Err(error) = self.start_greeting(&**listener, &greetings[place]) {
                    log::error!("cannot accept a client: {error}");
                    if error.kind == ErrorKind::Exhausted {
                        std::thread::sleep(PAUSE_WHEN_EXHAUSTED);
                    }
                }
            }
        }
    }

    /// A client that fails the handshake is logged and dropped.
    fn start_greeting(&self, listener: &dyn Listener, greetings: &Arc<()>) -> Result<()> {
        let Some(greeting) = listener.accept()? else {
            return Ok(());
        };
        if Arc::strong_count(greetings) > MOST_CLIENTS {
            log::error!("refused a client: {MOST_CLIENTS} others have not finished opening");
            return Ok(());
        }
        let (nodes, counted) = (self.nodes.clone(), greetings.clone());
        let greet = move || {
            let _counted = counted;
            match greeting(Instant::now() + PATIENCE) {
                Ok(session) => {
                    let name = session.client().name.clone();
                    if let Err(error) = nodes.welcome(session) {
                        log::warn!("refused {name}: {error}");
                    }
                }
                Err(error) => log::warn!("refused a client: {error}"),
            }
        };
        sys::thread::spawn("mpxyd-greet", greet).map(drop)
    }
}

impl Nodes {
    /// Runs on the newcomer's own thread.
    fn welcome(&self, mut session: Box<dyn Session>) -> Result<()> {
        let request = Message::read(Direction::Request, |into| {
            session.receive_within(into, PATIENCE)
        })?;
        match request.op() {
            Op::Report => send_within(&mut *session, &self.report().answering(&request)),
            Op::Open => {
                let task_sender = self.task_sender(session.client().scif_node)?;
                let pending = PendingOpen::new(session, request)?;
                task_sender.send(|node| node.apply(pending));
                Ok(())
            }
            other => {
                let cause = format!("it began with {other:?}");
                Err(Error::new(ErrorKind::Invalid, cause))
            }
        }
    }

    fn task_sender(&self, node: Option<u16>) -> Result<TaskSender<Node>> {
        let mut running = self.running.lock();
        let stopped = || Error::new(ErrorKind::Failed, "the daemon is stopping");
        let running = running.as_mut().ok_or_else(stopped)?;
        if let std::collections::btree_map::Entry::Vacant(entry) = running.entry(node) {
            entry.insert(self.start(node)?);
        }
        Ok(running[&node].task_sender.clone())
    }

    fn start(&self, node: Option<u16>) -> Result<Running> {
        let label = node.map_or("unix".into(), |node| node.to_string());
        let name = |job| format!("mpxyd-{job}-{label}");
        let cpu = || self.placement.next_cpu(node);
        let data_cpu = cpu();
        let node = Node::new(Workers {
            config: self.config.clone(),
            placement: self.placement.clone(),
            endpoint_quotas: Arc::default(),
            opener: Worker::spawn(&name("open"), cpu())?,
            builder: Worker::spawn(&name("make"), cpu())?,
            sweeper: Worker::spawn(&name("free"), cpu())?,
        })?;
        Ok(Running {
            task_sender: node.task_sender.clone(),
            thread: spawn_pinned(&name("data"), data_cpu, || node.run())?,
        })
    }

    fn report(&self) -> Report {
        let (sender, reports) = mpsc::channel();
        for (&number, running) in self.running.lock().iter().flatten() {
            let sender = sender.clone();
            running.task_sender.send(move |node| {
                let reports = node.ports.values().map(|port| port.report(number));
                // The asker waits for all of them.
                let _ = sender.send(Vec::from_iter(reports));
            });
        }
        drop(sender);
        let mut ports: Vec<_> = reports.into_iter().flatten().collect();
        ports.sort_by_key(|port| port.node);
        Report {
            version: env!("CARGO_PKG_VERSION").into(),
            process_id: std::process::id(),
            uptime_seconds: self.started.elapsed().as_secs(),
            ports,
        }
    }
}

fn send_within(session: &mut dyn Session, mut bytes: &[u8]) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        bytes = &bytes[session.send(Channel::Operations, bytes)?..];
        if bytes.is_empty() {
            return Ok(());
        }
        std::thread::sleep(WAIT_FOR_ROOM);
        session.on_readable();
    }
    let cause = "it does not read its reply";
    Err(Error::new(ErrorKind::Unreachable, cause))
}
