//! The login itself.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use crate::{provider::*, support::*, web};

fn report(world: &World) -> Value {
    world.run(&["open", CONFIG, "--json"]).json()["servers"][0].take()
}

fn login_file(world: &World) -> PathBuf {
    let files = fs::read_dir(world.path("state/rollcall/logins")).unwrap().map(|file| file.unwrap().path());
    files.into_iter().find(|file| file.extension().unwrap() == "json").unwrap()
}

#[test]
fn a_login_opens_the_server_until_it_is_forgotten() {
    let provider = Provider::start();
    let world = provider.world();
    assert!(report(&world)["failure"]["hint"].as_str().unwrap().contains("rollcall login notes"));

    let Output { stdout, stderr, .. } = log_in(&world);
    insta::assert_snapshot!(stdout, @"Logged in to notes, with the scopes read.");
    assert!(!stderr.contains(MARK), "{stderr}");
    assert_eq!(report(&world)["state"], "ready");
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let file = login_file(&world);
    assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));

    world.run(&["login", "notes", CONFIG, "--logout"]).ok();
    assert_eq!(report(&world)["failure"]["cause"], "auth_required");
}

#[test]
fn with_no_browser_here_the_address_is_pasted() {
    let provider = Provider::start();
    let world = provider.world();
    let (login, back) = approve(&world);
    login.write(back.replace("state=", "state=other") + "\n");
    login.stderr.wait_for("not this login's answer");
    login.write(back + "\n");
    login.finish().ok();
    assert_eq!(report(&world)["state"], "ready");
}

#[test]
fn a_stray_visit_does_not_end_the_login_and_a_refusal_does() {
    let provider = Provider::start();
    let world = provider.world();
    let (login, back) = approve(&world);
    assert_eq!(http("GET", &back.replace("state=", "state=other"), &[], "").status, 404);
    http("GET", &back.replace("code=quokka-code", "error=access_denied"), &[], "");
    let Output { code, stderr, .. } = login.finish();
    assert!(code == 1 && stderr.contains("refused (access_denied)"), "{stderr}");
    assert!(provider.state().grants.is_empty());
}

#[test]
fn a_running_gateway_takes_up_a_login_and_a_wider_one() {
    let provider = Provider::start();
    provider.state().calls_need = Some("write");
    let world = provider.world();
    let gateway = world.serve();
    world.run(&["wait", "notes", "--state", "failed"]).ok();
    log_in(&world);
    world.run(&["wait", "notes"]).ok();

    let client = gateway.client(Era::Old);
    let refused = text_of(&client.call("notes__one", json!({}))).to_owned();
    assert!(refused.contains("forbidden") && refused.contains("rollcall login notes"), "{refused}");
    log_in(&world);
    assert_eq!(provider.state().asked["scope"], "read write");
    assert_eq!(text_of(&client.call("notes__one", json!({}))), "done");
}

#[test]
fn an_unsafe_authorization_server_is_refused() {
    for (metadata, reason) in [
        (json!({"code_challenge_methods_supported": null}), "assumePkce"),
        (json!({"code_challenge_methods_supported": ["plain"]}), "PKCE"),
        (json!({"authorization_endpoint": "file:///authorize"}), "not an https address"),
    ] {
        let provider = Provider::start();
        provider.state().metadata = metadata;
        let Output { code, stderr, .. } = provider.world().run(&["login", "notes", CONFIG, "--no-browser"]);
        assert!(code == 1 && stderr.contains(reason), "{stderr}");
    }
}

#[test]
fn a_server_that_takes_no_login_says_so() {
    let (world, open) = (World::new(), web::serve(web::mcp));
    let keyed = json!({"url": open.url("/mcp"), "headers": {"Authorization": "Bearer abcdefgh"}});
    world.servers(json!({"open": open.entry(), "keyed": keyed, "local": {"command": "true"}}));
    let said =
        ["open", "keyed", "local", "other"].map(|name| world.run(&["login", name, CONFIG]).stderr).concat();
    insta::assert_snapshot!(said, @r#"
    error: open: the server asks for no login, and names no authorization server
    error: keyed has an Authorization header, which a login would not replace; remove it first
    error: local is a launched process, and takes its credentials from "env"
    error: no server is named "other"; there are: keyed, local, open
    "#);
}

#[test]
fn a_damaged_or_newer_file_is_named_and_a_login_replaces_it() {
    let provider = Provider::start();
    let world = provider.world();
    for (contents, reason) in [("{\"version\": 1", "damaged"), ("{\"version\": 2}", "version 2")] {
        log_in(&world);
        assert_eq!(report(&world)["state"], "ready");
        fs::write(login_file(&world), contents).unwrap();
        let failure = report(&world)["failure"].to_string();
        assert!(failure.contains(reason) && failure.contains("rollcall login notes"), "{failure}");
    }
}
