//! A thread that starts when it is first woken.

use std::sync::Arc;
use std::thread::{JoinHandle, park, park_timeout};
use std::time::Duration;

use parking_lot::Mutex;
use sys::error::Result;
use sys::thread;

pub enum Next {
    /// Or sooner, if it is woken.
    After(Duration),
    WhenWoken,
    Never,
}

type Turn = Arc<dyn Fn() -> Next + Send + Sync>;

enum State {
    Unstarted(Turn),
    Running(JoinHandle<()>),
    Joined,
}

pub struct Worker(Mutex<State>);

impl Worker {
    pub fn new(turn: impl Fn() -> Next + Send + Sync + 'static) -> Self {
        Self(Mutex::new(State::Unstarted(Arc::new(turn))))
    }

    pub fn wake(&self) -> Result<()> {
        let mut state = self.0.lock();
        match &*state {
            State::Unstarted(turn) => {
                let turn = turn.clone();
                *state = State::Running(thread::spawn("dapl-collective", move || run(&turn))?);
            }
            State::Running(running) => running.thread().unpark(),
            State::Joined => {}
        }
        Ok(())
    }

    /// The next turn must say `Never`.
    pub fn join(&self) {
        let state = std::mem::replace(&mut *self.0.lock(), State::Joined);
        if let State::Running(running) = state {
            running.thread().unpark();
            thread::join_if_another(Some(running));
        }
    }
}

fn run(turn: &Turn) {
    loop {
        match turn() {
            Next::After(pause) => park_timeout(pause),
            Next::WhenWoken => park(),
            Next::Never => return,
        }
    }
}
