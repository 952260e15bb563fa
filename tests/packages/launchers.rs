//! The real npx, npm and uvx, offline and with no Rust on `PATH`.

use std::{
    os::unix::{fs::symlink, process::ExitStatusExt},
    path::Path,
    process::Command,
    sync::LazyLock,
};

use crate::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// The first folder of the user's `PATH`, which looks like one that npx adds.
const USERS_OWN: &str = "./node_modules/.bin";

/// The folder with the packages of the binary under test.
static PACKAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages");
    let target = Command::new("rustc").args(["--print", "host-tuple"]).output().unwrap().stdout;
    let binary = format!("{}={}", str::from_utf8(&target).unwrap().trim(), env!("CARGO_BIN_EXE_rollcall"));
    let made = Command::new(format!("{ROOT}/scripts/package")).arg(binary).arg("--out").arg(&folder).output();
    assert!(made.as_ref().unwrap().status.success(), "{made:?}");
    folder
});

fn package(suffix: &str) -> String {
    let sums = fs::read_to_string(PACKAGES.join("SHA256SUMS")).unwrap();
    let name = sums.split_whitespace().find(|name| name.ends_with(suffix)).unwrap();
    PACKAGES.join(name).to_str().unwrap().to_owned()
}

fn world() -> World {
    let world = World::new();
    let (tools, global) = (world.path("tools"), world.path("global"));
    fs::create_dir(&tools).unwrap();
    for name in ["node", "npm", "npx", "sh", "env", "realpath", "dirname"] {
        symlink(which::which(name).unwrap(), tools.join(name)).unwrap();
    }
    for name in ["uv", "uvx", "python3"] {
        let program = fs::canonicalize(format!("{ROOT}/fixtures/.venv/bin/{name}"));
        symlink(program.expect("scripts/setup has run"), tools.join(name)).unwrap();
    }
    world
        .env("PATH", format!("{USERS_OWN}:{}:{}/bin", tools.display(), global.display()))
        .env("npm_config_prefix", global)
        .env("npm_config_offline", "true")
        .env("npm_config_update_notifier", "false")
        .env("UV_OFFLINE", "1")
}

#[track_caller]
fn run(world: &World, launcher: &[&str], args: &[&str]) -> Output {
    Running::spawn(world.program(launcher[0]).args(&launcher[1..]).args(args)).finish()
}

/// `launcher` diagnoses a server with hints that name `typed`, and wraps one so that `cache` is not needed.
#[track_caller]
fn assert_diagnoses_and_wraps(world: &World, launcher: &[&str], typed: &str, cache: &str) {
    let notes = Mock::stdio(json!({}));
    let telltale = json!({"command": "sh", "args": ["-c", "env > variables"]});
    let servers =
        json!({"mcpServers": {"notes": notes.entry(), "typo": {"command": "npz"}, "env": telltale}});
    world.write(CLAUDE, servers.to_string());

    let opened = run(world, launcher, &["open"]);
    assert_eq!(opened.code, 1, "{opened:#?}");
    assert_mentions(&opened.stdout, &["did you mean npx?", &format!("`{typed} fix` can try that")]);
    let variables = fs::read_to_string(world.path("variables")).unwrap();
    assert_mentions(&variables, &[&format!("PATH={USERS_OWN}:{}:", world.path("tools").display())]);
    assert!(
        !variables.contains("npm_config_package") && !variables.contains("npm_config_yes"),
        "{variables}"
    );

    let installed = run(world, launcher, &["install", "claude-code"]).ok();
    let copy = lasting_copy(world).to_str().unwrap().to_owned();
    assert_mentions(&installed.stdout, &[&format!("{copy}\n  rollcall is copied here")]);
    fs::remove_dir_all(world.path(cache)).unwrap();
    assert_echoes(&launch(world).1);
    let hook = &read(world, HOOKS)["hooks"]["SessionStart"][0]["hooks"][0]["command"];
    assert_eq!(*hook, format!("{copy} hook claude-code"));

    world.run(&["uninstall", "claude-code"]).ok();
    assert_eq!((read(world, CLAUDE), world.path(HOOKS).exists()), (servers, false));
}

#[test]
fn npx_diagnoses_and_wraps() {
    let npx = ["npx", "--yes", "--package", &package(".tgz"), "mcp-rollcall"];
    assert_diagnoses_and_wraps(&world(), &npx, "npx mcp-rollcall", "home/.npm");
}

#[test]
fn uvx_diagnoses_and_wraps() {
    let uvx = ["uvx", "--no-index", "--find-links", PACKAGES.to_str().unwrap(), "mcp-rollcall"];
    assert_diagnoses_and_wraps(&world(), &uvx, "uvx mcp-rollcall", "home/.cache");
}

#[test]
fn a_global_npm_package_leaves_no_node_in_front_of_a_wrapper() {
    let world = world();
    run(&world, &["npm", "install", "--global", &package(".tgz")], &[]).ok();
    assert_diagnoses_and_wraps(&world, &["rollcall"], "rollcall", "global");
}

