//! The client authorization scenarios of the MCP conformance suite.

use std::{fs, path::Path};

use crate::support::*;

/// Runs the authorization scenarios that `revision` scores.
fn passes(revision: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let suite = root.join("fixtures/node_modules/@modelcontextprotocol/conformance");
    let requirements = fs::read_to_string(suite.join(format!("requirements/{revision}.yaml"))).unwrap();
    let scored = requirements
        .lines()
        .filter_map(|line| line.strip_prefix("  - "))
        .filter(|name| name.starts_with("auth/"));
    let scenarios: Vec<_> = scored.collect();
    assert!(!scenarios.is_empty());

    let driver = [root.join("fixtures/.venv/bin/python"), root.join("tests/login/driver.py")];
    let driver = shell_words::join(driver.iter().map(|path| path.to_str().unwrap()));
    let mut failures = Vec::new();
    for scenario in scenarios {
        let world = World::new().env("ROLLCALL", env!("CARGO_BIN_EXE_rollcall"));
        let mut runner = world.program(root.join("fixtures/.node/bin/node"));
        runner.arg(suite.join("dist/index.js")).args(["client", "--command", &driver, "--timeout", "55000"]);
        let output =
            Running::spawn(runner.args(["--scenario", scenario, "--spec-version", revision])).finish();
        if output.code != 0 {
            failures.push(format!("{scenario}:\n{}{}", output.stdout, output.stderr));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn scored_in_2025_11_25() {
    passes("2025-11-25");
}

#[test]
fn scored_in_2026_07_28() {
    passes("2026-07-28");
}
