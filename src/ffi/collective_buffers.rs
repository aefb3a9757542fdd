//! Checks the buffers and sizes of a collective operation, and finds which of them this rank uses.
//!
//! The source is argument 2. Whatever is wrong with it, or with its sizes, is refused as that
//! argument, and the same goes for the target as argument 4.

use std::ffi::c_void;

use collective::{Buffer, Call, Parts, Rank, Reduction, Request};
use dat_abi::*;

use super::boundary::Input;
use super::shim::{mcm_buffer, mcm_collective};
use crate::collective::Group;
use crate::dat::refusal::{Outcome, Refusal, within};

type List = Vec<(usize, usize)>;

/// The source or the target, as the consumer gave it.
#[derive(Clone, Copy)]
struct Side<'a> {
    given: &'a mcm_buffer,
    name: &'static str,
    position: u32,
    ranks: usize,
}

impl Side<'_> {
    fn start(self) -> *mut c_void {
        self.given.start
    }

    fn is_null(self) -> bool {
        self.start().is_null()
    }

    #[cold]
    fn refuse(self, fault: std::fmt::Arguments) -> Refusal {
        let cause = format!("the {} buffer {fault}", self.name);
        Refusal::argument(self.position, cause)
    }

    fn count(self, number: DAT_COUNT) -> Outcome<usize> {
        usize::try_from(number)
            .map_err(|_| self.refuse(format_args!("has a size or offset of {number}")))
    }

    fn size(self) -> Outcome<usize> {
        self.count(self.given.size)
    }

    /// Each rank's share of the size.
    fn share(self) -> Outcome<usize> {
        let (size, ranks) = (self.size()?, self.ranks);
        match size % ranks {
            0 => Ok(size / ranks),
            _ => Err(self.refuse(format_args!(
                "has {size} bytes, which {ranks} ranks cannot share"
            ))),
        }
    }

    /// With no offsets, the parts follow each other.
    fn list<'l>(self, list: &'l mut List, has_offsets: bool) -> Outcome<Parts<'l>> {
        list.clear();
        // SAFETY: the promise of `Buffers::new`.
        let [sizes, offsets] =
            [self.given.sizes, self.given.offsets].map(|it| unsafe { Input::new(it) });
        for rank in 0..self.ranks {
            let offset = match has_offsets {
                true => self.count(offsets.element(rank, self.position)?)?,
                false => list.last().map_or(0, |it| it.0 + it.1),
            };
            list.push((offset, self.count(sizes.element(rank, self.position)?)?));
        }
        Ok(Parts::Listed(list))
    }

    /// The first `length` bytes, whatever the stated size.
    fn lend(self, length: usize) -> Outcome<Option<Buffer>> {
        if self.is_null() && length > 0 {
            return Err(self.refuse(format_args!("is null, and must have {length} bytes")));
        }
        // SAFETY: the promise of `Buffers::new`.
        Ok(Some(unsafe { Buffer::lend(self.start().cast(), length) }))
    }

    /// As much as the parts reach.
    fn whole(self, parts: Parts) -> Outcome<Option<Buffer>> {
        self.lend(parts.extent(self.ranks))
    }

    /// The first `length` bytes, if the stated size allows it.
    fn take(self, length: usize) -> Outcome<Option<Buffer>> {
        let (name, size) = (self.name, self.size()?);
        if size < length {
            let cause = format!("the {name} buffer has {size} bytes, and needs {length}");
            return Err(Refusal::plain(DAT_LENGTH_ERROR, cause));
        }
        self.lend(length)
    }

    /// A rank that is not the root knows only its own part.
    fn away_from_the_root(self, is_listed: bool) -> Outcome<(Parts<'static>, Option<Buffer>)> {
        let size = self.size()?;
        match is_listed {
            true => Ok((Parts::Listed(&[]), self.lend(size)?)),
            false => Ok((Parts::Equal(size), self.lend(size)?)),
        }
    }

    /// A source that must fill its part of the result, unless it is in place.
    fn own_part(self, length: usize) -> Outcome<Option<Buffer>> {
        match self.size() {
            _ if self.is_null() => Ok(None),
            Ok(size) if size != length => {
                Err(self.refuse(format_args!("has {size} bytes, and its part has {length}")))
            }
            size => self.lend(size?),
        }
    }
}

