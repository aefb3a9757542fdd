//! A queue pair.

use std::sync::Arc;

use fabric::{
    Binding, Key, Operation, Path, PostError, QueuePairConfig, Request, Segment, SendFlags,
    Service, Status, own,
};
use sys::error::Result;

use super::limits::{LIMITS, within};
use super::region::{Region, Window};
use crate::engine::lock::Shared;
use crate::local::grant::DomainId;
use crate::request::{Action, Work};

type Posted<T = ()> = std::result::Result<T, PostError>;

pub struct QueuePair {
    pub(crate) shared: Arc<Shared>,
    pub(crate) number: u32,
    pub(crate) domain: DomainId,
    /// Keeps the queues alive.
    pub(crate) config: QueuePairConfig,
}

impl QueuePair {
    /// Its message has `before` and `after` more bytes.
    #[inline(always)]
    fn post(&self, request: &Request<'_>, before: u32, after: u32) -> Posted {
        let work = |action| Work {
            before,
            after,
            ..Work::new(request.id, action, request.length, request.flags)
        };
        let action = match request.operation {
            Operation::Send => Action::Send,
            Operation::Write(to) => Action::Write(to, None),
            Operation::WriteWithImmediate(to, value) => Action::Write(to, Some(value)),
            Operation::Read(from) => Action::Read(from),
            Operation::Atomic(at, atomic) => Action::Atomic(at, atomic),
            Operation::Datagram { to, queue_pair } => {
                let (work, to) = (work(Action::Send), (to, queue_pair));
                return (self.shared.lock()).post_datagram(self.number, work, request.segments, to);
            }
        };
        self.post_work(work(action), request.segments)
    }

    #[inline(always)]
    fn post_work(&self, mut work: Work, segments: &[Segment]) -> Posted {
        let mut engine = self.shared.lock();
        if let Some(tried) = engine.post(self.number, &mut work, segments) {
            sys::hint::rarely();
            // Passing a copy lets `work` stay in registers until here.
            return Shared::finish_post(engine, self.number, Work { ..work }, segments, tried);
        }
        engine.unlock();
        Ok(())
    }
}

impl fabric::QueuePair for QueuePair {
    fn number(&self) -> u32 {
        match self.config.service {
            Service::Management { .. } => self.shared.port.identity.route.management_queue_pair,
            _ => self.number,
        }
    }

    fn deepen(&self, send_depth: u32, receive_depth: u32) -> Result<()> {
        within("a depth", send_depth.max(receive_depth), LIMITS.queue_depth)?;
        (self.shared.lock()).deepen(self.number, send_depth, receive_depth)
    }

    fn connect(&self, path: &Path) -> Result<()> {
        self.shared.lock().connect(self.number, path)
    }

    fn flush(&self) {
        self.shared.lock().close(self.number);
    }

    #[inline(always)]
    fn post_send(&self, request: &Request<'_>) -> Posted {
        self.post(request, 0, 0)
    }

    fn peer(&self) -> fabric::PeerReport {
        self.shared.lock().describe_peer(self.number)
    }

    fn takes_parts(&self) -> bool {
        true
    }

    fn post_part(&self, request: &Request<'_>, before: u32, after: u32) -> Posted {
        if u64::from(before) + u64::from(request.length) + u64::from(after)
            > LIMITS.message_bytes.into()
        {
            return Err(PostError::TooLong);
        }
        self.post(request, before, after)
    }

    #[inline(always)]
    fn post_receive(&self, id: u64, segments: &[Segment]) -> Posted {
        let mut engine = self.shared.lock();
        engine.post_receive(self.number, id, segments)?;
        engine.unlock();
        Ok(())
    }

    fn bind(
        &self,
        id: u64,
        flags: SendFlags,
        window: &dyn fabric::Window,
        binding: Option<Binding<'_>>,
    ) -> Posted<Key> {
        let window: &Window = own(window).or(Err(PostError::Unsupported))?;
        self.shared.lock().check_connected(self.number)?;
        let fresh = binding
            .as_ref()
            .and_then(|it| own::<Region>(it.region).ok()?.bind(self.domain, it));
        let (key, mut status) = (
            fresh
                .as_ref()
                .map_or(Key(0), |fresh| self.shared.remote_key(fresh.key)),
            Status::BindFailed,
        );
        if window.domain == self.domain && fresh.is_some() == binding.is_some() {
            (*window.bound.lock(), status) = (fresh, Status::Success);
        }
        (self.post_work(Work::new(id, Action::Complete(status), 0, flags), &[])).map(|()| key)
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        self.shared.remove_queue_pair(self.number);
    }
}
