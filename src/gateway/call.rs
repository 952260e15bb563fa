//! Tool calls from the program that holds the gateway.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use serde_json::value::RawValue;

use super::Gateway;
use crate::{
    relay::Arrival,
    wire::{Id, Message, Method, Object, Request, Response, error, json},
};

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// A JSON-RPC error, such as that for an unknown tool.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message} (error {code})")]
pub struct CallError {
    /// The JSON-RPC code.
    pub code: i64,
    /// What the server, or the gateway, said.
    pub message: String,
    /// The whole error object, as JSON.
    pub json: String,
}

impl Gateway {
    /// Calls a tool by the name that clients see, and gives its result as the server spelled it.
    /// A server that is down gives a result with `isError`, which says why.
    pub async fn call_tool(&self, name: &str, arguments: &RawValue) -> Result<Box<RawValue>, CallError> {
        let params =
            Object::default().with("name", json::string(name)).with("arguments", arguments.get().to_owned());
        let id = Id::new(json::encode(&NEXT_ID.fetch_add(1, Ordering::Relaxed))).expect("a number is an id");
        let request = Request { id, method: Method::CallTool, params };
        let arrival =
            Arrival { client: self.own_client.clone(), request, stream: Arc::default(), http: None };
        let mut reply = self
            .relay
            .request(arrival)
            .await
            .expect("only this call knows its id, and does not cancel it")
            .message;
        reply.confirm();
        let text = |object: &Object| String::from_utf8_lossy(object.original()).into_owned();
        let unreadable = |reason: String| CallError {
            code: error::INTERNAL_ERROR,
            json: format!("{:?}", error::new(error::INTERNAL_ERROR, &reason)),
            message: reason,
        };
        match Message::parse(&reply.text.into_bytes()) {
            Ok(Message::Response(Response { outcome: Ok(result), .. })) => {
                RawValue::from_string(text(&result)).map_err(|error| unreadable(error.to_string()))
            }
            Ok(Message::Response(Response { outcome: Err(refusal), .. })) => Err(CallError {
                code: error::code(&refusal),
                message: refusal.str("message").unwrap_or_default().into(),
                json: text(&refusal),
            }),
            other => Err(unreadable(format!("the reply is no response: {other:?}"))),
        }
    }
}
