//! npm's `oauth2-mock-server`, driven through `fixtures/oidc/issuer.mjs`.

use std::{cell::Cell, path::Path, process::Command};

use crate::*;

pub const AUDIENCE: &str = "https://mcp.example.com/mcp";

pub struct Issuer {
    pub url: String,
    process: Running,
    lines_read: Cell<usize>,
}

/// `node` with a script of `fixtures/oidc`.
pub fn script(name: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/oidc").join(name));
    command
}

impl Issuer {
    /// It publishes one RSA key, whose id is `first`.
    pub fn start() -> Self {
        let process = Running::spawn(&mut script("issuer.mjs"));
        let url = serde_json::from_str(&process.stdout.wait_for("http://")).unwrap();
        Self { url, process, lines_read: Cell::new(1) }
    }

    /// The settings that name this issuer, with `more` in `auth`.
    pub fn settings(&self, mut more: Value) -> Value {
        more["issuer"] = json!(self.url);
        more.as_object_mut().unwrap().entry("audience").or_insert(json!(AUDIENCE));
        json!({"auth": more})
    }

    pub fn ask(&self, command: &str, argument: Value) -> Value {
        self.process.write(format!("{}\n", json!([command, argument])));
        self.lines_read.set(self.lines_read.get() + 1);
        serde_json::from_str(&self.process.stdout.wait_nth(self.lines_read.get(), command, |_| true)).unwrap()
    }

    /// A good token of `bob` in `staff`, but for `claims`.
    pub fn token(&self, claims: Value) -> String {
        self.token_by("first", claims)
    }

    pub fn token_by(&self, kid: &str, claims: Value) -> String {
        let mut all = json!({"sub": "bob", "aud": AUDIENCE, "groups": ["staff"]});
        all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
        text(&self.ask("token", json!({"kid": kid, "claims": all}))).to_owned()
    }
}
