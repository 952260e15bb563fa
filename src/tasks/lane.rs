//! Blocking work that must be done in order.

use std::{
    collections::VecDeque,
    io, iter,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::threads::{blocking, panicked};

/// Does one job at a time. A burst of jobs shares a thread, since starting one takes longer than most jobs do.
#[derive(Default)]
pub struct Lane {
    /// Never more than there have been callers waiting at once.
    jobs: Arc<Mutex<VecDeque<Job>>>,
    /// Held by the caller who started the thread. If a job hangs, the rest go on once that caller gives up.
    turn: tokio::sync::Mutex<()>,
}

struct Job {
    caller: Weak<()>,
    work: Box<dyn FnOnce() + Send>,
}

impl Lane {
    /// Runs `work` off the serving thread, after all earlier jobs. If the future is dropped, it may not be begun.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        let (caller, (done, outcome)) = (Arc::new(()), oneshot::channel());
        self.add(Job { caller: Arc::downgrade(&caller), work: Box::new(move || drop(done.send(work()))) });
        let (_turn, jobs) = (self.turn.lock().await, self.jobs.clone());
        if outcome.is_empty() {
            blocking(move || iter::from_fn(|| jobs.lock().pop_front()).for_each(|job| (job.work)())).await?;
        }
        outcome.await.map_err(panicked)
    }

    fn add(&self, job: Job) {
        let mut jobs = self.jobs.lock();
        jobs.retain(|job| job.caller.strong_count() > 0);
        jobs.push_back(job);
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread};

    use futures_util::{FutureExt, future::try_join_all};

    use super::*;

    #[tokio::test]
    async fn jobs_behind_a_slow_one_keep_their_order_and_share_its_thread_unless_given_up() {
        let (lane, (release, held), (note, notes)) = (Lane::default(), mpsc::channel(), mpsc::channel());
        let job = |number: u32| {
            let note = note.clone();
            Box::pin(lane.run(move || note.send(number).map(|()| thread::current().id()).unwrap()))
        };
        let mut slow = Box::pin(lane.run(move || held.recv().map(|()| thread::current().id()).unwrap()));
        assert!((&mut slow).now_or_never().is_none() && job(0).now_or_never().is_none());
        let mut waiting = [1, 2, 3].map(job);
        assert!(waiting.iter_mut().all(|job| job.now_or_never().is_none()));

        release.send(()).unwrap();
        let thread = slow.await.unwrap();
        assert_eq!(try_join_all(waiting).await.unwrap(), [thread; 3]);
        assert_eq!(Vec::from_iter(notes.try_iter()), [1, 2, 3]);
    }

    #[tokio::test]
    async fn a_job_that_hangs_holds_up_no_other_once_it_is_given_up() {
        let (lane, (_never, held), (begin, begun)) =
            (Lane::default(), mpsc::channel::<()>(), oneshot::channel());
        let hanging = lane.run(move || begin.send(()).map(|()| held.recv()));
        tokio::select! {
            ended = hanging => panic!("{ended:?}"),
            _ = begun => {}
        }
        assert_eq!(lane.run(|| 1).await.unwrap(), 1);
    }
}
