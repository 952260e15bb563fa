//! How the gateway finds out which era and transport a server speaks.

use serde_json::json;

use crate::{peers::*, rig::*};

const PROBE: &str = "server/discover";

/// A server whose probe the test answers, behind a gateway that has started.
fn probed(era: Era, transport: Transport) -> (Server, Rig, Received) {
    let server = Server::start(era, transport);
    server.leave_to_test(PROBE);
    let gateway = Rig::of(&server);
    gateway.url("/mcp");
    let probe = server.next(PROBE);
    (server, gateway, probe)
}

/// The era in which a call reaches the server.
#[track_caller]
fn era_of_calls(server: &Server, gateway: &Rig) -> Era {
    gateway.client(OLD).call("a__work");
    if server.call()["params"]["_meta"][VERSION] == NEW { Era::New } else { Era::Old }
}

fn discovered() -> serde_json::Value {
    json!({"supportedVersions": [NEW], "capabilities": {"tools": {}}})
}

#[test]
fn any_error_in_answer_to_the_probe_means_a_handshake() {
    for code in [-32601, -32602, -32000, 1] {
        let (server, gateway, probe) = probed(Era::Old, Transport::Stdio);
        probe.fail(json!({"code": code, "message": "what?"}));
        assert_eq!(era_of_calls(&server, &gateway), Era::Old);
    }
}

#[test]
fn a_refusal_that_lists_only_handshake_revisions_picks_the_latest_of_them() {
    let (server, _gateway, probe) = probed(Era::Old, Transport::Stdio);
    probe.fail(json!({"code": -32022, "message": "no", "data": {"supported": ["2025-03-26", "2025-06-18"]}}));
    assert_eq!(server.next("initialize")["params"]["protocolVersion"], "2025-06-18");
}

#[test]
fn after_silence_the_answer_to_initialize_decides() {
    for era in [Era::Old, Era::New] {
        let (server, gateway, probe) = probed(era, Transport::Stdio);
        server.next("initialize");
        probe.answer(discovered());
        assert_eq!(era_of_calls(&server, &gateway), era);
    }
}

#[test]
fn a_process_that_the_probe_ends_is_launched_again_and_not_probed() {
    let (server, gateway, probe) = probed(Era::Old, Transport::Stdio);
    probe.hang_up();
    assert_eq!(era_of_calls(&server, &gateway), Era::Old);
    assert!(server.all(PROBE).is_empty());
}

#[test]
fn a_pinned_handshake_revision_is_spoken_without_a_probe() {
    let server = Server::start(Era::Old, Transport::Http);
    let gateway = Rig::new(json!({"a": server.entry_with(json!({"protocol": "2025-03-26"}))}), json!({}));
    assert_eq!(era_of_calls(&server, &gateway), Era::Old);
    assert_eq!(server.next("initialize")["params"]["protocolVersion"], "2025-03-26");
    assert!(server.all(PROBE).is_empty());
}

#[test]
fn an_outage_says_nothing_of_the_era() {
    let (server, _gateway, probe) = probed(Era::New, Transport::Http);
    probe.respond(503, "", "");
    server.next(PROBE);
    assert!(server.all("initialize").is_empty());
}

#[test]
fn an_event_streams_endpoint_must_share_its_origin() {
    let (server, elsewhere) =
        (Server::start(Era::Old, Transport::Http), Server::start(Era::Old, Transport::Http));
    server.leave_to_test(PROBE).leave_to_test("initialize").leave_to_test("GET");
    let gateway = Rig::of(&server);
    gateway.url("/mcp");
    server.next(PROBE).respond(405, "", "");
    server.next("initialize").respond(405, "", "");
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
    server.next("GET").write(&format!("{head}event: endpoint\ndata: {}\n\n", elsewhere.url()));

    // The next attempt shows that this one has failed.
    server.next(PROBE);
    assert!(elsewhere.all("initialize").is_empty());
}

#[test]
fn a_process_whose_one_client_takes_questions_after_a_handshake_is_offered_that_first() {
    for era in [Era::Old, Era::New] {
        let server = Server::start(era, Transport::Stdio);
        let gateway = Rig::of(&server);
        let client = gateway.stdio_client(OLD, capable());
        assert_eq!(client.list("tools", "name"), ["a__work"]);
        assert_eq!(
            (server.all("initialize").len(), server.all(PROBE).len()),
            (1, usize::from(era == Era::New))
        );
    }
}
