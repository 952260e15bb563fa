//! One request's POST, and the stream on which it is answered.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream, StreamExt};
use http::StatusCode;
use tokio::time::sleep;

use super::{
    Http,
    replies::{BodyPart, Replies},
    resumption::{Resumption, may_pass},
};
use crate::{
    upstream::{Ask, Broken, Fault, Purpose, dial::HttpRequest, fault::start_of, pending::ServerText},
    wire::{self, Id, Message, Method, Notification, PartialEnvelope, Response, meta},
};

/// The messages that come on account of `ask`, which is posted when the first is asked for.
pub(super) fn open(http: Arc<Http>, ask: Ask) -> BoxStream<'static, Result<Message, Broken>> {
    let next = |step| async {
        let stream = match step {
            Phase::Post(post) => match post.send().await {
                Ok(Posted::Answering(stream)) => stream,
                Ok(Posted::Accepted) => return None,
                Ok(Posted::Failed(error)) => return Some((Ok(*error), Phase::End)),
                Err(broken) => return Some((Err(broken), Phase::End)),
            },
            Phase::Read(stream) => stream,
            Phase::End => return None,
        };
        Some(stream.advance().await)
    };
    let Ask { id, purpose, .. } = ask;
    let (opens_session, is_resumable) = (ask.method == Method::Initialize, !ask.is_stateless());
    let post = Post { request: http.post_of(ask), http, id, purpose, opens_session, is_resumable };
    stream::unfold(Phase::Post(post), next).boxed()
}

enum Phase {
    Post(Post),
    Read(Box<OwnStream>),
    End,
}

/// A request that has yet to leave.
struct Post {
    http: Arc<Http>,
    request: HttpRequest,
    id: u64,
    purpose: Purpose,
    opens_session: bool,
    is_resumable: bool,
}

/// What a POST led to.
enum Posted {
    Answering(Box<OwnStream>),
    /// The answer will come on the HTTP+SSE stream.
    Accepted,
    /// An error status, whose body is this JSON-RPC error for the request.
    Failed(Box<Message>),
}

struct OwnStream {
    http: Arc<Http>,
    id: u64,
    replies: Replies,
    /// The rest of a batch.
    batch: std::vec::IntoIter<ServerText>,
    /// None in the stateless era, which resumes nothing.
    resumption: Option<Resumption>,
    /// The first text that was no message. If no answer follows, it is the reason.
    unusable: Option<Fault>,
}

impl Post {
    async fn send(self) -> Result<Posted, Broken> {
        let Self { http, request, id, purpose, opens_session, is_resumable } = self;
        let response = match http.send(request).await {
            Ok(response) => response,
            Err(broken) => {
                let error = own_error(id, purpose, &broken).ok_or_else(|| broken.clone())?;
                if let Fault::SessionLost(_) = broken.fault {
                    http.pending.close(broken.fault);
                }
                return Ok(Posted::Failed(Box::new(error)));
            }
        };
        if http.is_sse() {
            response.body.discard();
            return Ok(Posted::Accepted);
        }
        if opens_session && let Some(session) = response.head.headers.get(&wire::header::SESSION) {
            http.session.get_or_init(|| session.clone());
        }
        let replies = Replies::new(http::Method::POST, response, &http.pending, &http.limits);
        let (batch, resumption) = (Vec::new().into_iter(), is_resumable.then(Resumption::default));
        Ok(Posted::Answering(Box::new(OwnStream { http, id, replies, batch, resumption, unusable: None })))
    }
}

/// The server's own error for request `id`, unless the fault lies on the way to the request's handler.
fn own_error(id: u64, purpose: Purpose, broken: &Broken) -> Option<Message> {
    let Broken { fault: Fault::Status(answer) | Fault::SessionLost(answer), may_have_run: true } = broken
    else {
        return None;
    };
    let (answered, error) =
        answer.rpc_error().filter(|_| matches!(answer.status.as_u16(), 400 | 404 | 422 | 500))?;
    let is_own = match answered {
        Some(answered) => answered.minted() == Some(id),
        // Discovery learns more from the status.
        None => matches!(purpose, Purpose::Call { .. }),
    };
    is_own.then_some(Message::Response(Response { id: None, outcome: Err(error) }))
}

impl OwnStream {
    async fn advance(mut self: Box<Self>) -> (Result<Message, Broken>, Phase) {
        match self.next().await {
            Ok(response @ Message::Response(_)) => {
                self.replies.finish();
                (Ok(response), Phase::End)
            }
            Ok(message) => (Ok(message), Phase::Read(self)),
            Err(fault) => (Err(Broken::sent(fault)), Phase::End),
        }
    }

