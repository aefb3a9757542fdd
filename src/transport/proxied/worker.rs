//! The transport's thread.

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::connections::Manager;
use super::shared::Shared;
use crate::transport::seam::{Event, Observer};
use sys::error::Result;
use sys::on_drop::OnDrop;
use sys::sleep::{earliest, sleep};

/// While a consumer polls for completions, the daemon does not wake the worker for them. The worker
/// looks this often whether that is still so.
const NAP: Duration = Duration::from_millis(1);

pub fn start(shared: Arc<Shared>, observer: Observer) -> Result<OnDrop> {
    let run = move |shared: &Shared| run(shared, &observer);
    OnDrop::thread("dapl-proxy", shared, run, |shared| {
        shared.stopping.store(true, SeqCst);
        shared.daemon.wake_up.signal();
    })
}

fn run(shared: &Shared, observer: &Observer) {
    let (mut news, mut of_device) = (VecDeque::new(), Vec::new());
    let (mut ready, mut events) = (Vec::new(), Vec::new());
    while !shared.stopping.load(SeqCst) {
        let patience =
            (shared.terms.device.as_ref()).and_then(|device| device.service(&mut of_device));
        let mut manager = Manager::for_worker(shared);
        let naps = shared.consumer_polls() && !manager.is_expectant();
        if !naps {
            shared.daemon.link.arm();
        }
        shared.collect(&mut news, &mut ready, &mut of_device);
        for event in news.drain(..) {
            // What came before the loss of the daemon still counts.
            if let Err(error) = manager.on_event(&event) {
                shared.daemon.lose(&error);
            }
        }
        (of_device.drain(..)).for_each(|event| manager.on_device_event(event));
        let now = Instant::now();
        let due = manager.finish_turn(now, &mut events);
        drop(manager);

        (ready.drain(..).map(Event::CompletionReady)).for_each(observer);
        events.drain(..).for_each(observer);
        let pause = patience.into_iter().chain(naps.then_some(NAP)).min();
        rest(shared, earliest(due, pause.map(|pause| now + pause)));
    }
}

fn rest(shared: &Shared, until: Option<Instant>) {
    let daemon = &shared.daemon;
    // The descriptor of a lost daemon would be readable for ever.
    let link = daemon.loss().is_none().then(|| daemon.link.descriptor());
    let device = shared
        .terms
        .device
        .as_ref()
        .map(|device| device.descriptor());
    let watched = [None, link, device].map(|it| it.unwrap_or(daemon.wake_up.as_fd()));
    let [woken, rung, _] = sleep(watched, until);
    if woken {
        daemon.wake_up.clear();
    }
    if rung {
        daemon.link.on_readable();
    }
}
