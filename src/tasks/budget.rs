//! The one budget for the bytes of large messages that the gateway holds.
//!
//! Whoever reads a message takes a [`Charge`] and has it cover the message as it grows. With no room the
//! reader waits, which holds the sender back, and after [`PATIENCE`] the message is refused.
//!
//! Half-read messages could fill the budget and wait for each other, as could requests and their own
//! results. So one message from clients and one from servers may go past the limit at any time.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::until;

/// Messages up to this size are not counted and never wait. The limits on connections and calls bound them.
const SMALL: usize = 64 * 1024;
const LARGE: usize = 1 << 20;
/// How long a message waits for room. For as long again after a refusal none waits, so that the messages
/// queued in one server's output do not each hold it up in turn.
const PATIENCE: Duration = Duration::from_secs(5);

/// The budget that `limits.bytesInFlight` sets. Clones share it.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    state: Mutex<State>,
    freed: Notify,
}

#[derive(Clone, Copy, Debug, Default)]
struct State {
    limit: usize,
    patience: Duration,
    used: usize,
    client_is_overdrawn: bool,
    server_is_overdrawn: bool,
    refusing_until: Option<Instant>,
}

/// Who sent a message.
#[derive(Clone, Copy, Debug)]
enum Side {
    Client,
    Server,
}

/// There was no room for a message in time.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the gateway holds as many bytes of other messages as limits.bytesInFlight allows ({limit})")]
pub struct OverBudget {
    /// The setting's value.
    pub limit: usize,
}

impl Budget {
    /// A budget of `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Shared {
            state: Mutex::new(State { limit, patience: PATIENCE, ..State::default() }),
            freed: Notify::new(),
        }))
    }

    /// Applies a reloaded setting.
    pub fn set_limit(&self, limit: usize) {
        self.0.state.lock().limit = limit;
        self.0.freed.notify_waiters();
    }

    /// Lets messages wait longer for room, where the wait holds up nobody else.
    pub fn set_patience(&self, patience: Duration) {
        self.0.state.lock().patience = patience;
    }

    /// Whether more is held than the limit allows, so that large messages have to wait.
    pub fn is_exceeded(&self) -> bool {
        let state = self.0.state.lock();
        state.used > state.limit
    }

    /// An empty charge for messages that are read from a client.
    pub fn for_client(&self) -> Charge {
        Charge { held: Held::nothing(self, Side::Client), waiting: None }
    }

    /// An empty charge for messages that are read from a server.
    pub fn for_server(&self) -> Charge {
        Charge { held: Held::nothing(self, Side::Server), waiting: None }
    }

    fn try_take(&self, side: Side, bytes: usize, may_overdraw: bool) -> Option<Held> {
        let mut state = self.0.state.lock();
        let overdraws = !may_overdraw && state.used.saturating_add(bytes) > state.limit;
        if overdraws && std::mem::replace(state.is_overdrawn(side), true) {
            return None;
        }
        state.used += bytes;
        Some(Held { budget: self.clone(), side, bytes, overdraws })
    }

    async fn take(self, side: Side, bytes: usize) -> Result<Held, OverBudget> {
        let (now, State { patience, refusing_until, .. }) = (Instant::now(), *self.0.state.lock());
        if refusing_until.is_none_or(|until| until <= now) {
            let room = until(&self.0.freed, || self.try_take(side, bytes, false));
            match timeout_at(now + patience, room).await {
                Ok(held) => return Ok(held),
                Err(_) => self.0.state.lock().refusing_until = Some(Instant::now() + patience),
            }
        }
        Err(OverBudget { limit: self.0.state.lock().limit })
    }
}

impl Default for Budget {
    /// A budget without a limit.
    fn default() -> Self {
        Self::new(usize::MAX)
    }
}

impl State {
    fn is_overdrawn(&mut self, side: Side) -> &mut bool {
        match side {
            Side::Client => &mut self.client_is_overdrawn,
            Side::Server => &mut self.server_is_overdrawn,
        }
    }
}

/// Bytes taken from the budget, which return to it when this is dropped.
struct Held {
    budget: Budget,
    side: Side,
    bytes: usize,
    /// Whether this is the one message of its side that may go past the limit.
    overdraws: bool,
}

impl Held {
    fn nothing(budget: &Budget, side: Side) -> Self {
        Self { budget: budget.clone(), side, bytes: 0, overdraws: false }
    }

