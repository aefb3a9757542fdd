//! Finds the object that a transport's event names.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use fabric::{Status, Token};
use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, ReentrantMutex};

use super::handle::Handle;
use crate::transport::Transport;

/// Bounded, because an event may be inside a consumer's agent that waits for the closing thread.
const LONGEST_EVENT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Routes {
    tokens_issued: AtomicU64,
    objects: Mutex<HashMap<Token, Weak<dyn Any + Send + Sync>>>,
    pub ias: Mutex<HashMap<Handle, Weak<dyn Any + Send + Sync>>>,
    pub transport: Mutex<Option<Weak<dyn Transport>>>,
    pub dispatching: ReentrantMutex<()>,
    /// Held while a graceful disconnect has objects in hand.
    pub draining: ReentrantMutex<()>,
    pub has_failed: AtomicBool,
    /// The endpoints with a failed transfer that some thread has taken, and is yet to act on.
    pub failures: super::sync::Mutex<HashMap<Token, Status>>,
    /// The endpoints that are being closed, and wait for their marker.
    pub last_markers: Mutex<HashSet<Token>>,
}

impl Routes {
    pub fn new_token(&self) -> Token {
        Token(self.tokens_issued.fetch_add(1, Relaxed) + 1)
    }

    pub fn add<T: Any + Send + Sync>(&self, token: Token, object: &Arc<T>) {
        let object: Weak<T> = Arc::downgrade(object);
        self.objects.lock().insert(token, object);
    }

    pub fn remove(&self, token: Token) {
        self.objects.lock().remove(&token);
    }

    pub fn find<T: Any + Send + Sync>(&self, token: Token) -> Option<Arc<T>> {
        let object = self.objects.lock().get(&token)?.upgrade()?;
        object.downcast().ok()
    }

    /// Returns when the event under way, if any, has let go of its objects.
    pub fn outwait_event(&self) {
        drop(self.dispatching.try_lock_for(LONGEST_EVENT));
        drop(self.draining.try_lock_for(LONGEST_EVENT));
    }
}
