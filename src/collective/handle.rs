//! The calls on a group.

use std::sync::Arc;

use collective::{Rank, Request, Topology};
use dat_abi::*;
use sys::biased::BiasedMutex;

use super::address::Address;
use super::links::Links;
use super::member::Member;
use super::membership::{Membership, Ticket};
use crate::dat::evd::Evd;
use crate::dat::handle::{Handle, Kind, Object};
use crate::dat::pz::Pz;
use crate::dat::refusal::{Outcome, Refusal};

pub const MOST_RANKS: u32 = 1 << 16;

pub struct Group {
    handle: Handle,
    member: Arc<Member>,
    id: u32,
    pub me: Rank,
    pub ranks: usize,
    /// Room for the offsets and sizes of a call's source and target.
    pub lists: BiasedMutex<[Vec<(usize, usize)>; 2]>,
}

impl Object for Group {
    const KIND: Kind = Kind::Group;

    fn close(&self) {
        (self.member).with_groups(|groups| groups.remove(self.id, self.handle));
    }
}

fn check(addresses: &[Address], me: Rank, own: &Address) -> Outcome {
    if let Some(rank) = addresses.iter().position(|it| !it.is_ours()) {
        let cause = format!("member {rank} is not from this provider, or not from this version");
        return Err(Refusal::argument(1, cause));
    }
    if addresses[me] != *own {
        let cause = format!("member {me} is not this IA's");
        return Err(Refusal::argument(3, cause));
    }
    match addresses.iter().position(|it| it.qualifier == 0) {
        Some(rank) => {
            let cause = format!("member {rank} could not listen; its own log says why");
            Err(Refusal::exhausted(DAT_RESOURCE_MEMORY, cause))
        }
        None => Ok(()),
    }
}

impl Group {
    /// The consumer learns the handle from an event.
    pub fn create(
        (evd, pz): (Arc<Evd>, Arc<Pz>),
        addresses: Vec<Address>,
        me: Rank,
        id: u32,
        context: u64,
    ) -> Outcome {
        let no_member = || Refusal::argument(1, "the EVD's IA has no member");
        let member = Member::of(&evd.ia).ok_or_else(no_member)?;
        check(&addresses, me, &member.address)?;
        pz.use_on(&member.ia)?;
        let (site, evd) = (member.site()?, evd.subscribe(member.clone())?);
        let hosts: Vec<_> = addresses.iter().map(|it| it.host.get()).collect();
        let group = member.ia.adopt(|handle| Self {
            handle,
            member: member.clone(),
            id,
            me,
            ranks: addresses.len(),
            lists: BiasedMutex::default(),
        })?;
        let topology = Topology::new(me, &hosts, addresses[0].processors.get().into());
        let links = Links::new(site, id, me, addresses);
        let membership = Membership::new(group.handle, id, topology, links, evd, context);
        if !member.with_groups(|groups| groups.add(membership)) {
            group.free()?;
            let cause = format!("the member is already in group {id}");
            return Err(Refusal::argument(4, cause));
        }
        Ok(())
    }

    pub fn free(&self) -> Outcome {
        self.member.ia.release(self.handle)
    }

    fn with<T>(&self, act: impl FnOnce(&mut Membership) -> Outcome<T>) -> Outcome<T> {
        self.member.with_groups(|groups| {
            let membership = groups
                .schedule(self.id)
                .filter(|it| it.handle == self.handle);
            act(membership.ok_or_else(|| Self::KIND.invalid())?)
        })
    }

    /// A consumer with a CNO makes no call that would advance the operation while it waits.
    fn begin(&self, act: impl FnOnce(&mut Membership) -> Outcome) -> Outcome {
        match self.with(|it| act(it).map(|()| it.evd.has_cno()))? {
            true => self.member.hand_over(),
            false => self.member.note_attended(),
        }
        Ok(())
    }

    pub fn start(&self, request: Request, ticket: Ticket) -> Outcome {
        self.begin(|it| it.start(request, ticket))
    }

    pub fn set_clock(&self, reading: u64, ticket: Ticket) -> Outcome {
        self.begin(|it| it.set_clock(reading, ticket))
    }

    pub fn read_clock(&self) -> Outcome<u64> {
        self.with(|it| Ok(it.read_clock()))
    }
}
