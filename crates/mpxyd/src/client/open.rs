//! From a client's first message to its place on a port.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use super::{AllIds, Client, Completions, Presence};
use crate::adapter::Adapter;
use crate::channel::{Depths, Resources};
use crate::counters::Counter;
use crate::crew::Crew;
use crate::line::Line;
use crate::regions::Regions;
use crate::staging::Staging;
use cm::Address;
use fabric::settings::{Role, Settings};
use fabric::{Access, Device, Mtu, Zone};
use proxy::link::{Channel, Pool, Session};
use proxy::mix::{Flags, Message, Open, PathAttributes, Status};
use sys::error::{Error, Result};

/// What a pool has beyond `buffer_pool_mb`, so that the longest segment always fits.
const POOL_RESERVE_MB: usize = 8;

/// A client that has asked to open a device.
pub struct Applicant {
    session: Box<dyn Session>,
    request: Message,
    port_name: (String, u8),
}

/// What takes long to find out or to make for a client.
pub struct Outfit {
    role: Role,
    send_pool: Pool,
    receive_pool: Pool,
    zone: Arc<dyn Zone>,
}

/// What was agreed at the open.
pub struct Terms {
    pub process_id: u32,
    /// The daemon's port, with the client's role.
    pub address: Address,
    /// The port on which the client receives. For MSS that is its own.
    pub receiver: Address,
    pub attributes: PathAttributes,
    pub mtu: Mtu,
    pub is_mtu_chosen: bool,
}

impl Applicant {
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

    pub fn port_name(&self) -> &(String, u8) {
        &self.port_name
    }

    pub fn user(&self) -> Option<u32> {
        self.session.user()
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.session.descriptors().into_iter().flatten()
    }

    pub fn refuse(mut self, error: &Error) {
        let (status, (device, port)) = (Status::from(error), &self.port_name);
        // An MPI tries one device after another.
        let level = match status {
            Status::NoDevice => log::Level::Warn,
            _ => log::Level::Error,
        };
        let client = self.session.name();
        log::log!(
            level,
            "{client} cannot open {device:?} port {port}: {error}"
        );
        // A first reply always has room, and the hang-up follows whether or not it is read.
        let _ = (self.session).send(Channel::Operations, self.request.answer(status).bytes());
    }

    pub fn equip(&self, device: &dyn Device, crew: &Crew) -> Result<Outfit> {
        let open: Open = self.request.body();
        let zone = device.create_zone_with(&Settings {
            max_inline: Some(crew.config.mcm_ib_inline),
            ..open.attributes.settings()
        })?;
        let (node, name) = (self.session.node().unwrap_or(0), &device.info().name);
        let length = (crew.config.buffer_pool_mb as usize + POOL_RESERVE_MB) << 20;
        let pool = |access| {
            let pool = self.session.pool_maker().create(&*zone, length, access);
            pool.map_err(|error| error.during("a pool of buffer_pool_mb"))
        };
        Ok(Outfit {
            send_pool: pool(Access::REMOTE_READ)?,
            receive_pool: pool(Access::LOCAL_WRITE)?,
            role: (crew.placement).role(node, name, open.address().role, self.request.version()),
            zone,
        })
    }

    fn terms(&self, role: Role, adapter: &Adapter, crew: &Crew) -> Terms {
        let (open, flags) = (self.request.body::<Open>(), self.request.flags());
        let (device, own) = (adapter.device.info(), open.address());
        let asked = Mtu::from_code(open.attributes.mtu).unwrap_or(device.mtu);
        let is_mtu_chosen = flags.contains(Flags::MTU) || asked != PathAttributes::UNCHOSEN_MTU;
        let mtu = match !is_mtu_chosen && flags.contains(Flags::SET) {
            true => device.mtu,
            false => asked.min(device.mtu),
        };
        let address = Address::of_port(adapter.route, Some(role));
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
                max_inline: match crew.config.mcm_ib_inline {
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
        outfit: Outfit,
        (port, number): (u32, u32),
        adapter: &Adapter,
        crew: Crew,
    ) -> Client {
        let (terms, device) = (
            self.terms(outfit.role, adapter, &crew),
            adapter.device.info(),
        );
        let published = match adapter.has_card_ports() {
            true => &terms.receiver,
            false => &terms.address,
        };
        let opened = Open::new(&device.name, device.port, terms.attributes, published);
        let reply = self.request.reply(&opened.unwrap_or_default());

        let counters = adapter.counters.clone();
        counters.count(Counter::Opened);
        counters.add(Counter::PoolAllocated, 2);
        let mut line = Line::new(self.session, self.request.version(), counters.clone());
        log::info!("{line} has opened {} as {}", device.name, outfit.role);
        line.reply(&reply.with_id(number));

        let depths = Depths::new(&crew.config, &device.limits);
        Client {
            pairs: BTreeMap::new(),
            resources: Resources {
                config: crew.config.clone(),
                counters,
                line,
                send_pool: Staging::new(outfit.send_pool, Counter::SendPoolStall),
                receive_pool: Staging::new(outfit.receive_pool, Counter::ReceivePoolStall),
                regions: Regions::default(),
                read_signal_rate: crew
                    .config
                    .mcm_rr_signal_rate
                    .min(depths.receive / 2)
                    .max(1),
                backlog: 0,
            },
            completions: Completions::default(),
            zone: outfit.zone,
            crew,
            port,
            number,
            terms,
            depths,
            presence: Presence::Here,
            ids: AllIds::default(),
            zones: HashSet::new(),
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
