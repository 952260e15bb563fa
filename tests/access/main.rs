//! What each user of a gateway may do, and that users share nothing.

mod credentials;
mod property;
mod rates;
mod reloads;
mod rules;
mod service;
mod sharing;
#[path = "../support/mod.rs"]
mod support;

use support::*;

const USERS: [&str; 3] = ["ann", "bob", "cyd"];
const TASKS: &str = "io.modelcontextprotocol/tasks";

/// A gateway whose users are [`USERS`]. Each is in the group of their initial.
struct Team {
    gateway: Gateway,
    world: World,
}

impl Team {
    fn start(servers: Value, access: Value) -> Self {
        Self::of(config(servers, access))
    }

    fn of(config: Value) -> Self {
        let world = World::new();
        world.config(config);
        Self { gateway: world.serve(), world }
    }

    /// Edits the config, and waits for the `n`th reload.
    fn reload(&self, n: usize, config: Value) {
        self.world.config(config);
        self.gateway.stderr.wait_nth(n, "a reload", |line| line.contains("reloaded the config"));
    }

    fn client(&self, user: &str, era: Era) -> Client {
        self.unopened("/mcp", user, era).open()
    }

    /// Its client can be asked for a form, and takes tasks.
    fn unopened(&self, path: &str, user: &str, era: Era) -> Client {
        let mut client = Client::http(&self.gateway.url(path), era);
        client.headers = vec![("authorization".into(), format!("Bearer {}", token_of(user)))];
        client.capabilities = json!({"elicitation": {}, "extensions": {TASKS: {}}});
        client
    }
}

fn token_of(user: &str) -> String {
    format!("{user}-0123456789abcdef")
}

fn config(servers: Value, access: Value) -> Value {
    let entry = |user: &&str| (user.to_string(), json!({"token": token_of(user), "groups": [&user[..1]]}));
    let users: Value = USERS.iter().map(entry).collect();
    json!({"mcpServers": servers, "rollcall": {"users": users, "access": access}})
}

fn everything_for_all() -> Value {
    json!([{"users": ["*"], "servers": ["*"]}])
}

/// A server with tools, resources, prompts and instructions, all of which bear its name.
fn behaviour(name: &str) -> Value {
    json!({"name": name, "resources": 1, "prompts": 1, "instructions": format!("about {name}")})
}

fn is_served(response: &Value) -> bool {
    response.get("result").is_some_and(|result| result["isError"] != true)
}

#[track_caller]
fn assert_served(response: &Value) {
    assert!(is_served(response), "{response}");
}

#[track_caller]
fn assert_refused(response: &Value, parts: &[&str]) {
    assert!(!is_served(response), "{response}");
    assert_mentions(&text_of(response), parts);
}

#[track_caller]
fn assert_omits(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in:\n{text}");
    }
}

/// The process that answers this client's calls to `server`.
#[track_caller]
fn pid_of(client: &Client, server: &str) -> u64 {
    let answer = client.call(&format!("{server}__about"), json!({}));
    answer["result"]["structuredContent"]["pid"].as_u64().unwrap_or_else(|| panic!("{answer}"))
}

/// Has a mock's `tool`, which must lead to `reply`, start a task that the mock calls `own_id`.
fn start_task(client: &Client, tool: &str, own_id: &str) -> Value {
    let arguments = json!({"result": {"task": {"taskId": own_id, "status": "working"}}});
    client.request("tools/call", json!({"name": tool, "arguments": arguments, "task": {}}))
}
