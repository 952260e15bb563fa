//! `initialize` and `server/discover`: what the gateway learns of a client and says of itself.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use tokio::time::timeout_at;

use super::{
    Client, Relay,
    answer::Answer,
    caller::{Caller, supported_versions},
    capabilities::{can_be_asked, without_tasks},
    client::Session,
};
use crate::{
    catalog::{Catalog, Member, Scope},
    discovery::{Audience, Declared, List, Server},
    tasks::until,
    wire::{Method, Object, Request, Revision, error, json, meta},
};

const RELOAD_WAIT: Duration = Duration::from_secs(1);

/// What the gateway offers for servers that it knows nothing of yet, since capabilities are said only once.
const EVERYTHING: &str = r#"{"tools":{"listChanged":true},"resources":{"listChanged":true,"subscribe":true},"prompts":{"listChanged":true},"logging":{},"completions":{}}"#;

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
        let servers = self.servers();
        servers
            .iter()
            .filter(|server| matches!(server.audience, Audience::OnlyClient(_)))
            .for_each(|server| server.declare(declared.clone()));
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
        }
        if !caller.is_stateless() {
            self.hub.join_session(&caller.client);
        }
        Ok(greeting)
    }

    /// Waits for the servers in `scope` that are still starting, for `startupWait` from the gateway's start.
    /// One that a reload has added holds clients up only for a moment.
    pub(super) async fn settled(&self, scope: &Scope, is_excused: impl Fn(&Server) -> bool) {
        let edition = self.edition.load(Ordering::Acquire);
        if self.settled_in.load(Ordering::Relaxed) == edition {
            return;
        }
        if self.servers().iter().all(|server| server.is_settled()) {
            return self.settled_in.store(edition, Ordering::Relaxed);
        }
        let (started, patience) = (self.context.started, self.context.settings().startup_wait);
        let deadline_of =
            |server: &Server| (started + patience).max(server.since + patience.min(RELOAD_WAIT));
        self.settled_by(deadline_of, |server| !scope.includes(server.name()) || is_excused(server)).await;
    }

    /// Waits for the servers that are still starting, each until its deadline.
    pub async fn settled_by(
        &self,
        deadline_of: impl Fn(&Server) -> Instant,
        is_excused: impl Fn(&Server) -> bool,
    ) {
        let last_deadline = || {
            let (servers, now) = (self.servers(), Instant::now());
            let awaited = servers
                .iter()
                .filter(|server| deadline_of(server) > now && !server.is_settled() && !is_excused(server));
            awaited.map(|server| deadline_of(server)).max()
        };
        if let Some(deadline) = last_deadline() {
            let all_settled = until(&self.context.changed, || last_deadline().is_none().then_some(()));
            drop(timeout_at(deadline.into(), all_settled).await);
        }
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

fn introduce(catalog: &Catalog, revision: Revision) -> Object {
    let mut introduction = Object::default().with("capabilities", capabilities(catalog, revision));
    let instructions = catalog.instructions();
    if !instructions.is_empty() {
        introduction.set("instructions", json::string(&instructions));
    }
    introduction
}

fn capabilities(catalog: &Catalog, revision: Revision) -> Object {
    let of = |member: &Member| {
        let agreement = member.status.offer.agreement.as_ref()?;
        let capabilities = agreement.capabilities.clone();
        Some(if agreement.revision.is_stateless() == revision.is_stateless() {
            capabilities
        } else {
            without_tasks(capabilities)
        })
    };
    if let Some(mut own) = catalog.members.first().filter(|_| !catalog.is_merged).and_then(of) {
        // Any list can change here, if only because its server fails.
        for list in List::ALL {
            if own.has(list.capability()) || !catalog.members[0].status.offer[list].entries.is_empty() {
                own.update(list.capability(), |capability| capability.set("listChanged", "true"));
            }
        }
        return own;
    }
    let mut merged = Object::parse(&EVERYTHING.into()).unwrap_or_default();
    for capabilities in catalog.members.iter().filter_map(of) {
        if let Some(tasks) = capabilities.bytes("tasks") {
            merged.set_default("tasks", tasks);
        }
        for (name, settings) in capabilities.object("extensions").unwrap_or_default().entries() {
            merged.update("extensions", |extensions| extensions.set(name.into_owned(), settings));
        }
    }
    merged
}
