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

/// Takes a wait's next step after a sleep, and gives `None` once it has succeeded.
trait Resume: FnMut() -> Outcome<Option<Nap>> {}
impl<R: FnMut() -> Outcome<Option<Nap>>> Resume for R {}

/// The name of the call, and the rest of its wait.
type Waiting<R> = (&'static str, R);

/// Moves the wait into the C frame, if it has to sleep.
fn suspend<R: Resume>(frame: &mut mcm_wait, nap: Option<Nap>, waiting: Waiting<R>) {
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
    assert!(size_of_val(&waiting) <= size_of_val(&frame.state));
    assert!(align_of_val(&waiting) <= align_of_val(&frame.state));
    let state = frame.state.as_mut_ptr().cast::<Waiting<R>>();
    // SAFETY: it fits, as just checked, and the frame holds no other wait.
    unsafe { state.write(waiting) };
    frame.resume = Some(resume::<R>);
    frame.abandon = Some(abandon::<R>);
}

/// # Safety
/// `frame` was last filled by `suspend::<R>`.
unsafe fn take<'a, R>(frame: *mut mcm_wait) -> (&'a mut mcm_wait, Waiting<R>) {
    // SAFETY: the caller's promise. Clearing `resume` keeps C from asking for the wait twice.
    unsafe {
        (*frame).resume = None;
        let waiting = (*frame).state.as_ptr().cast::<Waiting<R>>().read();
        (&mut *frame, waiting)
    }
}

unsafe extern "C" fn resume<R: Resume>(frame: *mut mcm_wait) -> DAT_RETURN {
    // SAFETY: only `suspend::<R>` hands out this function.
    let (frame, (name, mut rest)) = unsafe { take::<R>(frame) };
    call(name, || rest().map(|nap| suspend(frame, nap, (name, rest))))
}

/// The cleanup handler of a cancelled thread.
unsafe extern "C" fn abandon<R: Resume>(frame: *mut c_void) {
    // SAFETY: only `suspend::<R>` hands out this function.
    let (_, (name, rest)) = unsafe { take::<R>(frame.cast()) };
    call(name, || {
        drop(rest);
        Ok(())
    });
}

unsafe extern "C" fn start_evd_wait(
    frame: *mut mcm_wait,
    evd: DAT_HANDLE,
    timeout: DAT_TIMEOUT,
    threshold: DAT_COUNT,
    event: *mut DAT_EVENT,
    more: *mut DAT_COUNT,
) -> DAT_RETURN {
    const CALL: &str = "dat_evd_wait";
    const EXPIRED: Refusal = Refusal::silent(DAT_TIMEOUT_EXPIRED, DAT_NO_SUBTYPE);
    // SAFETY: the frame is the shim's.
    let frame = unsafe { &mut *frame };
    // SAFETY: these are the consumer's arguments.
    let (evd, event, more) = unsafe { (Raw::new(evd), Output::new(event), Output::new(more)) };
    let conclude = move |step: Step<Delivery>, wait: &EvdWait| match step {
        Step::Nap(nap) => Ok(Some(nap)),
        Step::Done(delivery) => {
            more.put(count(delivery.still_queued));
            event.put_event(wait.evd.handle, delivery.event.ok_or(EXPIRED)?);
            Ok(None)
        }
    };
    call(CALL, || {
        let (evd, _, _) = (evd.get()?, event.required(4)?, more.required(5)?);
        let (mut wait, step) = EvdWait::begin(evd, timeout, threshold)?;
        let nap = conclude(step, &wait)?;
        suspend(frame, nap, (CALL, move || conclude(wait.resume()?, &wait)));
        Ok(())
    })
}

unsafe extern "C" fn start_cno_wait(
    frame: *mut mcm_wait,
    cno: DAT_HANDLE,
    timeout: DAT_TIMEOUT,
    evd: *mut DAT_HANDLE,
) -> DAT_RETURN {
    const CALL: &str = "dat_cno_wait";
    // SAFETY: the frame is the shim's, and the rest are the consumer's arguments.
    let (frame, cno, evd) = unsafe { (&mut *frame, Raw::new(cno), Output::new(evd)) };
    call(CALL, || {
        let cno = cno.get()?;
        evd.required(3)?.put(std::ptr::null_mut());
        let wait = CnoWait::begin(cno, timeout);
        let look = move || match wait.resume()? {
            Step::Nap(nap) => Ok(Some(nap)),
            Step::Done(found) => {
                evd.put(Handle::raw_or_null(found));
                Ok(None)
            }
        };
        look().map(|nap| suspend(frame, nap, (CALL, look)))
    })
}
