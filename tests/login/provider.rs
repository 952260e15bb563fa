//! An MCP server with its own authorization server, whose refresh tokens work once.

use std::{collections::HashMap, sync::Arc};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::{Mutex, MutexGuard};
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

use crate::{
    support::*,
    web::{self, Request, Web},
};

/// Every token has this in it.
pub const MARK: &str = "quokka";
pub const CLIENT_SECRET: &str = "quokka-client";

pub struct Provider {
    pub web: Web,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// The grant type of each token request.
    pub grants: Vec<String>,
    /// The access token that the server accepts.
    pub access: Option<String>,
    pub refresh: Option<String>,
    /// The life of the next token, in seconds; an hour if none.
    pub next_life: Option<u64>,
    /// Calls need this scope.
    pub calls_need: Option<&'static str>,
    /// Replaces members of the authorization server's metadata.
    pub metadata: Value,
    /// Replaces members of each token response.
    pub tokens: Value,
    /// The `resource` that it wants in place of the server's URL, where an empty one is none at all.
    pub resource: Option<&'static str>,
    /// This path answers 503.
    pub down: Option<&'static str>,
    /// The query of the last authorization request.
    pub asked: HashMap<String, String>,
}

impl Provider {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        Self { web: web::serve(move |request| shared.lock().answer(request)), state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// A world whose server `notes` is this one.
    pub fn world(&self) -> World {
        self.world_with(json!({}))
    }

    /// [`world`](Self::world), with this `oauth` object in the entry.
    pub fn world_with(&self, oauth: Value) -> World {
        let world = World::new();
        world.servers(json!({"notes": {"url": self.web.url("/mcp"), "oauth": oauth}}));
        world
    }
}

/// Starts a login, and approves it. Gives the address to which the browser is then sent.
pub fn approve(world: &World) -> (Running, String) {
    let login = world.spawn(&["login", "notes", CONFIG, "--no-browser"]);
    let page = login.stderr.wait_for("/authorize?");
    let approved = http("GET", page.trim(), &[], "");
    (login, approved.headers["location"].to_str().unwrap().to_owned())
}

/// A whole login, with a browser on this machine.
pub fn log_in(world: &World) -> Output {
    let (login, back) = approve(world);
    assert_eq!(http("GET", &back, &[], "").status, 200);
    login.finish().ok()
}

fn data(status: u16, body: Value) -> Vec<u8> {
    web::response(status, &["Content-Type: application/json"], body.to_string())
}

impl State {
    fn answer(&mut self, request: &Request) -> Vec<u8> {
        let origin = format!("http://{}", request.header("host").unwrap_or("localhost"));
        let url = Url::parse(&format!("{origin}{}", request.target)).unwrap();
        match url.path() {
            path if self.down == Some(path) => web::response(503, &[], "busy"),
            "/mcp" => self.serve(request, &origin),
            "/about" => {
                data(200, json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]}))
            }
            "/.well-known/oauth-authorization-server" | "/metadata" => {
                let mut metadata = json!({
                    "issuer": origin,
                    "authorization_endpoint": format!("{origin}/authorize"),
                    "token_endpoint": format!("{origin}/token"),
                    "registration_endpoint": format!("{origin}/register"),
                    "code_challenge_methods_supported": ["S256"],
                    "token_endpoint_auth_methods_supported": ["client_secret_post"],
                });
                metadata
                    .as_object_mut()
                    .unwrap()
                    .extend(self.metadata.as_object().cloned().unwrap_or_default());
                data(200, metadata)
            }
            "/register" => {
                data(201, json!({"client_id": "c1", "client_secret": CLIENT_SECRET, "redirect_uris": []}))
            }
            "/authorize" => {
                self.asked = url.query_pairs().into_owned().collect();
                let answer = [("code", "quokka-code"), ("state", &self.asked["state"])];
                let back = Url::parse_with_params(&self.asked["redirect_uri"], answer).unwrap();
                web::response(302, &[&format!("Location: {back}")], "")
            }
            "/token" => self.issue(&form_urlencoded::parse(&request.body).into_owned().collect(), &origin),
            _ => web::response(404, &[], ""),
        }
    }

    fn serve(&self, request: &Request, origin: &str) -> Vec<u8> {
        let token = request.header("authorization").and_then(|header| header.strip_prefix("Bearer "));
        if token.is_none() || token != self.access.as_deref() {
            let challenge =
                format!(r#"WWW-Authenticate: Bearer resource_metadata="{origin}/about", scope="read""#);
            return web::response(401, &[&challenge], format!("{token:?} is not valid"));
        }
        match (request.message["method"].as_str(), self.calls_need) {
            (Some("tools/call"), Some(scope)) if !self.asked["scope"].contains(scope) => {
                let challenge =
                    format!(r#"WWW-Authenticate: Bearer error="insufficient_scope", scope="{scope}""#);
                web::response(403, &[&challenge], "")
            }
            _ => web::mcp(request),
        }
    }

    fn issue(&mut self, form: &HashMap<String, String>, origin: &str) -> Vec<u8> {
        self.grants.push(form["grant_type"].clone());
        if form.get("client_secret").is_none_or(|secret| secret != CLIENT_SECRET) {
            return data(401, json!({"error": "invalid_client"}));
        }
        let is_valid = match form["grant_type"].as_str() {
            "authorization_code" => {
                BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]))
                    == self.asked["code_challenge"]
            }
            "refresh_token" => self.refresh.as_ref() == Some(&form["refresh_token"]),
            other => other == "client_credentials",
        };
        let wanted = self.resource.map_or(format!("{origin}/mcp"), str::to_owned);
        let is_wanted = |form: &HashMap<_, String>| form.get("resource").map_or("", String::as_str) == wanted;
        if !is_wanted(form) || form.contains_key("code") && !is_wanted(&self.asked) {
            return data(400, json!({"error": "invalid_target"}));
        }
        if !is_valid {
            let description = format!("{:?} is spent", form.get("refresh_token"));
            return data(400, json!({"error": "invalid_grant", "error_description": description}));
        }
        self.access = Some(format!("{MARK}-a{}", self.grants.len()));
        self.refresh = Some(format!("{MARK}-r{}", self.grants.len()));
        let life = self.next_life.take().unwrap_or(3600);
        let mut tokens = json!({"access_token": self.access, "refresh_token": self.refresh, "token_type": "Bearer", "expires_in": life});
        tokens.as_object_mut().unwrap().extend(self.tokens.as_object().cloned().unwrap_or_default());
        data(200, tokens)
    }
}