    /// The next message that is about this request. Others go where they belong.
    async fn next(&mut self) -> Result<Message, Fault> {
        loop {
            let text = match self.batch.next() {
                Some(text) => text,
                None => match self.read().await? {
                    Some(text) => text,
                    None => continue,
                },
            };
            match text {
                ServerText::Message(message) if self.is_own(&message) => {
                    self.http.pending.hear();
                    return Ok(message);
                }
                // Progress for another request is on the wrong stream, and perhaps for another client.
                ServerText::Message(Message::Notification(Notification {
                    method: Method::Progress, ..
                })) => {}
                ServerText::Message(message) => self.http.pending.route(message),
                ServerText::Batch(batch) => self.batch = batch.into_iter(),
                ServerText::Broken(envelope, fault) => {
                    self.unusable.get_or_insert(fault.clone());
                    if is_waited_for(&envelope) {
                        self.http.pending.fail(self.id, fault);
                    }
                }
                // Once the server has shown that it speaks MCP, an odd event is passed over.
                ServerText::Other(text)
                    if self.replies.is_event_stream() && self.http.revision().is_some() =>
                {
                    self.http.pending.warn(format!("sent an event that is not MCP: {}", start_of(&text)));
                    self.unusable.get_or_insert_with(|| self.replies.not_mcp(&text));
                }
                ServerText::Other(text) => return Err(self.replies.not_mcp(&text)),
            }
        }
    }

    /// Reads on, and gives a text if that was one.
    async fn read(&mut self) -> Result<Option<ServerText>, Fault> {
        let ended = match self.replies.next().await {
            Ok(Some(BodyPart::Event(event) | BodyPart::Unfinished(event))) if !event.is_message() => {
                return Ok(None);
            }
            Ok(Some(BodyPart::Event(event))) => {
                return Ok(Some(wire::scan(&event.data, ServerText::parse).await));
            }
            Ok(Some(BodyPart::Unfinished(event))) => {
                let text = wire::scan(&event.data, ServerText::parse).await;
                return Ok(matches!(text, ServerText::Message(_) | ServerText::Batch(_)).then_some(text));
            }
            Ok(Some(BodyPart::Skipped(event, fault))) => {
                if is_waited_for(&PartialEnvelope::of(&event.start, event.end.as_deref())) {
                    return Err(fault);
                }
                // A server request may yet show its id at the end.
                if event.end.is_some() {
                    self.http.pending.warn_of_skipped(&event.start);
                    self.replies.dismiss();
                }
                return Ok(None);
            }
            Ok(None) => self.replies.ended_early(),
            Err(fault) => fault,
        };
        let resumed = Box::pin(self.resume(ended)).await;
        resumed.map(|()| None).map_err(|fault| self.unusable.take().unwrap_or(fault))
    }

    /// Picks up a stream that a handshake-era server closed after giving an event an id.
    async fn resume(&mut self, ended: Fault) -> Result<(), Fault> {
        let (Some(resumption), Fault::Closed(_)) = (&mut self.resumption, &ended) else { return Err(ended) };
        let (mut pause, mut fault) = (resumption.after(&self.replies), ended.clone());
        while resumption.may_bring_more() {
            sleep(pause).await;
            fault = match self.http.get(resumption.last_id.clone()).await {
                Ok(replies) => {
                    self.replies = replies;
                    return Ok(());
                }
                Err(Fault::Status(answer)) if answer.status == StatusCode::INTERNAL_SERVER_ERROR => {
                    Fault::Status(answer)
                }
                Err(fault) if may_pass(&fault) => fault,
                // The server resumes nothing, so the end of the stream is the reason.
                Err(Fault::Status(_)) => return Err(ended),
                Err(fault) => return Err(fault),
            };
            pause = resumption.after_failure();
        }
        Err(fault)
    }

    fn is_own(&self, message: &Message) -> bool {
        let is_ours = |id: Option<&Id>| id.and_then(Id::minted) == Some(self.id);
        match message {
            Message::Response(Response { id: None, outcome }) => outcome.is_err(),
            Message::Response(response) => is_ours(response.id.as_ref()),
            Message::Request(request) => request.method != Method::Ping,
            Message::Notification(Notification { method: Method::Progress, params }) => {
                is_ours(params.bytes(meta::PROGRESS_TOKEN).and_then(Id::new).as_ref())
            }
            Message::Notification(notification) => !notification.method.stands_alone(),
        }
    }
}

/// Whether the request cannot go on without an unusable message. It can without a notification.
fn is_waited_for(envelope: &PartialEnvelope) -> bool {
    !envelope.has_method || envelope.id.is_some()
}
