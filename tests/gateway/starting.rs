//! What clients get while servers start: the first wait, the stored catalogue, and lazy servers.

use std::fs;

use crate::support::*;

fn patient(mock: &Mock) -> Value {
    mock.entry_with(json!({"connectTimeout": "1h"}))
}

/// A config under which nothing is answered merely because time ran out.
fn never_hurried(world: &World, servers: Value) {
    world.config(json!({"mcpServers": servers, "rollcall": {"startupWait": "1h"}}));
}

/// Serves once, so that the catalogue is stored.
fn first_start(world: &World) {
    let (gateway, client) = world.serve_stdio(Era::Old);
    client.tools();
    gateway.finish().ok();
}

#[test]
fn the_first_list_waits_for_every_server_and_a_call_only_for_its_own() {
    let world = World::new();
    let [quick, slow] = [false, true].map(|gated| Mock::stdio(json!({"tools": 1, "gated": gated})));
    never_hurried(&world, json!({"quick": patient(&quick), "slow": patient(&slow)}));
    let gateway = world.spawn(&["serve", CONFIG]);
    let client = Client::stdio(&gateway, Era::New);
    let (list, slow_call) =
        (client.send("tools/list", json!({})), client.start_call("slow__echo", json!({})));
    assert_eq!(text_of(&client.call("quick__echo", json!({}))), "{}");
    assert_eq!(client.messages.all().len(), 1);

    slow.set(json!({"gated": false}));
    assert_mentions(&client.response_text(list), &["quick__echo", "slow__echo"]);
    assert_eq!(text_of(&client.response(slow_call)), "{}");
}