#[test]
fn a_uv_tool_is_named_by_its_link() {
    let world = world();
    let (folder, link) = (world.path("global/bin"), world.path("global/bin/rollcall"));
    let world = world.env("UV_TOOL_BIN_DIR", folder);
    run(&world, &["uv", "tool", "install", &package(".whl")], &[]).ok();
    world.write(CLAUDE, r#"{"mcpServers": {"notes": {"command": "x"}}}"#);
    run(&world, &["mcp-rollcall", "install", "claude-code"], &[]).ok();
    assert_eq!(read(&world, CLAUDE)["mcpServers"]["notes"]["command"], json!(link));
    assert!(!lasting_copy(&world).exists());
}

/// Unpacks the npm package into `folder`, and gives its script.
fn unpack(world: &World, folder: &str) -> PathBuf {
    let folder = world.path(folder);
    fs::create_dir(&folder).unwrap();
    assert!(
        Command::new("tar").args(["xf", &package(".tgz"), "-C"]).arg(&folder).status().unwrap().success()
    );
    folder.join("package/rollcall.js")
}

/// Node with `script`, after it has run `setup`.
fn node(world: &World, program: &str, script: &Path, setup: &str) -> Command {
    let mut node = world.program(program);
    node.arg("--require").arg(world.write("setup.cjs", setup)).arg(script);
    node
}

#[test]
fn servers_get_neither_the_commands_nor_the_resolver_of_yarn_dlx() {
    let world = world();
    world.servers(json!({"env": {"command": "sh", "args": ["-c", "env > variables"]}}));
    let setup = r#"
        process.env.BERRY_BIN_FOLDER = "/xfs-1";
        process.env.PATH = `/xfs-1:${process.env.PATH}`;
        process.env.NODE_OPTIONS = '--require "/a b/dlx-7/.pnp.cjs" --no-warnings';
    "#;
    Running::spawn(node(&world, "node", &unpack(&world, "dlx-7"), setup).args(["open", CONFIG])).finish();
    let variables = fs::read_to_string(world.path("variables")).unwrap();
    assert_mentions(&variables, &[&format!("PATH={USERS_OWN}:"), "NODE_OPTIONS=--no-warnings\n"]);
}

#[test]
fn streams_signals_and_exit_codes_pass_through_node() {
    let (world, notes) = (world(), Mock::stdio(json!({})));
    world.servers(json!({"notes": notes.entry()}));
    let script = unpack(&world, "unpacked");
    let newer = format!("{ROOT}/fixtures/.node/bin/node");
    for (program, setup) in [("node", "delete process.execve"), (&*newer, "")] {
        let node = || node(&world, program, &script, setup);
        assert_eq!(Running::spawn(node().arg("--no-such-flag")).finish().code, 2);
        for signal in ["TERM", "INT"] {
            let gateway = Running::spawn(node().args(["serve", CONFIG]));
            assert!(Client::stdio(&gateway, Era::Old).open().tools().contains(&"notes__echo".into()));
            gateway.signal(signal);
            assert_eq!(gateway.wait().code(), Some(0));
            assert!(!gateway.stderr.text().contains("Warning"), "{}", gateway.stderr.text());
        }
        let gateway = Running::spawn(node().args(["serve", CONFIG]));
        Client::stdio(&gateway, Era::Old).open();
        let pid = &world.run(&["status", "--json"]).json()["gateways"][0]["pid"];
        signal(pid.as_u64().unwrap().try_into().unwrap(), "KILL");
        assert_eq!(gateway.wait().signal(), Some(9));
    }
}

#[test]
fn a_platform_without_a_binary_is_told_so() {
    let world = world();
    let setup = r#"Object.defineProperty(process, "arch", {value: "s390x"})"#;
    let refused =
        Running::spawn(node(&world, "node", &unpack(&world, "unpacked"), setup).arg("open")).finish();
    assert_eq!(refused.code, 1);
    assert_mentions(
        &refused.stderr,
        &["this package has no rollcall for", "-s390x, only for", "cargo install"],
    );
}

#[test]
fn an_archive_has_the_binary_its_completions_and_a_checksum() {
    let world = World::new();
    run(&world, &["tar", "xf", &package(".tar.gz"), "--strip-components=1"], &[]).ok();
    assert_mentions(
        &run(&world, &["./rollcall", "--version"], &[]).ok().stdout,
        &[env!("CARGO_PKG_VERSION")],
    );
    assert_mentions(
        &fs::read_to_string(world.path("completions/_rollcall")).unwrap(),
        &["#compdef rollcall"],
    );
    let mut check = world.program("shasum");
    let checked = Running::spawn(check.args(["--check", "SHA256SUMS"]).current_dir(&*PACKAGES)).finish().ok();
    assert_eq!(checked.stdout.matches(": OK").count(), 3);
}
