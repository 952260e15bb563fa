//! The messages that would bring a new HTTP session to where an old one stands.

use super::{Relay, client::ClientState};
use crate::wire::{Method, Notification, Object, Request, Rope, json};

/// No client counts this far, so that its own requests can be open beside these.
const FIRST_ID: u64 = 1 << 63;

/// Whether a request changes what [`setup_of`] gives.
pub fn changes_setup(method: &Method) -> bool {
    matches!(method, Method::Initialize | Method::SetLevel | Method::Subscribe | Method::Unsubscribe)
}

/// The client's handshake, log level and subscriptions, as the messages that made them.
pub fn setup_of(relay: &Relay, client: &ClientState) -> Vec<Rope> {
    let Some(handshake) = client.handshake() else { return Vec::new() };
    let mut greeting = Object::default()
        .with("protocolVersion", json::string(handshake.revision.as_str()))
        .with("capabilities", handshake.capabilities.clone());
    if let Some(info) = &handshake.info {
        greeting.set("clientInfo", info.clone());
    }
    let only = |key, value: &str| Object::default().with(key, json::string(value));
    let mut requests = vec![(Method::Initialize, greeting)];
    requests.extend(client.level().map(|level| (Method::SetLevel, only("level", &level.to_string()))));
    relay.subscriptions.with_topics(client.id, |topics| {
        requests.extend(topics.keys().map(|uri| (Method::Subscribe, only("uri", uri))));
    });
    let requests =
        (FIRST_ID..).zip(requests).map(|(id, (method, params))| Request::encode(id, &method, &params));
    requests.chain([Notification::bare(Method::Initialized).encode()]).collect()
}
