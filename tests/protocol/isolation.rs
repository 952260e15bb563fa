//! Clients of one shared server never see each other's traffic.

use serde_json::json;

use crate::{peers::*, rig::*};

#[test]
fn equal_ids_and_tokens_of_two_clients_stay_apart() {
    for (era, transport) in SERVERS {
        let server = Server::start(era, transport);
        let gateway = Rig::of(&server);
        for revision in [OLD, NEW] {
            let (ann, bob) = (gateway.client(revision), gateway.client(revision));
            let with_token = json!({"_meta": {"progressToken": "same"}});
            let (anns, ann_call) = (ann.call_with("a__work", with_token.clone()), server.call());
            let (bobs, bob_call) = (bob.call_with("a__work", with_token), server.call());
            assert_eq!(anns.id, bobs.id);
            assert_ne!(ann_call["id"], bob_call["id"]);

            bob_call.progress(2);
            ann_call.progress(1);
            assert_eq!(ann.next("notifications/progress")["params"]["progress"], 1);
            assert_eq!(bob.next("notifications/progress")["params"]["progress"], 2);

            anns.cancel();
            server.cancellation_of(&ann_call);
            bob_call.say("for bob");
            assert_eq!(bobs.answer().said(), "for bob");
            ann.assert_nothing_unread();
            bob.assert_nothing_unread();
        }
    }
}

#[test]
fn a_question_or_a_log_line_that_could_be_for_either_of_two_clients_reaches_neither() {
    for transport in [Transport::Stdio, Transport::Sse] {
        let server = Server::start(Era::Old, transport);
        let gateway = Rig::of(&server);
        let (ann, bob) = (gateway.capable_client(OLD), gateway.capable_client(OLD));
        let (anns, ann_call) = (ann.call("a__work"), server.call());
        let (bobs, bob_call) = (bob.call("a__work"), server.call());

        ann_call.log("error", "ann's secret");
        ann_call.ask("q", form("Ann's password?"));
        let refusal = server.answer_to("q");
        assert!(refusal.complaint().contains("per-session"), "{refusal:?}");

        ann_call.say("done");
        bob_call.say("done");
        assert_eq!((anns.answer().said(), bobs.answer().said()), ("done".into(), "done".into()));
        ann.assert_nothing_unread();
        bob.assert_nothing_unread();
    }
}

#[test]
fn what_one_clients_background_work_sends_never_reaches_another_and_each_is_then_asked_apart() {
    for transport in [Transport::Stdio, Transport::Sse] {
        let server = Server::start(Era::Old, transport);
        let gateway = Rig::of(&server);
        let (ann, bob) = (gateway.capable_client(OLD), gateway.capable_client(OLD));
        let (anns, ann_call) = (ann.call("a__work"), server.call());
        ann_call.say("started");
        anns.answer();

        let (bobs, bob_call) = (bob.call("a__work"), server.call());
        ann_call.log("error", "ann's secret");
        ann_call.ask("q", form("Ann's password?"));
        server.answer_to("q").code();
        bob_call.say("done");
        bobs.answer();
        bob.assert_nothing_unread();

        let (_anns, ann_call) = (ann.call("a__work"), server.call());
        let (_bobs, bob_call) = (bob.call("a__work"), server.call());
        for (client, call, name) in [(&ann, ann_call, "ann"), (&bob, bob_call, "bob")] {
            call.ask(name, form(name));
            assert_eq!(client.next("elicitation/create")["params"]["message"], name);
        }
    }
}

#[test]
fn a_question_on_a_response_stream_reaches_that_calls_client_whoever_else_is_calling() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    let (ann, bob) = (gateway.capable_client(OLD), gateway.capable_client(OLD));
    let (_anns, ann_call) = (ann.call("a__work"), server.call());
    let (_bobs, bob_call) = (bob.call("a__work"), server.call());
    ann_call.ask("for ann", form("Ann?"));
    bob_call.ask("for bob", form("Bob?"));
    let (to_ann, to_bob) = (ann.next("elicitation/create"), bob.next("elicitation/create"));
    assert_eq!([&to_ann["params"]["message"], &to_bob["params"]["message"]], ["Ann?", "Bob?"]);

    bob.reply(&to_bob, filled("bob"));
    bob.reply(&to_ann, filled("bob, in ann's place"));
    ann.reply(&to_ann, filled("ann"));
    assert_eq!(server.answer_to("for ann").result(), filled("ann"));
    assert_eq!(server.answer_to("for bob").result(), filled("bob"));
}