pub struct Buffers<'a> {
    given: &'a mcm_collective,
    source: Side<'a>,
    target: Side<'a>,
    me: Rank,
    ranks: usize,
}

fn request(call: Call<'_>, source: Option<Buffer>, target: Option<Buffer>) -> Outcome<Request<'_>> {
    Ok(Request {
        call,
        source,
        target,
    })
}

impl<'a> Buffers<'a> {
    /// # Safety
    /// The buffers have the sizes that the call gives or implies, and last until its event. Each
    /// array that this rank uses has an element for each rank.
    pub unsafe fn new(given: &'a mcm_collective, group: &Group) -> Self {
        let side = |given, name, position| Side {
            given,
            name,
            position,
            ranks: group.ranks,
        };
        Self {
            given,
            source: side(&given.source, "send", 2),
            target: side(&given.target, "receive", 4),
            me: group.me,
            ranks: group.ranks,
        }
    }

    pub fn request<'l>(
        &self,
        operation: DAT_IB_OP,
        [first, second]: &'l mut [List; 2],
    ) -> Outcome<Request<'l>> {
        match operation {
            DAT_IB_COLLECTIVE_BARRIER_OP => request(Call::Barrier, None, None),
            DAT_IB_COLLECTIVE_BROADCAST_OP => {
                let buffer = self.source.lend(self.source.size()?)?;
                request(Call::Broadcast(self.root()?), None, buffer)
            }
            DAT_IB_COLLECTIVE_SCATTER_OP => self.scatter(None),
            DAT_IB_COLLECTIVE_SCATTERV_OP => self.scatter(Some(first)),
            DAT_IB_COLLECTIVE_GATHER_OP => self.gather(None),
            DAT_IB_COLLECTIVE_GATHERV_OP => self.gather(Some(first)),
            DAT_IB_COLLECTIVE_ALLGATHER_OP => self.allgather(),
            DAT_IB_COLLECTIVE_ALLGATHERV_OP => {
                let parts = self.target.list(first, true)?;
                let source = self.source.own_part(parts.of(self.me).1)?;
                request(Call::Allgather(parts), source, self.target.whole(parts)?)
            }
            DAT_IB_COLLECTIVE_ALLTOALL_OP => self.alltoall(),
            DAT_IB_COLLECTIVE_ALLTOALLV_OP => self.alltoallv(first, second),
            DAT_IB_COLLECTIVE_REDUCE_SCATTER_OP => self.reduce_scatter(first),
            _ => self.reduce(operation),
        }
    }

    fn root(&self) -> Outcome<Rank> {
        let root = within(6, "the root", self.given.rank, 0..=self.ranks as u32 - 1)?;
        Ok(root as Rank)
    }

    fn scatter<'l>(&self, list: Option<&'l mut List>) -> Outcome<Request<'l>> {
        let root = self.root()?;
        if root != self.me {
            let (parts, target) = self.target.away_from_the_root(list.is_some())?;
            return request(Call::Scatter(root, parts), None, target);
        }
        let parts = match list {
            Some(list) => self.source.list(list, true)?,
            None => Parts::Equal(self.source.share()?),
        };
        let target = match self.target.is_null() {
            true => None,
            false => self.target.take(parts.of(root).1)?,
        };
        let source = self.source.whole(parts)?;
        request(Call::Scatter(root, parts), source, target)
    }

    fn gather<'l>(&self, list: Option<&'l mut List>) -> Outcome<Request<'l>> {
        let root = self.root()?;
        if root != self.me {
            let (parts, source) = self.source.away_from_the_root(list.is_some())?;
            return request(Call::Gather(root, parts), source, None);
        }
        let (parts, target) = match list {
            Some(list) => {
                let parts = self.target.list(list, true)?;
                (parts, self.target.whole(parts)?)
            }
            None => {
                let size = self.gathered_part()?;
                (Parts::Equal(size), self.target.take(size * self.ranks)?)
            }
        };
        let source = self.source.own_part(parts.of(root).1)?;
        request(Call::Gather(root, parts), source, target)
    }

    fn gathered_part(&self) -> Outcome<usize> {
        match self.source.size()? {
            0 if self.source.is_null() => self.target.share(),
            size => Ok(size),
        }
    }

    fn allgather(&self) -> Outcome<Request<'static>> {
        let size = self.gathered_part()?;
        // The original's receive size is that of one part.
        let target = match self.target.size()? == size {
            true => self.target.lend(size * self.ranks)?,
            false => self.target.take(size * self.ranks)?,
        };
        let source = self.source.own_part(size)?;
        request(Call::Allgather(Parts::Equal(size)), source, target)
    }

    fn alltoall(&self) -> Outcome<Request<'static>> {
        let sized = match self.source.is_null() {
            true => self.target,
            false => self.source,
        };
        let (parts, total) = (Parts::Equal(sized.share()?), sized.size()?);
        let (source, target) = (self.source.own_part(total)?, self.target.take(total)?);
        request(Call::Alltoall(parts, parts), source, target)
    }

    fn alltoallv<'l>(&self, sent: &'l mut List, received: &'l mut List) -> Outcome<Request<'l>> {
        let received = self.target.list(received, true)?;
        let target = self.target.whole(received)?;
        // A null buffer alone may only mean that there is nothing to send.
        if self.source.is_null() && self.source.given.sizes.is_null() {
            return request(Call::Alltoall(received, received), None, target);
        }
        let sent = self.source.list(sent, true)?;
        let (to_itself, room) = (sent.of(self.me).1, received.of(self.me).1);
        if to_itself != room {
            return Err(self.source.refuse(format_args!(
                "has {to_itself} bytes for this rank, which expects {room}"
            )));
        }
        let source = self.source.whole(sent)?;
        request(Call::Alltoall(sent, received), source, target)
    }

    fn reduction(&self, mut sizes: impl Iterator<Item = usize>) -> Outcome<Reduction> {
        let (operation, data_type) = (self.given.operation, self.given.data_type);
        let Some(reduction) = Reduction::new(operation, data_type) else {
            let cause = format!("there is no reduction {operation} of type {data_type}");
            return Err(Refusal::argument(6, cause));
        };
        let element = reduction.element_bytes();
        match sizes.find(|size| size % element != 0) {
            Some(size) => Err(self.source.refuse(format_args!(
                "cannot have {size} bytes in elements of {element}"
            ))),
            None => Ok(reduction),
        }
    }

    /// Also an allreduce and a scan.
    fn reduce(&self, operation: DAT_IB_OP) -> Outcome<Request<'static>> {
        let root = (operation == DAT_IB_COLLECTIVE_REDUCE_OP)
            .then(|| self.root())
            .transpose()?;
        let has_result = root.is_none_or(|root| root == self.me);
        let is_in_place =
            has_result && (self.source.is_null() || self.source.start() == self.target.start());
        let size = match self.source.size()? {
            0 if has_result && self.source.is_null() => self.target.size()?,
            size => size,
        };
        let reduction = self.reduction([size].into_iter())?;
        let call = match root {
            Some(root) => Call::Reduce(root, reduction),
            None if operation == DAT_IB_COLLECTIVE_SCAN_OP => Call::Scan(reduction),
            None => Call::Allreduce(reduction),
        };
        let source = match is_in_place {
            true => None,
            false => self.source.lend(size)?,
        };
        match has_result {
            true => request(call, source, self.target.take(size)?),
            false => request(call, source, None),
        }
    }

    fn reduce_scatter<'l>(&self, list: &'l mut List) -> Outcome<Request<'l>> {
        let parts = self.target.list(list, false)?;
        let reduction = self.reduction((0..self.ranks).map(|rank| parts.of(rank).1))?;
        let total = parts.extent(self.ranks);
        let source = self.source.own_part(total)?;
        let target = self
            .target
            .lend(source.map_or(total, |_| parts.of(self.me).1))?;
        request(Call::ReduceScatter(parts, reduction), source, target)
    }
}
