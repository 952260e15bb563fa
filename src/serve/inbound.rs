//! What a client sends at once, on either front: one message, or a batch of them.

use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all, ready};
use memchr::memmem;

use crate::{
    gateway::Client,
    relay::{Arrival, Outgoing, Reply, ReplyKind, changes_setup},
    tasks::OverBudget,
    wire::{self, Malformed, Message, Method, PartialEnvelope, Response, Revision, Rope, error, json},
};

const MAX_BATCH: usize = 1024;

/// The reply to come. It is none if the client cancels.
pub(super) type Pending = BoxFuture<'static, Option<Reply>>;

pub(super) enum Inbound {
    One(Message),
    Batch(Vec<Result<Message, Malformed>>),
}

impl Inbound {
    /// Checks `text`, on another thread if it is long.
    pub async fn read(text: &Bytes) -> Result<Self, Malformed> {
        wire::scan(text, Self::parse).await
    }

    fn parse(text: &Bytes) -> Result<Self, Malformed> {
        if text.trim_ascii_start().starts_with(b"[") {
            return match json::elements_up_to(text, MAX_BATCH) {
                Ok(batch) if !batch.is_empty() => Ok(Self::Batch(batch.iter().map(Message::parse).collect())),
                _ => Err(match Message::parse(text) {
                    Err(not_json) if not_json.code == error::PARSE_ERROR => not_json,
                    _ => invalid(format!("a batch must hold 1 to {MAX_BATCH} messages")),
                }),
            };
        }
        Message::parse(text).map(Self::One).or_else(|malformed| {
            let has = |key: &str| memmem::find(text, key.as_bytes()).is_some();
            if has("\"result\"") || has("\"error\"") {
                Self::of_unusable(malformed, PartialEnvelope::of(text, Some(text)))
            } else {
                Err(malformed)
            }
        })
    }

    /// An unusable answer to a server's request becomes an error for that server. Its id is one of ours,
    /// so the client would take an error under it for the answer to a request of its own.
    pub fn of_unusable(malformed: Malformed, envelope: PartialEnvelope) -> Result<Self, Malformed> {
        if envelope.has_method || envelope.id.is_none() {
            return Err(malformed);
        }
        let refusal =
            error::new(error::INTERNAL_ERROR, format!("the client's answer is unusable: {malformed}"));
        Ok(Self::One(Message::Response(Response { id: envelope.id, outcome: Err(refusal) })))
    }

    /// Whether it has a request that changes a session's [setup](Client::setup).
    pub fn changes_setup(&self) -> bool {
        let changes =
            |message: &Message| matches!(message, Message::Request(it) if changes_setup(&it.method));
        match self {
            Self::One(message) => changes(message),
            Self::Batch(batch) => batch.iter().flatten().any(changes),
        }
    }

    /// Hands each message to `client`. None if nothing in it gets a reply.
    pub fn deliver(self, client: &Client, arrival: Arrival<'_>) -> Option<Pending> {
        let batch = match self {
            Self::One(message) => return client.receive(message, arrival),
            Self::Batch(_) if client.revision().is_none_or(|revision| revision > Revision::Mar2025) => {
                return Some(refuse(&invalid(
                    "batches need a session of revision 2025-03-26 or earlier".into(),
                )));
            }
            Self::Batch(batch) => batch,
        };
        let pending: Vec<_> = batch
            .into_iter()
            .filter_map(|message| match message {
                Ok(Message::Request(request)) if request.method == Method::Initialize => {
                    Some(refuse(&Malformed {
                        id: Some(request.id),
                        ..invalid("initialize cannot be part of a batch".into())
                    }))
                }
                Ok(message) => client.receive(message, arrival),
                Err(malformed) => Some(refuse(&malformed)),
            })
            .collect();
        (!pending.is_empty()).then(|| -> Pending { Box::pin(async { gather(join_all(pending).await) }) })
    }
}

fn gather(replies: Vec<Option<Reply>>) -> Option<Reply> {
    let (mut batch, mut count) = (Outgoing::from(Rope::default()), 0);
    for mut reply in replies.into_iter().flatten() {
        batch.text.push(if count == 0 { b"[" } else { b"," });
        batch.text.append(&reply.message.text);
        batch.deliveries.append(&mut reply.message.deliveries);
        count += 1;
    }
    batch.text.push(b"]");
    (count > 0).then_some(Reply { message: batch, kind: ReplyKind::Served })
}

fn refuse(malformed: &Malformed) -> Pending {
    Box::pin(ready(Some(Reply { message: malformed.response().into(), kind: ReplyKind::Refused })))
}

pub(super) fn invalid(reason: String) -> Malformed {
    Malformed { code: error::INVALID_REQUEST, reason, id: None }
}

/// The refusal of a client's message that is past the limit.
pub(super) fn too_large(limit: usize) -> Malformed {
    invalid(format!("message_too_large: the message is longer than limits.messageBytes ({limit} bytes)"))
}

/// The refusal of a client's message for which the budget has no room.
pub(super) fn over_budget(error: OverBudget) -> Malformed {
    invalid(format!("limit_reached: {error}, so this one did not run; send it again later"))
}
