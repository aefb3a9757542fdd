//! Work that must wait until this thread holds no lock, such as a consumer's CNO agent.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;

type Work = VecDeque<Box<dyn FnOnce()>>;

thread_local! {
    // With no destructor, so that it also serves calls made while the thread or process ends.
    static DUE: RefCell<ManuallyDrop<Work>> =
        const { RefCell::new(ManuallyDrop::new(VecDeque::new())) };
}

pub(super) fn defer(work: impl FnOnce() + 'static) {
    DUE.with_borrow_mut(|due| due.push_back(Box::new(work)));
}

/// Runs at the end of every call and of every transport event.
pub fn run() {
    while DUE.with_borrow(|due| !due.is_empty()) {
        for work in DUE.with_borrow_mut(|due| std::mem::take(&mut **due)) {
            work();
        }
    }
}
