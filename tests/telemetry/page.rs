//! `rollcall ui`: who may see the page, and what it does in a browser.

use crate::support::*;

fn ui(world: &World) -> (Running, String) {
    let ui = world.spawn(&["ui"]);
    let url = ui.stdout.wait_for("http://127.0.0.1:");
    (ui, url)
}

#[test]
fn only_the_holder_of_the_token_gets_in() {
    let world = World::new();
    let (_ui, url) = ui(&world);
    let (origin, token) = url.split_once("/?token=").unwrap();
    let bearer = format!("Bearer {token}");
    let status =
        |path: &str, headers: &[(&str, &str)]| http("GET", &format!("{origin}{path}"), headers, "").status;

    let page = http("GET", &url, &[], "");
    assert!(page.body.contains("<title>rollcall") && page.headers.contains_key("content-security-policy"));
    assert_eq!(status("/v1/status", &[("authorization", &bearer)]), 200);
    for path in ["/", "/?token=wrong", "/v1/status", "/v1/events", &format!("/v1/status?token={token}")] {
        assert_eq!(status(path, &[]), 401, "{path}");
    }
    for foreign in [("origin", "http://example.test"), ("host", "example.test")] {
        assert_eq!(status("/v1/status", &[("authorization", &bearer), foreign]), 403, "{foreign:?}");
    }
    let hook = http("POST", &format!("{origin}/gateways/1/v1/hook"), &[("authorization", &bearer)], "{}");
    assert_eq!(hook.status, 404);
}

#[cfg(unix)]
#[test]
fn a_fix_names_rollcall_as_its_reader_can_type_it() {
    let (world, guarded) = (World::new(), Mock::http(json!({"status": 401})));
    world.servers(json!({"a": guarded.entry_with(json!({"headers": {"Authorization": "Bearer expired"}}))}));
    let _gateway = world.serve();
    assert_mentions(&world.wait_state("a", "failed")["failure"]["hint"].to_string(), &["`rollcall "]);

    let cache = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let fetched = cache.path().join("_npx/node_modules/rollcall");
    std::fs::create_dir_all(fetched.parent().unwrap()).unwrap();
    std::fs::hard_link(rollcall_binary(), &fetched).unwrap();
    let ui = Running::spawn(world.program(fetched).env("PATH", "").arg("ui"));
    let url = ui.stdout.wait_for("http://127.0.0.1:");
    let (origin, token) = url.split_once("/?token=").unwrap();
    let status =
        http("GET", &format!("{origin}/v1/status"), &[("authorization", &format!("Bearer {token}"))], "");
    assert_mentions(&status.body, &["`npx mcp-rollcall "]);
}

/// Headless Chromium, told what to do a line at a time by `browser.mjs`.
struct Browser(Running);

impl Browser {
    fn open(world: &World, url: &str) -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/telemetry/browser.mjs");
        let chromium = which::which("chromium").unwrap();
        Self(Running::spawn(world.program("node").arg(script).arg(chromium).arg(url)))
    }

    #[track_caller]
    fn ask(&self, step: Value) -> Value {
        let done = self.0.stdout.all().len();
        self.0.write(format!("{step}\n"));
        let answer = self.0.stdout.wait_nth(done + 1, &step.to_string(), |_| true);
        serde_json::from_str(&answer).unwrap()
    }

    #[track_caller]
    fn sees(&self, selector: &str, text: &str) {
        self.ask(json!(["see", selector, text]));
    }

    /// Reaches an element with the Tab key alone, types `text`, and presses Enter.
    #[track_caller]
    fn enters(&self, selector: &str, text: &str) {
        self.ask(json!(["tabTo", selector]));
        self.ask(json!(["type", format!("{text}\n")]));
    }
}

