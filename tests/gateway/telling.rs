//! The agent is told which servers are missing, and why.

use crate::support::*;

const COMPLAINT: &str = "Error: the database is not there";

fn broken() -> Mock {
    Mock::stdio(json!({"exit": 1, "stderr": COMPLAINT, "tools": 1}))
}

#[test]
fn instructions_lists_and_the_status_tool_name_what_is_missing() {
    let world = World::new();
    let (good, bad) = (Mock::stdio(json!({"tools": 1, "instructions": "Echo sparingly."})), broken());
    world.servers(json!({"good": good.entry(), "tickets": bad.entry()}));
    let gateway = world.serve();
    for era in Era::BOTH {
        let client = gateway.client(era);
        let instructions = client.greeting["result"]["instructions"].as_str().unwrap();
        let (ours, _) = instructions.split_once("Echo sparingly.").expect(instructions);
        assert_mentions(ours, &["tickets", "exited with code 1"]);

        assert_eq!(client.tools(), ["good__echo"]);
        for list in ["tools/list", "resources/list", "prompts/list"] {
            let meta = client.request(list, json!({}))["result"]["_meta"].to_string();
            assert_mentions(&meta, &["tickets"]);
        }
        let status = client.call("rollcall__status", json!({}));
        assert_mentions(&text_of(&status), &["good", "tickets", COMPLAINT]);
    }
    assert_mentions(&gateway.stderr.wait_for("exited with code 1"), &["tickets"]);
}

#[test]
fn a_call_to_a_server_that_is_down_is_an_error_with_the_reason() {
    let world = World::new();
    let (good, bad) = (Mock::stdio(json!({})), broken());
    world.servers(json!({"good": good.entry(), "tickets": bad.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::New);
    let response = client.call("tickets__echo", json!({}));
    assert_eq!(response["result"]["isError"], true, "{response}");
    assert_mentions(&text_of(&response), &["tickets", "handshake", "process_exited", COMPLAINT]);
}

#[test]
fn with_every_server_failed_the_list_is_an_error_that_carries_the_report() {
    let world = World::new();
    let bad = broken();
    world.servers(json!({"tickets": bad.entry(), "typo": {"command": "no-such-command"}}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let response = client.request("tools/list", json!({}));
    assert_mentions(&text_of(&response), &["tickets", "exited with code 1", "typo", "connect"]);
    assert_eq!(server_in(&response["error"]["data"], "typo")["failure"]["cause"], "command_not_found");
}

#[test]
fn recovery_sends_list_changed() {
    for era in Era::BOTH {
        let world = World::new();
        let (good, bad) = (Mock::stdio(json!({"tools": 1})), broken());
        world.servers(json!({"good": good.entry(), "tickets": bad.entry()}));
        let gateway = world.serve();
        let client = gateway.client(era);
        client.listen();
        assert_eq!(client.tools(), ["good__echo"]);
        bad.set(json!({"exit": null}));
        world.wait_state("tickets", "ready");
        client.notification(TOOLS_CHANGED);
        assert_eq!(client.tools(), ["good__echo", "tickets__echo"]);
    }
}

#[test]
fn a_degraded_server_still_serves_its_tools() {
    let world = World::new();
    let mock = Mock::stdio(json!({"fail": ["resources/list"]}));
    world.servers(json!({"notes": mock.entry()}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_eq!(text_of(&client.call("notes__echo", json!({}))), "{}");
    assert_eq!(world.wait_state("notes", "degraded")["failure"]["stage"], "resources/list");
}
