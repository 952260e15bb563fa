//! Every feature, from the official clients of both eras to SDK servers of both eras, on every transport.
//! `fixtures/sdk/features.mjs` uses the features and says what it saw.

use crate::{programs::*, support::*};

/// How the client reaches the gateway, and how the gateway keeps the server.
#[derive(Clone, Copy, PartialEq)]
enum Front {
    Stdio,
    Http,
    HttpPerSession,
}

fn check(client: &str, front: Front, server: &str, transport: &str) {
    let world = World::new();
    let mut hosted = Hosted::start(&world, &[&fixture("sdk/server.mjs"), server, transport]);
    if front == Front::HttpPerSession {
        hosted.entry["sharing"] = "per-session".into();
    }
    configure(&world, json!({"sdk": hosted.entry}));

    let gateway = (front != Front::Stdio).then(|| world.serve_with(&["--no-auth"]));
    let mut command = world.program("node");
    command.args([&fixture("sdk/features.mjs"), client, "sdk__"]);
    match &gateway {
        Some(gateway) if front == Front::HttpPerSession => command.arg(gateway.url("/mcp?session=sdk")),
        Some(gateway) => command.arg(gateway.url("/mcp")),
        None => command.args([ROLLCALL, "serve", CONFIG]),
    };
    let seen = Running::spawn(&mut command).finish().ok().json();

    let mut expected = json!({
        "progress": ["steps 1/3", "steps 2/3", "steps 3/3"],
        "cancellation": "the server saw the cancellation",
        "logging": ["a line at warning", "a line at error"],
        "completion": ["Mo... for greeting", "Mo... for day://{name}"],
        "subscriptions": ["memo://watched"],
        "list_changes": {"tools": "sdk__added", "prompts": "sdk__added", "resources": "added"},
        "sampling": {"role": "assistant", "model": "parrot", "content": {"type": "text", "text": "Say a word"}},
        "form_elicitation": {"action": "accept", "content": {"name": "asked: Your name?"}},
        "url_elicitation": {"action": "accept"},
        "roots": {"roots": [{"uri": "file:///project"}]},
        "client_errors": [],
    });
    // A handshake-era server that all clients share is told only what is safe for all of them.
    if (server, front) == ("old", Front::Http) {
        expected["roots"] = "not declared".into();
        expected["url_elicitation"] = "not declared".into();
    }
    for (feature, expected) in expected.as_object().unwrap() {
        assert_eq!(&seen[feature], expected, "{feature}, in {seen:#}");
    }
}

macro_rules! matrix {
    ($($module:ident: $client:literal, $front:ident;)*) => {$(
        mod $module {
            matrix!(@servers $client, $front,
                old_server_on_stdio "old" "stdio",
                old_server_on_http "old" "http",
                old_server_on_sse "old" "sse",
                new_server_on_stdio "new" "stdio",
                new_server_on_http "new" "http"
            );
        }
    )*};
    (@servers $client:literal, $front:ident, $($name:ident $server:literal $transport:literal),*) => {$(
        #[test]
        fn $name() {
            super::check($client, super::Front::$front, $server, $transport);
        }
    )*};
}

matrix! {
    old_client_on_stdio: "old", Stdio;
    new_client_on_stdio: "new", Stdio;
    old_client_on_http: "old", Http;
    new_client_on_http: "new", Http;
    old_client_on_http_per_session: "old", HttpPerSession;
    new_client_on_http_per_session: "new", HttpPerSession;
}
