//! Owned background tasks, and what bounds their work: the queue, the budget for bytes, and threads.

mod budget;
mod lane;
mod queue;
mod threads;

use std::{sync::LazyLock, time::Duration};

pub use budget::{Budget, Charge, OverBudget};
pub use lane::Lane;
use parking_lot::Mutex;
pub use queue::Queue;
pub use threads::{blocking, start_thread};
use tokio::{sync::Notify, task::JoinSet, time::Instant};

/// Tasks that end with their owner: at [`Tasks::end`], or when this is dropped.
#[derive(Debug)]
pub struct Tasks(Mutex<Option<JoinSet<()>>>);

impl Default for Tasks {
    fn default() -> Self {
        Self(Mutex::new(Some(JoinSet::new())))
    }
}

impl Tasks {
    /// Runs `task` in the background, unless the tasks have ended.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let task: std::pin::Pin<Box<dyn Future<Output = ()> + Send>> = Box::pin(task);
        if let Some(set) = &mut *self.0.lock() {
            while set.try_join_next().is_some() {}
            set.spawn_on(task, &runtime);
        }
    }

    /// Stops every task, and accepts no more.
    pub fn abort(&self) {
        let set = self.0.lock().take();
        drop(set);
    }

    /// Stops every task and waits until each is gone.
    pub async fn end(&self) {
        let set = self.0.lock().take();
        if let Some(mut set) = set {
            set.shutdown().await;
        }
    }

    /// Waits for every task to finish by itself, and accepts no more.
    pub async fn join(&self) {
        let set = self.0.lock().take();
        if let Some(mut set) = set {
            while set.join_next().await.is_some() {}
        }
    }
}

/// Waits until `check` gives a value, looking again whenever `changed` wakes its waiters.
pub async fn until<T>(changed: &Notify, mut check: impl FnMut() -> Option<T>) -> T {
    loop {
        // Subscribing first means that a change during the check is not missed.
        let change = changed.notified();
        if let Some(value) = check() {
            return value;
        }
        change.await;
    }
}

/// The next whole multiple of `interval` since one origin for the whole process. What recurs falls on
/// these beats, so that an idle gateway wakes once for all its servers and streams.
pub fn next_beat(interval: Duration) -> Instant {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    let (origin, now) = (*ORIGIN, Instant::now());
    let past = now.duration_since(origin).as_nanos().checked_rem(interval.as_nanos()).unwrap_or_default();
    now + (interval - Duration::from_nanos_u128(past))
}

/// Waits for `future`, or forever if there is none.
pub async fn if_any<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
