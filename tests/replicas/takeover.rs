//! A user's home ends, and another replica goes on.

use super::{cluster::*, programs::Valkey};
use crate::{peers, support::*};

#[test]
fn sessions_steers_and_a_loop_in_the_making_pass_to_the_next_home() {
    let notes = Mock::http(json!({"resources": 1}));
    let cluster = Cluster::new(json!({"notes": notes.entry()}));
    for (user, era, signal) in
        [("ann", Era::Old, "KILL"), ("bob", Era::New, "KILL"), ("cy", Era::Old, "TERM")]
    {
        let client = cluster.client(user, era);
        let repeat = || text_of(&client.call("notes__echo", json!({})));
        let replace_home = || {
            let home = cluster.home_of(user);
            cluster.end(home, signal);
            home
        };
        assert!((0..3).all(|_| !repeat().contains("[rollcall]")));
        cluster.operate(&["steer", &format!("{user}/work"), "use staging"]).ok();

        let first = replace_home();
        assert!(repeat().ends_with("use staging"));
        assert_mentions(&repeat(), &["[rollcall]", "5 times"]);
        cluster.operate(&["sessions"]).ok();
        cluster.start(first);

        let second = replace_home();
        assert!((0..7).all(|_| !repeat().contains("[rollcall] Y")));
        cluster.start(second);
    }
    assert_eq!(cluster.finish().matches("no progress").count(), 3);
}

#[test]
fn a_session_keeps_its_capabilities_subscriptions_and_tasks() {
    let server = peers::Server::start(peers::Era::Old, peers::Transport::Http);
    let tasks = json!({"requests": {"tools": {"call": {}}}});
    server.offer("capabilities", json!({"tools": {}, "resources": {"subscribe": true}, "tasks": tasks}));
    server.offer("resources/list", json!({"resources": [{"uri": "doc://one", "name": "one"}]}));
    server.leave_to_test("resources/subscribe");
    let cluster = Cluster::without_users(json!({"a": server.entry()}), json!({}));
    let client = peers::Client::without_stream(&cluster.url(), peers::OLD, peers::capable());
    let subscribing = client.start("resources/subscribe", json!({"uri": "doc://one"}));
    server.next("resources/subscribe").answer(json!({}));
    subscribing.answer().result();
    let task =
        json!({"taskId": "t", "status": "working", "createdAt": "2026-01-01T00:00:00Z", "ttl": 600_000});
    let pending = client.call_with("a__work", json!({"task": {}}));
    server.call().answer(json!({"task": task}));
    let id = pending.answer().result()["task"]["taskId"].clone();

    cluster.end(cluster.home_of(""), "KILL");
    let pending = client.start("tasks/get", json!({"taskId": id}));
    server.next("tasks/get").answer(&task);
    assert_eq!(pending.answer().result()["taskId"], id);
    assert_eq!(server.next("resources/subscribe")["params"]["uri"], "doc://one");
    let _pending = client.call("a__work");
    server.call().ask("q", peers::form("Name?"));
    client.next("elicitation/create");
}

#[test]
fn a_call_in_flight_is_told_that_it_may_have_run_and_is_not_sent_again() {
    for signal in ["KILL", "STOP"] {
        let server = peers::Server::start(peers::Era::Old, peers::Transport::Http);
        let settings = json!({"drainTimeout": "0s"});
        let cluster = Cluster::without_users(json!({"a": server.entry()}), settings);
        peers::Client::http(&cluster.url(), peers::NEW, json!({}));
        let home = cluster.home_of("");
        let client = peers::Client::http(&cluster.url_of((home + 1) % 3), peers::NEW, json!({}));
        let plain = client.call("a__work");
        let _first = server.call();
        let streamed = client.call_with("a__work", json!({"_meta": {"progressToken": "p"}}));
        let second = server.call();
        second.progress(1);
        client.next("notifications/progress");

        if signal == "KILL" {
            cluster.end(home, signal)
        } else {
            cluster.signal(home, signal)
        }
        for pending in [plain, streamed] {
            assert_mentions(
                pending.answer().complaint(),
                &["connection_closed", &cluster.address(home), "may have run"],
            );
        }
        let next = client.call_with("a__work", json!({"arguments": {"next": true}}));
        let call = server.call();
        assert_eq!(call["params"]["arguments"]["next"], true);
        call.say("done");
        assert_eq!(next.answer().said(), "done");
    }
}

#[test]
fn a_home_that_is_told_to_stop_finishes_the_calls_that_were_forwarded_to_it() {
    let notes = Mock::http(json!({}));
    let (servers, settings) = (json!({"notes": notes.entry()}), json!({"drainTimeout": "10m"}));
    let cluster = Cluster::with(World::new(), Valkey::new(true), servers, settings);
    cluster.client("ann", Era::New);
    let home = cluster.home_of("ann");
    let client = client_at(&cluster.url_of((home + 1) % 3), "ann", Era::Old).open();
    let held = client.start_call("notes__hold", json!({"held": true}));
    notes.wait_for("tools/call");
    cluster.signal(home, "TERM");
    cluster.log(home).wait_for("shutting down");

    assert!(work(&client).contains("work"));
    assert_ne!(cluster.home_of("ann"), home);
    notes.release();
    assert_eq!(client.response(held)["result"]["structuredContent"]["held"], true);
}
