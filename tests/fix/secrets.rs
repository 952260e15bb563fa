//! Where a secret goes that `fix` has asked for.

use crate::*;

const QUESTION: &str = "NOTES_API_KEY for a";
const LACKING: &str = r#"{"mcpServers": {"a": {"command": "notes"}}}"#;

/// Gives `fix` the `key`, and returns its exit code and what it showed.
fn answer(world: &World, path: &str, key: &str) -> (i32, String) {
    let terminal = at_terminal(world, &format!("fix {path} --yes"), QUESTION);
    terminal.type_line(key);
    let (code, screen) = terminal.finish();
    assert!(key.is_empty() || !screen.contains(key), "{screen}");
    (code, screen)
}

fn stored_secrets(world: &World) -> Vec<String> {
    let files = world.state_files().into_iter().filter(|file| file.parent().unwrap().ends_with("secrets"));
    let private = files.inspect(|file| assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0));
    private.map(|file| fs::read_to_string(file).unwrap()).collect()
}

#[test]
fn into_the_users_own_file() {
    let world = world();
    world.write("home/.claude.json", LACKING);
    assert_eq!(answer(&world, "home/.claude.json", KEY).0, 0);
    assert_mentions(&read(&world, "home/.claude.json"), &[KEY]);
}

#[test]
fn into_a_private_file_if_rollcall_reads_the_projects() {
    for (path, is_wrapped) in [(CONFIG, false), (".mcp.json", true)] {
        let world = world();
        world.write(path, LACKING);
        if is_wrapped {
            world.run(&["install", "claude-code", "--project", "--no-hooks"]).ok();
        }
        assert_eq!(answer(&world, path, KEY).0, 0);
        assert!(!read(&world, path).contains(KEY));
        assert_eq!(stored_secrets(&world), [KEY]);
        world.run(&["open", path]).ok();
    }
}

#[test]
fn nowhere_if_the_client_reads_the_projects_file() {
    let codex =
        ("[mcp_servers.a]\ncommand = 'notes'\n", ".codex/config.toml", "env_vars = [\"NOTES_API_KEY\"]");
    for (text, path, reference) in [(LACKING, ".mcp.json", "${NOTES_API_KEY}"), codex] {
        let world = world();
        world.write(path, text);
        let (code, screen) = answer(&world, path, KEY);
        assert_mentions(&screen, &["set NOTES_API_KEY where"]);
        assert!(code == 1 && !read(&world, path).contains(KEY) && stored_secrets(&world).is_empty());
        assert_mentions(&read(&world, path), &[reference]);
        world.env("NOTES_API_KEY", KEY).run(&["open", path]).ok();
    }
}

#[test]
fn a_wrong_or_skipped_answer_leaves_nothing_behind() {
    for key in ["not-the-4-key", ""] {
        let world = world();
        world.write(CONFIG, LACKING);
        assert_eq!(answer(&world, CONFIG, key).0, 1);
        assert!(read(&world, CONFIG) == LACKING && stored_secrets(&world).is_empty());
    }
}
