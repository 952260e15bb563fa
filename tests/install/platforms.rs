//! Where Windows keeps clients' files and rollcall's state, and the shells that run hooks there.

use crate::*;

fn one_server(name: &str) -> String {
    json!({"mcpServers": {name: {"command": "x"}}}).to_string()
}

#[test]
fn a_packaged_claude_desktops_own_file_hides_the_usual_one() {
    let world = World::new();
    let usual = format!("{APPS}/Claude/claude_desktop_config.json");
    let packaged = "home/AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json";
    let listed = || world.run(&["open", "--dry-run", "--json"]).ok().json();
    world.write(&usual, one_server("usual"));
    assert_eq!(server_in(&listed(), "usual")["client"], "Claude Desktop");

    world.write(packaged, one_server("packaged"));
    assert_eq!(server_in(&listed(), "packaged")["client"], "Claude Desktop");
    assert_mentions(&server_in(&listed(), "usual")["failure"].to_string(), &["not seen", "in its package"]);
    world.run(&["install", "claude-desktop"]).ok();
    assert_eq!(parsed(&world, packaged)["mcpServers"]["packaged"]["args"][0], "wrap");
    assert_eq!(read(&world, &usual), one_server("usual"));
}

/// What a packaged app's children create under `AppData` is hidden from every other program.
#[cfg(windows)]
#[test]
fn the_state_folder_moves_out_of_app_data() {
    let world = World::new().env("XDG_STATE_HOME", "");
    world.write("home/AppData/Local/rollcall/logins/kept.json", "{}");
    world.servers(json!({"a": {"command": mock_binary()}}));
    let _gateway = world.serve();
    world.wait_state("a", "ready");
    assert_eq!(read(&world, "home/.local/state/rollcall/logins/kept.json"), "{}");
    assert!(!world.path("home/AppData/Local/rollcall").exists());
}

#[cfg(windows)]
#[test]
fn a_hook_under_a_folder_with_a_space_is_written_for_its_clients_shell() {
    let world = World::new();
    let program = world.write("Program Files/rollcall.exe", "");
    fs::copy(rollcall_binary(), &program).unwrap();
    let run = |args: &[&str]| Running::spawn(world.program(&program).args(args)).finish().ok();
    for (client, file, start, end) in [
        ("gemini", "home/.gemini/settings.json", "& '", "/Program Files/rollcall.exe' hook gemini"),
        ("codex", "home/.codex/hooks.json", "& '", "/Program Files/rollcall.exe' hook codex"),
        (
            "claude-code",
            "home/.claude/settings.json",
            "C:/",
            "/'Program Files'/rollcall.exe hook claude-code",
        ),
    ] {
        world.write(file, "{}");
        run(&["install", client]);
        let line = parsed(&world, file)["hooks"]["SessionStart"][0]["hooks"][0]["command"].take();
        assert!(line.as_str().is_some_and(|line| line.starts_with(start) && line.ends_with(end)), "{line}");
        assert_mentions(&run(&["install", client]).stdout, &["Nothing to change"]);
        run(&["uninstall", client]);
        assert_eq!(read(&world, file), "{}");
    }
}
