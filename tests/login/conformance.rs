//! The client authorization scenarios of the MCP conformance suite.

use std::{fs, path::Path};

use crate::support::*;

const SUITE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/node_modules/@modelcontextprotocol/conformance");

/// The authorization scenarios that `revision` scores.
fn scored(revision: &str) -> Vec<String> {
    let requirements = fs::read_to_string(format!("{SUITE}/requirements/{revision}.yaml")).unwrap();
    let names = requirements.lines().filter_map(|line| line.strip_prefix("  - "));
    names.filter(|name| name.starts_with("auth/")).map(str::to_owned).collect()
}

fn passes(revision: &str, scenarios: &[String]) {
    assert!(!scenarios.is_empty());
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let driver = [root.join("fixtures/.venv/bin/python"), root.join("tests/login/driver.py")];
    let driver = shell_words::join(driver.iter().map(|path| path.to_str().unwrap()));
    let mut failures = Vec::new();
    for scenario in scenarios {
        let world = World::new().env("ROLLCALL", env!("CARGO_BIN_EXE_rollcall"));
        let mut runner = world.program(root.join("fixtures/.node/bin/node"));
        runner.arg(format!("{SUITE}/dist/index.js")).args([
            "client",
            "--command",
            &driver,
            "--timeout",
            "55000",
        ]);
        let output =
            Running::spawn(runner.args(["--scenario", scenario, "--spec-version", revision, "--force"]))
                .finish();
        if output.code != 0 {
            failures.push(format!("{scenario}:\n{}{}", output.stdout, output.stderr));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn scored_in_2025_11_25() {
    passes("2025-11-25", &scored("2025-11-25"));
}

#[test]
fn scored_in_2026_07_28() {
    passes("2026-07-28", &scored("2026-07-28"));
}

#[test]
fn client_credentials() {
    passes("2026-07-28", &["auth/client-credentials-basic".into()]);
}
