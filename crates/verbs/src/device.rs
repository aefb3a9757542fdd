//! An open port, and its background work.

use std::mem::MaybeUninit;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::sync::{Arc, Weak};
use std::time::Duration;

use rdma_sys::ibv_event_type::*;
use rustix::event::{Timespec, epoll};

use super::adapter::Adapter;
use super::choice::Choice;
use super::completion_queue::{CompletionQueue, Monitored};
use super::context::Context;
use super::directory::Directory;
use super::domain::Domain;
use super::handle::{device_is_gone, non_blocking};
use super::libraries::{ibv_ack_async_event, ibv_async_event, ibv_get_async_event};
use super::protection_domain::ProtectionDomain;
use fabric::settings::Settings;
use fabric::{Advertisement, DeviceInfo, Event, Token};
use sys::error::Result;

pub struct Device {
    context: Arc<Context>,
    directory: Arc<Directory>,
    monitored: Monitored,
    async_events: RawFd,
}

pub fn open(
    adapter: Adapter,
    choice: Choice,
    settings: &Settings,
) -> Result<Arc<dyn fabric::Device>> {
    log::debug!("opening {choice:?}");
    let context = Arc::new(Context::new(adapter, choice, settings)?);
    // SAFETY: the context is open, and so is its descriptor.
    let async_events = unsafe { (*context.adapter.raw()).async_fd };
    // SAFETY: as above.
    context.monitor(unsafe { non_blocking(async_events) }?)?;
    let directory = Arc::new(Directory::new(context.clone()));
    Ok(Arc::new(Device {
        context,
        directory,
        monitored: Monitored::default(),
        async_events,
    }))
}

impl fabric::Device for Device {
    fn info(&self) -> &DeviceInfo {
        &self.context.info
    }

    fn create_domain(&self) -> Result<Arc<dyn fabric::ProtectionDomain>> {
        self.create_domain_with(&self.context.settings)
    }

    fn create_domain_with(&self, settings: &Settings) -> Result<Arc<dyn fabric::ProtectionDomain>> {
        let domain = Domain::new(&self.context, settings)?;
        Ok(Arc::new(ProtectionDomain(Arc::new(domain))))
    }

    fn create_completion_queue(
        &self,
        depth: u32,
        token: Token,
    ) -> Result<Arc<dyn fabric::CompletionQueue>> {
        let monitored = self.monitored.clone();
        Ok(CompletionQueue::new(
            &self.context,
            monitored,
            depth,
            token,
        )?)
    }

    fn advertise(&self, qualifier: u16) -> Option<Advertisement> {
        let advertised = self.directory.advertise(qualifier);
        advertised
            .inspect_err(|error| log::debug!("qualifier {qualifier} is not advertised: {error}"))
            .ok()
    }

    fn resolve(&self, address: Ipv4Addr, qualifier: u16, token: Token) -> Result<()> {
        self.directory.resolve(address, qualifier, token)
    }

    fn is_queue_pair_of(&self, process: u32, route: &fabric::Route, number: u32) -> Result<bool> {
        super::ownership::is_queue_pair_of(&self.context, process, route, number)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.context.epoll.as_fd()
    }

    fn service(&self, events: &mut Vec<Event>) -> Option<Duration> {
        let mut ready = [MaybeUninit::uninit(); 32];
        let ready = epoll::wait(&self.context.epoll, &mut ready, Some(&Timespec::default()));
        for source in ready.map(|(ready, _)| &*ready).unwrap_or_default() {
            let descriptor = { source.data }.u64() as RawFd;
            let queue = self
                .monitored
                .lock()
                .get(&descriptor)
                .and_then(Weak::upgrade);
            match queue {
                Some(queue) => events.extend(queue.service()),
                None if descriptor == self.async_events => self.take_async_events(events),
                None => self.directory.take_events(events),
            }
        }
        self.directory.retry(events)
    }
}

impl Device {
    fn take_async_events(&self, events: &mut Vec<Event>) {
        let mut event = MaybeUninit::uninit();
        // SAFETY: the context is open, and the event is writable.
        while unsafe { ibv_get_async_event(self.context.adapter.raw(), event.as_mut_ptr()) } == 0 {
            // SAFETY: the event was just filled, and is acknowledged once.
            unsafe {
                events.extend(self.translate(event.as_ptr()));
                ibv_ack_async_event(event.as_mut_ptr());
            }
        }
        // A removed device first says so, and then fails its reads. One report is enough.
        let failed = events.iter().any(|it| matches!(it, Event::DeviceFailed));
        if device_is_gone() || failed {
            // SAFETY: the descriptor is open as long as the context.
            self.context
                .stop_monitoring(unsafe { BorrowedFd::borrow_raw(self.async_events) });
            events.extend((!failed).then_some(Event::DeviceFailed));
        }
    }

    fn has_lost_its_port(&self) -> bool {
        let DeviceInfo { name, port, .. } = &self.context.info;
        (self.context.follow_change())
            .inspect_err(|error| log::warn!("{name} port {port} must be opened anew: {error}"))
            .is_err()
    }

    /// # Safety
    /// The event must not be acknowledged yet: until then, destroying its object blocks.
    unsafe fn translate(&self, event: *const ibv_async_event) -> Option<Event> {
        // SAFETY: the caller's promise. The type is read as a number, since a newer kernel may send
        // one that the binding's enum lacks. It tells which member of the union is valid, and
        // the context of each of our queues and queue pairs points to its token.
        unsafe {
            let number = (&raw const (*event).event_type).cast::<u32>().read();
            let is = |types: &[rdma_sys::ibv_event_type]| {
                types.iter().any(|&known| known as u32 == number)
            };
            let element = &(*event).element;
            let on_our_port =
                |event| (element.port_num == i32::from(self.context.info.port)).then_some(event);
            log::debug!("{}: verbs event {number}", self.context.info.name);
            if is(&[IBV_EVENT_CQ_ERR]) {
                Some(Event::CompletionOverflow(*(*element.cq).cq_context.cast()))
            } else if is(&[
                IBV_EVENT_QP_FATAL,
                IBV_EVENT_QP_REQ_ERR,
                IBV_EVENT_QP_ACCESS_ERR,
            ]) {
                Some(Event::QueuePairFailed(*(*element.qp).qp_context.cast()))
            } else if is(&[IBV_EVENT_DEVICE_FATAL]) {
                Some(Event::DeviceFailed)
            } else if is(&[IBV_EVENT_PORT_ERR]) {
                on_our_port(Event::PortDown)
            } else if is(&[IBV_EVENT_PORT_ACTIVE]) {
                on_our_port(Event::PortUp)
            } else if is(&[
                IBV_EVENT_LID_CHANGE,
                IBV_EVENT_GID_CHANGE,
                IBV_EVENT_PKEY_CHANGE,
                IBV_EVENT_SM_CHANGE,
            ]) {
                // Most concern others: a new partition, or on RoCE any address of the interface.
                on_our_port(Event::PortChanged).filter(|_| self.has_lost_its_port())
            } else if is(&[IBV_EVENT_QP_LAST_WQE_REACHED]) {
                self.context.last_receives.note_event((*element.qp).qp_num);
                None
            } else {
                None
            }
        }
    }
}
