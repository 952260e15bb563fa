//! Tokens that expire or are revoked, and tokens for unattended use.

use crate::{provider::*, support::*};

#[test]
fn many_processes_refresh_an_expired_token_once() {
    let provider = Provider::start();
    let world = provider.world();
    provider.state().next_life = Some(0);
    log_in(&world);
    for open in [(); 6].map(|()| world.spawn(&["open", CONFIG])) {
        open.finish().ok();
    }
    assert_eq!(provider.state().grants, ["authorization_code", "refresh_token"]);
}

#[test]
fn many_calls_replace_a_revoked_token_once_each_time() {
    let provider = Provider::start();
    let world = provider.world();
    log_in(&world);
    let gateway = world.serve();
    world.run(&["wait", "notes"]).ok();
    let client = gateway.client(Era::Old);
    for refreshes in 1..=2 {
        provider.state().access = None;
        let calls: Vec<_> = (0..10).map(|n| client.start_call("notes__one", json!({"n": n}))).collect();
        for call in calls {
            assert_eq!(text_of(&client.response(call)), "done");
        }
        assert_eq!(provider.state().grants.len(), 1 + refreshes);
    }
}

#[test]
fn a_spent_login_asks_for_a_new_one_and_shows_no_token() {
    let provider = Provider::start();
    let world = provider.world();
    log_in(&world);
    *provider.state() = State::default();
    let output = world.run(&["open", CONFIG, "--json"]);
    let failure = output.json()["servers"][0]["failure"].to_string();
    for part in ["auth_rejected", "invalid_grant", "***", "rollcall login notes"] {
        assert!(failure.contains(part), "{failure}");
    }
    assert!(!(output.stdout + &output.stderr).contains(MARK));
}

#[test]
fn client_credentials_need_no_login() {
    let (provider, world) = (Provider::start(), World::new());
    let configure = |secret: &str| {
        let oauth = json!({"grant": "client_credentials", "clientId": "c1", "clientSecret": secret});
        world.servers(json!({"notes": {"url": provider.web.url("/mcp"), "oauth": oauth}}));
    };
    configure(CLIENT_SECRET);
    world.run(&["open", CONFIG]).ok();
    assert_eq!(provider.state().grants, ["client_credentials"]);
    assert!(world.run(&["login", "notes", CONFIG]).ok().stdout.contains("needs no login"));

    configure("some-other-secret");
    let failure = world.run(&["open", CONFIG, "--json"]).json()["servers"][0]["failure"].to_string();
    assert!(failure.contains("auth_rejected") && failure.contains("invalid_client"), "{failure}");
}

#[test]
fn an_outage_of_the_authorization_server_says_nothing_against_the_login() {
    let provider = Provider::start();
    let world = provider.world();
    log_in(&world);
    provider.state().access = None;
    for path in ["/token", "/.well-known/oauth-authorization-server", "/about"] {
        provider.state().down = Some(path);
        let failure = world.run(&["open", CONFIG, "--json"]).json()["servers"][0]["failure"].take();
        assert_eq!(failure["cause"], "http_error", "{failure}");
        assert_mentions(failure["message"].as_str().unwrap(), &[path, "503"]);
        assert!(!failure.to_string().contains("rollcall login"), "{failure}");
    }
    provider.state().down = None;
    world.run(&["open", CONFIG]).ok();
}
