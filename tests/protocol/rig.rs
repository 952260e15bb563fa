//! The real binary between scripted peers.

use std::cell::OnceCell;

use serde_json::{Value, json};

use crate::{
    peers::{Client, NEW, OLD, SERVERS, Server, capable},
    support::{CONFIG, Gateway, World},
};

/// A config, and the HTTP gateway for it, which starts when it is first needed.
pub struct Rig {
    http: OnceCell<Gateway>,
    world: World,
}

impl Rig {
    /// `servers` become `mcpServers`, and `settings` the `rollcall` object.
    pub fn new(servers: Value, settings: Value) -> Self {
        let world = World::new();
        let mut config = json!({"mcpServers": servers, "rollcall": settings});
        // A loaded machine must not turn the first list into a partial one.
        config["rollcall"]["startupWait"] = "30s".into();
        world.config(config);
        Self { http: OnceCell::new(), world }
    }

    /// One server, named `a`.
    pub fn of(server: &Server) -> Self {
        Self::new(json!({"a": server.entry()}), json!({}))
    }

    /// Replaces the config with one of only these servers, and waits until the gateway has read it.
    pub fn reload(&self, servers: Value) {
        let events = self.world.events();
        self.world.config(json!({"mcpServers": servers, "rollcall": {"startupWait": "30s"}}));
        events.stdout.wait_for(r#""kind":"reload""#);
    }

    /// Ends the HTTP gateway, so that the next client gets a new one.
    pub fn restarted(&mut self) -> &Self {
        self.http.take();
        self
    }

    pub fn url(&self, path: &str) -> String {
        self.http.get_or_init(|| self.world.serve_with(&["--no-auth"])).url(path)
    }

    /// An HTTP client that declares no capabilities.
    pub fn client(&self, revision: &'static str) -> Client {
        self.client_with(revision, json!({}))
    }

    pub fn capable_client(&self, revision: &'static str) -> Client {
        self.client_with(revision, capable())
    }

    pub fn client_with(&self, revision: &'static str, capabilities: Value) -> Client {
        Client::http(&self.url("/mcp"), revision, capabilities)
    }

    /// A capable client that names its session in its URL.
    pub fn named_client(&self, session: &str, revision: &'static str) -> Client {
        Client::http(&self.url(&format!("/mcp?session={session}")), revision, capable())
    }

    /// A client of `/mcp/NAME`.
    pub fn client_of(&self, name: &str, revision: &'static str) -> Client {
        Client::http(&self.url(&format!("/mcp/{name}")), revision, json!({}))
    }

    /// A client with a gateway of its own.
    pub fn stdio_client(&self, revision: &'static str, capabilities: Value) -> Client {
        Client::stdio(self.world.spawn(&["serve", CONFIG]), revision, capabilities)
    }

    /// A client of `rollcall wrap`.
    pub fn wrapping_client(&self, url: &str, revision: &'static str) -> Client {
        Client::stdio(self.world.spawn(&["wrap", "--name", "a", "--url", url]), revision, json!({}))
    }
}

/// Runs `check` for every kind of server, with an HTTP client of each era.
pub fn every_pairing(check: impl Fn(&Server, &Client)) {
    for (era, transport) in SERVERS {
        let server = Server::start(era, transport);
        let gateway = Rig::of(&server);
        for revision in [OLD, NEW] {
            println!("a client of {revision}, and a server of the {era:?} era on {transport:?}");
            check(&server, &gateway.client(revision));
        }
    }
}
