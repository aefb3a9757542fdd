//! The transport behind one IA name, and the way from its events to their objects.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Mutex, ReentrantMutex, RwLock};

use super::attributes::Profile;
use super::cr::Request;
use super::deferred;
use super::ep::{Drainer, Ep};
use super::evd::Evd;
use super::handle::Handle;
use super::ia::Ia;
use super::process::{Line, Process};
use super::refusal::{Outcome, Refusal};
use super::slab::Slab;
use super::sp::{ServicePoint, first_draw};
use crate::transport::{self, Event, Transport};
use dat_abi::*;
use fabric::settings::Settings;
use fabric::{AddressHandle, CompletionQueue, Limits, Token};

/// Bounded, because an event may be inside a consumer's agent that waits for the closing thread.
const LONGEST_EVENT: Duration = Duration::from_secs(1);

pub struct Adapter {
    pub drainer: Drainer,
    pub transport: Arc<dyn Transport>,
    /// An empty queue for the dequeues of EVDs that have none. Intel MPI polls only its connection
    /// EVD while it waits for a write.
    pub serving_queue: Option<Arc<dyn CompletionQueue>>,
    pub router: Arc<Router>,
    pub profile: Profile,
    /// The listening service points, by the 16 bits of their qualifier that travel.
    pub listeners: Mutex<HashMap<u16, Token>>,
    pub qualifiers_drawn: AtomicU16,
    pub address_handles: RwLock<Slab<Arc<AddressHandle>>>,
}

impl Adapter {
    pub fn open(process: &Process, line: &Line) -> Outcome<Self> {
        sys::standard_streams::reserve();
        sys::biased::enable();
        let router = Arc::new(Router::default());
        let observer = router.clone();
        let observer = Box::new(move |event| observer.dispatch(event));
        let transport = transport::select::open(&line.instance()?, &Settings::from_env(), observer)
            .map_err(|error| error.during(format_args!("{:?}", line.name)))
            .map_err(Refusal::lacking(DAT_RESOURCE_DEVICE))?;
        Ok(Self::new(process, line, transport, router))
    }

    pub fn new(
        process: &Process,
        line: &Line,
        transport: Arc<dyn Transport>,
        router: Arc<Router>,
    ) -> Self {
        *router.transport.lock() = Some(Arc::downgrade(&transport));
        let qualifiers_drawn = AtomicU16::new(first_draw(transport.description()));
        Self {
            drainer: Drainer::new(router.clone(), Settings::from_env().disconnect_time),
            profile: Profile::new(process, line, transport.description().clone()),
            serving_queue: (transport.polls_serve_peers())
                .then(|| {
                    transport
                        .create_completion_queue(1, router.new_token())
                        .ok()
                })
                .flatten(),
            transport,
            router,
            listeners: Mutex::default(),
            qualifiers_drawn,
            address_handles: RwLock::default(),
        }
    }

    pub fn limits(&self) -> &Limits {
        &self.profile.description.device.limits
    }
}

impl Drop for Adapter {
    /// Sees to it that this thread is the one to close the transport, so that its thread and
    /// descriptors are gone when the last close returns.
    fn drop(&mut self) {
        self.router.transport.lock().take();
        self.router.outwait_event();
        log::logger().flush();
    }
}

#[derive(Default)]
pub struct Router {
    tokens_issued: AtomicU64,
    routes: Mutex<HashMap<Token, Weak<dyn Any + Send + Sync>>>,
    pub ias: Mutex<HashMap<Handle, Weak<Ia>>>,
    transport: Mutex<Option<Weak<dyn Transport>>>,
    dispatching: ReentrantMutex<()>,
    /// Held while the drainer has objects in hand.
    pub draining: ReentrantMutex<()>,
    failed: AtomicBool,
}

impl Router {
    pub fn new_token(&self) -> Token {
        Token(self.tokens_issued.fetch_add(1, Relaxed) + 1)
    }

    pub fn add<T: Any + Send + Sync>(&self, token: Token, object: &Arc<T>) {
        let object: Weak<T> = Arc::downgrade(object);
        self.routes.lock().insert(token, object);
    }

    pub fn remove(&self, token: Token) {
        self.routes.lock().remove(&token);
    }

    pub fn find<T: Any + Send + Sync>(&self, token: Token) -> Option<Arc<T>> {
        let object = self.routes.lock().get(&token)?.upgrade()?;
        object.downcast().ok()
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }

    /// Returns when the event under way, if any, has let go of its objects.
    pub fn outwait_event(&self) {
        drop(self.dispatching.try_lock_for(LONGEST_EVENT));
        drop(self.draining.try_lock_for(LONGEST_EVENT));
    }

    fn dispatch(&self, event: Event) {
        let _dispatching = self.dispatching.lock();
        self.deliver(event);
        deferred::run();
    }

    /// `None` if the event's object is gone.
    fn deliver(&self, event: Event) -> Option<()> {
        match event {
            Event::Request {
                listener,
                request,
                datagram,
                peer,
                private_data,
            } => {
                let request = Request {
                    id: request,
                    datagram,
                    peer,
                    private_data,
                };
                let point = self.find::<ServicePoint>(listener);
                if point.is_none_or(|point| point.receive(&request).is_err()) {
                    let transport = self.transport.lock().as_ref()?.upgrade()?;
                    transport.reject(request.id, None);
                }
            }
            Event::Established {
                endpoint,
                peer,
                private_data,
            } => {
                (self.find::<Ep>(endpoint)?).established(endpoint, &peer, &private_data);
            }
            Event::Closed {
                endpoint,
                reason,
                private_data,
            } => {
                (self.find::<Ep>(endpoint)?).closed(endpoint, reason, &private_data);
            }
            Event::Exchanged {
                endpoint,
                exchange,
                passive,
                outcome,
                private_data,
            } => {
                let ep = self.find::<Ep>(endpoint)?;
                ep.exchanged(endpoint, exchange, passive, outcome, &private_data);
            }
            Event::CompletionReady(queue) => self.find::<Evd>(queue)?.attend(),
            Event::CompletionOverflow(queue) => self.find::<Evd>(queue)?.report_overflow(),
            Event::Completed { queue, completions } => {
                self.find::<Evd>(queue)?.complete(&completions);
            }
            Event::Several(events) => deferred::sharing_wake_ups(|| {
                for event in events {
                    self.dispatch(event);
                }
            }),
            Event::PortDown => self.alarm(DAT_IA_OTHER_ERROR),
            Event::Failed => {
                self.failed.store(true, Relaxed);
                self.alarm(DAT_IA_CATASTROPHIC_ERROR);
            }
        }
        Some(())
    }

    fn alarm(&self, reason: DAT_IA_ASYNC_ERROR_REASON) {
        let ias: Vec<_> = self.ias.lock().values().filter_map(Weak::upgrade).collect();
        for ia in ias {
            ia.raise(DAT_ASYNC_ERROR_IA_CATASTROPHIC, ia.public_handle(), reason);
        }
    }
}
