//! Many gateways, as one picture.

use crate::support::*;

#[test]
fn copies_of_a_server_share_a_row_unless_they_differ() {
    let (world, well) = (World::new(), Mock::stdio(json!({"stderr": "warming up"})));
    world.servers(json!({"notes": well.entry()}));
    let _alike = [(); 3].map(|()| world.serve_stdio(Era::Old));
    world.run(&["wait", "notes", "--min", "3", "--timeout", "50s"]).ok();
    world.write(
        "broken.json",
        json!({"mcpServers": {"notes": {"command": "no-such-command-anywhere"}}}).to_string(),
    );
    let _broken = world.spawn(&["serve", "broken.json", "--listen", "127.0.0.1:0"]);
    world.run(&["wait", "--state", "failed", "--min", "1", "--timeout", "50s"]).ok();

    let all = world.run(&["status"]).ok().stdout;
    assert_mentions(&all, &["4 gateways", "test ×3\n✓ notes", "/mcp\n✗ notes", "1 of 2 servers usable"]);
    assert_eq!(world.run(&["status", "notes"]).ok().stdout.matches("gateway ").count(), 4);
    assert_mentions(&world.run(&["status", "note"]).stderr, &["notes"]);

    let status = world.run(&["status", "--json"]).json();
    let first =
        status["gateways"].as_array().unwrap().iter().find(|gateway| gateway["client"] == "test").unwrap();
    let labelled = format!("{} warming up", first["id"].as_str().unwrap());
    assert_mentions(&world.run(&["logs", "notes"]).ok().stdout, &[&labelled]);
}

#[test]
fn the_trace_of_a_session_is_found_by_an_id_that_looks_random() {
    const SESSION: &str = "7c9e6679-7425-40de-944b-e07fc1f90ae7";
    let (world, mock) = (World::new().env("CLAUDE_CODE_SESSION_ID", SESSION), Mock::stdio(json!({})));
    world.servers(json!({"a": mock.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    client.request("tools/call", json!({"name": "a__echo", "_meta": {"rollcall/session": SESSION}}));
    for id in [SESSION, &SESSION[..8]] {
        assert_mentions(&world.run(&["trace", "--session", id]).ok().stdout, &["a__echo"]);
    }
}

#[test]
fn gateways_that_ran_together_all_leave_their_trace() {
    let world = World::new();
    let config = |name: &str| {
        world.write(
            format!("{name}.json"),
            json!({"mcpServers": {name: {"command": "no-such-command"}}}).to_string(),
        );
        format!("{name}.json")
    };
    world.run(&["open", &config("earlier")]);
    let gateways = ["left", "right"].map(|name| world.spawn(&["serve", &config(name)]));
    world.run(&["wait", "left", "right", "--state", "failed", "--timeout", "50s"]).ok();
    for gateway in gateways {
        gateway.finish();
    }
    let trace = world.run(&["trace"]).ok().stdout;
    assert_mentions(&trace, &["✗ left", "✗ right"]);
    assert!(!trace.contains("earlier"), "{trace}");
}

#[test]
fn servers_that_a_client_starts_by_itself_are_named() {
    let world = World::new();
    let wrapped = json!({"command": "rollcall", "args": ["wrap", "--", "some-server"]});
    let servers = json!({"bare": {"command": "some-server"}, "covered": wrapped});
    world.write("home/.claude.json", json!({"mcpServers": servers}).to_string());
    world.servers(json!({}));
    let _gateway = world.serve();
    assert_mentions(
        &world.run(&["status"]).ok().stdout,
        &["not wrapped: bare; `rollcall install claude-code`"],
    );
}

#[test]
fn logs_and_trace_answer_for_a_server_whose_gateway_has_ended() {
    let (world, mock) = (World::new(), Mock::stdio(json!({"exit": 1, "stderr": "the disk is full"})));
    world.servers(json!({"notes": mock.entry()}));
    let gateway = world.spawn(&["serve", CONFIG]);
    world.wait_state("notes", "failed");
    gateway.finish();
    world.servers(json!({}));
    world.run(&["open", CONFIG]);
    assert_mentions(&world.run(&["logs", "notes"]).ok().stdout, &["the disk is full"]);
    assert_mentions(
        &world.run(&["trace", "--server", "notes"]).ok().stdout,
        &["last failure", "the disk is full"],
    );
}
