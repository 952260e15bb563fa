//! Tasks cross where both ends share a design.

use serde_json::{Value, json};

use crate::{peers::*, rig::*};

const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const RELATED: &str = "io.modelcontextprotocol/related-task";

fn with_tasks(era: Era) -> Server {
    let server = Server::start(era, Transport::Http);
    let tool = |name, support| json!({"name": name, "inputSchema": {"type": "object"}, "execution": {"taskSupport": support}});
    if era == Era::Old {
        let tasks = json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
        server.offer("capabilities", json!({"tools": {}, "tasks": tasks}));
        server.offer("tools/list", json!({"tools": [tool("work", "optional"), tool("slow", "required")]}));
    } else {
        server.offer("capabilities", json!({"tools": {}, "extensions": {EXTENSION: {}}}));
    }
    server
}

/// Both servers give every task the same id.
fn task(status: &str) -> Value {
    let time = "2026-01-01T00:00:00Z";
    json!({"taskId": "t", "status": status, "createdAt": time, "lastUpdatedAt": time, "ttl": 600_000, "ttlMs": 600_000})
}

#[test]
fn handshake_era_tasks_are_relayed_under_ids_of_the_gateways_own() {
    let (a, b) = (with_tasks(Era::Old), with_tasks(Era::Old));
    let gateway = Rig::new(json!({"a": a.entry(), "b": b.entry()}), json!({}));
    let (client, other) = (gateway.client(OLD), gateway.client(OLD));
    assert!(client.opening["capabilities"]["tasks"]["requests"]["tools"]["call"].is_object());

    let ids = [(&a, "a__slow"), (&b, "b__slow")].map(|(server, tool)| {
        let pending = client.call_with(tool, json!({"task": {"ttl": 600_000}}));
        let call = server.call();
        assert_eq!(call["params"]["task"], json!({"ttl": 600_000}));
        call.answer(json!({"task": task("working")}));
        pending.answer().result()["task"]["taskId"].clone()
    });
    assert_ne!(ids[0], ids[1]);
    let second = json!({"taskId": ids[1]});

    for method in ["tasks/get", "tasks/cancel"] {
        let pending = client.start(method, second.clone());
        let request = b.next(method);
        assert_eq!(request["params"]["taskId"], "t");
        request.answer(task("working"));
        assert_eq!(pending.answer().result()["taskId"], ids[1]);
    }
    b.announce("notifications/tasks/status", task("completed"));
    assert_eq!(client.next("notifications/tasks/status")["params"]["taskId"], ids[1]);

    let pending = client.start("tasks/result", second.clone());
    b.next("tasks/result").answer(json!({"content": [], "_meta": {RELATED: {"taskId": "t"}}}));
    assert_eq!(pending.answer().result()["_meta"][RELATED], second);

    a.offer("tasks/get", task("working"));
    b.offer("tasks/get", task("completed"));
    let listed = client.request("tasks/list", json!({})).result();
    let listed = listed["tasks"].as_array().unwrap();
    assert!(listed.len() == 2 && listed.iter().all(|task| ids.contains(&task["taskId"])), "{listed:?}");

    assert_eq!(other.request("tasks/list", json!({})).result()["tasks"], json!([]));
    assert_eq!(other.request("tasks/get", second).code(), -32602);
    other.assert_nothing_unread();
}

#[test]
fn a_tasks_question_names_the_task_as_the_client_knows_it() {
    let server = with_tasks(Era::Old);
    let gateway = Rig::of(&server);
    let client = gateway.capable_client(OLD);
    let pending = client.call_with("a__slow", json!({"task": {}, "_meta": {"progressToken": "mine"}}));
    let call = server.call();
    call.answer(json!({"task": task("input_required")}));
    let known = json!({"taskId": pending.answer().result()["task"]["taskId"]});

    let token = &call["params"]["_meta"]["progressToken"];
    server.announce("notifications/progress", json!({"progressToken": token, "progress": 1}));
    assert_eq!(client.next("notifications/progress")["params"]["progressToken"], "mine");

    let _result = client.start("tasks/result", known.clone());
    let mut question = form("Name?");
    question["params"]["_meta"][RELATED]["taskId"] = "t".into();
    server.next("tasks/result").ask("q", question);
    let asked = client.next("elicitation/create");
    assert_eq!(asked["params"]["_meta"][RELATED], known);
    client.reply(&asked, json!({"action": "decline", "_meta": {RELATED: known}}));
    assert_eq!(server.answer_to("q").result()["_meta"][RELATED]["taskId"], "t");
}

