//! Pages and caching hints.

use serde_json::{Value, json};

use crate::{peers::*, rig::*};

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

#[test]
fn every_page_is_read_and_an_empty_cursor_is_a_cursor() {
    let server = Server::start(Era::Old, Transport::Http);
    server.leave_to_test("tools/list");
    let gateway = Rig::of(&server);
    gateway.url("/mcp");
    let mut cursor = Value::Null;
    for (name, next) in [("one", json!("")), ("two", json!("2")), ("three", Value::Null)] {
        let request = server.next("tools/list");
        assert_eq!(request["params"]["cursor"], cursor);
        request.answer(json!({"tools": [tool(name)], "nextCursor": next}));
        cursor = next;
    }
    let client = gateway.client(OLD);
    assert_eq!(client.list("tools", "name"), ["a__one", "a__two", "a__three"]);
    assert_eq!(client.request("tools/list", json!({"cursor": "never issued"})).code(), -32602);
}

#[test]
fn discovery_and_the_four_lists_carry_hints_for_a_stateless_client() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.client(NEW);
    for method in
        ["server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list"]
    {
        let result = client.request(method, json!({})).result();
        let hints = json!([result["resultType"], result["ttlMs"], result["cacheScope"]]);
        assert_eq!(hints, json!(["complete", 0, "private"]), "{method}");
    }
}

#[test]
fn a_merged_list_lasts_no_longer_than_its_shortest_part() {
    let servers = [600_000, 300_000].map(|ttl| {
        let server = Server::start(Era::New, Transport::Http);
        server.offer("tools/list", json!({"tools": [tool("work")], "ttlMs": ttl, "cacheScope": "private"}));
        server
    });
    let gateway = Rig::new(json!({"a": servers[0].entry(), "b": servers[1].entry()}), json!({}));
    let result = gateway.client(NEW).request("tools/list", json!({})).result();
    assert!((200_000..=300_000).contains(&result["ttlMs"].as_u64().unwrap()), "{result}");
    assert_eq!(result["cacheScope"], "private");
    assert_eq!(servers[0].all("tools/list").len(), 1);
}

#[test]
fn an_expired_list_is_fetched_again_when_it_is_next_asked_for() {
    let server = Server::start(Era::New, Transport::Http);
    let offer =
        |name| server.offer("tools/list", json!({"tools": [tool(name)], "ttlMs": 0, "cacheScope": "public"}));
    offer("before");
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    assert_eq!(client.list("tools", "name"), ["a__before"]);
    assert_eq!(client.list("tools", "name"), ["a__before"]);
    assert!(client.all("notifications/tools/list_changed").is_empty());
    offer("after");
    assert_eq!(client.list("tools", "name"), ["a__after"]);
}
