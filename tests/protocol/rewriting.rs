//! The few members that rollcall does rewrite.

use serde_json::{Value, json};

use crate::{peers::*, rig::*};

const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";

#[test]
fn ids_and_progress_tokens_come_back_as_they_were_spelled() {
    every_pairing(|server, client| {
        for spelling in ["1", r#""1""#, r#""\u0061""#, "18446744073709551617", "-5", r#""""#] {
            let mut request =
                client.compose("tools/call", json!({"name": "a__work", "_meta": {"progressToken": "@"}}));
            request["id"] = "@".into();
            let pending = client.send(request.to_string().replace(r#""@""#, spelling));
            let call = server.call();
            call.progress(1);
            assert_eq!(client.next("notifications/progress").raw("params.progressToken"), spelling);
            call.say("done");
            assert_eq!(pending.answer().raw("id"), spelling);
        }
    });
}

#[test]
fn a_server_gets_the_meta_of_its_own_era_and_no_token_that_the_client_did_not_send() {
    every_pairing(|server, client| {
        let pending = client.call_with("a__work", json!({"_meta": {"baggage": "k=v"}}));
        let call = server.call();
        assert_eq!(call["params"]["name"], "work");
        let meta = &call["params"]["_meta"];
        if server.era() == Era::New {
            assert_eq!((&meta[VERSION], &meta["baggage"]), (&json!(NEW), &json!("k=v")));
            assert!(meta[CAPABILITIES].is_object() && meta.get("progressToken").is_none(), "{call:?}");
        } else {
            assert_eq!(*meta, json!({"baggage": "k=v"}));
        }
        call.say("done");
        pending.answer();
    });
}

#[test]
fn trace_context_is_kept_while_nothing_traces() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    let trace = "0af7651916cd43dd8448eb211c80319c";
    let meta = json!({"traceparent": format!("00-{trace}-b7ad6b7169203331-01"), "tracestate": "k=v"});
    gateway.client(OLD).call_with("a__work", json!({"_meta": meta}));
    assert_eq!(server.call()["params"]["_meta"], meta);
}

#[test]
fn a_stateless_client_gets_the_members_that_its_era_requires() {
    for era in [Era::Old, Era::New] {
        let server = Server::start(era, Transport::Http);
        let gateway = Rig::of(&server);
        let client = gateway.client(NEW);

        let pending = client.call("a__work");
        server
            .call()
            .answer(json!({"content": [], "_meta": {SERVER_INFO: {"name": "scripted", "version": "1"}}}));
        let result = pending.answer().result();
        assert_eq!(result["resultType"], "complete");
        assert_eq!(result["_meta"][SERVER_INFO]["name"], "rollcall");

        let read = |result: Value| {
            let pending = client.start("resources/read", json!({"uri": "memo://one"}));
            server.next("resources/read").answer(result);
            let result = pending.answer().result();
            json!([result["resultType"], result["ttlMs"], result["cacheScope"]])
        };
        assert_eq!(read(json!({"contents": []})), json!(["complete", 0, "private"]));
        let hinted = json!({"contents": [], "ttlMs": 5000, "cacheScope": "public"});
        assert_eq!(read(hinted), json!(["complete", 5000, "public"]));
    }
}

#[test]
fn an_empty_result_stays_empty_for_a_handshake_client() {
    let server = Server::start(Era::New, Transport::Http);
    let gateway = Rig::of(&server);
    let client = gateway.client(OLD);
    for (method, params) in [
        ("ping", json!({})),
        ("logging/setLevel", json!({"level": "info"})),
        ("resources/subscribe", json!({"uri": "memo://one"})),
        ("resources/unsubscribe", json!({"uri": "memo://one"})),
    ] {
        assert_eq!(client.request(method, params).result(), json!({}), "{method}");
    }
}

#[test]
fn a_missing_resource_has_the_code_of_the_clients_era() {
    every_pairing(|server, client| {
        let code = |is_new| if is_new { -32602 } else { -32002 };
        let pending = client.start("resources/read", json!({"uri": "memo://one"}));
        let data = json!({"uri": "memo://one"});
        let error = json!({"code": code(server.era() == Era::New), "message": "gone", "data": data});
        server.next("resources/read").fail(error);
        assert_eq!(
            pending.answer()["error"],
            json!({"code": code(client.is_new()), "message": "gone", "data": data})
        );
    });
}

#[test]
fn an_unknown_tool_or_prompt_is_invalid_params() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::of(&server);
    for revision in [OLD, NEW] {
        for method in ["tools/call", "prompts/get"] {
            let answer = gateway.client(revision).request(method, json!({"name": "nobody__nothing"}));
            assert_eq!(answer.code(), -32602);
            assert!(answer.complaint().contains("nobody__nothing"), "{answer:?}");
        }
    }
}

