//! What a model is told of a server whose tools are missing.

use crate::*;

fn status_description(client: &Client) -> String {
    named(&listed(client), "rollcall__status")["description"].as_str().unwrap().to_owned()
}

#[test]
fn a_description_says_which_server_failed_and_why() {
    let world = World::new();
    world.write("tracker.crash", "TRACKER_TOKEN is required");
    let servers = json!({"notes": server(&world, "notes", json!([tool("read", "")])), "tracker": server(&world, "tracker", "[]")});
    configure(&world, servers, json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);

    assert_mentions(&status_description(&client), &["tracker", "TRACKER_TOKEN is required"]);
    assert_mentions(&world.run(&["trace", "--json"]).ok().stdout, &["tracker: process_exited"]);
    let tools = world.run(&["tools"]);
    assert_eq!(tools.code, 1);
    assert_mentions(&tools.stdout, &["tracker", "TRACKER_TOKEN is required"]);
}

#[test]
fn the_description_stays_short_however_many_fail() {
    let world = World::new();
    let mut servers: Value =
        (0..60).map(|n| (format!("server-{n}"), json!({"command": "no-such-program"}))).collect();
    servers["notes"] = server(&world, "notes", json!([tool("read", "")]));
    configure(&world, servers, json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);

    let description = status_description(&client);
    assert!(description.len() <= 1024 && description.ends_with(" more"), "{description}");
}

#[test]
fn instructions_say_nothing_of_a_server_that_is_only_slow() {
    let world = World::new();
    let slow = Mock::stdio(json!({"gated": true}));
    world.config(json!({"mcpServers": {"slow": slow.entry()}, "rollcall": {"startupWait": "10ms"}}));
    let (_gateway, client) = world.serve_stdio(Era::Old);

    assert_eq!(client.greeting["result"]["instructions"], Value::Null);
    assert_mentions(&status_description(&client), &["slow: still starting"]);
}

#[test]
fn a_wrapper_whose_server_is_down_lists_one_tool_that_says_why() {
    let world = World::new();
    let wrapper = world.spawn(&["wrap", "--name", "tracker", "--", "sh", "-c", "echo no token >&2; exit 1"]);
    let (client, greeting) = client_named(&wrapper, "codex-mcp-client");

    assert_eq!(greeting["instructions"], Value::Null);
    assert_eq!(listed(&client).as_array().unwrap().len(), 1);
    assert_mentions(&status_description(&client), &["tracker", "no token"]);
    let status = client.call("rollcall__status", json!({}));
    assert_eq!(status["result"]["structuredContent"]["servers"][0]["failure"]["cause"], "process_exited");
}

#[test]
fn a_server_that_has_just_crashed_keeps_its_tools_listed() {
    let world = World::new();
    let notes = Mock::stdio(json!({"tools": 1, "exit_on": ["tools/call"]}));
    configure(&world, json!({"notes": notes.entry()}), json!({}));
    let (_gateway, client) = world.serve_stdio(Era::Old);

    assert_eq!(client.call("notes__echo", json!({}))["result"]["isError"], true);

    assert_eq!(client.tools(), ["notes__echo"]);
}

#[test]
fn instructions_past_a_clients_cut_are_given_on_request() {
    let world = World::new();
    world.write("notes.instructions", "word ".repeat(500) + "THE END");
    configure(&world, json!({"notes": server(&world, "notes", json!([tool("read", "")]))}), json!({}));
    for (name, arguments) in [("claude-code", json!({})), ("other", json!({"instructions": true}))] {
        let gateway = world.spawn(&["serve", CONFIG]);
        let (client, greeting) = client_named(&gateway, name);

        assert_mentions(&greeting["instructions"].as_str().unwrap()[..2048], &["rollcall__status"]);
        assert_mentions(&text_of(&client.call("rollcall__status", arguments)), &["THE END"]);
    }
}
