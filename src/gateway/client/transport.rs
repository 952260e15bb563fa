//! A gateway as the server at the other end of an rmcp client.

use std::{future::ready, io, sync::Arc};

use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
};

use super::Client;
use crate::{
    relay::{Arrival, Outbox},
    tasks::Tasks,
    wire::{Message, Response, error, json},
};

/// An [rmcp transport](rmcp::transport::Transport) to a gateway in this process.
///
/// With it, the client's handler gets progress, logs, list changes and servers' requests, as from any server.
pub struct Transport {
    client: Client,
    outbox: Arc<Outbox>,
    requests: Tasks,
}

impl Client {
    /// Lets code that is written for an rmcp client use the gateway: `handler.serve(client.into_transport())`.
    pub fn into_transport(self) -> Transport {
        Transport { outbox: self.open_standalone(), client: self, requests: Tasks::default() }
    }
}

impl rmcp::transport::Transport<RoleClient> for Transport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let message = Message::parse(&json::encode(&message))
            .map_err(|malformed| io::Error::other(malformed.to_string()));
        ready(message.map(|message| {
            let Some(reply) = self.client.receive(message, Arrival { stream: &self.outbox, http: None })
            else {
                return;
            };
            let outbox = self.outbox.clone();
            self.requests.spawn(async move {
                if let Some(reply) = reply.await {
                    reply.message.push(&outbox);
                }
            });
        }))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let mut outgoing = self.outbox.pop().await?;
            let text = std::mem::take(&mut outgoing.text).into_bytes();
            let unreadable = match serde_json::from_slice(&text) {
                Ok(message) => {
                    outgoing.confirm();
                    return Some(message);
                }
                Err(error) => format!("rmcp cannot read the server's message: {error}"),
            };
            // The client still waits for an answer, so it gets the reason as one.
            match Message::parse(&text) {
                Ok(Message::Response(Response { id, .. })) => {
                    let refusal =
                        Response::encode(id.as_ref(), &Err(error::new(error::INTERNAL_ERROR, unreadable)));
                    return serde_json::from_slice(&refusal.into_bytes()).ok();
                }
                _ => tracing::warn!("{unreadable}"),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.client.end();
        self.requests.end().await;
        Ok(())
    }
}
