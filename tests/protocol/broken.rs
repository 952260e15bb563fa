//! Messages that are broken, late or missing fail one call at most, and never leave it hanging.

use serde_json::json;

use crate::{peers::*, rig::*};

#[track_caller]
fn assert_still_works(server: &Server, client: &Client) {
    let pending = client.call("a__work");
    server.call().say("fine");
    assert_eq!(pending.answer().said(), "fine");
}

#[test]
fn a_clients_broken_message_gets_the_protocols_error_and_the_connection_goes_on() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    let too_deep = format!(r#"{{"jsonrpc":"2.0","method":"ping","params":{}"#, r#"{"a":"#.repeat(100_000));
    for client in [gateway.client(OLD), gateway.stdio_client(OLD, json!({}))] {
        for (text, code) in [
            (r#"{"jsonrpc":"2.0","method":"#, -32700),
            (&too_deep, -32700),
            ("7", -32600),
            ("[]", -32600),
            (r#"{"jsonrpc":"1.0","id":90,"method":"ping"}"#, -32600),
            (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, -32600),
            (r#"{"jsonrpc":"2.0","id":91,"method":"ping","method":"tools/list"}"#, -32600),
            (r#"{"jsonrpc":"2.0","id":92,"method":"no/such"}"#, -32601),
            (r#"{"jsonrpc":"2.0","id":93,"method":"tools/call"}"#, -32602),
            (r#"{"jsonrpc":"2.0","id":94,"method":"tools/call","params":{"name":7}}"#, -32602),
            (r#"{"jsonrpc":"2.0","id":95,"method":"resources/read","params":{}}"#, -32602),
            (r#"{"jsonrpc":"2.0","id":96,"method":"logging/setLevel","params":{"level":"loud"}}"#, -32602),
        ] {
            assert_eq!(client.send(text).answer().code(), code, "{text:.80}");
        }
        assert_still_works(&server, &client);
    }
}

#[test]
fn a_name_that_stands_twice_is_refused_and_an_escaped_one_is_understood() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    let call = |params| {
        client.send(format!(r#"{{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{params}}}"#))
    };

    let twice = call(r#"{"name":"other","n\u0061me":"a__work"}"#).answer();
    assert!([-32600, -32602].contains(&twice.code()), "{twice:?}");

    call(r#"{"n\u0061me":"a__w\u006frk","arguments":{"escaped":true}}"#);
    assert_eq!(server.call()["params"], json!({"name": "work", "arguments": {"escaped": true}}));
}

#[test]
fn a_servers_broken_answer_fails_its_own_call_and_no_other() {
    every_pairing(|server, client| {
        let bystander = client.call("a__work");
        let waiting = server.call();
        for broken in [
            r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[NaN]}}"#,
            r#"{"jsonrpc":"2.0","result":{"content":[NaN]},"id":ID}"#,
            r#"{"jsonrpc":"2.0","id":ID,"result":{"content":["#,
            r#"{"jsonrpc":"2.0","id":ID,"result":"text"}"#,
            r#"{"jsonrpc":"2.0","id":ID}"#,
        ] {
            let pending = client.call("a__work");
            let call = server.call();
            call.finish(broken.replace("ID", call.raw("id")));
            assert!(pending.answer().complaint().contains("invalid_response"), "{broken}");
        }
        waiting.say("unharmed");
        assert_eq!(bystander.answer().said(), "unharmed");
    });
}

#[test]
fn an_answer_past_the_size_limit_fails_its_own_call() {
    for (era, transport) in SERVERS {
        let server = Server::start(era, transport);
        let gateway = Rig::new(json!({"a": server.entry()}), json!({"limits": {"messageBytes": 100_000}}));
        let client = gateway.client(OLD);
        let pending = client.call("a__work");
        server.call().say(&"x".repeat(300_000));
        let answer = pending.answer();
        assert!(answer.complaint().contains("message_too_large"), "{transport:?}: {answer:?}");
    }
}

#[test]
fn lines_that_are_not_messages_are_passed_over() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    let pending = client.call("a__work");
    let call = server.call();
    let answer = json!({"jsonrpc": "2.0", "id": call["id"], "result": text("fine")});
    call.write(&format!("Listening...\n\n{{\"level\":30,\"id\":{}}}\n[1]\n{answer}\r\n", call["id"]));
    assert_eq!(pending.answer().said(), "fine");
}

#[test]
fn a_log_that_quotes_a_message_is_not_taken_for_one() {
    for (era, transport) in SERVERS {
        let server = Server::start(era, transport);
        let gateway = Rig::of(&server);
        let client = gateway.capable_client(OLD);
        for log in [
            r#"{"level":30,"req":{"jsonrpc":"2.0","id":ID,"method":"tools/call"}}"#,
            r#"{"id":ID,"level":30,"res":{"jsonrpc":"2.0","id":ID,"result":NaN}}"#,
            r#"{"level":30,"jsonrpc":"2.0","id":ID,"msg":"received"}"#,
            r#"{"level":30,"jsonrpc":"2.0","id":ID,"method":"tools/call","params":{}}"#,
            r#"{"jsonrpc":"2.0","id":ID,"method":"tools/call","params":{"name":"wo..."#,
        ] {
            let pending = client.call("a__work");
            let call = server.call();
            call.send(log.replace("ID", call.raw("id")));
            // Another call's way there and back shows that the line has been read.
            assert_still_works(&server, &client);
            call.say("fine");
            assert_eq!(pending.answer().said(), "fine", "{transport:?}: {log}");
        }
        client.assert_nothing_unread();
    }
}

#[test]
fn an_answer_that_follows_its_own_logged_start_is_taken() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    let pending = client.call("a__work");
    let call = server.call();
    let answer = format!(r#"{{"jsonrpc":"2.0","id":{},"result":{}}}"#, call["id"], text("fine"));
    call.write(&format!("{answer:.45}...\n{answer}\n"));
    assert_eq!(pending.answer().said(), "fine");
}

#[test]
fn a_log_past_the_size_limit_costs_no_call() {
    for (era, transport) in SERVERS {
        let server = Server::start(era, transport);
        let gateway = Rig::new(json!({"a": server.entry()}), json!({"limits": {"messageBytes": 100_000}}));
        let client = gateway.client(OLD);
        let pending = client.call("a__work");
        let call = server.call();
        call.send(format!(
            r#"{{"jsonrpc":"2.0","method":"notifications/message","params":{{"data":"{}"}}}}"#,
            "x".repeat(300_000)
        ));
        call.say("fine");
        assert_eq!(pending.answer().said(), "fine", "{transport:?}");
    }
}

#[test]
fn a_stream_that_ends_without_an_answer_fails_the_call_at_once_and_it_is_not_repeated() {
    for (era, transport) in SERVERS {
        let server = Server::start(era, transport);
        let gateway = Rig::of(&server);
        let client = gateway.client(OLD);
        let pending = client.call_with("a__work", json!({"_meta": {"progressToken": 1}}));
        let call = server.call();
        call.progress(1);
        call.hang_up();
        let cause = if transport == Transport::Stdio { "process_exited" } else { "connection_closed" };
        let answer = pending.answer();
        assert!(answer.complaint().contains(cause), "{transport:?}: {answer:?}");
        assert!(server.all("tools/call").is_empty());
    }
}

#[test]
fn a_call_past_its_deadline_names_the_setting_and_is_cancelled() {
    let check = |(era, transport)| {
        let server = Server::start(era, transport);
        let gateway = Rig::new(json!({"a": server.entry_with(json!({"callTimeout": "2s"}))}), json!({}));
        let answer = gateway.client(OLD).call("a__work").answer();
        for word in ["timeout", "callTimeout", "2s"] {
            assert!(answer.complaint().contains(word), "{answer:?}");
        }
        server.cancellation_of(&server.call());
    };
    std::thread::scope(|threads| {
        for kind in SERVERS {
            threads.spawn(move || check(kind));
        }
    });
}

#[test]
fn what_comes_after_a_calls_answer_is_swallowed() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.stdio_client(OLD, json!({}));
    let pending = client.call_with("a__work", json!({"_meta": {"progressToken": 1}}));
    let call = server.call();
    call.say("first");
    call.progress(1);
    call.say("again");
    call.send(r#"{"jsonrpc":"2.0","id":987654,"result":{}}"#);
    call.notify("notifications/progress", json!({"progressToken": "nobody's", "progress": 1}));
    assert_eq!(pending.answer().said(), "first");
    assert_still_works(&server, &client);
    client.assert_nothing_unread();
}

#[test]
fn a_cancelled_call_is_cancelled_upstream_and_says_no_more() {
    for (era, transport) in SERVERS {
        let server = Server::start(era, transport);
        let gateway = Rig::of(&server);
        for client in [gateway.client(OLD), gateway.client(NEW), gateway.stdio_client(OLD, json!({}))] {
            let pending = client.call_with("a__work", json!({"_meta": {"progressToken": 1}}));
            let call = server.call();
            pending.cancel();
            server.cancellation_of(&call);
            call.progress(1);
            call.say("late");
            assert_still_works(&server, &client);
            client.assert_nothing_unread();
        }
    }
}

#[test]
fn a_handshake_clients_disconnect_is_no_cancellation() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    let pending = client.call("a__work");
    let call = server.call();
    pending.disconnect();
    assert_still_works(&server, &client);
    assert_still_works(&server, &client);
    assert!(server.all("notifications/cancelled").is_empty());

    pending.cancel();
    server.cancellation_of(&call);
}

#[test]
fn an_overlong_answer_fails_its_own_call_whatever_ids_its_rows_have() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::new(json!({"a": server.entry()}), json!({"limits": {"messageBytes": 100_000}}));
    let client = gateway.client(OLD);
    let bystander = client.call("a__work");
    let waiting = server.call();
    let pending = client.call("a__work");
    let call = server.call();
    let (row, text) = (&waiting["id"], "x".repeat(1_000_000));
    call.finish(format!(
        r#"{{"result":{{"rows":[{{"id":{row},"tags":[],"text":"{text}"}}]}},"jsonrpc":"2.0","id":{}}}"#,
        call["id"]
    ));
    assert!(pending.answer().complaint().contains("message_too_large"));
    waiting.say("fine");
    assert_eq!(bystander.answer().said(), "fine");
}

#[test]
fn a_clients_unusable_answer_fails_the_servers_request() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.stdio_client(OLD, capable());
    let pending = client.call("a__work");
    let call = server.call();
    call.ask("q", form("Name?"));
    client.send(json!({"jsonrpc": "2.0", "id": client.next("elicitation/create")["id"], "result": null}));
    assert!(server.answer_to("q")["error"]["message"].as_str().unwrap().contains("unusable"));
    call.say("done");
    assert_eq!(pending.answer().said(), "done");
}

#[test]
fn a_servers_broken_request_fails_the_call_that_waits_for_it() {
    let server = Server::start(Era::Old, Transport::Stdio);
    let gateway = Rig::of(&server);
    let client = gateway.capable_client(OLD);
    let pending = client.call("a__work");
    server.call().send(r#"{"jsonrpc":"2.0","id":1,"method":"elicitation/create","params":{"x":NaN}}"#);
    assert!(pending.answer().complaint().contains("invalid_response"));
}
