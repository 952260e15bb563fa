//! Batches, which 2025-03-26 alone obliges a server to take.

use serde_json::{Value, json};

use crate::{peers::*, rig::*};

const BATCHING: &str = "2025-03-26";

fn call(id: u32) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": "a__work", "arguments": {"id": id}}})
}

#[test]
fn a_batchs_calls_run_together_and_each_gets_its_answer() {
    let server = Server::start(Era::New, Transport::Http);
    let gateway = Rig::of(&server);
    for client in [gateway.client(BATCHING), gateway.stdio_client(BATCHING, json!({}))] {
        let notice = json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"});
        let handshake = json!({"jsonrpc": "2.0", "id": 73, "method": "initialize", "params": {}});
        let pending = client.send(json!([call(71), notice, 7, call(72), handshake]));
        for call in [server.call(), server.call()] {
            call.say(call.raw("params.arguments.id"));
        }
        let answers = pending.answer();
        let outcome =
            |id: Value| answers.as_array().unwrap().iter().find(|answer| answer["id"] == id).unwrap();
        assert_eq!(answers.as_array().unwrap().len(), 4, "{answers:?}");
        assert_eq!(
            (&outcome(json!(71))["result"], &outcome(json!(72))["result"]),
            (&text("71"), &text("72"))
        );
        assert_eq!(outcome(Value::Null)["error"]["code"], -32600);
        assert_eq!(outcome(json!(73))["error"]["code"], -32600);
    }
}

#[test]
fn a_batch_of_notifications_is_accepted_without_a_body() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    let batch = json!([{"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}]);
    let response = gateway.client(BATCHING).exchange("POST", &[], batch).response();
    assert_eq!((response.status, response.messages().len()), (202, 0));
}

#[test]
fn a_stateless_client_may_not_batch() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.client(NEW);
    let batch = json!([client.compose("tools/list", json!({}))]);
    let (status, answer) = client.exchange("POST", &[], batch).response().outcome();
    assert_eq!((status, answer.code()), (400, -32600));
}

#[test]
fn a_servers_batch_is_taken_apart() {
    for transport in [Transport::Stdio, Transport::Http] {
        let server = Server::start(Era::Old, transport);
        server.offer("protocolVersion", BATCHING.into());
        let gateway = Rig::of(&server);
        let client = gateway.client(OLD);
        let pending = client.call("a__work");
        let call = server.call();
        call.finish(json!([
            {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "error", "data": "x"}},
            {"jsonrpc": "2.0", "id": call["id"], "result": text("done")},
        ]));
        assert_eq!(pending.answer().said(), "done");
        client.next("notifications/message");
    }
}
