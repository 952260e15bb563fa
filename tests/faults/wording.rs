//! What people read.

use crate::{cases::*, support::*, web};

#[test]
fn open_reads_as_a_roll_call() {
    let world = World::new();
    let search =
        web::serve(
            |request| if request.target == "/mcp" { web::mcp(request) } else { web::response(404, &[], "") },
        );
    world.servers(json!({
        "files": quirky("crlf"),
        "github": shell("echo 'Error: GITHUB_TOKEN is required' >&2; exit 1"),
        "notes": quirky("resources_fail"),
        "search": {"url": search.url("/")},
    }));
    let output = world.run(&["open", CONFIG]);
    let without_time = |line: &str| match line.ends_with(" ms") || line.ends_with(" s") {
        true => line.rsplit_once("  ").unwrap().0.trim_end().to_owned(),
        false => line.to_owned(),
    };
    let text = output.stdout.lines().map(without_time).collect::<Vec<_>>().join("\n");
    insta::assert_snapshot!(text.replace(&search.address.to_string(), "HOST"), @r#"
    ✓ files    ready     2 tools (~25 tokens)
    ✗ github   failed    handshake: exited with code 1: Error: GITHUB_TOKEN is required
        fix     set GITHUB_TOKEN in this server's "env" (mcp.json:11); `rollcall fix` can try that
    ! notes    degraded  2 tools (~25 tokens); resources/list: error -32603 "the share is not mounted"
        fix     act on the server's message; its log may say more (mcp.json:18)
    ✗ search   failed    handshake: POST http://HOST/ answered 404
        fix     an MCP server answers at http://HOST/mcp; use that URL (mcp.json:26); `rollcall fix` can try that
    2 of 4 servers usable
    "#);
}

#[test]
fn explain_gives_a_cause_and_its_fixes() {
    let world = World::new();
    insta::assert_snapshot!(world.run(&["explain", "tls_expired"]).ok().stdout, @r#"
    tls_expired

    The certificate has expired, or is not valid yet.

    - Renew the server's certificate.
    - If the dates in the evidence look right, this machine's clock is wrong.
    "#);
    assert_eq!(world.run(&["explain", "TLS-expired", "--json"]).json()["cause"], "tls_expired");
    assert!(world.run(&["explain"]).ok().stdout.contains("pagination_loop"));
    insta::assert_snapshot!(world.run(&["explain", "tls_expird"]).stderr, @"error: no cause or finding is named tls_expird. Did you mean tls_expired? `rollcall explain` lists them.");
}

#[test]
fn open_takes_a_servers_name_in_place_of_a_file() {
    let world = World::new();
    world.servers(json!({"files": quirky("crlf"), "github": shell("exit 1")}));
    assert_mentions(&world.run(&["open", CONFIG, "files"]).ok().stdout, &["1 of 1 server usable"]);
    assert_mentions(&world.run(&["open", CONFIG, "gihtub"]).stderr, &["gihtub", "github"]);
}