#[test]
fn content_that_a_revision_cannot_parse_becomes_text() {
    let server = Server::start(Era::New, Transport::Http);
    let gateway = Rig::of(&server);
    let audio = json!({"type": "audio", "mimeType": "audio/wav", "data": "AAAA"});
    let link = json!({"type": "resource_link", "name": "report", "uri": "memo://report"});
    for (revision, types) in [
        ("2024-11-05", ["text", "text"]),
        ("2025-03-26", ["audio", "text"]),
        ("2025-06-18", ["audio", "resource_link"]),
    ] {
        let client = gateway.client(revision);
        assert_eq!(client.opening["protocolVersion"], revision);

        let pending = client.call("a__work");
        server.call().answer(json!({"content": [audio, link]}));
        let content = &pending.answer().result()["content"];
        assert_eq!([&content[0]["type"], &content[1]["type"]], types, "{revision}");
        assert!(content[1].to_string().contains("memo://report"), "{content}");

        let pending = client.start("prompts/get", json!({"name": "a__brief"}));
        let messages = json!([{"role": "user", "content": audio}, {"role": "user", "content": link}]);
        server.next("prompts/get").answer(json!({"messages": messages}));
        let messages = &pending.answer().result()["messages"];
        assert_eq!([&messages[0]["content"]["type"], &messages[1]["content"]["type"]], types, "{revision}");
    }
}

#[test]
fn structured_content_that_is_no_object_becomes_text_for_a_handshake_client() {
    let server = Server::start(Era::New, Transport::Http);
    let tool = json!({"name": "work", "inputSchema": {"type": "object"}, "outputSchema": {"type": "array"}});
    server.offer("tools/list", json!({"tools": [tool]}));
    let gateway = Rig::of(&server);
    for revision in [OLD, NEW] {
        let client = gateway.client(revision);
        let listed = client.request("tools/list", json!({})).result();
        let listed =
            listed["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "a__work").unwrap();
        assert_eq!(listed.get("outputSchema").is_some(), client.is_new());

        let pending = client.call("a__work");
        server.call().answer(r#"{"content":[],"structuredContent":[1,2]}"#);
        let answer = pending.answer();
        if client.is_new() {
            assert_eq!(answer.raw("result.structuredContent"), "[1,2]");
        } else {
            assert_eq!((answer.said().as_str(), answer["result"].get("structuredContent")), ("[1,2]", None));
        }
    }
}

#[test]
fn completion_is_routed_by_its_ref_and_is_empty_where_the_server_has_none() {
    let (a, b) = (Server::start(Era::Old, Transport::Http), Server::start(Era::Old, Transport::Http));
    b.offer("capabilities", json!({"prompts": {}}));
    b.refuse("completion/complete", json!({"code": -32601, "message": "unknown"}));
    let gateway = Rig::new(json!({"a": a.entry(), "b": b.entry()}), json!({}));
    let client = gateway.client(NEW);
    let about =
        |name| json!({"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "x", "value": ""}});

    let pending = client.start("completion/complete", about("a__brief"));
    let request = a.next("completion/complete");
    assert_eq!(request["params"]["ref"]["name"], "brief");
    request.answer(json!({"completion": {"values": ["one"]}}));
    assert_eq!(pending.answer().result()["completion"]["values"], json!(["one"]));

    let unsupported = client.request("completion/complete", about("b__brief")).result();
    assert_eq!(
        (&unsupported["completion"]["values"], &unsupported["resultType"]),
        (&json!([]), &json!("complete"))
    );
}
