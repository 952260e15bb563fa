//! `initialize` and `server/discover`: what the gateway learns of a client and says of itself.

use std::sync::Arc;

use super::{
    Client, Relay,
    answer::Answer,
    caller::{Caller, supported_versions},
    capabilities::{can_be_asked, without_tasks},
    client::Session,
    introduction::introduce,
};
use crate::{
    discovery::{Audience, Declared},
    wire::{Method, Object, Request, Revision, error, json, meta},
};

impl Relay {
    /// Opens the session of an `initialize`, and passes on what the only client can do once that is known.
    pub(super) fn meet(&self, caller: &mut Caller, request: &Request) -> Result<(), Object> {
        let initializes = request.method == Method::Initialize && !caller.is_stateless();
        if initializes {
            caller.revision = open_session(&caller.client, &request.params)?;
        }
        let is_only_client =
            self.only_client.get().is_some_and(|only| only.as_ptr() == Arc::as_ptr(&caller.client));
        if is_only_client && request.method != Method::Ping && (initializes || self.declared.lock().is_none())
        {
            let declared = caller.declared();
            *self.declared.lock() = Some(declared.clone());
            self.declare(&declared);
        }
        Ok(())
    }

    /// What the only client has said that it can do.
    pub fn declared(&self) -> Option<Declared> {
        self.declared.lock().clone()
    }

    /// Lets the handshakes go on that were held for the only client's first message.
    pub fn declare(&self, declared: &Declared) {
        for server in self.servers().iter() {
            if let Audience::OnlyClient(_) = server.audience {
                server.declare(declared.clone());
            }
        }
    }

    pub(super) async fn greet(&self, caller: &mut Caller) -> Answer {
        // A server that waits for this client's answer cannot settle before the client has ours.
        self.settled(&caller.client.scope, |server| self.has_held_question(&caller.client, server)).await;
        let catalog = self.catalog_of(&caller.client);
        let introduction = &catalog.introductions[usize::from(caller.is_stateless())];
        let mut greeting = introduction.get_or_init(|| introduce(&catalog, caller.revision)).clone();
        if caller.is_stateless() {
            greeting.set("supportedVersions", supported_versions());
        } else {
            greeting.set("protocolVersion", json::string(caller.revision.as_str()));
            greeting.set("serverInfo", meta::IDENTITY);
            self.hub.join_session(&caller.client);
        }
        Ok(greeting)
    }
}

impl Caller {
    /// What a server that has this client alone is told.
    pub(super) fn declared(&self) -> Declared {
        let capabilities = match self.is_stateless() {
            true => without_tasks(Object::parse(&self.capabilities()).unwrap_or_default()).into(),
            false => self.capabilities(),
        };
        Declared {
            capabilities: detached(&capabilities),
            client_info: self.info().map_or(meta::IDENTITY, |info| detached(&info)),
            prefers_handshake: !self.is_stateless() && can_be_asked(&capabilities),
        }
    }
}

/// A copy that does not keep the buffer alive which the request was read into.
fn detached(bytes: &[u8]) -> bytes::Bytes {
    bytes::Bytes::copy_from_slice(bytes)
}

fn open_session(client: &Client, params: &Object) -> Result<Revision, Object> {
    let params = Object::parse(&detached(params.original())).unwrap_or_default();
    let asked = params
        .str("protocolVersion")
        .ok_or_else(|| error::new(error::INVALID_PARAMS, "initialize has no protocolVersion"))?;
    let revision = asked
        .parse::<Revision>()
        .map_or(Revision::LATEST_HANDSHAKE, |asked| asked.min(Revision::LATEST_HANDSHAKE));
    let (capabilities, info) =
        (params.object("capabilities").unwrap_or_default(), params.object("clientInfo"));
    let session = Session {
        revision,
        capabilities: capabilities.to_bytes(),
        stateless_capabilities: without_tasks(capabilities).into(),
        name: info.as_ref().and_then(|info| info.str("name")).unwrap_or_default().into_owned(),
        info: info.map(Into::into),
    };
    match client.lasting.as_ref().map(|lasting| lasting.session.set(session)) {
        Some(Ok(())) => Ok(revision),
        _ => Err(error::new(error::INVALID_REQUEST, "the session is already initialized")),
    }
}
