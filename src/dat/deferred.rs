//! Work that must wait until this thread holds no lock, such as a consumer's CNO agent.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use fabric::Token;

use super::routes::Routes;

/// What an EVD or an SRQ has found out about an endpoint, for its caller to act on.
#[derive(Clone, Copy)]
pub enum Report {
    /// Its status is among the failures of the routes.
    Failed,
    /// The marker of a graceful disconnect has completed.
    Drained,
    AboveHardWatermark,
}

enum Work {
    Call(Box<dyn FnOnce()>),
    Report(Arc<Routes>, Token, Report),
}

type WakeUps = Vec<Box<dyn FnOnce()>>;

thread_local! {
    // With no destructor, so that it also serves calls made while the thread or process ends.
    static DUE: RefCell<ManuallyDrop<VecDeque<Work>>> =
        const { RefCell::new(ManuallyDrop::new(VecDeque::new())) };
    /// `Some` inside `sharing_wake_ups`.
    static UNWOKEN: RefCell<ManuallyDrop<Option<WakeUps>>> =
        const { RefCell::new(ManuallyDrop::new(None)) };
}

pub fn defer(work: impl FnOnce() + 'static) {
    DUE.with_borrow_mut(|due| due.push_back(Work::Call(Box::new(work))));
}

#[cold]
pub fn report(routes: &Arc<Routes>, endpoint: Token, report: Report) {
    DUE.with_borrow_mut(|due| due.push_back(Work::Report(routes.clone(), endpoint, report)));
}

pub fn is_due() -> bool {
    DUE.with_borrow(|due| !due.is_empty())
}

pub fn run(act_on: impl Fn(&Routes, Token, Report)) {
    while is_due() {
        // An agent may wait for a thread that sleeps.
        wake_held();
        for work in DUE.with_borrow_mut(|due| std::mem::take(&mut **due)) {
            match work {
                Work::Call(call) => call(),
                Work::Report(routes, endpoint, report) => act_on(&routes, endpoint, report),
            }
        }
    }
}

/// Wakes waiters when `burst` is over. One that shares this core would otherwise take it from us at
/// every event.
pub(super) fn sharing_wake_ups(burst: impl FnOnce()) {
    UNWOKEN.with_borrow_mut(|held| **held = Some(Vec::new()));
    burst();
    wake_held();
    UNWOKEN.with_borrow_mut(|held| **held = None);
}

/// False if the caller must do it now.
pub fn hold_wake_up<W: FnOnce() + 'static>(wake_up: impl FnOnce() -> Option<W>) -> bool {
    let hold = |held: &mut WakeUps| wake_up().map(|wake| held.push(Box::new(wake)));
    UNWOKEN.with_borrow_mut(|held| held.as_mut().and_then(hold).is_some())
}

pub fn wake_held() {
    let held = UNWOKEN.with_borrow_mut(|held| held.as_mut().map(std::mem::take));
    held.into_iter().flatten().for_each(|wake| wake());
}
