//! `"sharing": "per-session"` gives each client a server of its own.

use serde_json::{Value, json};

use crate::{peers::*, rig::*, support::assert_mentions};

fn rig(mut options: Value, settings: Value) -> (Server, Rig) {
    let server = Server::start(Era::Old, Transport::Stdio);
    options["sharing"] = "per-session".into();
    let gateway = Rig::new(json!({"a": server.entry_with(options)}), settings);
    (server, gateway)
}

/// Makes one call, and says which process got it.
#[track_caller]
fn process_of(server: &Server, client: &Client) -> usize {
    let pending = client.call("a__work");
    let call = server.call();
    call.say("done");
    assert_eq!(pending.answer().said(), "done");
    call.connection
}

#[test]
fn by_default_all_clients_share_one_process() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    assert_eq!([OLD, OLD, NEW].map(|revision| process_of(&server, &gateway.client(revision))), [0, 0, 0]);
}

#[test]
fn each_session_has_a_process_that_knows_its_capabilities_and_ends_with_it() {
    let (server, gateway) = rig(json!({}), json!({}));
    let (ann, bob) = (gateway.capable_client(OLD), gateway.client(OLD));
    let (anns, bobs) = (process_of(&server, &ann), process_of(&server, &bob));
    assert_ne!(anns, bobs);
    assert_eq!(process_of(&server, &ann), anns);
    for (process, capabilities) in [(anns, capable()), (bobs, json!({}))] {
        let handshake = server.next_where("initialize", |handshake| handshake.connection == process);
        assert_eq!(handshake["params"]["capabilities"], capabilities);
    }

    ann.notify("notifications/roots/list_changed", json!({}));
    let changed = server.next("notifications/roots/list_changed");
    assert_eq!(changed.connection, anns);
    changed.ask("r", json!({"method": "roots/list"}));
    ann.reply(&ann.next("roots/list"), json!({"roots": []}));
    server.answer_to("r").result();

    assert!(ann.exchange("DELETE", &[], "").response().status < 300);
    server.next_where("closed", |closed| closed.connection == anns);
    assert_eq!(process_of(&server, &bob), bobs);
    bob.assert_nothing_unread();
}

#[test]
fn a_stateless_client_has_a_process_if_it_names_its_session_and_is_told_how_if_not() {
    let (server, gateway) = rig(json!({}), json!({}));
    let anns = process_of(&server, &gateway.named_client("ann", NEW));
    assert_eq!(process_of(&server, &gateway.named_client("ann", NEW)), anns);
    assert_ne!(process_of(&server, &gateway.named_client("bob", NEW)), anns);
    assert_mentions(
        gateway.client(NEW).call("a__work").answer().complaint(),
        &["did not run", "?session=NAME"],
    );
}

#[test]
fn an_empty_name_names_no_session() {
    let (server, gateway) = rig(json!({}), json!({}));
    server.offer("tools/call", text("done"));
    let client = gateway.client(NEW);
    let refusal = client.call_with("a__work", json!({"_meta": {"rollcall/session": ""}})).answer();
    assert_mentions(refusal.complaint(), &["did not run", "?session=NAME"]);
}

#[test]
fn a_session_that_has_left_without_a_word_makes_room_and_a_quiet_one_does_not() {
    let (server, gateway) = rig(json!({}), json!({"limits": {"instances": 2}}));
    let quiet = gateway.client(OLD);
    let quiet_ones = process_of(&server, &quiet);
    // Each of these sends its call on a connection that it then closes.
    for name in ["ann", "bob", "eve"] {
        let client = gateway.named_client(name, NEW);
        let (pending, call) = (client.call("a__work"), server.call());
        pending.disconnect();
        server.cancellation_of(&call);
    }
    assert_eq!(process_of(&server, &quiet), quiet_ones);
}

#[test]
fn an_idle_process_ends_and_the_next_call_starts_another() {
    let (server, gateway) = rig(json!({"idleTimeout": "200ms"}), json!({}));
    let client = gateway.client(OLD);
    let first = process_of(&server, &client);
    server.next_where("closed", |closed| closed.connection == first);
    assert_ne!(process_of(&server, &client), first);
}

#[test]
fn past_the_limit_a_session_is_told_why_it_has_no_process() {
    let (server, gateway) = rig(json!({}), json!({"limits": {"instances": 1}}));
    let (ann, bob) = (gateway.client(OLD), gateway.client(OLD));
    let (_busy, _call) = (ann.call("a__work"), server.call());
    let refusal = bob.call("a__work").answer();
    assert!(refusal.complaint().contains("instances"), "{refusal:?}");
}

#[test]
fn a_subscription_goes_to_the_sessions_own_process() {
    let (server, gateway) = rig(json!({}), json!({}));
    let (ann, bob) = (gateway.client(OLD), gateway.client(OLD));
    let subscribe = |client: &Client| {
        client.request("resources/subscribe", json!({"uri": "memo://one"})).result();
        let process = process_of(&server, client);
        server.next_where("resources/subscribe", |request| request.connection == process)
    };
    let (anns, bobs) = (subscribe(&ann), subscribe(&bob));
    for (client, process, title) in [(&ann, anns, "ann's"), (&bob, bobs, "bob's")] {
        process.notify("notifications/resources/updated", json!({"uri": "memo://one", "title": title}));
        assert_eq!(client.next("notifications/resources/updated")["params"]["title"], title);
    }
}

#[test]
fn a_client_sees_the_lists_of_its_own_process_and_hears_when_they_change() {
    for revision in [OLD, NEW] {
        let (server, gateway) = rig(json!({}), json!({}));
        let (ann, bob) = (gateway.named_client("ann", revision), gateway.client(revision));
        let (pending, call) = (ann.call("a__work"), server.call());
        call.say("done");
        pending.answer();
        let _listening = ann.is_new().then(|| ann.listen(json!({"toolsListChanged": true})));
        assert_eq!(ann.list("tools", "name"), ["a__work"]);

        server.offer("tools/list", json!({"tools": [{"name": "play", "inputSchema": {"type": "object"}}]}));
        call.notify("notifications/tools/list_changed", json!({}));
        call.ask("behind the change", json!({"method": "ping"}));
        server.answer_to("behind the change");
        ann.next("notifications/tools/list_changed");
        assert_eq!(ann.list("tools", "name"), ["a__play"]);
        assert_eq!(bob.list("tools", "name"), ["a__work"]);
    }
}
