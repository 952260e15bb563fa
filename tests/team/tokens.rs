//! Named tokens, and a gateway that has none of a team's settings.

use crate::*;

#[test]
fn named_users_and_the_owner_come_in_and_nobody_else() {
    let team = Team::start(json!({}));
    for era in Era::BOTH {
        for token in [ALICE, OLGA, TOKEN] {
            assert_echoes(&team.client(era, token));
        }
    }
    let stranger = team.get("/mcp", None);
    assert_refused(&stranger, 401, "send your token");
    assert_eq!(challenge(&stranger), r#"Bearer realm="rollcall""#);
    assert_refused(&team.knock("/mcp", "alice"), 401, "the token is no user's");
    assert_refused(&team.get("/.well-known/oauth-protected-resource/mcp", None), 404, "no issuer");
}

#[test]
fn only_operators_see_metrics_the_control_api_and_the_servers_in_readyz() {
    let team = Team::start(json!({}));
    team.world.wait_state("notes", "ready");
    for path in ["/metrics", "/v1/status", "/v1/trace", "/v1/replicas"] {
        assert_eq!(team.get(path, None).status, 401);
        assert_refused(&team.get(path, Some(ALICE)), 403, "user \"alice\" is no operator: no access rule");
        assert_eq!([OLGA, TOKEN].map(|token| team.get(path, Some(token)).status), [200, 200]);
    }
    for token in [None, Some(ALICE), Some("wrong")] {
        assert_eq!(team.get("/readyz", token).json(), json!({"ready": true, "audit": "ok"}));
    }
    assert_eq!(team.get("/readyz", Some(OLGA)).json()["servers"][0]["name"], "notes");
    let hook =
        http("POST", &team.gateway.url("/v1/hook"), &[("authorization", &format!("Bearer {OLGA}"))], "{}");
    assert_eq!(hook.status, 404, "hooks speak for the gateway's own machine");
}

#[test]
fn a_user_who_is_removed_loses_token_and_streams() {
    let team = Team::start(json!({}));
    let (alice, olga) = (team.client(Era::New, ALICE), team.client(Era::Old, OLGA));
    alice.listen();
    team.reload(json!({"users": {"olga": {"token": OLGA, "groups": ["ops"]}}}));
    alice.messages.wait_for("is no longer let in");
    assert_refused(&team.knock("/mcp", ALICE), 401, "the token is no user's");
    assert_echoes(&olga);
}

#[test]
fn no_auth_cannot_be_combined_with_users() {
    let (world, _notes) = prepare(json!({}));
    let refused = world.run(&["serve", CONFIG, "--listen", "127.0.0.1:0", "--no-auth"]);
    assert_eq!(refused.code, 2);
    assert_mentions(&refused.stderr, &["--no-auth would make every caller the owner"]);
}

#[test]
fn without_a_teams_settings_the_listener_has_nothing_new() {
    let team = Team::start(json!({"users": null, "access": null, "audit": null}));
    assert_echoes(&team.client(Era::Old, TOKEN));
    let readiness = team.get("/readyz", None).json();
    assert_eq!(Vec::from_iter(readiness.as_object().unwrap().keys()), ["ready", "servers"]);
    assert_eq!(team.get("/.well-known/oauth-protected-resource", None).status, 401);
    assert_mentions(&team.remote(TOKEN, &["status"]).stderr, &["only with a team's settings"]);
    assert_eq!(fs::read_dir(team.world.path("log")).unwrap().count(), 0);
}
