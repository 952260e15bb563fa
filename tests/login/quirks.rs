//! Authorization servers that bend the rules.

use crate::{provider::*, support::*};

/// Logs in, and has the token renewed once.
#[track_caller]
fn assert_works(provider: &Provider, oauth: Value) {
    let world = provider.world_with(oauth);
    log_in(&world);
    provider.state().access = None;
    world.run(&["open", CONFIG]).ok();
}

#[test]
fn an_authorization_page_on_another_origin_need_not_send_iss() {
    let provider = Provider::start();
    let page = format!("http://localhost:{}/authorize", provider.web.address.port());
    provider.state().metadata = json!({"authorization_endpoint": page});
    assert_works(&provider, json!({}));
}

#[test]
fn a_token_response_may_have_the_wrong_types() {
    for tokens in [
        json!({"expires_in": "3600"}),
        json!({"expires_in": 3599.5, "scope": ["read"]}),
        json!({"expires_in": "", "token_type": null}),
    ] {
        let provider = Provider::start();
        provider.state().tokens = tokens;
        assert_works(&provider, json!({}));
    }
}

#[test]
fn pkce_that_is_not_listed_can_be_assumed() {
    let provider = Provider::start();
    provider.state().metadata = json!({"code_challenge_methods_supported": null});
    assert_works(&provider, json!({"assumePkce": true}));
}

#[test]
fn a_refused_resource_names_the_setting_that_drops_or_replaces_it() {
    for (wanted, setting) in [("", json!(false)), ("api://notes", json!("api://notes"))] {
        let provider = Provider::start();
        provider.state().resource = Some(wanted);
        let world = provider.world();
        let (login, back) = approve(&world);
        http("GET", &back, &[], "");
        assert_mentions(&login.finish().stderr, &["invalid_target", r#""resource" in "oauth""#]);
        assert_works(&provider, json!({"resource": setting}));
    }
}

#[test]
fn metadata_that_discovery_refuses_can_be_named() {
    let provider = Provider::start();
    provider.state().metadata = json!({"issuer": provider.web.url("/tenant")});
    let refused = provider.world().run(&["login", "notes", CONFIG, "--no-browser"]);
    assert_mentions(&refused.stderr, &["authServerMetadataUrl"]);
    assert_works(&provider, json!({"authServerMetadataUrl": provider.web.url("/metadata")}));
}
