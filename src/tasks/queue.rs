//! A queue with one consumer, bounded by the bytes in it.

use std::{
    collections::VecDeque,
    future::poll_fn,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;

/// What each item is charged beside its payload, so that empty ones count too.
const OVERHEAD: usize = 256;

/// Items on their way to one consumer. Producers never wait: past the budget they are refused.
#[derive(Debug)]
pub struct Queue<T> {
    budget: usize,
    state: Mutex<State<T>>,
}

#[derive(Debug)]
struct State<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
    closed: bool,
    consumer: Option<Waker>,
}

impl<T> Queue<T> {
    /// The budget of a queue of notifications.
    pub const USUAL_BUDGET: usize = 4 << 20;

    /// A queue that refuses offers once it holds `budget` bytes.
    pub fn new(budget: usize) -> Self {
        Self {
            budget,
            state: Mutex::new(State { items: VecDeque::new(), bytes: 0, closed: false, consumer: None }),
        }
    }

    /// Adds an item of `size` bytes, or gives it back if the queue is full or closed.
    pub fn offer(&self, item: T, size: usize) -> Result<(), T> {
        self.add(item, size, self.budget)
    }

    /// Adds an item past the budget, for items that the caller bounds in another way.
    pub fn push(&self, item: T, size: usize) -> Result<(), T> {
        self.add(item, size, usize::MAX)
    }

    fn add(&self, item: T, size: usize, budget: usize) -> Result<(), T> {
        let mut state = self.state.lock();
        if state.closed || state.bytes >= budget {
            return Err(item);
        }
        state.bytes += size + OVERHEAD;
        state.items.push_back((item, size + OVERHEAD));
        state.wake_consumer();
        Ok(())
    }

    /// Whether the queue takes nothing more.
    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// How much the queue holds.
    pub fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    /// Refuses further items. The consumer still gets those in the queue.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.wake_consumer();
    }

    /// The next item, if there is one now.
    pub fn try_pop(&self) -> Option<T> {
        self.state.lock().pop()
    }

    /// The next item, or none once the queue is closed and empty.
    pub async fn pop(&self) -> Option<T> {
        poll_fn(|cx| self.poll_pop(cx)).await
    }

    /// [`pop`](Self::pop), for those who poll.
    pub fn poll_pop(&self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.poll_ready(cx).map(|()| self.try_pop())
    }

    /// Ready when [`pop`](Self::pop) would be, and takes nothing out.
    pub fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = self.state.lock();
        if !state.items.is_empty() || state.closed {
            return Poll::Ready(());
        }
        if !state.consumer.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
            state.consumer = Some(cx.waker().clone());
        }
        Poll::Pending
    }
}

impl<T> State<T> {
    fn wake_consumer(&mut self) {
        if let Some(consumer) = self.consumer.take() {
            consumer.wake();
        }
    }

    fn pop(&mut self) -> Option<T> {
        let (item, size) = self.items.pop_front()?;
        self.bytes -= size;
        Some(item)
    }
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self::new(Self::USUAL_BUDGET)
    }
}
