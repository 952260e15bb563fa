//! What reaches the model is the same with `install` as without.

use std::{path::Path, thread};

use crate::{
    Conversation,
    agents::{Agent, Move},
    differences::differences,
    model::Model,
    support::*,
};

const INSTRUCTIONS: &str = "Search the notes before you write one.";

/// Starts `agent` on `servers`, and stops it at its first request to the model.
fn begin(agent: Agent, world: &World, servers: &[(&str, Value)], is_installed: bool) -> Conversation {
    let model = Model::start();
    agent.configure(world, &model.url, servers);
    if is_installed {
        world.run(&["install", agent.name(), "--yes", "--remote"]).ok();
    }
    let mut talk = Conversation { agent, process: agent.start(world, &model.url), model, turn: None };
    talk.play(Move::Say(""), 0);
    talk
}

fn reference(name: &str) -> String {
    let package =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/node_modules/@modelcontextprotocol").join(name);
    package.join("dist/index.js").to_str().unwrap().to_owned()
}

/// The servers' tools among the `tools` of a request, each as its model API has it.
fn mcp_tools(tools: &Value) -> Vec<Value> {
    match tools {
        Value::Object(tool)
            if tool.get("name").and_then(Value::as_str).is_some_and(|it| it.starts_with("mcp_")) =>
        {
            vec![tools.clone()]
        }
        Value::Object(members) => members.values().flat_map(mcp_tools).collect(),
        Value::Array(items) => items.iter().flat_map(mcp_tools).collect(),
        _ => Vec::new(),
    }
}

pub fn slow_servers_look_the_same(agent: Agent) {
    let seen = |is_installed: bool| {
        let (world, notes) =
            (World::new(), Mock::stdio(json!({"delay_ms": 12_000, "instructions": INSTRUCTIONS})));
        let slow = ["-c", "sleep 12; exec node \"$0\"", &reference("server-everything")];
        let clock = Mock::stdio(json!({}));
        let servers = [
            ("files", json!({"command": "sh", "args": slow})),
            ("notes", notes.entry()),
            ("clock", clock.entry()),
        ];
        let mut talk = begin(agent, &world, &servers, is_installed);
        let offered = |talk: &Conversation| {
            mcp_tools(&serde_json::from_str::<Value>(&talk.turn.as_ref().unwrap().request).unwrap()["tools"])
        };
        // Claude Code and Codex begin without a slow server, and take it in at a later turn.
        for turn in 0..40 {
            let names: String = offered(&talk).iter().map(|tool| tool["name"].to_string()).collect();
            if names.contains("_files") && names.contains("_notes") {
                break;
            }
            talk.play(Move::Call("clock", "sleep", json!({"ms": 1000 + turn})), 1);
        }
        let mut tools = offered(&talk);
        tools.sort_by_key(|tool| tool["name"].to_string());
        let instructions =
            [INSTRUCTIONS, "Everything Server", "still starting"].map(|text| talk.reads(text) > 0);
        talk.play(Move::Call("files", "echo", json!({"message": "once more"})), 1);
        (tools, instructions, talk.reads("Echo: once more"))
    };
    let (direct, wrapped) = thread::scope(|scope| {
        let wrapped = scope.spawn(|| seen(true));
        (seen(false), wrapped.join().unwrap())
    });
    assert!(
        !direct.0.is_empty() && direct.1[0] && direct.2 > 0,
        "the agent itself gave up: {:?}",
        (direct.0.len(), direct.1, direct.2)
    );
    assert_eq!((direct.1, direct.2), (wrapped.1, wrapped.2));
    let mut found = Vec::new();
    differences("tools", &direct.0.into(), &wrapped.0.into(), &mut found);
    assert!(found.is_empty(), "directly, and through a wrapper:\n{}", found.join("\n"));
}

pub fn a_failed_server_keeps_its_row(agent: Agent) {
    let world = World::new();
    let broken =
        json!({"command": mock_binary(), "args": ["stderr=Error: GITHUB_TOKEN is required", "exit=1"]});
    let notes = Mock::stdio(json!({}));
    let mut talk = begin(agent, &world, &[("github", broken), ("notes", notes.entry())], true);
    talk.play(Move::Call("notes", "echo", json!({})), 1);
    assert_mentions(&world.report("github")["failure"].to_string(), &["GITHUB_TOKEN"]);
}

/// The filesystem server sends a file's text twice, and Gemini CLI drops a server whose message passes 10 MiB.
pub fn a_large_result_ends_the_same(agent: Agent) {
    for (megabytes, is_too_large) in [(4.5, false), (6.5, true)] {
        for is_installed in [false, true] {
            let world = World::new();
            let file = world.write("notes/large.txt", "x".repeat((megabytes * 1e6) as usize));
            let files =
                json!({"command": "node", "args": [reference("server-filesystem"), world.path("notes")]});
            let mut talk = begin(agent, &world, &[("files", files)], is_installed);
            talk.play(Move::Call("files", "read_text_file", json!({"path": file})), 1);
            let outcome = (talk.reads("Connection closed") > 0, talk.reads("xxxxxxxx") > 0);
            assert_eq!(outcome, (is_too_large, !is_too_large), "{megabytes} MB, installed: {is_installed}");
        }
    }
}

pub fn a_remote_server_gets_its_headers(agent: Agent) {
    let (world, notes) = (World::new(), Mock::http(json!({})));
    let entry = notes.entry_with(json!({"type": "http", "headers": {"X-Team": "blue"}}));
    let mut talk = begin(agent, &world, &[("notes", entry)], true);
    talk.play(Move::Call("notes", "echo", json!({})), 1);
    assert_eq!(notes.wait_for("tools/call").headers["x-team"], "blue");
    assert_eq!(world.report("notes")["transport"], "http");
}

pub fn a_policy_on_commands_holds(agent: Agent) {
    let (files, notes) = (Mock::stdio(json!({})), Mock::stdio(json!({})));
    let rule = |mock: &Mock| json!([{"serverCommand": [mock.entry()["command"], mock.entry()["args"][0]]}]);
    for policy in [json!({"allowedMcpServers": rule(&notes)}), json!({"deniedMcpServers": rule(&files)})] {
        let world = World::new();
        world.write("home/.claude/settings.json", policy.to_string());
        let mut talk = begin(agent, &world, &[("files", files.entry()), ("notes", notes.entry())], true);
        talk.play(Move::Call("notes", "echo", json!({})), 1);
        assert!(talk.reads("mcp__notes__blob") > 0 && talk.reads("mcp__files__") == 0, "{policy}");
    }
}

/// This is how `fix` keeps a secret out of a project's file.
pub fn a_secret_is_fetched_from_its_file(agent: Agent) {
    let (world, notes) = (World::new(), Mock::stdio(json!({})));
    world.write("home/key", "walrus-4-marzipan");
    let mut talk = begin(
        agent,
        &world,
        &[("notes", notes.entry_with(json!({"env": {"NOTES_KEY": "${file:~/key}"}})))],
        true,
    );
    talk.play(Move::Call("notes", "echo", json!({})), 1);
    let environment =
        std::fs::read_to_string(format!("/proc/{}/environ", world.report("notes")["pid"])).unwrap();
    assert_mentions(&environment, &["NOTES_KEY=walrus-4-marzipan\0"]);
}
