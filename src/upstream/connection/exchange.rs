//! One request, and everything that the server sends on account of it.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use tokio::time::{Sleep, sleep};

use super::Connection;
use crate::{
    upstream::{Ask, Broken, Fault, Purpose, transport::Transport},
    wire::{Message, Method, Notification, Object, Outcome, Request, json},
};

/// How long a sound answer may follow an unusable one. A server that logs the start of each answer
/// before sending it writes such pairs.
const SECOND_CHANCE: Duration = Duration::from_millis(250);

/// A request in flight. Dropping it before the answer cancels the request.
pub struct Exchange {
    connection: Arc<Connection>,
    id: u64,
    purpose: Purpose,
    /// The HTTP request and its answer. Messages also come on the streams that all requests share.
    own_stream: Option<BoxStream<'static, Result<Message, Broken>>>,
    /// The fault of an unusable answer, and the end of the wait for a better one.
    unusable: Option<(Fault, Pin<Box<Sleep>>)>,
    /// The server may be working on the request, or has yet to be given it.
    is_open: bool,
    /// Whether cancelling takes a notification.
    needs_notice: bool,
    cancel_reason: Option<Bytes>,
    was_guessed: bool,
}

impl Exchange {
    /// Sends the request. Over HTTP it leaves when the exchange is first polled.
    pub fn start(connection: &Arc<Connection>, ask: Ask) -> Result<Self, Broken> {
        let Ask { id, purpose, .. } = ask;
        connection.pending.open(id, purpose).map_err(Broken::unsent)?;
        let closing_cancels = connection.has_request_streams() && ask.is_stateless();
        let needs_notice =
            !closing_cancels && !matches!(ask.method, Method::Initialize | Method::Discover | Method::Ping);
        let own_stream = match &connection.transport {
            Transport::Stdio(stdio) => {
                stdio.input.add_request(id, Request::encode(id, &ask.method, &ask.params));
                None
            }
            Transport::Http(http) => Some(http.request(ask)),
        };
        Ok(Self {
            connection: connection.clone(),
            id,
            purpose,
            own_stream,
            unusable: None,
            is_open: true,
            needs_notice,
            cancel_reason: None,
            was_guessed: false,
        })
    }

    /// The request's id on the connection.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Sets the `reason`, a JSON value, that the server is given if dropping this cancels the request.
    pub fn set_cancel_reason(&mut self, reason: Bytes) {
        self.cancel_reason = Some(reason);
    }

    /// Whether the last message named no request and came on a stream that all requests share.
    /// It was given to this one for want of another candidate, and a background job may have sent it.
    pub fn was_guessed(&self) -> bool {
        self.was_guessed
    }

    /// The next message: progress, a log, a server request, or at last the response. Cancel-safe.
    pub async fn next(&mut self) -> Result<Message, Broken> {
        let next = poll_fn(|cx| self.poll_next(cx)).await;
        if let Ok(Message::Response(_)) | Err(Broken { may_have_run: false, .. }) = next {
            (self.is_open, self.own_stream) = (false, None);
        }
        next
    }

    /// The answer. What comes before it is handled as if no request had caused it.
    pub async fn answer(&mut self) -> Result<Outcome, Fault> {
        loop {
            match self.next().await.map_err(|broken| broken.fault)? {
                Message::Response(response) => return Ok(response.outcome),
                other => self.connection.pending.pass_on(other),
            }
        }
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Message, Broken>> {
        match self.own_stream.as_mut().map(|stream| stream.poll_next_unpin(cx)) {
            Some(Poll::Ready(Some(own))) => {
                self.was_guessed = false;
                return Poll::Ready(own);
            }
            Some(Poll::Ready(None)) => self.own_stream = None,
            Some(Poll::Pending) | None => {}
        }
        while let Poll::Ready(shared) = self.connection.pending.poll(self.id, cx) {
            match shared {
                Ok(message) => {
                    self.was_guessed = !names_its_request(&message);
                    return Poll::Ready(Ok(message));
                }
                Err(fault) if fault.spares_open_requests() && self.connection.has_request_streams() => break,
                Err(fault @ Fault::Invalid { .. }) if self.unusable.is_none() => {
                    self.unusable = Some((fault, Box::pin(sleep(SECOND_CHANCE))));
                }
                Err(fault) => return Poll::Ready(Err(Broken { fault, may_have_run: !self.withdraw() })),
            }
        }
        let Some((fault, wait)) = &mut self.unusable else { return Poll::Pending };
        ready!(wait.as_mut().poll(cx));
        Poll::Ready(Err(Broken::sent(fault.clone())))
    }

    /// Takes the request back if none of it has been written, and says whether it could.
    fn withdraw(&self) -> bool {
        matches!(&self.connection.transport, Transport::Stdio(stdio) if stdio.input.withdraw(self.id))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let is_cancelled = self.is_open && !self.withdraw();
        self.connection.pending.release(self.id, is_cancelled && self.purpose != Purpose::Listen);
        if is_cancelled && self.needs_notice && self.connection.fault().is_none() {
            let mut params = Object::default().with("requestId", json::encode(&self.id));
            params.set_or_remove("reason", self.cancel_reason.take());
            self.connection.send(Notification { method: Method::Cancelled, params }.encode());
        }
    }
}

fn names_its_request(message: &Message) -> bool {
    matches!(
        message,
        Message::Response(_)
            | Message::Notification(Notification { method: Method::Progress | Method::Acknowledged, .. })
    )
}
