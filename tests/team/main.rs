//! A gateway for a team: who comes in, TLS, the audit log, and operators on another machine.

mod audit;
mod issuer;
mod jwts;
mod remote;
#[path = "../support/mod.rs"]
mod support;
mod tls;
mod tokens;

use std::{fs, sync::mpsc};

use notify::{RecursiveMode, Watcher};
use support::*;

const ALICE: &str = "alice-0123456789abcdef";
/// An operator's.
const OLGA: &str = "olga-0123456789abcdef";
const AUDIT: &str = "log/audit.jsonl";

/// A gateway with the server `notes`, two named users and an audit log.
struct Team {
    gateway: Gateway,
    notes: Mock,
    world: World,
}

impl Team {
    /// `changes` replace members of the usual settings, and a null takes one out.
    fn start(changes: Value) -> Self {
        let (world, notes) = prepare(changes);
        Self { gateway: world.serve(), notes, world }
    }

    /// Edits the config, and waits for the first reload.
    fn reload(&self, changes: Value) {
        self.world.config(config(&self.notes, changes));
        self.gateway.stderr.wait_for("reloaded the config");
    }

    fn client(&self, era: Era, token: &str) -> Client {
        self.unopened("/mcp", era, token).open()
    }

    fn unopened(&self, path: &str, era: Era, token: &str) -> Client {
        let mut client = Client::http(&self.gateway.url(path), era);
        client.headers = vec![("authorization".into(), format!("Bearer {token}"))];
        client
    }

    /// The HTTP answer to a request that needs no session.
    fn knock(&self, path: &str, token: &str) -> HttpAnswer {
        let client = self.unopened(path, Era::New, token);
        client.post(&client.compose("tools/list", json!({})).1.to_string())
    }

    fn get(&self, path: &str, token: Option<&str>) -> HttpAnswer {
        let bearer = token.map(|token| format!("Bearer {token}"));
        let headers = Vec::from_iter(bearer.as_deref().map(|bearer| ("authorization", bearer)));
        http("GET", &self.gateway.url(path), &headers, "")
    }

    /// Runs a command with `--gateway URL` on a machine that has nothing but `token`.
    fn remote(&self, token: &str, args: &[&str]) -> Output {
        World::new().env("ROLLCALL_TOKEN", token).run(&[args, &["--gateway", &self.gateway.origin]].concat())
    }

    /// The whole lines of a log.
    fn lines_of(&self, file: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.world.path(file)).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits for the first line of the audit log that has these members.
    #[track_caller]
    fn audited(&self, members: Value) -> Value {
        let (changes, changed) = mpsc::channel();
        let on_event = move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                let _ = changes.send(());
            }
        };
        let mut watcher = notify::recommended_watcher(on_event).unwrap();
        watcher.watch(&self.world.path("log"), RecursiveMode::NonRecursive).unwrap();
        let fits =
            |line: &&Value| members.as_object().unwrap().iter().all(|(key, value)| line[key] == *value);
        loop {
            let lines = self.lines_of(AUDIT);
            if let Some(line) = lines.iter().find(fits) {
                return line.clone();
            }
            assert!(changed.recv_timeout(PATIENCE).is_ok(), "no line has {members} in {lines:#?}");
        }
    }
}

fn prepare(changes: Value) -> (World, Mock) {
    let (world, notes) = (World::new().env("ALICE_TOKEN", ALICE), Mock::stdio(json!({})));
    fs::create_dir(world.path("log")).unwrap();
    world.write("olga.token", OLGA);
    world.config(config(&notes, changes));
    (world, notes)
}

fn config(notes: &Mock, changes: Value) -> Value {
    let mut settings = json!({
        "users": {
            "alice": {"token": "${ALICE_TOKEN}", "groups": ["staff"]},
            "olga": {"token": "${file:olga.token}", "groups": ["ops"]},
        },
        "access": [
            {"groups": ["staff"], "servers": ["notes"]},
            {"groups": ["ops"], "servers": ["*"], "operator": true},
        ],
        "audit": AUDIT,
    });
    let members = settings.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    json!({"mcpServers": {"notes": notes.entry()}, "rollcall": settings})
}

#[track_caller]
fn assert_echoes(client: &Client) {
    let answer = client.call("notes__echo", json!({"n": 1}));
    assert_eq!(answer["result"]["structuredContent"]["n"], 1, "{answer}");
}

#[track_caller]
fn assert_refused(answer: &HttpAnswer, status: u16, reason: &str) {
    assert_eq!(answer.status, status, "{answer:#?}");
    assert_mentions(&text_of(&answer.json()), &[reason]);
}

fn challenge(answer: &HttpAnswer) -> &str {
    assert_eq!(answer.headers.get_all("www-authenticate").iter().count(), 1);
    answer.headers["www-authenticate"].to_str().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}
