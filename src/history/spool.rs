//! A queue that the serving thread fills, and a thread that lives while there is something in it to write.

use std::{
    io,
    ops::{Deref, DerefMut},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::tasks;

/// How long a flush waits for the disk.
const PATIENCE: Duration = Duration::from_secs(5);

/// Where a queue's records go. Only the writing thread uses it.
pub(super) trait Sink: Send + 'static {
    type Queue: Default + Send;
    const THREAD_NAME: &str;

    fn has_work(queue: &Self::Queue) -> bool;

    /// Writes one batch, with the queue unlocked meanwhile. Gives the pause before the next, or none to give up.
    fn write_next(&mut self, queue: &mut Locked<'_, Self::Queue>) -> Option<Duration>;
}

pub(super) struct Spool<S: Sink> {
    queue: Mutex<Spooled<S::Queue>>,
    /// Tells the thread to hurry, and those who wait that it has ended.
    changed: Condvar,
    pub sink: Mutex<S>,
}

pub(super) type Locked<'a, Q> = MutexGuard<'a, Spooled<Q>>;

/// A queue, with the state of its thread.
#[derive(Default)]
pub(super) struct Spooled<Q> {
    queue: Q,
    has_thread: bool,
    pub is_flushing: bool,
}

impl<S: Sink> Spool<S> {
    pub fn new(sink: S) -> Arc<Self> {
        Arc::new(Self { queue: Mutex::default(), changed: Condvar::new(), sink: Mutex::new(sink) })
    }

    pub fn lock(&self) -> Locked<'_, S::Queue> {
        self.queue.lock()
    }

    /// Starts the thread, unless it runs. If it cannot start, the records wait for the next try.
    pub fn wake(self: &Arc<Self>, queue: &mut Locked<'_, S::Queue>) -> io::Result<()> {
        if !queue.has_thread {
            let (spool, named) = (self.clone(), thread::Builder::new().name(S::THREAD_NAME.into()));
            tasks::start_thread(named, move || spool.write_all())?;
            queue.has_thread = true;
        }
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        let queue = self.lock();
        !queue.has_thread && !S::has_work(&queue)
    }

    /// Has the thread write without pauses, and waits until it has written all or given up.
    pub async fn flush(self: &Arc<Self>) -> io::Result<()> {
        let spool = self.clone();
        let wait = move || {
            let mut queue = spool.lock();
            spool.wake(&mut queue)?;
            queue.is_flushing = true;
            spool.changed.notify_all();
            spool.changed.wait_while_for(&mut queue, |queue| queue.has_thread, PATIENCE);
            queue.is_flushing = false;
            if queue.has_thread { Err(io::Error::other("the disk is too slow")) } else { Ok(()) }
        };
        if self.is_done() { Ok(()) } else { tasks::blocking(wait).await? }
    }

    fn write_all(&self) {
        let (mut sink, mut queue) = (self.sink.lock(), self.lock());
        while S::has_work(&queue)
            && let Some(pause) = sink.write_next(&mut queue)
        {
            self.changed.wait_while_for(&mut queue, |queue| !queue.is_flushing, pause);
        }
        queue.has_thread = false;
        self.changed.notify_all();
    }
}

impl<Q> Deref for Spooled<Q> {
    type Target = Q;

    fn deref(&self) -> &Q {
        &self.queue
    }
}

impl<Q> DerefMut for Spooled<Q> {
    fn deref_mut(&mut self) -> &mut Q {
        &mut self.queue
    }
}