#[test]
fn a_cancelled_or_parked_call_may_still_be_the_one_that_asks() {
    for parks in [false, true] {
        let server = Server::start(Era::Old, Transport::Stdio);
        let gateway = Rig::of(&server);
        let (ann, bob) = (gateway.capable_client(NEW), gateway.capable_client(OLD));
        let (anns, ann_call) = (ann.call("a__work"), server.call());
        if parks {
            ann_call.ask("first", form("Ann?"));
            anns.answer();
        } else {
            anns.cancel();
            server.cancellation_of(&ann_call);
        }

        let (bobs, bob_call) = (bob.call("a__work"), server.call());
        ann_call.ask("q", form("Ann's password?"));
        if parks {
            assert_ne!(bob_call.connection, ann_call.connection);
        } else {
            server.answer_to("q").code();
        }
        bob_call.say("done");
        bobs.answer();
        bob.assert_nothing_unread();
    }
}

#[test]
fn two_calls_of_one_session_leave_no_doubt_whom_to_ask() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.capable_client(OLD);
    let _calls = [client.call("a__work"), client.call("a__work")];
    let [call, _] = [server.call(), server.call()];
    call.ask("q", form("Name?"));
    client.reply(&client.next("elicitation/create"), filled("ann"));
    assert_eq!(server.answer_to("q").result(), filled("ann"));
}

#[test]
fn equal_ids_in_two_servers_questions_stay_apart() {
    let (a, b) = (Server::start(Era::Old, Transport::Http), Server::start(Era::Old, Transport::Http));
    let gateway = Rig::new(json!({"a": a.entry(), "b": b.entry()}), json!({}));
    let client = gateway.capable_client(OLD);
    let _calls = [client.call("a__work"), client.call("b__work")];
    let mut questions = Vec::new();
    for (server, name) in [(&a, "a"), (&b, "b")] {
        server.call().ask("same", form(name));
        questions.push(client.next("elicitation/create"));
    }
    client.reply(&questions[1], filled("b"));
    client.reply(&questions[0], filled("a"));
    assert_eq!((a.answer_to("same").result(), b.answer_to("same").result()), (filled("a"), filled("b")));
}

#[test]
fn each_client_has_its_own_log_level() {
    for (era, transport) in SERVERS {
        let server = Server::start(era, transport);
        let gateway = Rig::of(&server);
        let (verbose, quiet, stateless) = (gateway.client(OLD), gateway.client(OLD), gateway.client(NEW));
        verbose.request("logging/setLevel", json!({"level": "debug"})).result();
        quiet.request("logging/setLevel", json!({"level": "error"})).result();

        for (client, meta, expected) in [
            (&verbose, json!({}), &["debug", "info", "error"][..]),
            (&quiet, json!({}), &["error"]),
            (&stateless, json!({LOG_LEVEL: "info"}), &["info", "error"]),
            (&stateless, json!({}), &[]),
        ] {
            let pending = client.call_with("a__work", json!({"_meta": meta}));
            let call = server.call();
            if era == Era::New {
                assert_eq!(call["params"]["_meta"][LOG_LEVEL].as_str(), expected.first().copied());
            }
            for level in ["debug", "info", "error"] {
                call.log(level, level);
            }
            call.say("done");
            pending.answer();
            let heard: Vec<_> = client.unread().iter().map(|line| line["params"]["data"].clone()).collect();
            assert_eq!(heard, expected, "{era:?} server on {transport:?}");
            // A line that names no call reaches a client only while no other uses the server.
            if !client.is_new() {
                client.exchange("DELETE", &[], "").response();
            }
        }
        if era == Era::Old {
            let last = server.all("logging/setLevel").pop().expect("the server's level was set");
            assert_eq!(last["params"]["level"], "debug");
        }
    }
}

#[test]
fn a_session_that_is_abandoned_in_the_middle_of_a_call_expires_and_the_call_is_cancelled() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::new(json!({"a": server.entry()}), json!({"sessionTimeout": "3s"}));
    let url = gateway.url("/mcp");
    let headers = [("content-type", "application/json")];
    let hello =
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": OLD}});
    let opened = crate::support::http("POST", &url, &headers, hello.to_string());
    let call =
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "a__work"}}).to_string();
    let mut socket = std::net::TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    let session = opened.headers["mcp-session-id"].to_str().unwrap();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nmcp-session-id: {session}\r\ncontent-length: {}",
        call.len()
    );
    std::io::Write::write_all(&mut socket, format!("{head}\r\n\r\n{call}").as_bytes()).unwrap();
    let running = server.call();
    drop(socket);
    server.cancellation_of(&running);
}
