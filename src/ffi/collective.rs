//! The collective operations of `dat_ib_extensions.h`, apart from the checks of their buffers.

use collective::Request;
use dat_abi::*;

use super::boundary::{Dispatched, Input, Output, Raw};
use super::collective_buffers::Buffers;
use super::shim::{mcm_collective, va_list};
use crate::collective::{ADDRESS_BYTES, Address, Group, MOST_RANKS, Member, Ticket};
use crate::dat::handle::Object;
use crate::dat::refusal::{Outcome, Refusal, within};

unsafe extern "C" {
    fn mcm_read_collective(operation: DAT_EXTENDED_OP, list: va_list, out: &mut mcm_collective);
}

/// # Safety
/// `list` is what the header prescribes for `operation`, and the buffers last until its event.
#[inline(never)]
pub unsafe fn perform(handle: Raw, operation: DAT_IB_OP, list: va_list) -> Outcome {
    // SAFETY: the caller's promise, which covers the pointers in the list too.
    unsafe {
        let mut given: mcm_collective = std::mem::zeroed();
        mcm_read_collective(operation as DAT_EXTENDED_OP, list, &mut given);
        match operation {
            DAT_IB_COLLECTIVE_CREATE_MEMBER_OP => {
                let ia = handle.ia()?;
                let address = Output::new(given.members).required(3)?;
                let size = Output::new(given.member_size).required(4)?;
                let member = Member::create(&ia)?;
                address.put((&raw const member.address).cast_mut().cast());
                size.put(ADDRESS_BYTES as u32);
                Ok(())
            }
            // Intel MPI does this on the later IAs of a list, for which it has made no member.
            DAT_IB_COLLECTIVE_FREE_MEMBER_OP if given.member.is_null() => handle.ia().map(drop),
            DAT_IB_COLLECTIVE_FREE_MEMBER_OP => {
                let is_given = |it: &_| std::ptr::eq(it, given.member.cast::<Address>());
                let member = Member::of(&*handle.ia()?).filter(|it| is_given(&it.address));
                (member.ok_or_else(|| Refusal::argument(2, "that is not the IA's member"))?).free()
            }
            DAT_IB_COLLECTIVE_CREATE_GROUP_OP => create_group(handle, &given),
            DAT_IB_COLLECTIVE_FREE_GROUP_OP => handle.get::<Group>()?.free(),
            DAT_IB_COLLECTIVE_SET_CLOCK_OP => {
                let ticket = ticket(DAT_IB_COLLECTIVE_CLOCK_SET_STATUS, &given);
                handle.get::<Group>()?.set_clock(given.clock, ticket)
            }
            DAT_IB_COLLECTIVE_READ_CLOCK_OP => {
                let group = handle.get::<Group>()?;
                let out = Output::new(given.reading).required(2)?;
                group.read_clock().map(|reading| out.put(reading))
            }
            _ => start(handle, operation, &given),
        }
    }
}

fn ticket(kind: DAT_IB_EXT_TYPE, given: &mcm_collective) -> Ticket {
    Ticket {
        kind,
        context: given.context,
        is_suppressed: given.flags & DAT_COMPLETION_SUPPRESS_FLAG != 0,
    }
}

/// # Safety
/// As `perform`.
unsafe fn create_group(evd: Raw, given: &mcm_collective) -> Outcome {
    // SAFETY: the caller's promise.
    let objects = (evd.get()?, unsafe { Raw::new(given.pz) }.get()?);
    let ranks = within(2, "the count", given.count, 1..=MOST_RANKS)?;
    let me = within(3, "the rank", given.rank, 0..=ranks - 1)?;
    // SAFETY: there is a pointer for each rank, to the bytes of a member.
    let address = |rank| unsafe {
        let pointer = Input::new(given.members.cast_const()).element(rank, 1)?;
        Input::new(pointer.cast::<Address>().cast_const()).required(1)
    };
    let addresses = (0..ranks as usize).map(address).collect::<Outcome<_>>()?;
    Group::create(objects, addresses, me as usize, given.id, given.context)
}

/// # Safety
/// As `perform`.
unsafe fn start(group: Raw, operation: DAT_IB_OP, given: &mcm_collective) -> Outcome {
    let group = Dispatched::from(group.slot().ok_or_else(|| Group::KIND.invalid())?);
    let group = group.borrow::<Group>()?;
    // The events have their operations' order.
    let kind = operation - DAT_IB_COLLECTIVE_SCATTER_OP + DAT_IB_COLLECTIVE_SCATTER_STATUS;
    let mut lists = group.lists.lock();
    // SAFETY: the caller's promise.
    let request: Request = unsafe { Buffers::new(given, group) }.request(operation, &mut lists)?;
    group.start(request, ticket(kind, given))
}