#[test]
fn past_the_startup_wait_the_list_succeeds_and_list_changed_follows() {
    let world = World::new();
    let slow = Mock::stdio(json!({"tools": 1, "gated": true}));
    world.config(json!({"mcpServers": {"slow": patient(&slow)}, "rollcall": {"startupWait": "50ms"}}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_eq!(client.tools(), [""; 0]);
    slow.set(json!({"gated": false}));
    client.notification(TOOLS_CHANGED);
    assert_eq!(client.tools(), ["slow__echo"]);
}

#[test]
fn a_second_start_lists_at_once_and_announces_a_difference() {
    let world = World::new();
    let mock = Mock::stdio(json!({"tools": 1}));
    never_hurried(&world, json!({"a": patient(&mock)}));
    first_start(&world);

    mock.set(json!({"gated": true, "tools": 2}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_eq!(client.tools(), ["a__echo"]);
    let call = client.start_call("a__echo", json!({}));
    mock.set(json!({"gated": false}));
    assert_eq!(text_of(&client.response(call)), "{}");
    client.notification(TOOLS_CHANGED);
    assert_eq!(client.tools(), ["a__echo", "a__blob"]);
}

#[test]
fn a_failed_attempt_overrides_the_stored_catalogue_and_open_never_trusts_it() {
    let world = World::new();
    let [good, doomed] = [(); 2].map(|()| Mock::stdio(json!({"tools": 1})));
    never_hurried(&world, json!({"good": patient(&good), "doomed": patient(&doomed)}));
    first_start(&world);

    doomed.set(json!({"exit": 1}));
    assert_eq!(server_in(&world.run(&["open", CONFIG, "--json"]).json(), "doomed")["state"], "failed");
    let (_gateway, client) = world.serve_stdio(Era::Old);
    world.wait_state("doomed", "failed");
    assert_eq!(client.tools(), ["good__echo"]);
}

#[test]
fn the_stored_catalogue_is_not_used_with_other_credentials() {
    let world = World::new();
    let mock = Mock::stdio(json!({"tools": 1}));
    let entry = |key| json!({"a": mock.entry_with(json!({"env": {"API_KEY": key}}))});
    never_hurried(&world, entry("the-first-users-key"));
    first_start(&world);

    mock.set(json!({"gated": true}));
    world.config(json!({"mcpServers": entry("the-second-users-key"), "rollcall": {"startupWait": "0s"}}));
    assert_eq!(world.serve_stdio(Era::Old).1.tools(), [""; 0]);
}

#[test]
fn a_damaged_catalogue_is_ignored() {
    let world = World::new();
    let mock = Mock::stdio(json!({"tools": 1}));
    never_hurried(&world, json!({"a": patient(&mock)}));
    first_start(&world);
    let stored = world
        .state_files()
        .into_iter()
        .filter(|file| fs::read_to_string(file).is_ok_and(|text| text.contains("inputSchema")));
    let cut_short = stored.map(|file| fs::write(&file, &fs::read(&file).unwrap()[..40]).unwrap());
    assert_eq!(cut_short.count(), 1);

    mock.set(json!({"tools": 2}));
    assert_eq!(world.serve_stdio(Era::Old).1.tools(), ["a__echo", "a__blob"]);
}

#[test]
fn catalogues_that_have_long_had_no_use_are_removed() {
    let world = World::new();
    let [old, recent] =
        ["old", "recent"].map(|name| world.write(format!("state/rollcall/catalogs/{name}.json"), ""));
    fs::File::options().write(true).open(&old).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let mock = Mock::stdio(json!({}));
    never_hurried(&world, json!({"a": patient(&mock)}));
    first_start(&world);
    assert_eq!([old.exists(), recent.exists()], [false, true]);
}

#[test]
fn a_lazy_server_is_launched_by_its_first_call() {
    let world = World::new();
    let mock = Mock::stdio(json!({"tools": 1}));
    never_hurried(&world, json!({"a": mock.entry_with(json!({"start": "lazy"}))}));
    first_start(&world);
    let launches = mock.events("started").len();

    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_eq!(client.tools(), ["a__echo"]);
    assert_eq!(world.report("a")["state"], "idle");
    assert_eq!(mock.events("started").len(), launches);
    assert_eq!(text_of(&client.call("a__echo", json!({}))), "{}");
    assert_eq!(world.report("a")["state"], "ready");
}

#[test]
fn an_idle_server_is_stopped_stays_listed_and_returns_for_the_next_call() {
    let world = World::new();
    let mock = Mock::stdio(json!({}));
    never_hurried(&world, json!({"a": mock.entry_with(json!({"idleTimeout": "50ms"}))}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    mock.wait_exited(mock.launch(1));
    world.wait_state("a", "idle");
    assert_eq!(client.tools().len(), 8);

    let response = client.call("a__sleep", json!({"ms": 300}));
    assert_eq!(
        response["result"]["structuredContent"]["ms"], 300,
        "a server with a call in flight is not idle: {response}"
    );
    mock.wait_exited(mock.launch(2));
}

#[test]
fn the_stored_catalogue_serves_in_another_terminal_and_holds_no_password_that_it_mentions() {
    let mock = Mock::stdio(json!({"tools": 1, "instructions": "Queries a marigold database."}));
    let entry = mock.entry_with(json!({"connectTimeout": "1h", "env": {"DB_PASSWORD": "marigold"}}));
    let world = World::new().env("TERM_SESSION_ID", "5f1c2a9e-0b7d-4c3a-9e21-7a6b5c4d3e2f");
    never_hurried(&world, json!({"a": entry}));
    first_start(&world);
    assert!(world.state_files().iter().all(|file| !fs::read_to_string(file).unwrap().contains("marigold")));

    mock.set(json!({"gated": true}));
    let world = world.env("TERM_SESSION_ID", "0a9b8c7d-1e2f-4a3b-8c4d-5e6f7a8b9c0d");
    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_eq!(client.tools(), ["a__echo"]);
    assert_mentions(&client.greeting.to_string(), &["a marigold database"]);
}

#[test]
fn a_tool_that_a_lazy_server_has_gained_since_it_was_stored_can_be_called() {
    let world = World::new();
    let mock = Mock::stdio(json!({"tools": 1}));
    never_hurried(&world, json!({"a": mock.entry_with(json!({"start": "lazy"}))}));
    first_start(&world);
    mock.set(json!({"tools": 2}));
    assert_eq!(text_of(&world.serve_stdio(Era::Old).1.call("a__blob", json!({"bytes": 1}))).len(), 1);
}

#[test]
fn a_disabled_servers_tool_says_so() {
    let world = World::new();
    world.servers(json!({"off": {"command": "true", "disabled": true}}));
    let answer = world.serve_stdio(Era::Old).1.call("off__echo", json!({}));
    assert_mentions(&answer.to_string(), &["server off is disabled", "mcp.json:"]);
}

#[test]
fn a_per_session_server_whose_copies_fail_is_reported_as_failed() {
    let world = World::new();
    let mock = Mock::stdio(json!({"tools": 1}));
    world.servers(json!({"a": mock.entry_with(json!({"sharing": "per-session", "required": true}))}));
    let gateway = world.serve();
    world.wait_state("a", "idle");
    mock.set(json!({"exit": 9}));
    let client = gateway.client(Era::Old);
    assert_mentions(&text_of(&client.call("a__echo", json!({}))), &["process_exited"]);
    assert_eq!((world.report("a")["state"].clone(), gateway.get("/readyz").status), (json!("failed"), 503));
}

#[test]
fn a_lazy_server_that_was_opened_for_its_lists_stays_up_for_a_call_that_came_meanwhile() {
    let world = World::new();
    let mock = Mock::stdio(json!({"tools": 1, "prompts": 1, "hold": ["prompts/list"]}));
    world.config(json!({"mcpServers": {"a": mock.entry_with(json!({"start": "lazy"}))}, "rollcall": {"startupWait": "0s"}}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    world.run(&["wait", "--event", "catalog"]).ok();
    assert_eq!(text_of(&client.call("a__echo", json!({}))), "{}");
    mock.set(json!({"hold": []}));
    assert_eq!(server_in(&world.run(&["wait", "--json"]).json(), "a")["state"], "ready");
}