#[test]
fn stateless_tasks_are_relayed_under_ids_of_the_gateways_own() {
    let (a, b) = (with_tasks(Era::New), with_tasks(Era::New));
    let gateway = Rig::new(json!({"a": a.entry(), "b": b.entry()}), json!({}));
    let client = gateway.client_with(NEW, json!({"extensions": {EXTENSION: {}}}));
    assert!(client.opening["capabilities"]["extensions"][EXTENSION].is_object());

    let ids = [(&a, "a__work"), (&b, "b__work")].map(|(server, tool)| {
        let pending = client.call(tool);
        let call = server.call();
        assert!(call["params"]["_meta"][CAPABILITIES]["extensions"][EXTENSION].is_object());
        let mut created = task("working");
        created["resultType"] = "task".into();
        call.answer(created);
        let result = pending.answer().result();
        assert_eq!(result["resultType"], "task");
        result["taskId"].clone()
    });
    assert_ne!(ids[0], ids[1]);

    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        let pending = client.start(method, json!({"taskId": ids[1]}));
        let request = b.next(method);
        assert_eq!(
            (request["params"]["taskId"].as_str(), request.header("mcp-name")),
            (Some("t"), Some("t"))
        );
        request.answer(if method == "tasks/get" { task("working") } else { json!({}) });
        assert_eq!(pending.answer().result().get("taskId"), (method == "tasks/get").then_some(&ids[1]));
    }
    assert_eq!(client.request("tasks/get", json!({"taskId": "t"})).code(), -32602);
    assert_eq!(gateway.client(NEW).request("tasks/get", json!({"taskId": ids[1]})).code(), -32021);
}

#[test]
fn across_eras_calls_run_without_tasks() {
    let server = with_tasks(Era::Old);
    let gateway = Rig::of(&server);
    let client = gateway.client_with(NEW, json!({"extensions": {EXTENSION: {}}}));
    assert_eq!(client.list("tools", "name"), ["a__work"]);
    client.call_with("a__work", json!({"task": {}}));
    assert_eq!(server.call()["params"].get("task"), None);

    let server = with_tasks(Era::New);
    let gateway = Rig::of(&server);
    let client = gateway.client_with(OLD, json!({"tasks": {"list": {}}, "extensions": {EXTENSION: {}}}));
    client.call("a__work");
    let call = server.call();
    assert!(!call.raw("params._meta").contains("tasks"), "{call:?}");
}

#[test]
fn a_tasks_question_reaches_its_owner_whoever_has_a_call_in_flight() {
    let server = with_tasks(Era::Old);
    let gateway = Rig::of(&server);
    let (owner, other) = (gateway.capable_client(OLD), gateway.capable_client(NEW));
    let pending = owner.call_with("a__slow", json!({"task": {}}));
    server.call().answer(json!({"task": task("working")}));
    let id = pending.answer().result()["task"]["taskId"].clone();

    let pending = other.call("a__work");
    let call = server.call();
    let mut question = form("Name?");
    question["params"]["_meta"] = json!({RELATED: {"taskId": "t"}});
    call.ask("q", question);
    assert_eq!(owner.next("elicitation/create")["params"]["_meta"][RELATED]["taskId"], id);
    call.say("done");
    assert_eq!(pending.answer().said(), "done");
}

#[test]
fn a_remote_servers_task_outlives_the_gateways_process() {
    let server = with_tasks(Era::Old);
    let mut gateway = Rig::of(&server);
    let connects: [&dyn Fn(&mut Rig) -> Client; 3] = [
        &|gateway| gateway.wrapping_client(&server.url(), OLD),
        &|gateway| gateway.stdio_client(OLD, json!({})),
        &|gateway| gateway.restarted().client(OLD),
    ];
    for (connect, tool) in connects.into_iter().zip(["slow", "a__slow", "a__slow"]) {
        let client = connect(&mut gateway);
        let pending = client.call_with(tool, json!({"task": {}}));
        server.call().answer(json!({"task": task("working")}));
        let id = pending.answer().result()["task"]["taskId"].clone();
        drop(client);

        let client = connect(&mut gateway);
        let pending = client.start("tasks/get", json!({"taskId": id}));
        let asked = server.next("tasks/get");
        assert_eq!(asked["params"]["taskId"], "t");
        asked.answer(task("completed"));
        assert_eq!(pending.answer().result()["taskId"], id);
    }
}
