//! The operations of `dat_ib_extensions.h`.

use std::ffi::CString;

use super::boundary::{Dispatched, Input, Output, Raw, Triplets, call, call_lightly};
use super::collective;
use super::ia::Wanted;
use super::provider::{Provider, process};
use super::shim::{mcm_arguments, va_list};
use super::transfer::remote_address;
use crate::dat::counter_reports::Counted;
use crate::dat::ep::{Ep, Ticket};
use crate::dat::handle::Object;
use crate::dat::open::Probe;
use crate::dat::refusal::{Outcome, Refusal};
use crate::transport::back_end::Fabric;
use dat_abi::*;
use fabric::{Atomic, Operation, Segment};

const CALL: &str = "dat_extension_op";

unsafe extern "C" {
    fn mcm_read_arguments(operation: DAT_EXTENDED_OP, list: va_list, out: &mut mcm_arguments);
}

/// One operation's arguments. Those that it lacks are zero or null.
struct Arguments {
    values: mcm_arguments,
    segments: Triplets,
    remote: Input<DAT_RMR_TRIPLET>,
    address_handle: Input<DAT_IB_ADDR_HANDLE>,
    counters: Output<u64>,
    ia: Output<DAT_HANDLE>,
    ia_attributes: Output<DAT_IA_ATTR>,
    provider_attributes: Output<DAT_PROVIDER_ATTR>,
}

/// # Safety
/// `handle` and `list` are what the header prescribes for `operation`.
pub unsafe extern "C" fn perform<F: Fabric>(
    handle: DAT_HANDLE,
    operation: DAT_EXTENDED_OP,
    list: va_list,
) -> DAT_RETURN {
    // SAFETY: the caller's promise, which covers the pointers in the list too.
    let arguments = unsafe {
        let mut values: mcm_arguments = std::mem::zeroed();
        mcm_read_arguments(operation, list, &mut values);
        Arguments {
            segments: Input::new(values.segments.cast()),
            remote: Input::new(values.remote),
            address_handle: Input::new(values.address_handle),
            counters: Output::new(values.values),
            ia: Output::new(values.ia),
            ia_attributes: Output::new(values.ia_attributes),
            provider_attributes: Output::new(values.provider_attributes),
            values,
        }
    };
    let operation = operation as DAT_IB_OP;
    if operation == DAT_IB_OPEN_QUERY_OP {
        return call(CALL, || {
            // SAFETY: this operation has the IA's name in place of a handle.
            arguments.open_query(unsafe { Provider::find(handle.cast()) }?)
        });
    }
    // SAFETY: the caller's promise.
    let handle = unsafe { Raw::new(handle) };
    match operation {
        DAT_IB_FETCH_AND_ADD_OP..=DAT_IB_UD_SEND_OP => call_lightly(CALL, || {
            let ep = Dispatched::from(handle.slot().ok_or_else(|| Ep::KIND.invalid())?);
            arguments.post::<F>(ep.borrow()?, operation)
        }),
        DAT_IB_COLLECTIVE_CREATE_MEMBER_OP..=DAT_IB_COLLECTIVE_BARRIER_OP => {
            // SAFETY: the caller's promise.
            call(CALL, || unsafe {
                collective::perform(handle, operation, list)
            })
        }
        _ => call(CALL, || arguments.manage(handle, operation)),
    }
}

impl Arguments {
    fn post<F: Fabric>(&self, ep: &Ep, operation: DAT_IB_OP) -> Outcome {
        let values = &self.values;
        let ticket = Ticket {
            cookie: values.context,
            flags: values.flags,
        };
        let segments = self.segments.list(2, values.segment_count)?;
        match operation {
            DAT_IB_RDMA_WRITE_IMMED_OP => {
                let target = remote_address(&self.remote, segments)?;
                let write = Operation::WriteWithImmediate(target, values.immediate);
                ep.post::<F>(ep.sender.lock(), write, segments, ticket)
            }
            DAT_IB_UD_SEND_OP => {
                let (key, queue_pair) = self.destination(4)?;
                ep.post_datagram::<F>(key, queue_pair, segments, ticket)
            }
            _ => {
                let result = self.segments.required(3)?;
                let word = Segment {
                    length: 8,
                    ..result
                };
                let (target, operand) = (remote_address(&self.remote, &[word])?, values.operand);
                let atomic = match operation {
                    DAT_IB_FETCH_AND_ADD_OP => Atomic::FetchAndAdd(operand),
                    _ => Atomic::CompareAndSwap {
                        compare: values.compare,
                        swap: operand,
                    },
                };
                ep.post_atomic::<F>(Operation::Atomic(target, atomic), result, ticket)
            }
        }
    }

    /// The key of the address handle, where 0 is never valid, and the peer's queue pair.
    fn destination(&self, position: u32) -> Outcome<(u32, u32)> {
        let given = self.address_handle.required(position)?;
        Ok((given.ah.addr().try_into().unwrap_or(0), given.qpn))
    }

    fn manage(&self, handle: Raw, operation: DAT_IB_OP) -> Outcome {
        let (counter, reset) = (self.values.counter, self.values.reset != 0);
        match operation {
            DAT_IB_QUERY_COUNTERS_OP => {
                let (object, out) = (counted(handle)?, self.counters.required(3)?);
                out.put_all(object.read(counter, reset)?);
                Ok(())
            }
            DAT_IB_PRINT_COUNTERS_OP => counted(handle)?.report(counter, reset).map(print),
            DAT_IB_START_COUNTERS_OP => handle.ia()?.counters.start(counter as u32),
            DAT_IB_STOP_COUNTERS_OP => handle.ia()?.counters.stop(counter as u32),
            DAT_IB_UD_CM_FREE_OP => handle.get::<Ep>()?.release_exchange(self.values.context),
            DAT_IB_UD_AH_FREE_OP => handle
                .get::<Ep>()?
                .release_address_handle(self.destination(2)?.0),
            DAT_IB_CLOSE_QUERY_OP => handle.get::<Probe>()?.free(),
            _ => {
                let cause = format!("operation {operation} is not implemented");
                Err(Refusal::plain(DAT_NOT_IMPLEMENTED, cause).routine())
            }
        }
    }

    fn open_query(&self, provider: &Provider) -> Outcome {
        let wanted = Wanted::new(
            (self.values.ia_mask, self.ia_attributes),
            (self.values.provider_mask, self.provider_attributes),
        )?;
        self.ia.create(2, || {
            let probe = process().probe(&provider.entry)?;
            wanted.fill(&probe.profile);
            Ok(probe.handle)
        })
    }
}

fn counted(handle: Raw) -> Outcome<Counted> {
    let found = (handle.find().map(Counted::Ep))
        .or_else(|| handle.find().map(Counted::Evd))
        .or_else(|| handle.find().map(Counted::Ia));
    found.ok_or_else(|| Refusal::handle(DAT_NO_SUBTYPE, "only an IA, EP or EVD has counters"))
}

/// Through C's buffer, so that it keeps its place among the program's own output.
fn print(text: String) {
    let text = CString::new(text).unwrap_or_default();
    // SAFETY: both are C strings, and the format takes one.
    unsafe { libc::printf(c"%s".as_ptr(), text.as_ptr()) };
}
