//! How other threads hand work to a node's data thread, which owns all of the node's state.

use std::sync::{Arc, mpsc};

use sys::error::Result;
use sys::event_fd::EventFd;

type Task<T> = Box<dyn FnOnce(&mut T) + Send>;

pub struct TaskQueue<T> {
    pub tasks: mpsc::Receiver<Task<T>>,
    /// Signalled after each task. Clear it before taking them.
    pub wake_up: Arc<EventFd>,
}

/// Has tasks run on a `T` of the data thread. A task is dropped if that has gone.
pub struct TaskSender<T>(Arc<dyn Fn(Task<T>) + Send + Sync>);

impl<T> Clone for TaskSender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: 'static> TaskSender<T> {
    pub fn new() -> Result<(Self, TaskQueue<T>)> {
        let ((sender, tasks), wake_up) = (mpsc::channel(), Arc::new(EventFd::new()?));
        let queue = TaskQueue {
            tasks,
            wake_up: wake_up.clone(),
        };
        let send = move |task| {
            if sender.send(task).is_ok() {
                wake_up.signal();
            }
        };
        Ok((Self(Arc::new(send)), queue))
    }

    pub fn send(&self, task: impl FnOnce(&mut T) + Send + 'static) {
        (self.0)(Box::new(task));
    }

    /// A sender for the part of the `T` that `find` gives.
    pub fn for_part<Part: 'static>(
        &self,
        find: impl Fn(&mut T) -> Option<&mut Part> + Copy + Send + Sync + 'static,
    ) -> TaskSender<Part> {
        let sender = self.clone();
        TaskSender(Arc::new(move |task: Task<Part>| {
            sender.send(move |whole| {
                if let Some(part) = find(whole) {
                    task(part);
                }
            });
        }))
    }
}
