//! `open`, when several clients have the same entry.

use crate::support::*;

const FILES: [&str; 3] = [".claude.json", ".cursor/mcp.json", ".gemini/settings.json"];

fn open_with(world: &World, entry: &Value) -> Vec<Value> {
    for file in FILES {
        world.write(format!("home/{file}"), json!({"mcpServers": {"notes": entry}}).to_string());
    }
    let servers = world.run(&["open", "--json"]).json()["servers"].as_array().unwrap().clone();
    assert_eq!(servers.len(), FILES.len(), "{servers:#?}");
    servers
}

#[test]
fn an_entry_is_launched_once_and_reported_for_each_client() {
    let mock = Mock::stdio(json!({"tools": 3}));
    for server in open_with(&World::new(), &mock.entry()) {
        assert_eq!((&server["state"], &server["tools"]), (&json!("ready"), &json!(3)), "{server:#}");
    }
    assert_eq!(mock.events("started").len(), 1);
}

#[test]
fn each_failure_names_its_own_file() {
    let mock = Mock::stdio(json!({"fail": ["initialize"]}));
    let hints: Vec<_> = open_with(&World::new(), &mock.entry())
        .iter()
        .map(|server| server["failure"]["hint"].to_string())
        .collect();
    for file in FILES {
        assert_eq!(hints.iter().filter(|hint| hint.contains(file)).count(), 1, "{file} in {hints:#?}");
    }
    assert!(mock.events("started").len() < FILES.len());
}

#[test]
fn a_client_that_passes_on_more_variables_is_not_blamed_for_one_that_does_not() {
    let mock = Mock::stdio(json!({}));
    let script = r#"test -n "$NOTES_TOKEN" && exec "$@""#;
    let entry = json!({"command": "sh", "args": ["-c", script, "sh", mock_binary(), mock.argument()]});
    let world = World::new().env("NOTES_TOKEN", "k1-5f1c2a9e0b7d4c3a");
    world.write("home/.claude.json", json!({"mcpServers": {"notes": entry}}).to_string());
    let table = format!("[mcp_servers.notes]\ncommand = \"sh\"\nargs = {}\n", entry["args"]);
    world.write("home/.codex/config.toml", table);
    let report = world.run(&["open", "--json"]).json();
    let mut states: Vec<_> =
        report["servers"].as_array().unwrap().iter().map(|it| it["state"].to_string()).collect();
    states.sort();
    assert_eq!(states, [r#""failed""#, r#""ready""#], "{report:#}");
}
