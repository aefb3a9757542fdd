//! What is undone by a drop, such as a listener, a registration or a thread.

use std::sync::Arc;

use crate::error::Result;
use crate::thread;

pub struct OnDrop(Option<Box<dyn FnOnce() + Send + Sync>>);

impl OnDrop {
    pub fn new(undo: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(undo)))
    }

    /// Starts a thread that does `run`. The drop calls `stop`, and waits for the thread's end.
    pub fn thread<T: Send + Sync + 'static>(
        name: &str,
        shared: Arc<T>,
        run: impl FnOnce(&T) + Send + 'static,
        stop: fn(&T),
    ) -> Result<Self> {
        let its_own = shared.clone();
        let thread = thread::spawn(name, move || run(&its_own))?;
        Ok(Self::new(move || {
            stop(&shared);
            thread::join_if_another(Some(thread));
        }))
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        if let Some(undo) = self.0.take() {
            undo();
        }
    }
}
