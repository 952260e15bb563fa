//! `initialize` and `server/discover`: what the gateway learns of a client, and its reply.

use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use strum::VariantArray;

use super::{
    Relay,
    answer::Answer,
    caller::Caller,
    client::{ClientState, Handshake, capabilities::without_tasks},
    introduction::introduce,
    settling,
};
use crate::{
    catalog::Catalog,
    discovery::{Audience, Declared, Mode, Server},
    report::Stage,
    wire::{Method, Object, Request, Revision, error, json, meta},
};

/// A session keeps its client's capabilities and name, which take a few hundred bytes.
const MAX_KEPT_BYTES: usize = 16 * 1024;

/// The client on stdio, whose capabilities its servers are told as if they were connected to it.
#[derive(Default)]
pub struct OnlyClient {
    client: OnceLock<Weak<ClientState>>,
    declared: Mutex<Option<Declared>>,
}

impl OnlyClient {
    pub fn set(&self, client: &Arc<ClientState>) {
        self.client.get_or_init(|| Arc::downgrade(client));
    }

    /// What the client has said so far that it can do.
    pub fn declared(&self) -> Option<Declared> {
        self.declared.lock().clone()
    }

    /// Tells `servers` what their client can do, which lets their handshakes go on.
    pub fn declare(&self, declared: Declared, servers: &[Arc<Server>]) {
        *self.declared.lock() = Some(declared.clone());
        for server in servers.iter().filter(|server| matches!(server.audience, Audience::OnlyClient(_))) {
            server.declare(declared.clone());
        }
    }

    pub(super) fn get(&self) -> Option<Arc<ClientState>> {
        self.client.get()?.upgrade()
    }

    /// What servers must be told because of this request, if anything.
    fn news_in(&self, caller: &Caller, method: &Method) -> Option<Declared> {
        let is_only = self.client.get().is_some_and(|only| only.as_ptr() == Arc::as_ptr(&caller.client));
        if !is_only || *method == Method::Ping {
            return None;
        }
        let known = self.declared.lock();
        match &*known {
            // A stateless client declares for each request only what that needs, so its capabilities add up.
            Some(known) if caller.is_stateless() => {
                (caller.capabilities() != known.capabilities).then(|| known.widened_by(&caller.declared()))?
            }
            Some(_) if *method != Method::Initialize => None,
            _ => Some(caller.declared()),
        }
    }
}

/// Opens the session of an `initialize`, and passes on what the only client can do once that is known.
pub(super) fn meet(relay: &Relay, caller: &mut Caller, request: &Request) -> Result<(), Object> {
    if request.method == Method::Initialize && !caller.is_stateless() {
        caller.revision = open_session(&caller.client, &request.params)?;
    }
    if let Some(mut declared) = relay.only_client.news_in(caller, &request.method) {
        // A server of both eras offers different things in each, and a wrapper must not change which.
        declared.prefers_handshake |= relay.context.mode == Mode::Wrap && !caller.is_stateless();
        relay.only_client.declare(declared, &relay.servers());
    }
    Ok(())
}

pub(super) async fn greet(relay: &Relay, caller: &Caller) -> Answer {
    // A server that waits for this client's answer cannot settle before the client has ours.
    let waits_for_us =
        |server: &Server| caller.client.server_requests().is_some_and(|it| it.holds_one_of(server.name()));
    settling::wait_for(relay, caller, Stage::Handshake, waits_for_us).await;
    let catalog = relay.view(&caller.client);
    let introduction = &catalog.introductions[usize::from(caller.is_stateless())];
    let mut greeting = introduction.get_or_init(|| introduce(&catalog, caller.revision)).clone();
    if caller.is_stateless() {
        greeting.set("supportedVersions", supported_versions());
    } else {
        greeting.set("protocolVersion", json::string(caller.revision.as_str()));
        greeting.set("serverInfo", server_info(&catalog));
        relay.subscriptions.join_session(&caller.client);
    }
    Ok(greeting)
}

/// The server's own name and version for a client that sees it alone, and otherwise ours.
pub(super) fn server_info(catalog: &Catalog) -> Bytes {
    let only = catalog.members.first().filter(|_| !catalog.is_merged);
    let own = only.and_then(|member| member.status.offer.agreement.as_ref()).and_then(|agreement| {
        let in_meta = || agreement.result.object(meta::META)?.object(meta::SERVER_INFO);
        agreement.result.object("serverInfo").or_else(in_meta)
    });
    own.filter(|info| info.has("name") && info.has("version")).map_or(meta::IDENTITY, Into::into)
}

fn open_session(client: &ClientState, params: &Object) -> Result<Revision, Object> {
    let invalid = |reason: &str| error::new(error::INVALID_PARAMS, reason);
    let asked = params.str("protocolVersion").ok_or_else(|| invalid("initialize has no protocolVersion"))?;
    let revision = asked
        .parse::<Revision>()
        .map_or(Revision::LATEST_HANDSHAKE, |asked| asked.min(Revision::LATEST_HANDSHAKE));
    // Copies, which do not keep alive the buffer that the request was read into.
    let copy =
        |object: Object| Object::parse(&Bytes::copy_from_slice(&object.to_bytes())).unwrap_or_default();
    let capabilities = params.object("capabilities").unwrap_or_default();
    if capabilities.original().len() > MAX_KEPT_BYTES {
        return Err(invalid(&format!("the client's capabilities are longer than {MAX_KEPT_BYTES} bytes")));
    }
    let (capabilities, info) = (copy(capabilities), params.object("clientInfo").map(abridged).map(copy));
    let handshake = Handshake {
        revision,
        capabilities: capabilities.to_bytes(),
        stateless_capabilities: without_tasks(capabilities).into(),
        name: info.as_ref().and_then(|info| info.str("name")).unwrap_or_default().into_owned(),
        info: info.map(Into::into),
    };
    match client.session.as_ref().map(|session| session.handshake.set(handshake)) {
        Some(Ok(())) => Ok(revision),
        _ => Err(error::new(error::INVALID_REQUEST, "the session is already initialized")),
    }
}

/// `clientInfo` as it is or, where embedded icons make it long, only the name and version in it.
fn abridged(info: Object) -> Object {
    if info.original().len() <= MAX_KEPT_BYTES {
        return info;
    }
    let start = |key| info.str(key).unwrap_or_default().chars().take(200).collect::<String>();
    Object::default()
        .with("name", json::string(&start("name")))
        .with("version", json::string(&start("version")))
}

/// Every revision, the latest first, as JSON.
pub(super) fn supported_versions() -> Bytes {
    json::encode(&Revision::VARIANTS.iter().rev().map(|revision| revision.as_str()).collect::<Vec<_>>())
}
