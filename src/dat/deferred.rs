//! Work that must wait until this thread holds no lock, such as a consumer's CNO agent.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::evd::Evd;
use super::handle::Handle;

type Work = VecDeque<Box<dyn FnOnce()>>;

thread_local! {
    // With no destructor, so that it also serves calls made while the thread or process ends.
    static DUE: RefCell<ManuallyDrop<Work>> =
        const { RefCell::new(ManuallyDrop::new(VecDeque::new())) };
    /// `Some` inside `sharing_wake_ups`.
    static UNWOKEN: RefCell<ManuallyDrop<Option<Vec<Arc<Evd>>>>> =
        const { RefCell::new(ManuallyDrop::new(None)) };
}

pub(super) fn defer(work: impl FnOnce() + 'static) {
    DUE.with_borrow_mut(|due| due.push_back(Box::new(work)));
}

/// Runs at the end of every call and of every transport event.
pub fn run() {
    while DUE.with_borrow(|due| !due.is_empty()) {
        // An agent may wait for a thread that sleeps.
        wake_held();
        for work in DUE.with_borrow_mut(|due| std::mem::take(&mut **due)) {
            work();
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

/// False if the caller must wake the EVD's waiter itself.
pub(super) fn hold_wake_up(evd: Handle) -> bool {
    UNWOKEN.with_borrow_mut(|held| {
        held.as_mut()
            .and_then(|held| evd.get().map(|evd| held.push(evd)))
            .is_some()
    })
}

pub(super) fn wake_held() {
    let held = UNWOKEN.with_borrow_mut(|held| held.as_mut().map(std::mem::take));
    held.into_iter().flatten().for_each(|evd| evd.wake());
}
