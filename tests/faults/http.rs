//! HTTP servers that refuse, mislead, or bend the rules.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use crate::{
    cases::*,
    support::*,
    web::{Request, always, mcp, mcp_with, response, serve},
};

const HTML: &str = "Content-Type: text/html";

#[test]
fn harmless_oddities_are_tolerated() {
    let gzip = |text: String| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let unless = |applies: fn(&Request) -> bool, answer: Vec<u8>| {
        serve(move |request| if applies(request) { answer.clone() } else { mcp(request) })
    };
    let zipped = serve(move |request| {
        mcp_with(request, &["Content-Type: application/json", "Content-Encoding: gzip"], gzip)
    });
    let as_text = serve(|request| mcp_with(request, &["Content-Type: text/plain"], String::into_bytes));
    let as_stream =
        serve(|request| mcp_with(request, &["Content-Type: text/event-stream"], String::into_bytes));
    let as_json = serve(|request| {
        mcp_with(request, &["Content-Type: application/json"], |text| format!("data: {text}\n\n").into())
    });
    let slash = unless(|request| request.target == "/mcp", response(308, &["Location: /mcp/"], ""));
    let firewall = unless(|request| request.header("user-agent").is_none(), response(403, &[], ""));
    let no_probe = unless(|request| request.message["method"] == "server/discover", response(404, &[], "no"));
    let empty_ok =
        unless(|request| request.message["method"] == "notifications/initialized", response(200, &[], ""));
    // Given more than once, its unfinished value would keep the gateway busy for ever.
    let cut_short = unless(|request| request.method == "GET", b"HTTP/1.1 200 \r\n\r\n{\"cut".into());
    let old = Mock::http(json!({}));
    let one: &[&str] = &["\"tools\":1"];
    expect(
        &World::new(),
        &[
            ("gzip", zipped.entry(), "ready", one),
            ("as_text", as_text.entry(), "ready", &["\"tools\":1", "text/plain"]),
            ("as_stream", as_stream.entry(), "ready", one),
            ("as_json", as_json.entry(), "ready", one),
            ("slash", slash.entry(), "ready", one),
            ("firewall", firewall.entry(), "ready", one),
            ("no_probe", no_probe.entry(), "ready", one),
            ("cut_short", cut_short.entry(), "ready", one),
            ("empty_ok", empty_ok.entry(), "ready", one),
            (
                "untyped_sse",
                json!({"url": old.url().replace("/mcp", "/sse")}),
                "ready",
                &["\"transport\":\"sse\""],
            ),
        ],
    );
}

