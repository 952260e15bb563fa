//! The official conformance suite: its server scenarios judge the gateway's front, and its client
//! scenarios the gateway's upstream side. No failure is expected.

use crate::{programs::*, support::*};

const OLD: &str = "2025-11-25";
const NEW: &str = "2026-07-28";

/// Runs the suite, which must pass, and gives all that it printed.
#[track_caller]
fn suite(world: &World, arguments: &[&str]) -> String {
    let mut command = world.program(fixture(".node/bin/node"));
    let output = Running::spawn(command.arg(package("conformance")).args(arguments)).finish();
    let printed = output.stdout + &output.stderr;
    assert_eq!(output.code, 0, "{printed}");
    printed
}

/// Runs the scenarios that a revision requires; `passing` are unscored ones that must pass as well.
fn serves(revision: &str, upstream: &str, transport: &str, scored: usize, passing: &[&str]) {
    let world = World::new();
    let upstream = Hosted::start(&world, &[&fixture(upstream), transport]);
    configure(&world, json!({"suite": upstream.entry}));
    let gateway = world.serve_with(&["--no-auth"]);
    gateway.client(Era::Old).tools();

    let printed = suite(&world, &["server", "--url", &gateway.url("/mcp/suite"), "--requirements", revision]);
    let (summary, unscored) =
        printed.split_once("=== SUMMARY ===").unwrap().1.split_once("Not scored").unwrap();
    assert_eq!(summary.matches('✓').count() - unscored.matches('✓').count(), scored, "{summary}");
    for scenario in passing {
        assert!(summary.contains(&format!("✓ {scenario}:")), "{scenario} failed: {summary}");
    }
}

const ALSO_PASSING_OLD: &[&str] = &["server-session-lifecycle"];
const ALSO_PASSING_NEW: &[&str] = &[
    "http-header-validation",
    "http-custom-header-server-validation",
    "tasks-lifecycle",
    "tasks-capability-negotiation",
    "tasks-wire-fields",
    "tasks-request-state-removal",
    "tasks-mrtr-input",
    "tasks-request-headers",
    "tasks-dispatch-and-envelope",
    "tasks-required-task-error",
    "tasks-mrtr-composition",
];

#[test]
fn server_scenarios_of_2025_11_25_with_the_upstream_on_http() {
    serves(OLD, "conformance/old.mjs", "http", 30, ALSO_PASSING_OLD);
}

#[test]
fn server_scenarios_of_2025_11_25_with_the_upstream_on_stdio() {
    serves(OLD, "conformance/old.mjs", "stdio", 30, ALSO_PASSING_OLD);
}

#[test]
fn server_scenarios_of_2026_07_28_with_the_upstream_on_http() {
    serves(NEW, "conformance/new.mjs", "http", 37, ALSO_PASSING_NEW);
}

#[test]
fn server_scenarios_of_2026_07_28_with_the_upstream_on_stdio() {
    serves(NEW, "conformance/new.mjs", "stdio", 37, ALSO_PASSING_NEW);
}

fn calls(revision: &str, scenario: &str) {
    let driver = shell_words::join(["node", &fixture("conformance/client.mjs"), ROLLCALL, revision]);
    let arguments = ["client", "--command", &driver, "--scenario", scenario, "--spec-version", revision];
    let printed = suite(&World::new(), &arguments);
    assert!(printed.contains("OVERALL: PASSED") && !printed.contains("Passed: 0/"), "{printed}");
}

macro_rules! client_scenarios {
    ($($name:ident: $revision:ident $scenario:literal,)*) => {$(
        #[test]
        fn $name() {
            calls($revision, $scenario);
        }
    )*};
}

client_scenarios! {
    client_initializes: OLD "initialize",
    client_calls_an_old_server: OLD "tools_call",
    client_relays_elicitation_defaults: OLD "elicitation-sep1034-client-defaults",
    client_resumes_a_stream: OLD "sse-retry",
    client_calls_a_new_server: NEW "tools_call",
    client_sends_request_metadata: NEW "request-metadata",
    client_echoes_request_state: NEW "sep-2322-client-request-state",
    client_sends_standard_headers: NEW "http-standard-headers",
    client_sends_custom_headers: NEW "http-custom-headers",
    client_hides_tools_with_invalid_headers: NEW "http-invalid-tool-headers",
    client_fetches_no_schema_ref: NEW "json-schema-ref-no-deref",
    client_keeps_schemas_whole: NEW "json-schema-2020-12-preservation",
}
