//! One request, and everything that the server sends on account of it.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderName, HeaderValue};

use super::{
    Connection, Fault,
    connection::Transport,
    http::{Posted, Replies},
    switchboard::stands_alone,
};
use crate::wire::{
    Id, Message, Method, Notification, Object, Outcome, Request, Response, Revision, json, meta,
};

/// A request to send.
pub struct Ask {
    /// From [`Connection::mint`]. A progress token, if there is one, is the same number.
    pub id: u64,
    pub method: Method,
    pub params: Object,
    pub purpose: Purpose,
    /// The revision that HTTP headers name; none for `initialize`.
    pub revision: Option<Revision>,
    /// `Mcp-Param-*` headers.
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

/// On whose behalf a request is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// rollcall's own.
    Own,
    /// rollcall's `subscriptions/listen`, which is not expected to end.
    Listen,
    /// A client's.
    Call { client: u64 },
}

impl Ask {
    /// One of rollcall's own requests, in the connection's revision.
    pub fn own(connection: &Connection, method: Method, params: Object) -> Self {
        let purpose = if method == Method::Listen { Purpose::Listen } else { Purpose::Own };
        Self {
            id: connection.mint(),
            method,
            params,
            purpose,
            revision: connection.revision(),
            headers: Vec::new(),
        }
    }
}

/// Why a request got no answer.
#[derive(Clone, Debug)]
pub struct Broken {
    pub fault: Fault,
    /// False only where the server provably did not start on the request.
    pub may_have_run: bool,
}

impl Broken {
    pub(super) fn unsent(fault: Fault) -> Self {
        Self { fault, may_have_run: false }
    }

    pub(super) fn sent(fault: Fault) -> Self {
        Self { fault, may_have_run: true }
    }
}

/// A request in flight. Dropping it before the answer cancels the request.
pub struct Exchange {
    connection: Arc<Connection>,
    id: u64,
    purpose: Purpose,
    revision: Option<Revision>,
    source: Source,
    cancellable: bool,
    cancel_reason: Option<Bytes>,
    was_guessed: bool,
}

/// Where messages come from, beside the streams that all requests share.
enum Source {
    Shared,
    Posting(BoxFuture<'static, Result<Posted, Broken>>),
    Reading(Box<Replies>),
}

impl Exchange {
    /// Sends the request. Over HTTP it leaves when the exchange is first polled.
    pub fn start(connection: &Arc<Connection>, ask: Ask) -> Result<Self, Broken> {
        connection.board.open(ask.id, ask.purpose).map_err(Broken::unsent)?;
        let Ask { id, purpose, revision, .. } = ask;
        let cancellable = !matches!(ask.method, Method::Initialize | Method::Discover | Method::Ping);
        let mut exchange = Self {
            connection: connection.clone(),
            id,
            purpose,
            revision,
            source: Source::Shared,
            cancellable: false,
            cancel_reason: None,
            was_guessed: false,
        };
        let text = Request::encode(id, &ask.method, &ask.params);
        match &connection.transport {
            Transport::Stdio(stdio) => stdio.send(text).map_err(Broken::unsent)?,
            Transport::Http(http) => exchange.source = Source::Posting(Box::pin(http.request(ask, text))),
        }
        exchange.cancellable = cancellable;
        Ok(exchange)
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

    /// The next message: progress, a log, a question, or at last the response. Cancel-safe.
    pub async fn next(&mut self) -> Result<Message, Broken> {
        let next = poll_fn(|cx| self.poll_next(cx)).await;
        if let Ok(Message::Response(_)) | Err(Broken { may_have_run: false, .. }) = next {
            self.cancellable = false;
            if let Source::Reading(replies) = std::mem::replace(&mut self.source, Source::Shared) {
                replies.finish();
            }
        }
        next
    }

    /// The answer. What comes before it is handled as if no request had caused it.
    pub async fn answer(&mut self) -> Result<Outcome, Fault> {
        loop {
            match self.next().await.map_err(|broken| broken.fault)? {
                Message::Response(response) => return Ok(response.outcome),
                other => self.connection.board.pass_on(other),
            }
        }
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Message, Broken>> {
        if let Poll::Ready(own) = self.poll_own_stream(cx) {
            self.was_guessed = false;
            return Poll::Ready(own);
        }
        match self.connection.board.poll(self.id, cx) {
            Poll::Ready(Err(fault))
                if fault.spares_open_requests() && self.connection.has_request_streams() =>
            {
                Poll::Pending
            }
            Poll::Ready(shared) => {
                self.was_guessed = shared.as_ref().is_ok_and(|message| !names_its_request(message));
                Poll::Ready(shared.map_err(Broken::sent))
            }
            Poll::Pending => Poll::Pending,
        }
    }

    fn poll_own_stream(&mut self, cx: &mut Context<'_>) -> Poll<Result<Message, Broken>> {
        loop {
            match &mut self.source {
                Source::Shared => return Poll::Pending,
                Source::Posting(posting) => {
                    let posted = ready!(posting.as_mut().poll(cx));
                    self.source = Source::Shared;
                    match posted? {
                        Posted::Accepted => {}
                        Posted::Replies(replies) => self.source = Source::Reading(replies),
                        Posted::Refused(error) => {
                            return Poll::Ready(Ok(Message::Response(Response {
                                id: None,
                                outcome: Err(*error),
                            })));
                        }
                    }
                }
                Source::Reading(replies) => match ready!(replies.poll_next(cx)) {
                    Ok(Some(text)) => {
                        let message = Message::parse(&text)
                            .map_err(|malformed| Broken::sent(replies.unusable(&malformed, &text)))?;
                        if let Some(message) = self.sort(message) {
                            return Poll::Ready(Ok(message));
                        }
                    }
                    ended => {
                        let fault = ended.err().unwrap_or_else(|| replies.ended_early());
                        let resumed = replies.resume(&fault, self.revision).ok_or(Broken::sent(fault))?;
                        self.source = Source::Posting(resumed);
                    }
                },
            }
        }
    }

    /// Keeps a message from the request's own stream if it is about this request.
    fn sort(&self, message: Message) -> Option<Message> {
        let is_ours = |id: Option<&Id>| id.and_then(Id::minted) == Some(self.id);
        let keep = match &message {
            Message::Response(Response { id: None, outcome }) => outcome.is_err(),
            Message::Response(response) => is_ours(response.id.as_ref()),
            Message::Request(request) => request.method != Method::Ping,
            Message::Notification(Notification { method: Method::Progress, params }) => {
                return is_ours(params.bytes(meta::PROGRESS_TOKEN).and_then(Id::new).as_ref())
                    .then_some(message);
            }
            Message::Notification(notification) => !stands_alone(&notification.method),
        };
        if keep {
            return Some(message);
        }
        self.connection.board.route(message);
        None
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.connection.board.release(self.id, self.cancellable && self.purpose != Purpose::Listen);
        // In the stateless era, closing the stream says it all.
        let closing_cancels =
            self.connection.has_request_streams() && self.revision.is_some_and(Revision::is_stateless);
        if self.cancellable && !closing_cancels && self.connection.fault().is_none() {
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