#[test]
fn a_refusal_is_told_by_its_status_and_challenge() {
    let oauth = always(401, &[r#"WWW-Authenticate: Bearer resource_metadata="/.well-known/x""#], "");
    let stale =
        always(401, &[r#"WWW-Authenticate: Bearer error="invalid_token", error_description="too old""#], "");
    let scope = always(403, &[r#"WWW-Authenticate: Bearer error="insufficient_scope", scope="admin""#], "");
    let blocked = always(403, &[HTML], "<html><style>p {}</style><p>Your country is blocked</p></html>");
    let host = always(
        403,
        &[],
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Invalid Host: x"}}"#,
    );
    let misdirected = always(421, &[], "");
    let busy = always(429, &["Retry-After: 90"], "");
    let down = always(502, &[], "upstream connect error");
    let socket = always(426, &["Upgrade: websocket"], "");
    let sending = |name: &str, value: &str| with(stale.entry(), json!({"headers": {name: value}}));
    let (required, rejected) = ("failed handshake auth_required", "failed handshake auth_rejected");
    expect(
        &World::new(),
        &[
            ("oauth", oauth.entry(), required, &["401", "rollcall login oauth", "login_required"]),
            ("other_header", sending("X-Team", "blue"), required, &["401"]),
            (
                "stale",
                sending("Authorization", "Bearer abcdefgh"),
                rejected,
                &["too old", "replace the token"],
            ),
            (
                "bare",
                sending("Authorization", "ijklmnop"),
                rejected,
                &["before the token", "credential_rejected", "\"fixable\":true"],
            ),
            ("key", sending("X-Api-Key", "qrstuvwx"), rejected, &["replace the key in the x-api-key header"]),
            ("scope", scope.entry(), "failed handshake forbidden", &["admin", "rollcall login scope"]),
            (
                "blocked",
                blocked.entry(),
                "failed handshake forbidden",
                &["\"body\":\"Your country is blocked\""],
            ),
            ("host", host.entry(), "failed handshake host_rejected", &["Invalid Host", "allowed hosts"]),
            (
                "own_host",
                with(host.entry(), json!({"headers": {"Host": "x"}})),
                "failed handshake host_rejected",
                &["remove the host header"],
            ),
            ("misdirected", misdirected.entry(), "failed handshake host_rejected", &["421"]),
            (
                "busy",
                busy.entry(),
                "failed handshake rate_limited",
                &["\"retry_after_ms\":90000", "wait 1m 30s"],
            ),
            (
                "down",
                down.entry(),
                "failed handshake http_error",
                &["answered 502: upstream connect error", "backend_unreachable"],
            ),
            ("socket", socket.entry(), "failed handshake wrong_transport", &["WebSocket"]),
        ],
    );
}

#[test]
fn a_wrong_address_leads_to_the_right_one() {
    let at = |path: &'static str, elsewhere: Vec<u8>| {
        serve(move |request| if request.target == path { mcp(request) } else { elsewhere.clone() })
    };
    let nested = at("/api/mcp", response(404, &[], ""));
    let homepage = at("/mcp", response(200, &[HTML], "<title>Orrery</title>"));
    let events = serve(|request| match (request.method.as_str(), request.target.as_str()) {
        ("GET", "/sse") => {
            response(200, &["Content-Type: text/event-stream"], "event: endpoint\ndata: /m\n\n")
        }
        _ => response(404, &[], ""),
    });
    let nothing = always(404, &[], "no such page");
    let files = always(501, &[], "Unsupported method");
    let api = always(200, &["Content-Type: application/json"], r#"{"status":"ok"}"#);
    let portal = always(200, &[HTML], "<!doctype html><title>Sign in to Wi-Fi</title>");
    let (missing, other) = ("failed handshake endpoint_not_found", "failed handshake not_mcp");
    expect(
        &World::new(),
        &[
            (
                "nested",
                json!({"url": nested.url("/api/")}),
                missing,
                &[&format!("answers at {}", nested.url("/api/mcp"))],
            ),
            ("homepage", json!({"url": homepage.url("/")}), other, &["Orrery", &homepage.url("/mcp")]),
            ("events", events.entry(), missing, &[&events.url("/sse"), "wrong_url", "\"fixable\":true"]),
            ("nothing", nothing.entry(), missing, &["POST", "no such page", "correct the URL's path"]),
            ("files", files.entry(), other, &["501"]),
            ("api", api.entry(), other, &["application/json", "status"]),
            ("portal", portal.entry(), other, &["Sign in to Wi-Fi", "a sign-in page"]),
        ],
    );
}

#[test]
fn a_redirect_is_reported_and_its_target_left_alone() {
    let (visited, visits) = std::sync::mpsc::channel();
    let target = serve(move |request| {
        visited.send(request.target.clone()).unwrap();
        mcp(request)
    });
    let moved = always(307, &[&format!("Location: {}", target.url("/mcp"))], "");
    let sign_in = always(302, &[&format!("Location: {}", target.url("/login?next=mcp"))], "");
    let circle = always(307, &["Location: /mcp"], "");
    let refused = "failed handshake redirect_refused";
    expect(
        &World::new(),
        &[
            ("moved", moved.entry(), refused, &["another origin", &target.url("/mcp")]),
            ("sign_in", sign_in.entry(), refused, &["to a sign-in"]),
            ("circle", circle.entry(), refused, &["in a circle"]),
        ],
    );
    assert_eq!(visits.try_recv().ok(), None);
}

#[test]
fn a_forgotten_session_is_not_a_missing_endpoint() {
    let forgetful = serve(|request| match request.header("mcp-session-id") {
        Some(_) => response(404, &[], "unknown session"),
        None if request.message["method"] == "initialize" => {
            mcp_with(request, &["Content-Type: application/json", "Mcp-Session-Id: s1"], String::into_bytes)
        }
        None => mcp(request),
    });
    expect(&World::new(), &[("a", forgetful.entry(), "failed handshake session_lost", &["unknown session"])]);
}