    fn absorb(&mut self, mut more: Self) {
        self.bytes += std::mem::take(&mut more.bytes);
        self.overdraws |= std::mem::take(&mut more.overdraws);
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::nothing(&self.budget, self.side))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let mut state = self.budget.0.state.lock();
            state.used -= self.bytes;
            *state.is_overdrawn(self.side) &= !self.overdraws;
            drop(state);
            self.budget.0.freed.notify_waiters();
        }
    }
}

type Waiting = Pin<Box<dyn Future<Output = Result<Held, OverBudget>> + Send + Sync>>;

/// The share of the budget that the message now being read has. One charge serves a stream of messages.
pub struct Charge {
    held: Held,
    waiting: Option<Waiting>,
}

impl Charge {
    /// Waits until the charge covers a message of `length` bytes. On a refusal it is empty again.
    pub async fn cover(&mut self, length: usize) -> Result<(), OverBudget> {
        poll_fn(|cx| self.poll_cover(length, cx)).await
    }

    /// [`cover`](Self::cover), for those who poll.
    pub fn poll_cover(&mut self, length: usize, cx: &mut Context<'_>) -> Poll<Result<(), OverBudget>> {
        while length > self.held.bytes.max(SMALL) {
            let Held { budget, side, bytes, overdraws } = &self.held;
            let taken = match budget.try_take(*side, length - bytes, *overdraws) {
                Some(held) => Ok(held),
                None => {
                    let wait = || -> Waiting { Box::pin(budget.clone().take(*side, length - bytes)) };
                    ready!(self.waiting.get_or_insert_with(wait).as_mut().poll(cx))
                }
            };
            self.waiting = None;
            let more = taken.inspect_err(|_| self.release())?;
            self.held.absorb(more);
        }
        Poll::Ready(Ok(()))
    }

    /// Moves the charge to `message`, where it lasts until every clone and slice of it is dropped.
    pub fn attach(&mut self, message: Bytes) -> Bytes {
        if self.held.bytes == 0 {
            return message;
        }
        Bytes::from_owner(Charged { message, _held: self.held.take() })
    }

    /// Gives back what was taken for a message that is not kept.
    pub fn release(&mut self) {
        if self.held.bytes > 0 {
            drop(self.held.take());
        }
    }
}

impl std::fmt::Debug for Charge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Charge({})", self.held.bytes)
    }
}

struct Charged {
    message: Bytes,
    _held: Held,
}

impl Drop for Charged {
    /// Once glibc has freed a block of some size, it keeps freed blocks up to that size for itself. It does
    /// not take that lesson from a block that shrinks, so the memory of large messages returns to the system.
    fn drop(&mut self) {
        if self.message.len() > LARGE
            && let Ok(mut buffer) = std::mem::take(&mut self.message).try_into_mut()
        {
            buffer.clear();
            let mut block = Vec::from(buffer);
            block.shrink_to(1);
            std::hint::black_box(block);
        }
    }
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.message
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MB: usize = 1 << 20;

    async fn message(mut charge: Charge, length: usize) -> Result<Bytes, OverBudget> {
        charge.cover(length).await?;
        Ok(charge.attach(Bytes::from_static(b"message")))
    }

    #[tokio::test(start_paused = true)]
    async fn a_message_waits_until_the_last_slice_of_another_is_dropped() {
        let budget = Budget::new(MB);
        let slice = message(budget.for_server(), MB).await.unwrap().slice(1..2);
        let _overdrawn = message(budget.for_server(), MB).await.unwrap();
        let mut third = Box::pin(message(budget.for_server(), MB));
        assert!((&mut third).now_or_never().is_none());
        assert!(message(budget.for_server(), SMALL).now_or_never().is_some());
        drop((slice, _overdrawn));
        let _third = third.await.unwrap();
        assert_eq!(budget.0.state.lock().used, MB);
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_fill_the_budget_still_get_their_results() {
        let budget = Budget::new(MB);
        let _requests = (message(budget.for_client(), MB).await, message(budget.for_client(), MB).await);
        for _ in 0..3 {
            let mut result = budget.for_server();
            assert_eq!((result.cover(MB).await, result.cover(9 * MB).await), (Ok(()), Ok(())));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_first_of_a_row_of_refusals_waits() {
        let (budget, start) = (Budget::new(MB), Instant::now());
        let _held = message(budget.for_server(), 2 * MB).await;
        for _ in 0..3 {
            assert_eq!(message(budget.for_server(), MB).await, Err(OverBudget { limit: MB }));
        }
        assert_eq!((start.elapsed(), budget.0.state.lock().used), (PATIENCE, 2 * MB));
    }
}
