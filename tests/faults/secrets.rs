//! Servers that echo what they were given, to every place that rollcall writes.

use std::{fs, path::Path};

use crate::{cases::*, support::*, web};

/// Every secret has this in it, and so have their halves and most of their spellings.
const MARK: &str = "zyzzyva";

fn leaky_servers(world: &World, echo: &web::Web) {
    let spellings = r#"echo "plain $PASSWORD"; echo "$PASSWORD" | fold -w 12; echo "$PASSWORD" | sed 's/"/\\"/'
        printf "$PASSWORD" | base64; printf '\033[2J\033]0;title\007bell\007\n'"#;
    let with_env = |entry, name: &str, value: &str| with(entry, json!({"env": {name: value}}));
    world.servers(json!({
        "env": with_env(shell(&format!("({spellings}) >&2; exit 1")), "PASSWORD", "a-zyzzyva\"of-zyzzyva"),
        "dsn": with_env(shell("printenv DB; exit 1"), "DB", "postgres://app:zyzzyva-dsn@db.test/app"),
        "rpc": with_env(quirky("refuses_the_handshake"), "LICENCE_KEY", "zyzzyva-licence"),
        "args": {"command": "/bin/sh", "args": ["-c", "echo $1 $2 >&2; exit 1", "-", "--api-key", "zyzzyva-arg"]},
        "line": {"command": "astrolabe --token zyzzyva-line"},
        "header": with(echo.entry(), json!({"headers": {"Authorization": "Bearer zyzzyva-header"}})),
        "query": {"url": echo.url("/mcp?access_token=zyzzyva%2Fquery")},
        "user": {"url": echo.url("/mcp").replace("//", "//ann:zyzzyva-user@")},
    }));
}

fn echo() -> web::Web {
    web::serve(|request| {
        let credentials = request.header("authorization").unwrap_or_default().trim_start_matches("Bearer ");
        let challenge = format!("WWW-Authenticate: Bearer error_description=\"{credentials}\"");
        web::response(401, &[&challenge], format!("{} with {credentials} is refused", request.target))
    })
}

#[track_caller]
fn assert_clean(place: &str, text: &str) {
    // The second and third are how base64 spells the mark in `PASSWORD` and in Basic credentials.
    for leak in [MARK, "enl6enl2", "p5enp5dm", "\x1b", "\x07"] {
        assert!(!text.contains(leak), "{place} has {leak:?}:\n{text}");
    }
}

fn assert_files_clean(folder: &Path) {
    for entry in fs::read_dir(folder).unwrap().flatten().map(|entry| entry.path()) {
        if entry.is_dir() {
            assert_files_clean(&entry);
        } else if entry.is_file() {
            assert_clean(
                &entry.to_string_lossy(),
                &String::from_utf8_lossy(&fs::read(&entry).unwrap_or_default()),
            );
        }
    }
}

#[test]
fn open_shows_the_echo_without_the_secret() {
    let (world, echo) = (World::new(), echo());
    leaky_servers(&world, &echo);
    for args in [&["open", CONFIG][..], &["open", CONFIG, "--json"]] {
        let Output { stdout, stderr, .. } = world.run(args);
        assert_clean("the report", &format!("{stdout}{stderr}"));
        for shown in
            ["plain ***", "app:***@db.test", "licence *** has lapsed", "--api-key ***", "with *** is refused"]
        {
            assert!(stdout.contains(shown), "{shown:?} is not in:\n{stdout}");
        }
    }
}

#[test]
fn a_gateway_tells_no_secret_to_anyone() {
    let (world, echo) = (World::new(), echo());
    leaky_servers(&world, &echo);
    let gateway = world.serve();
    world
        .run(&["wait", "env", "dsn", "rpc", "args", "line", "header", "query", "user", "--state", "failed"])
        .ok();

    let client = gateway.client(Era::Old);
    let status = client.call("rollcall__status", json!({})).to_string();
    assert!(status.contains("plain ***"), "{status}");
    assert_clean("the status tool", &status);
    assert_clean("the greeting", &client.greeting.to_string());
    assert_clean("a list", &client.request("tools/list", json!({})).to_string());
    assert_clean("a call", &client.call("header__anything", json!({})).to_string());
    assert_clean("/readyz", &gateway.get("/readyz").body);
    for args in [&["status"][..], &["events"], &["logs", "env"], &["logs", "dsn"], &["trace"]] {
        let Output { stdout, stderr, .. } = world.run(args);
        assert_clean(args[0], &format!("{stdout}{stderr}"));
    }
    assert_clean("the log", &gateway.stderr.text());
    assert_files_clean(&world.path("state"));
}

#[test]
fn a_secret_is_masked_however_the_entry_spells_it() {
    let world = World::new();
    let echo = "printenv A DB_PASSWORD >&2; echo \"$@\" >&2; exit 1";
    let in_env = |name: &str, value: &str| with(shell(echo), json!({"env": {name: value}}));
    let in_args =
        |args: &[&str]| json!({"command": "/bin/sh", "args": ([&["-c", echo, "-"], args].concat())});
    world.servers(json!({
        "like_a_path": in_env("DB_PASSWORD", "/zyzzyva.p2"),
        "pairs": in_env("A", "host=db password=zyzzyva-pairs"),
        "go": in_env("A", "app:zyzzyva-go@tcp(db:3306)/app"),
        "webhook": in_env("A", "https://hooks.chat.test/services/T1/B1/Azyzzyva"),
        "pem": in_env("A", "-----BEGIN PRIVATE KEY-----\nzyzzyvaAA\n-----END PRIVATE KEY-----"),
        "mysql": in_args(&["-u", "root", "-pzyzzyva-mysql"]),
        "curl": in_args(&["--user", "bob:zyzzyva-curl"]),
    }));
    for flag in ["--json", "--verbose", "--dry-run"] {
        let Output { stdout, stderr, .. } = world.run(&["open", CONFIG, flag]);
        assert_clean(flag, &format!("{stdout}{stderr}"));
    }
    assert_files_clean(&world.path("state"));
}
