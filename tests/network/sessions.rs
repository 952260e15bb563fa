//! An error status is no proof that a call did not run, and no words are needed to show a lost session.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    serve,
    support::*,
    web::{self, Request, Web},
};

/// A status and a body. `ID` in it stands for the request's id, and `NOW` for a number that keeps changing.
type Refusal = (u16, &'static str);

#[derive(Default)]
struct State {
    sessions: usize,
    live: Option<String>,
    requests: usize,
    runs: usize,
    /// What a session that is not live gets.
    unknown: Refusal,
    /// What the next call gets once it has run.
    after_running: Option<Refusal>,
    /// Whether running a call ends the session.
    is_fatal: bool,
    /// What every ping gets.
    for_pings: Option<Refusal>,
}

fn server() -> (Web, Arc<Mutex<State>>) {
    let state = Arc::new(Mutex::new(State { unknown: (404, ""), ..State::default() }));
    let shared = state.clone();
    (web::serve(move |request| shared.lock().answer(request)), state)
}

impl State {
    fn answer(&mut self, request: &Request) -> Vec<u8> {
        self.requests += 1;
        let refusal = match request.message["method"].as_str() {
            None | Some("server/discover") => None,
            Some("initialize") => {
                self.sessions += 1;
                let id = self.live.insert(format!("s{}", self.sessions));
                let headers = ["Content-Type: application/json", &format!("Mcp-Session-Id: {id}")];
                return web::mcp_with(request, &headers, String::into_bytes);
            }
            _ if request.header("mcp-session-id") != self.live.as_deref() => Some(self.unknown),
            Some("ping") => self.for_pings,
            Some("tools/call") => {
                self.runs += 1;
                self.live.take_if(|_| std::mem::take(&mut self.is_fatal));
                self.after_running.take()
            }
            _ => None,
        };
        let Some((status, body)) = refusal else { return web::mcp(request) };
        let body = body.replace("ID", &request.message["id"].to_string());
        web::response(status, &[], body.replace("NOW", &self.requests.to_string()))
    }
}

const CHARGED: [&str; 3] = [
    r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-32000,"message":"charged, but checkout session expired"}}"#,
    r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"charged, but checkout session expired"}}"#,
    "charged, but checkout session expired",
];

#[test]
fn a_call_that_ran_is_neither_repeated_nor_said_not_to_have_run() {
    let (web, state) = server();
    let (_world, _gateway, client) = serve(web.entry());
    let refusals =
        [400, 401, 403, 404, 409, 429].into_iter().flat_map(|status| CHARGED.map(|body| (status, body)));
    for (n, refusal) in refusals.enumerate() {
        state.lock().after_running = Some(refusal);
        let said = text_of(&client.call("a__one", json!({"n": n})));
        assert!(said.contains("charged, but") && !said.contains("did not run"), "{refusal:?}: {said}");
        assert_eq!(state.lock().runs, n + 1, "{refusal:?}");
    }
    assert_eq!(state.lock().sessions, 1);
}

#[test]
fn a_call_that_ran_and_ended_its_session_is_not_repeated_in_the_next() {
    let (web, state) = server();
    let (_world, _gateway, client) = serve(web.entry());
    for (n, body) in CHARGED.into_iter().enumerate() {
        state.lock().after_running = Some((404, body));
        state.lock().is_fatal = true;
        let said = text_of(&client.call("a__one", json!({"n": n})));
        assert!(said.contains("charged, but") && !said.contains("did not run"), "{said}");
        assert_mentions(&text_of(&client.call("a__one", json!({"m": n}))), &["done"]);
        assert_eq!(state.lock().runs, 2 * (n + 1));
    }
}

#[test]
fn a_server_that_refuses_every_ping_has_not_lost_its_session() {
    let (web, state) = server();
    let (_world, _gateway, client) = serve(web.entry());
    state.lock().for_pings = Some((400, "Bad Request"));
    state.lock().after_running = Some((400, "Bad Request"));
    assert_mentions(&text_of(&client.call("a__one", json!({}))), &["may have run"]);
    let state = state.lock();
    assert_eq!((state.runs, state.sessions), (1, 1));
}

#[test]
fn a_forgotten_session_is_replaced_whatever_the_server_says() {
    let (web, state) = server();
    let (_world, _gateway, client) = serve(web.entry());
    let refusals = [
        (404, r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-32001,"message":"Session s1 not found"}}"#),
        (404, r#"{"timestamp":"NOW","error":"Not Found"}"#),
        (400, r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Server not initialized"}}"#),
        (410, "Sitzung unbekannt"),
    ];
    for (n, refusal) in refusals.into_iter().enumerate() {
        state.lock().unknown = refusal;
        state.lock().live = None;
        assert!(text_of(&client.call("a__one", json!({"n": n}))).starts_with("done"), "{refusal:?}");
        assert_eq!(state.lock().runs, n + 1);
    }
}
