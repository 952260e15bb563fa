//! A result that carries a note still passes the official clients' check of its `outputSchema`.

use crate::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// `client` is a command that takes a name to go by and a server to start. It calls each tool five
/// times, and prints the last results by tool.
fn check(client: &[&str]) {
    let world = World::new();
    let server = format!("{ROOT}/tests/guard/schemas/server.mjs");
    let gateway = [env!("CARGO_BIN_EXE_rollcall"), "wrap", "--name", "shapes", "--", "node", &server];
    // For each tool: whether the note is in the text, and whether it is in the structured content.
    for (name, open, closed, opaque) in [
        ("gemini-cli", (true, true), (true, false), (true, false)),
        ("unknown", (true, true), (true, true), (true, false)),
        ("claude-code", (true, true), (true, true), (false, false)),
    ] {
        let results = Running::spawn(world.program(client[0]).args(&client[1..]).arg(name).args(gateway))
            .finish()
            .ok()
            .json();
        let has_note = |half: &Value| half.to_string().contains("[rollcall] No progress");
        let halves =
            |tool: &str| (has_note(&results[tool]["content"]), has_note(&results[tool]["structuredContent"]));
        assert_eq!(["open", "closed", "opaque"].map(halves), [open, closed, opaque], "{name}: {results:#}");
        // The client does check: of all the tools, it rejects just the one whose own result is invalid.
        let rejected =
            results.as_object().unwrap().iter().filter(|(_, result)| result.get("rejected").is_some());
        assert_eq!(rejected.map(|(tool, _)| tool).collect::<Vec<_>>(), ["invalid"], "{name}: {results:#}");
    }
}

#[test]
fn in_both_typescript_clients() {
    for era in ["old", "new"] {
        check(&["node", &format!("{ROOT}/tests/guard/schemas/client.mjs"), era]);
    }
}

#[test]
fn in_the_python_client() {
    check(&[&format!("{ROOT}/fixtures/.venv/bin/python"), &format!("{ROOT}/tests/guard/schemas/client.py")]);
}
