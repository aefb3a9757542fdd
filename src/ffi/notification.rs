//! The calls on EVDs and CNOs, other than waiting and dequeuing.

use std::sync::Arc;

use super::boundary::{Input, Output, Raw, call, query};
use crate::dat::cno::{Agent, Cno};
use crate::dat::evd::Evd;
use crate::dat::handle::Handle;
use crate::dat::refusal::Refusal;
use dat_abi::*;

pub extern "C" fn evd_create(
    ia: Raw,
    length: DAT_COUNT,
    cno: Raw,
    flags: DAT_EVD_FLAGS,
    out: Output<DAT_HANDLE>,
) -> DAT_RETURN {
    call("dat_evd_create", || {
        out.create(5, || Evd::create(&ia.ia()?, length, cno.optional()?, flags))
    })
}

pub extern "C" fn evd_query(evd: Raw, _: u32, out: Output<DAT_EVD_PARAM>) -> DAT_RETURN {
    query("dat_evd_query", evd, out, Evd::query)
}

pub extern "C" fn evd_modify_cno(evd: Raw, cno: Raw) -> DAT_RETURN {
    call("dat_evd_modify_cno", || {
        evd.get::<Evd>()?.set_cno(cno.optional()?)
    })
}

fn switch(name: &str, evd: Raw, set: fn(&Evd, bool), value: bool) -> DAT_RETURN {
    call(name, || evd.get().map(|evd: Arc<Evd>| set(&evd, value)))
}

pub extern "C" fn evd_enable(evd: Raw) -> DAT_RETURN {
    switch("dat_evd_enable", evd, Evd::set_enabled, true)
}

pub extern "C" fn evd_disable(evd: Raw) -> DAT_RETURN {
    switch("dat_evd_disable", evd, Evd::set_enabled, false)
}

pub extern "C" fn evd_set_unwaitable(evd: Raw) -> DAT_RETURN {
    switch("dat_evd_set_unwaitable", evd, Evd::set_waitable, false)
}

pub extern "C" fn evd_clear_unwaitable(evd: Raw) -> DAT_RETURN {
    switch("dat_evd_clear_unwaitable", evd, Evd::set_waitable, true)
}

pub extern "C" fn evd_resize(evd: Raw, length: DAT_COUNT) -> DAT_RETURN {
    call("dat_evd_resize", || evd.get::<Evd>()?.resize(length))
}

pub unsafe extern "C" fn evd_post_se(evd: Raw, event: Input<DAT_EVENT>) -> DAT_RETURN {
    call("dat_evd_post_se", || {
        let (evd, event) = (evd.get::<Evd>()?, event.required(2)?);
        if event.event_number != DAT_SOFTWARE_EVENT {
            let cause = "the event's number is not DAT_SOFTWARE_EVENT";
            return Err(Refusal::argument(2, cause));
        }
        // SAFETY: the number names the union's member.
        evd.post_software_event(unsafe { event.event_data.software_event_data }.pointer as usize)
    })
}

pub extern "C" fn evd_free(evd: Raw) -> DAT_RETURN {
    call("dat_evd_free", || evd.get::<Evd>()?.free())
}

fn agent(given: DAT_OS_WAIT_PROXY_AGENT) -> Option<Agent> {
    let (function, data) = (given.proxy_agent_func?, given.instance_data as usize);
    // SAFETY: the consumer gave us this function to be called so, from any thread.
    let notify = Box::new(move |evd: Handle| unsafe { function(data as DAT_PVOID, evd.raw()) });
    Some(Agent { notify, given })
}

pub extern "C" fn cno_create(
    ia: Raw,
    given: DAT_OS_WAIT_PROXY_AGENT,
    out: Output<DAT_HANDLE>,
) -> DAT_RETURN {
    call("dat_cno_create", || {
        out.create(3, || Cno::create(&ia.ia()?, agent(given)))
    })
}

pub extern "C" fn cno_modify_agent(cno: Raw, given: DAT_OS_WAIT_PROXY_AGENT) -> DAT_RETURN {
    call("dat_cno_modify_agent", || {
        cno.get::<Cno>().map(|cno| cno.set_agent(agent(given)))
    })
}

pub extern "C" fn cno_query(cno: Raw, _: u32, out: Output<DAT_CNO_PARAM>) -> DAT_RETURN {
    query("dat_cno_query", cno, out, Cno::query)
}

pub extern "C" fn cno_free(cno: Raw) -> DAT_RETURN {
    call("dat_cno_free", || cno.get::<Cno>()?.free())
}
