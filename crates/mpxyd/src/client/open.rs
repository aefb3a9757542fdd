//! From a client's first message to its place on a port.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use super::completions::Completions;
use super::state::{AllIds, Client, Presence, Terms};
use crate::adapter::Adapter;
use crate::channel::{ClientResources, Depths, Direction, SharedQueues};
use crate::client_link::ClientLink;
use crate::counters::Counter;
use crate::regions::Regions;
use crate::staging::Staging;
use crate::tasks::TaskSender;
use crate::worker::Workers;
use cm::Address;
use fabric::settings::{Role, Settings};
use fabric::{Device, Mtu, ProtectionDomain};
use proxy::link::{Channel, Pool, Session};
use proxy::mix::{Flags, Message, Open, PathAttributes, Status};
use sys::error::{Error, Result};

/// What a pool has beyond `buffer_pool_mb`, so that the longest segment always fits.
const POOL_RESERVE_MB: usize = 8;

/// A client that has asked to open a device.
pub struct PendingOpen {
    pub session: Box<dyn Session>,
    request: Message,
    pub port_name: (String, u8),
}

/// What takes long to find out or to make for a client.
pub struct Prepared {
    role: Role,
    send_pool: Pool,
    receive_pool: Pool,
    domain: Arc<dyn ProtectionDomain>,
}

impl PendingOpen {
    pub fn new(session: Box<dyn Session>, request: Message) -> Result<Self> {
        let open: Open = request.body();
        // No device has the highest port.
        let port = u8::try_from(open.port).unwrap_or(u8::MAX);
        Ok(Self {
            port_name: (open.name()?.to_owned(), port),
            session,
            request,
        })
    }

    pub fn refuse(mut self, error: &Error) {
        let (status, (device, port)) = (Status::from(error), &self.port_name);
        // An MPI tries one device after another.
        let level = match status {
            Status::NoDevice => log::Level::Warn,
            _ => log::Level::Error,
        };
        let who = &self.session.client().name;
        log::log!(level, "{who} cannot open {device:?} port {port}: {error}");
        // A first reply always has room, and the hang-up follows whether or not it is read.
        let _ = (self.session).send(Channel::Operations, self.request.answer(status).bytes());
    }

    pub fn prepare(&self, device: &dyn Device, workers: &Workers) -> Result<Prepared> {
        let open: Open = self.request.body();
        let domain = device.create_domain_with(&Settings {
            max_inline: Some(workers.config.mcm_ib_inline),
            ..open.attributes.settings()
        })?;
        let node = self.session.client().scif_node.unwrap_or(0);
        let name = &device.info().name;
        let length = (workers.config.buffer_pool_mb as usize + POOL_RESERVE_MB) << 20;
        let pool = |direction: Direction| {
            let pool = self
                .session
                .pool_maker()
                .create(&*domain, length, direction.access());
            pool.map_err(|error| error.during("a pool of buffer_pool_mb"))
        };
        Ok(Prepared {
            send_pool: pool(Direction::Outbound)?,
            receive_pool: pool(Direction::Inbound)?,
            role: (workers.placement).role(node, name, open.address().role, self.request.version()),
            domain,
        })
    }

    fn terms(&self, role: Role, adapter: &Adapter, workers: &Workers) -> Terms {
        let (open, flags) = (self.request.body::<Open>(), self.request.flags());
        let (device, own) = (adapter.device.info(), open.address());
        let asked = Mtu::from_code(open.attributes.mtu).unwrap_or(device.mtu);
        let is_mtu_chosen = flags.contains(Flags::MTU) || asked != PathAttributes::UNCHOSEN_MTU;
        let mtu = match !is_mtu_chosen && flags.contains(Flags::SET) {
            true => device.mtu,
            false => asked.min(device.mtu),
        };
        let address = Address {
            role: Some(role),
            ..adapter.cm.address
        };
        Terms {
            process_id: self.request.id(),
            address,
            receiver: match role == Role::Mss && own.names_a_port() {
                true => Address {
                    lid: own.lid,
                    gid: own.gid,
                    ..address
                },
                false => address,
            },
            attributes: PathAttributes {
                mtu: mtu.code(),
                global: open.attributes.global | u8::from(device.routes_by_gid),
                reads_in: device.limits.reads_in,
                reads_out: device.limits.reads_out,
                max_inline: match workers.config.mcm_ib_inline {
                    0 => 0,
                    _ => open.attributes.max_inline,
                },
                ..open.attributes
            },
            mtu,
            is_mtu_chosen,
        }
    }

    /// Answers the open.
    pub fn admit(
        self,
        prepared: Prepared,
        number: u32,
        adapter: &Adapter,
        workers: Workers,
        task_sender: TaskSender<Client>,
    ) -> Client {
        let terms = self.terms(prepared.role, adapter, &workers);
        let (device, config) = (adapter.device.info(), &workers.config);
        let published = match adapter.cm.has_card_ports() {
            true => &terms.receiver,
            false => &terms.address,
        };
        let opened = Open::new(&device.name, device.port, terms.attributes, published);
        let reply = self.request.reply(&opened.unwrap_or_default());

        let counters = adapter.counters.clone();
        counters.count(Counter::Opened);
        counters.add(Counter::PoolAllocated, 2);
        let mut link = ClientLink::new(self.session, self.request.version(), counters.clone());
        log::info!("{link} has opened {} as {}", device.name, prepared.role);
        link.reply(&reply.with_id(number));

        let depths = Depths::new(config, &device.limits);
        Client {
            queue_pairs: BTreeMap::new(),
            resources: ClientResources {
                config: config.clone(),
                counters,
                link,
                send_pool: Staging::new(prepared.send_pool, Counter::SendPoolStall),
                receive_pool: Staging::new(prepared.receive_pool, Counter::ReceivePoolStall),
                regions: Regions::default(),
                shared_queues: SharedQueues::default(),
                wanting_results: Vec::new(),
                read_signal_rate: config.mcm_rr_signal_rate.min(depths.receive / 2).max(1),
                backlog: 0,
                bytes_out: 0,
                bytes_in: 0,
            },
            completions: Completions::default(),
            domain: prepared.domain,
            workers,
            task_sender,
            number,
            terms,
            depths,
            presence: Presence::Here,
            ids: AllIds::default(),
            domains: HashSet::new(),
            queues: HashMap::new(),
            listeners: HashMap::new(),
            connections: HashMap::new(),
            building: false,
            held_reply: None,
            ready: VecDeque::new(),
            copying: Vec::new(),
            deadlines: BTreeSet::new(),
        }
    }
}