#[test]
fn the_page_follows_gateways_and_works_with_the_keyboard() {
    const MARKUP: &str = "<img src=x onerror=alert(1)>";
    if !crate::is_installed("chromium") {
        return;
    }
    let world = World::new();
    let (_ui, url) = ui(&world);
    let page = Browser::open(&world, &url);
    page.sees("h1", "No gateway is running");

    let well = Mock::stdio(json!({}));
    let ill = Mock::stdio(json!({"exit": 1, "stderr": MARKUP}));
    let busy = Mock::http(json!({"status": 429, "headers": {"retry-after": "600"}}));
    world.servers(json!({"well": well.entry_with(json!({"excludeTools": ["exit"]})), "ill": ill.entry(), "busy": busy.entry()}));
    let gateway = world.serve();
    page.sees("h1", "1 of 3 servers usable");
    page.sees(".server:has([aria-label='handshake: failed']) .reason", MARKUP);
    page.sees(".server:has-text('rate_limited') .countdown", "retry in");
    page.sees(".server:has-text('process_exited') .advice", "mcp.json");
    page.sees("#waterfall", "process_exited");

    busy.set(json!({"status": null}));
    page.enters("[aria-label='Retry now: busy']", "");
    page.sees("h1", "2 of 3 servers usable");
    page.sees(".tool:has-text('well__exit'):has-text('filtered') .why", "excludeTools");
    page.ask(json!(["type", "/well blob"]));
    page.sees("#tools li:only-child", "well__blob");

    let client = gateway.client(Era::New);
    let call = |messages: u32| {
        let meta = json!({"rollcall/session": MARKUP, "rollcall/messages": messages});
        client.request("tools/call", json!({"name": "well__echo", "arguments": {}, "_meta": meta}))
    };
    call(40);
    page.sees("#waterfall", "tools/call well__echo");
    page.sees(".session h3", MARKUP);
    // What is half typed survives the updates that follow.
    page.ask(json!(["tabTo", ".session input"]));
    page.ask(json!(["type", "try the "]));
    for messages in [40, 40, 40, 5] {
        call(messages);
    }
    page.sees(".session .loop", "5 times");
    page.sees(".session", "1 compaction");
    page.ask(json!(["type", "other file\n"]));
    page.sees(".steer", "try the other file");
    assert!(call(5).to_string().contains("try the other file"));
    page.sees("#events", "steer delivered");

    page.enters("summary:has-text('mcp.discovery')", "");
    page.sees(".group[open] .remarks", MARKUP);
    page.ask(json!(["tabTo", "#span-server"]));
    page.ask(json!(["type", "well"]));
    page.sees("#waterfall:not(:has-text('process_exited')) [data-role=stage]", "tools/list");

    let more = json!({"other": well.entry(), "typo": {"command": "no-such-command-anywhere"}});
    world.write("second.json", json!({"mcpServers": more}).to_string());
    let second = world.spawn(&["serve", "second.json"]);
    page.sees("h1", "3 of 5 servers usable");
    page.sees(".server .finding", "dependency_missing");
    second.signal("KILL");
    page.sees("h1", "2 of 3 servers usable");

    let (light, dark) = (page.ask(json!(["background", "light"])), page.ask(json!(["background", "dark"])));
    assert_ne!(light, dark);
    page.enters(".theme", "");
    assert_eq!(page.ask(json!(["background", "dark"])), light);
    page.ask(json!(["reload"]));
    assert_eq!(page.ask(json!(["background", "dark"])), light);
    assert_eq!(page.ask(json!(["problems"])), json!([]));
    page.0.close_stdin();
    page.0.finish().ok();
}

#[cfg(unix)]
#[test]
fn the_page_stays_true_and_steady_under_a_hurried_user() {
    const NAME: &str = "a-server-with-a-rather-long-name";
    if !crate::is_installed("chromium") {
        return;
    }
    let (world, mock) = (World::new(), Mock::stdio(json!({})));
    let settings = json!({"guard": {"ttl": "1h"}, "audit": "log/audit.jsonl"});
    world.config(json!({"mcpServers": {NAME: mock.entry()}, "rollcall": settings}));
    let gateway = world.serve();
    world.wait_state(NAME, "ready");
    gateway.signal("STOP");
    let (_ui, url) = ui(&world);
    let page = Browser::open(&world, &url);
    page.sees("#refusals", "is suspended");
    gateway.signal("CONT");
    page.sees("h1", "1 of 1 server usable");
    page.sees("#refusals", "audit.jsonl cannot be written");
    std::fs::create_dir(world.path("log")).unwrap();
    page.sees(".servers:has(#refusals:empty)", NAME);
    page.ask(json!(["openTabs", 6]));

    let client = gateway.client(Era::New);
    let start = |session: &str, tool: &str| {
        let meta = json!({"rollcall/session": session});
        client.send("tools/call", json!({"name": format!("{NAME}__{tool}"), "arguments": {}, "_meta": meta}))
    };
    start("first", "hold");
    page.sees("#waterfall summary[data-state=running]", "__hold");
    page.sees(".session", "1 in flight");
    client.response(start("second", "echo"));
    page.sees(".session .recent", "s ago");
    assert_eq!(page.ask(json!(["texts", ".session h3"])), json!(["first", "second"]));

    page.ask(json!(["hold", "/v1/steers"]));
    page.ask(json!(["type", "sleft\n\nahead\nright"]));
    page.ask(json!(["release"]));
    page.sees(".steer", "ahead");
    page.ask(json!(["doubleClick", ".session .primary"]));
    page.sees(".steer", "right");
    assert_eq!(page.ask(json!(["texts", ".steer span"])), json!(["left", "ahead", "right"]));
    let too_long = "x".repeat(8001);
    page.ask(json!(["click", ".session input"]));
    page.ask(json!(["paste", too_long]));
    page.ask(json!(["type", "\n"]));
    page.sees("#notice p[data-state=failed]", "8000");
    assert_eq!(page.ask(json!(["value", ".session input"])), json!(too_long));
    mock.release();
    page.sees("#notice p", "delivered to first");

    world.write("second.json", json!({"mcpServers": {NAME: mock.entry()}}).to_string());
    let _second = world.spawn(&["serve", "second.json", "--listen", "127.0.0.1:0"]);
    page.sees(".server .users", "second.json");
    page.ask(json!(["click", "[data-action=restart]"]));
    page.sees("#notice p", "Restarting");
    page.ask(json!(["click", "#show-history"]));
    page.sees("#history tr:has-text('second')", "echo");
    for width in [1440, 400] {
        assert_eq!(page.ask(json!(["clipped", width, ".who h3, #stages span, h2"])), json!([]));
    }
    page.0.close_stdin();
    page.0.finish().ok();
}
