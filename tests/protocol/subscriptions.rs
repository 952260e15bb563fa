//! Resource updates and list changes reach those who asked, and nobody else.

use serde_json::json;

use crate::{peers::*, rig::*};

const UPDATED: &str = "notifications/resources/updated";
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

fn two_resources(era: Era, transport: Transport) -> Server {
    let server = Server::start(era, transport);
    let resources = json!([{"name": "one", "uri": "memo://one"}, {"name": "two", "uri": "memo://two"}]);
    server.offer("resources/list", json!({"resources": resources}));
    server
}

#[test]
fn an_update_reaches_its_subscribers_in_the_form_of_their_era() {
    for (era, transport) in SERVERS {
        let server = two_resources(era, transport);
        let gateway = Rig::of(&server);
        let (old, new) = (gateway.client(OLD), gateway.client(NEW));
        old.request("resources/subscribe", json!({"uri": "memo://one"})).result();
        let (listening, _) = new.listen(json!({"resourceSubscriptions": ["memo://two"]}));

        for uri in ["memo://two", "memo://one", "memo://two"] {
            server.announce(UPDATED, json!({"uri": uri}));
        }
        let update = old.next(UPDATED);
        assert_eq!(update["params"]["uri"], "memo://one");
        assert!(!update.text.contains("subscriptionId"), "{update:?}");
        for _ in 0..2 {
            assert_eq!(
                new.next(UPDATED)["params"],
                json!({"uri": "memo://two", "_meta": {SUBSCRIPTION: listening.id}})
            );
        }
    }
}

#[test]
fn the_server_is_subscribed_for_as_long_as_any_client_is() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let one = json!({"uri": "memo://one"});
    let (ann, bob, cat) = (gateway.client(OLD), gateway.client(OLD), gateway.client(NEW));
    ann.request("resources/subscribe", one.clone()).result();
    bob.request("resources/subscribe", one.clone()).result();
    let (listening, _) = cat.listen(json!({"resourceSubscriptions": ["memo://one"]}));
    server.next("resources/subscribe");

    ann.request("resources/unsubscribe", one.clone()).result();
    bob.exchange("DELETE", &[], "").response();
    server.announce(UPDATED, one);
    cat.next(UPDATED);
    assert!(server.all("resources/subscribe").is_empty() && server.all("resources/unsubscribe").is_empty());

    listening.cancel();
    assert_eq!(server.next("resources/unsubscribe")["params"]["uri"], "memo://one");
    ann.assert_nothing_unread();
}

#[test]
fn a_servers_refusal_of_a_subscription_reaches_the_client() {
    let server = Server::start(Era::Old, Transport::Http);
    server.leave_to_test("resources/subscribe");
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    let pending = client.start("resources/subscribe", json!({"uri": "memo://one"}));
    server.next("resources/subscribe").fail(json!({"code": -32603, "message": "cannot watch"}));
    assert!(pending.answer().complaint().contains("cannot watch"));
}

#[test]
fn subscriptions_and_the_log_level_outlive_the_servers_process() {
    for era in [Era::Old, Era::New] {
        let server = Server::start(era, Transport::Stdio);
        let gateway = Rig::of(&server);
        let client = gateway.client(OLD);
        client.request("logging/setLevel", json!({"level": "debug"})).result();
        client.request("resources/subscribe", json!({"uri": "memo://one"})).result();
        let pending = client.call("a__work");
        server.call().hang_up();
        pending.answer().complaint();

        let restored =
            |method| server.next_where(method, |m| m.connection == 1 && m.text.contains("memo://one"));
        if era == Era::Old {
            restored("resources/subscribe");
            server.next_where("logging/setLevel", |request| request.connection == 1);
        } else {
            restored("subscriptions/listen");
        }
        server.announce(UPDATED, json!({"uri": "memo://one"}));
        client.next(UPDATED);
    }
}

#[test]
fn a_listen_that_the_server_ends_is_opened_again() {
    for transport in [Transport::Stdio, Transport::Http] {
        let server = Server::start(Era::New, transport);
        let gateway = Rig::of(&server);
        let _client = gateway.client(OLD);
        let listen = server.next("subscriptions/listen");
        if transport == Transport::Stdio {
            listen.notify("notifications/cancelled", json!({"requestId": listen["id"]}));
        } else {
            listen.answer(json!({"resultType": "complete"}));
        }
        assert_eq!(server.next("subscriptions/listen")["params"]["notifications"]["toolsListChanged"], true);
    }
}

#[test]
fn a_listen_that_could_not_be_opened_is_tried_again() {
    let server = Server::start(Era::New, Transport::Http);
    server.leave_to_test("subscriptions/listen");
    let gateway = Rig::of(&server);
    let _client = gateway.client(OLD);
    server.next("subscriptions/listen").respond(503, "", "");
    assert_eq!(server.next("subscriptions/listen")["params"]["notifications"]["toolsListChanged"], true);
}

#[test]
fn a_list_change_reaches_those_who_asked_and_the_next_list_is_fresh() {
    for (era, transport) in SERVERS {
        let server = Server::start(era, transport);
        let gateway = Rig::of(&server);
        let (old, new) = (gateway.client(OLD), gateway.client(NEW));
        assert_eq!(old.list("tools", "name"), ["a__work"]);
        let (listening, acknowledgement) = new.listen(json!({"toolsListChanged": true}));
        assert_eq!(
            acknowledgement["params"],
            json!({"notifications": {"toolsListChanged": true}, "_meta": {SUBSCRIPTION: listening.id}})
        );

        server.announce("notifications/prompts/list_changed", json!({}));
        old.next("notifications/prompts/list_changed");
        server.offer("tools/list", json!({"tools": [{"name": "play", "inputSchema": {"type": "object"}}]}));
        server.announce(TOOLS_CHANGED, json!({}));
        old.next(TOOLS_CHANGED);
        assert_eq!(old.list("tools", "name"), ["a__play"]);
        assert_eq!(new.next(TOOLS_CHANGED)["params"]["_meta"][SUBSCRIPTION], listening.id);
        assert!(new.all("notifications/prompts/list_changed").is_empty());
    }
}

#[test]
fn a_listen_gets_its_result_at_shutdown() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.stdio_client(NEW, json!({}));
    let (listening, _) = client.listen(json!({"toolsListChanged": true}));
    client.end_input();
    assert_eq!(listening.answer().result()["_meta"][SUBSCRIPTION], listening.id);
}

#[test]
fn a_client_that_is_far_behind_loses_log_lines_and_no_update() {
    let server = two_resources(Era::Old, Transport::Stdio);
    let gateway = Rig::new(json!({"a": server.entry_with(json!({"sharing": "per-session"}))}), json!({}));
    let client = Client::without_stream(&gateway.url("/mcp"), OLD, json!({}));
    client.request("resources/subscribe", json!({"uri": "memo://one"})).result();
    let process = server.next("resources/subscribe");
    for round in 0..8 {
        process.log("error", &"x".repeat(1 << 20));
        // Once this is answered, the line before it waits for the client.
        process.ask(&round.to_string(), json!({"method": "ping"}));
        server.answer_to(&round.to_string());
    }
    process.notify(UPDATED, json!({"uri": "memo://one"}));
    process.ask("last", json!({"method": "ping"}));
    server.answer_to("last");
    client.open_stream();
    assert_eq!(client.next(UPDATED)["params"]["uri"], "memo://one");
}
