//! The Rust half of a wait. `shim.c` sleeps between its steps, with no Rust frame on the stack.

use std::ffi::c_void;

use super::boundary::{Output, Raw, call};
use super::shim::{mcm_wait, mcm_wait_starts};
use crate::dat::cno::CnoWait;
use crate::dat::evd::{Delivery, EvdWait};
use crate::dat::handle::Handle;
use crate::dat::refusal::{Outcome, Refusal, count};
use crate::dat::waiting::{Nap, Step};
use dat_abi::*;
use fabric::Sleep;

unsafe extern "C" {
    fn mcm_set_wait_starts(starts: mcm_wait_starts);
    pub fn mcm_evd_wait(
        evd: DAT_HANDLE,
        timeout: DAT_TIMEOUT,
        threshold: DAT_COUNT,
        event: *mut DAT_EVENT,
        more: *mut DAT_COUNT,
    ) -> DAT_RETURN;
    pub fn mcm_cno_wait(cno: DAT_HANDLE, timeout: DAT_TIMEOUT, evd: *mut DAT_HANDLE) -> DAT_RETURN;
}

/// Call it once, before any table is given out.
pub fn install() {
    let starts = mcm_wait_starts {
        evd: Some(start_evd_wait),
        cno: Some(start_cno_wait),
    };
    // SAFETY: no wait can be reading them yet.
    unsafe { mcm_set_wait_starts(starts) };
}

trait Waiting: Sized {
    const CALL: &str;
    /// `None` when the wait has succeeded.
    fn look_again(&mut self) -> Outcome<Option<Nap>>;
}

/// Moves the wait into the C frame, if it has to sleep.
fn suspend<W: Waiting>(frame: &mut mcm_wait, waiting: W, nap: Option<Nap>) {
    let Some(Nap { sleep, at_most }) = nap else {
        return;
    };
    match sleep {
        Sleep::Futex { address, expected } => {
            (frame.futex, frame.expected) = (address as *const u32, expected)
        }
        Sleep::Descriptors(descriptors) => {
            (frame.futex, frame.descriptors) = (std::ptr::null(), descriptors)
        }
    }
    frame.nanoseconds = at_most.map_or(-1, |span| span.as_nanos() as i64);
    assert!(size_of::<W>() <= size_of_val(&frame.state) && align_of::<W>() <= align_of::<u64>());
    // SAFETY: it fits, as just checked, and the frame holds no other wait.
    unsafe { frame.state.as_mut_ptr().cast::<W>().write(waiting) };
    frame.resume = Some(resume::<W>);
    frame.abandon = Some(abandon::<W>);
}

/// # Safety
/// `frame` was last filled by `suspend::<W>`.
unsafe fn take<'a, W>(frame: *mut mcm_wait) -> (&'a mut mcm_wait, W) {
    // SAFETY: the caller's promise. Clearing `resume` keeps C from asking for the wait twice.
    unsafe {
        (*frame).resume = None;
        let waiting = (*frame).state.as_ptr().cast::<W>().read();
        (&mut *frame, waiting)
    }
}

unsafe extern "C" fn resume<W: Waiting>(frame: *mut mcm_wait) -> DAT_RETURN {
    call(W::CALL, || {
        // SAFETY: only `suspend::<W>` hands out this function.
        let (frame, mut waiting) = unsafe { take::<W>(frame) };
        let nap = waiting.look_again()?;
        suspend(frame, waiting, nap);
        Ok(())
    })
}

/// The cleanup handler of a cancelled thread.
unsafe extern "C" fn abandon<W: Waiting>(frame: *mut c_void) {
    call(W::CALL, || {
        // SAFETY: only `suspend::<W>` hands out this function.
        drop(unsafe { take::<W>(frame.cast()) });
        Ok(())
    });
}

struct ForEvent {
    wait: EvdWait,
    event: Output<DAT_EVENT>,
    more: Output<DAT_COUNT>,
}

impl ForEvent {
    fn conclude(&self, step: Step<Delivery>) -> Outcome<Option<Nap>> {
        let delivery = match step {
            Step::Nap(nap) => return Ok(Some(nap)),
            Step::Done(delivery) => delivery,
        };
        self.more.put(count(delivery.still_queued));
        let event = delivery
            .event
            .ok_or(Refusal::silent(DAT_TIMEOUT_EXPIRED, DAT_NO_SUBTYPE))?;
        self.event.put_event(self.wait.evd.handle, event);
        Ok(None)
    }
}

impl Waiting for ForEvent {
    const CALL: &str = "dat_evd_wait";

    fn look_again(&mut self) -> Outcome<Option<Nap>> {
        let step = self.wait.resume()?;
        self.conclude(step)
    }
}

unsafe extern "C" fn start_evd_wait(
    frame: *mut mcm_wait,
    evd: DAT_HANDLE,
    timeout: DAT_TIMEOUT,
    threshold: DAT_COUNT,
    event: *mut DAT_EVENT,
    more: *mut DAT_COUNT,
) -> DAT_RETURN {
    // SAFETY: the frame is the shim's, and the rest are the consumer's arguments.
    let (frame, evd, event, more) = unsafe {
        (
            &mut *frame,
            Raw::new(evd),
            Output::new(event),
            Output::new(more),
        )
    };
    call(ForEvent::CALL, || {
        let (evd, event, more) = (evd.get()?, event.required(4)?, more.required(5)?);
        let (wait, step) = EvdWait::begin(evd, timeout, threshold)?;
        let waiting = ForEvent { wait, event, more };
        let nap = waiting.conclude(step)?;
        suspend(frame, waiting, nap);
        Ok(())
    })
}

struct ForNotice {
    wait: CnoWait,
    evd: Output<DAT_HANDLE>,
}

impl Waiting for ForNotice {
    const CALL: &str = "dat_cno_wait";

    fn look_again(&mut self) -> Outcome<Option<Nap>> {
        match self.wait.resume()? {
            Step::Nap(nap) => return Ok(Some(nap)),
            Step::Done(evd) => self.evd.put(Handle::raw_or_null(evd)),
        }
        Ok(None)
    }
}

unsafe extern "C" fn start_cno_wait(
    frame: *mut mcm_wait,
    cno: DAT_HANDLE,
    timeout: DAT_TIMEOUT,
    evd: *mut DAT_HANDLE,
) -> DAT_RETURN {
    // SAFETY: the frame is the shim's, and the rest are the consumer's arguments.
    let (frame, cno, evd) = unsafe { (&mut *frame, Raw::new(cno), Output::new(evd)) };
    call(ForNotice::CALL, || {
        let cno = cno.get()?;
        evd.required(3)?.put(std::ptr::null_mut());
        let mut waiting = ForNotice {
            wait: CnoWait::begin(cno, timeout),
            evd,
        };
        let nap = waiting.look_again()?;
        suspend(frame, waiting, nap);
        Ok(())
    })
}
