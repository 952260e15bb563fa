//! The reference servers and a Python SDK server, from the official TypeScript clients and rmcp's.

use rmcp::{
    ClientLifecycleMode, ClientServiceExt, RoleClient,
    model::ProtocolVersion,
    transport::{IntoTransport, StreamableHttpClientTransport, TokioChildProcess},
};

use crate::{programs::*, support::*};

fn world() -> World {
    let world = World::new();
    world.write("notes/today.txt", "Buy milk");
    configure(
        &world,
        json!({
            "everything": {"command": "node", "args": [package("server-everything")]},
            "files": {"command": "node", "args": [package("server-filesystem"), world.path("notes")]},
            "python": {"command": fixture(".venv/bin/python"), "args": [fixture("sdk/server.py")]},
        }),
    );
    world
}

/// Requests, each with texts that its result must hold.
fn errands(world: &World) -> Vec<(Value, Vec<&'static str>)> {
    let request = |method, params| json!({"method": method, "params": params});
    let call = |name, arguments| request("tools/call", json!({"name": name, "arguments": arguments}));
    let document = "demo://resource/static/document/architecture.md";
    vec![
        (request("tools/list", json!({})), vec!["everything__echo", "files__read_text_file", "python__add"]),
        (call("everything__get-sum", json!({"a": 2, "b": 3})), vec!["The sum of 2 and 3 is 5"]),
        (call("everything__get-tiny-image", json!({})), vec!["image/png"]),
        (
            call("everything__get-structured-content", json!({"location": "Chicago"})),
            vec!["structuredContent"],
        ),
        (call("files__read_text_file", json!({"path": world.path("notes/today.txt")})), vec!["Buy milk"]),
        (call("python__add", json!({"a": 40, "b": 2})), vec![r#""structuredContent":{"result":42}"#]),
        (request("prompts/list", json!({})), vec!["everything__simple-prompt", "python__review"]),
        (
            request("prompts/get", json!({"name": "python__review", "arguments": {"code": "x"}})),
            vec!["Review x"],
        ),
        (request("resources/list", json!({})), vec![document]),
        (request("resources/read", json!({"uri": document})), vec!["Architecture"]),
        (request("resources/read", json!({"uri": "planet://Mars"})), vec!["Mars is a planet"]),
    ]
}

#[track_caller]
fn assert_holds(result: &Value, texts: &[&str]) {
    for text in texts {
        assert!(result.to_string().contains(text), "no {text:?} in {result:#}");
    }
}

fn typescript_client(world: &World, era: &str, plan: Value, target: &[&str]) -> Running {
    Running::spawn(
        world.program("node").args([&fixture("sdk/requests.mjs"), era, &plan.to_string()]).args(target),
    )
}

/// The last line that the client prints.
fn results_of(client: &Running) -> Vec<Value> {
    serde_json::from_str(client.finish().ok().stdout.lines().last().unwrap()).unwrap()
}

fn run_from_typescript(world: &World, era: &str, target: &[&str]) {
    let (requests, expected): (Vec<_>, Vec<_>) = errands(world).into_iter().unzip();
    let results = results_of(&typescript_client(world, era, json!({"requests": requests}), target));
    assert_eq!(results.len(), expected.len());
    results.iter().zip(expected).for_each(|(result, texts)| assert_holds(result, &texts));
}

async fn run_from_rmcp<E: std::error::Error + Send + Sync + 'static, A>(
    world: &World,
    lifecycle: ClientLifecycleMode,
    transport: impl IntoTransport<RoleClient, E, A>,
) {
    let client = ().serve_with_lifecycle(transport, lifecycle).await.unwrap();
    for (request, texts) in errands(world) {
        let result = client.send_request(serde_json::from_value(request).unwrap()).await.unwrap();
        assert_holds(&serde_json::to_value(result).unwrap(), &texts);
    }
    client.cancel().await.unwrap();
}

fn stateless() -> ClientLifecycleMode {
    ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] }
}

#[tokio::test]
async fn every_client_reaches_them_over_http() {
    let world = world();
    let gateway = world.serve_with(&["--no-auth"]);
    let url = gateway.url("/mcp");
    for era in ["old", "new"] {
        run_from_typescript(&world, era, &[&url]);
    }
    #[expect(deprecated, reason = "ring is the provider that rollcall is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    for lifecycle in [ClientLifecycleMode::Initialize, stateless()] {
        run_from_rmcp(&world, lifecycle, StreamableHttpClientTransport::from_uri(url.as_str())).await;
    }
}

#[test]
fn the_typescript_clients_reach_them_over_stdio() {
    for era in ["old", "new"] {
        run_from_typescript(&world(), era, &[ROLLCALL, "serve", CONFIG]);
    }
}

#[tokio::test]
async fn rmcps_client_reaches_them_over_stdio() {
    for lifecycle in [ClientLifecycleMode::Initialize, stateless()] {
        let world = world();
        let command = tokio::process::Command::from(world.command(&["serve", CONFIG]));
        run_from_rmcp(&world, lifecycle, TokioChildProcess::new(command).unwrap()).await;
    }
}

#[test]
fn the_filesystem_server_works_in_a_handshake_clients_roots() {
    let world = World::new();
    let file = world.write("project/plan.txt", "Ship it");
    let read = json!({"name": "read_text_file", "arguments": {"path": file}});
    let plan = json!({
        "roots": [format!("file://{}", world.path("project").display())],
        "requests": [{"method": "tools/call", "params": read}],
    });
    let wrap = [ROLLCALL, "wrap", "--name", "files", "--", "node", &package("server-filesystem")];
    let client = typescript_client(&world, "old", plan, &wrap);

    // The server takes its roots in the background, and says so on stderr.
    client.stdout.wait_for("connected");
    world.spawn(&["logs", "files", "--follow"]).stdout.wait_for("Updated allowed directories");
    assert_eq!(results_of(&client)[0]["content"][0]["text"], "Ship it");
}

#[test]
fn a_task_of_the_everything_server_can_be_started_seen_and_cancelled() {
    let world = World::new();
    configure(&world, json!({"all": {"command": "node", "args": [package("server-everything")]}}));
    let (_gateway, client) = world.serve_stdio(Era::Old);
    let call = json!({"name": "all__simulate-research-query", "arguments": {"topic": "tides"}, "task": {}});
    let created = client.request("tools/call", call);
    let task = json!({"taskId": created["result"]["task"]["taskId"]});

    let listed = client.request("tasks/list", json!({}));
    assert_eq!(listed["result"]["tasks"][0]["taskId"].as_str().expect("a task"), task["taskId"], "{created}");
    client.request("tasks/cancel", task.clone());
    let status = client.request("tasks/get", task)["result"]["status"].take();
    assert!(status == "cancelled" || status == "completed", "{status}");
}

#[test]
fn a_server_of_both_eras_can_ask_a_handshake_client_as_it_could_without_the_gateway() {
    let world = World::new();
    let python = json!({"command": fixture(".venv/bin/python"), "args": [fixture("sdk/server.py")]});
    configure(&world, json!({"python": python}));
    let gateway = world.spawn(&["serve", CONFIG]);
    let mut client = Client::stdio(&gateway, Era::Old);
    client.capabilities = json!({"elicitation": {}});
    let client = client.open();

    let call = client.start_call("python__greet", json!({}));
    let question = client.notification("elicitation/create");
    client.respond(&question, json!({"action": "accept", "content": {"name": "Ann"}}));
    assert_eq!(text_of(&client.response(call)), "Hello, Ann");
}
