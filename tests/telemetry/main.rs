//! Spans, metrics, logs, the waterfall and the page, through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod calls;
mod collector;
mod discovery;
mod export;
mod logs;
mod metrics;
mod page;
mod status;
mod waterfall;

/// Whether a test can use `program`. CI must have it; elsewhere the test is skipped, and says so.
fn is_installed(program: &str) -> bool {
    use std::io::Write;

    let is_found = which::which(program).is_ok();
    if !is_found {
        assert!(std::env::var_os("CI").is_none(), "{program} is not installed");
        // Unlike eprintln, this is not captured.
        std::io::stderr().write_all(format!("skipped: a test needs {program}\n").as_bytes()).unwrap();
    }
    is_found
}
