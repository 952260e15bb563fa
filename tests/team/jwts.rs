//! An issuer's tokens, and how a client finds that issuer.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::{
    issuer::{AUDIENCE, Issuer, script},
    *,
};

fn start(auth: Value) -> (Issuer, Team) {
    let issuer = Issuer::start();
    let team = Team::start(issuer.settings(auth));
    (issuer, team)
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

#[test]
fn the_official_clients_log_in_by_themselves_and_renew_their_tokens() {
    let (issuer, team) = start(json!({}));
    team.reload(issuer.settings(json!({"audience": team.gateway.url("/mcp"), "scopes": ["mcp"]})));
    for era in ["old", "new"] {
        for (path, tool) in [("/mcp", "notes__echo"), ("/mcp/notes", "echo")] {
            let client = Running::spawn(script("login.mjs").args([era, &team.gateway.url(path), tool]));
            assert_eq!(
                client.finish().ok().json(),
                json!({"echoes": [1, 2], "logins": 1}),
                "{era} at {path}"
            );
        }
    }
    team.audited(json!({"user": "johndoe", "tool": "echo", "outcome": "ok"}));
}

#[test]
fn a_challenge_leads_to_the_metadata_and_that_to_the_issuer() {
    let (issuer, team) = start(json!({"scopes": ["mcp"]}));
    // A stranger cannot tell a server from a name that is none.
    for path in ["/mcp", "/mcp/notes", "/mcp/nothing"] {
        let (refused, place) = (team.get(path, None), format!("/.well-known/oauth-protected-resource{path}"));
        assert_refused(&refused, 401, "send your token");
        assert_eq!(
            challenge(&refused),
            format!(
                r#"Bearer realm="rollcall", resource_metadata="https://mcp.example.com{place}", scope="mcp""#
            )
        );
        let metadata = json!({
            "resource": format!("https://mcp.example.com{path}"),
            "authorization_servers": [issuer.url],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["mcp"],
        });
        assert_eq!(team.get(&place, None).json(), metadata);
    }
    assert_eq!(team.get("/.well-known/oauth-authorization-server", None).status, 404);

    let lacking = team.knock("/mcp", &issuer.token(json!({"scope": "other"})));
    assert_refused(&lacking, 403, "lacks the scope mcp");
    assert_mentions(challenge(&lacking), &[r#"error="insufficient_scope""#]);
    assert_echoes(&team.client(Era::New, &issuer.token(json!({"scope": "other mcp"}))));
}

#[test]
fn a_bad_token_is_told_which_check_it_fails() {
    let (issuer, team) = start(json!({}));
    let (good, other) = (issuer.token(json!({})), issuer.token(json!({"groups": ["ops"]})));
    let signature = |token: &str| token.rsplit('.').next().unwrap().to_owned();
    // `{"alg":"none"}` and `{"alg":"HS256"}`.
    let [none, shared] = ["eyJhbGciOiJub25lIn0", "eyJhbGciOiJIUzI1NiJ9"]
        .map(|header| format!("{header}.{}", good.split_once('.').unwrap().1));
    assert_eq!(team.knock("/mcp", &good).status, 200);
    for (token, reason) in [
        (other.replace(&signature(&other), &signature(&good)), "signature is not its issuer's"),
        (none, "nor a JWT that is signed with"),
        (shared, "nor a JWT that is signed with"),
        ("word".into(), "not one of this gateway's"),
        (issuer.token(json!({"iss": "https://other.example"})), "issuer is https://other.example, not http"),
        (issuer.token(json!({"aud": "crm"})), "audience is crm, not https://mcp.example.com/mcp"),
        (issuer.token(json!({"aud": format!("{AUDIENCE}x")})), "audience is"),
        (issuer.token(json!({"aud": null})), "audience is missing"),
        (issuer.token(json!({"aud": format!("{AUDIENCE}/notes")})), "audience is /mcp/notes alone"),
        (issuer.token(json!({"exp": now() - 1})), "has expired"),
        (issuer.token(json!({"exp": now() - 3600})), "has expired"),
        (issuer.token(json!({"exp": null})), "no usable exp claim"),
        (issuer.token(json!({"nbf": now() + 3600})), "not valid yet"),
        (issuer.token(json!({"sub": null})), "no usable sub claim"),
        (issuer.token(json!({"sub": "bob\nolga"})), "no usable sub claim"),
        (issuer.token(json!({"nbf": "soon"})), "no usable nbf claim"),
    ] {
        let refused = team.knock("/mcp", &token);
        assert_refused(&refused, 401, reason);
        assert_mentions(challenge(&refused), &[r#"error="invalid_token""#, reason]);
        team.audited(json!({"event": "door", "outcome": "refused", "error": text_of(&refused.json())}));
    }
    // Only a good signature proves whose token it is.
    let users = Vec::from_iter(team.lines_of(AUDIT).into_iter().map(|line| line["user"] == "bob"));
    assert_eq!(users, [vec![false; 5], vec![true; 8], vec![false; 2], vec![true]].concat());
}

#[test]
fn no_token_can_name_the_owner_or_a_named_user() {
    let (issuer, team) = start(json!({}));
    for name in ["owner", "olga"] {
        let refused = team.knock("/mcp", &issuer.token(json!({"sub": name})));
        assert_refused(&refused, 403, &format!("the token names \"{name}\""));
    }
}

#[test]
fn the_claims_for_user_and_groups_are_settings() {
    let (issuer, team) = start(json!({"userClaim": "email", "groupsClaim": "realm_access.roles"}));
    let token = issuer.token(json!({"email": "bob@example.com", "realm_access": {"roles": ["ops"]}}));
    team.remote(&token, &["refresh"]).ok();
    team.audited(json!({"method": "refresh", "user": "bob@example.com"}));
    let unverified = issuer.token(json!({"email": "eve@example.com", "email_verified": false}));
    assert_refused(&team.knock("/mcp", &unverified), 401, "email is not verified");
}

#[test]
fn each_kind_of_signature_is_taken() {
    let issuer = Issuer::start();
    let kinds = ["RS256", "RS512", "PS256", "ES256", "ES384", "EdDSA"];
    for alg in kinds {
        issuer.ask("makeKey", json!({"kid": alg, "alg": alg}));
    }
    issuer.ask("publish", json!(kinds));
    let team = Team::start(issuer.settings(json!({})));
    for alg in kinds {
        let answer = team.knock("/mcp", &issuer.token_by(alg, json!({})));
        assert_eq!(answer.status, 200, "{alg}: {answer:?}");
    }
}

#[test]
fn a_new_key_is_fetched_and_a_withdrawn_one_ends_its_tokens_and_streams() {
    let (issuer, team) = start(json!({}));
    let old = issuer.token(json!({}));
    let listener = team.client(Era::New, &old);
    listener.listen();
    assert_echoes(&team.client(Era::Old, &old));
    assert_eq!(issuer.ask("keyFetches", Value::Null), 1, "a known key costs the issuer nothing");

    issuer.ask("makeKey", json!({"kid": "second", "alg": "ES256"}));
    issuer.ask("publish", json!(["second"]));
    assert_echoes(&team.client(Era::Old, &issuer.token_by("second", json!({}))));
    assert_refused(&team.knock("/mcp", &old), 401, "a key that its issuer does not publish");
    listener.messages.wait_for("has expired or been withdrawn");
}

#[test]
fn tokens_with_unknown_keys_cannot_flood_the_issuer() {
    let (issuer, team) = start(json!({}));
    issuer.ask("makeKey", json!({"kid": "unpublished", "alg": "ES256"}));
    let token = issuer.token_by("unpublished", json!({}));
    for _ in 0..60 {
        assert_eq!(team.knock("/mcp", &token).status, 401);
    }
    assert!(issuer.ask("keyFetches", Value::Null).as_u64().unwrap() < 30);
}

#[test]
fn known_keys_outlast_the_issuer() {
    let (issuer, team) = start(json!({}));
    assert_eq!(team.knock("/mcp", &issuer.token(json!({}))).status, 200);
    issuer.ask("down", json!(true));
    issuer.ask("makeKey", json!({"kid": "second", "alg": "ES256"}));

    let unchecked = team.knock("/mcp", &issuer.token_by("second", json!({})));
    assert_refused(&unchecked, 503, "cannot get its issuer's keys");
    assert_eq!(unchecked.headers["retry-after"], "5");
    team.reload(issuer.settings(json!({"groupsClaim": "roles"})));
    assert_echoes(&team.client(Era::New, &issuer.token(json!({"sub": "carol", "roles": ["staff"]}))));
    assert_eq!(team.get("/readyz", None).json(), json!({"ready": true, "audit": "ok", "issuer": "failing"}));
}

#[test]
fn a_gateway_starts_while_its_issuer_is_down_and_says_so() {
    let issuer = Issuer::start();
    issuer.ask("down", json!(true));
    let (team, token) = (Team::start(issuer.settings(json!({}))), issuer.token(json!({})));
    assert_refused(&team.knock("/mcp", &token), 503, "try again");
    assert_echoes(&team.client(Era::New, ALICE));
    let trouble = format!("the keys of the issuer {} cannot be fetched", issuer.url);
    assert_mentions(&team.remote(OLGA, &["status"]).ok().stdout, &[&trouble]);
    assert_mentions(text(&team.audited(json!({"event": "door"}))["error"]), &[&trouble]);

    issuer.ask("down", json!(false));
    assert_echoes(&team.client(Era::New, &token));
    assert_eq!(team.remote(OLGA, &["status", "--json"]).json()["gateways"][0]["troubles"], json!([]));
}

#[test]
fn a_session_goes_on_with_its_users_next_token_and_with_no_other_users() {
    let (issuer, team) = start(json!({}));
    let mut client = team.client(Era::Old, &issuer.token(json!({})));
    client.headers[0].1 = format!("Bearer {}", issuer.token(json!({"jti": "next"})));
    assert_echoes(&client);
    client.headers[0].1 = format!("Bearer {}", issuer.token(json!({"sub": "carol"})));
    let request = client.compose("tools/list", json!({})).1;
    assert_refused(&client.post(&request.to_string()), 404, "Session not found");
}

#[test]
fn a_token_with_other_groups_has_its_session_list_again() {
    let (issuer, team) = start(json!({}));
    let mut client = team.client(Era::Old, &issuer.token(json!({"groups": []})));
    client.listen();
    assert_eq!(client.tools(), [""; 0]);
    client.headers[0].1 = format!("Bearer {}", issuer.token(json!({})));
    client.request("ping", json!({}));
    client.notification(TOOLS_CHANGED);
    assert_echoes(&client);
}

#[test]
fn an_open_session_does_not_keep_the_keys_of_old_settings_being_fetched() {
    let (issuer, team) = start(json!({}));
    let _session = team.client(Era::Old, &issuer.token(json!({})));
    issuer.ask("makeKey", json!({"kid": "second", "alg": "ES256"}));
    issuer.ask("down", json!(true));
    assert_eq!(team.knock("/mcp", &issuer.token_by("second", json!({}))).status, 503);

    // The new place fails too, so both would be tried at the same pace, and each would log its own trouble.
    let moved = Mock::http(json!({"status": 404}));
    team.reload(issuer.settings(json!({"jwksUrl": moved.url()})));
    team.gateway.stderr.wait_for("answered 404");
    moved.set(json!({"status": 410}));
    team.gateway.stderr.wait_for("answered 410");
    let log = team.gateway.stderr.text();
    assert!(!log.split_once("answered 404").unwrap().1.contains("openid-configuration"), "{log}");
}
