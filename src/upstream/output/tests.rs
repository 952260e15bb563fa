use super::*;
use crate::report::redact::register_secret;

#[test]
fn a_cause_between_a_long_log_and_a_long_trace_is_kept() {
    let output = Output::default();
    output.stderr("fetching\n".repeat(5000).as_bytes());
    output.stderr(b"Error: no such table\n");
    output.stderr("    at onError (app.js)\n".repeat(300).as_bytes());
    let mut lines = output.of_process().stderr.lines.clone();
    lines.dedup();
    insta::assert_snapshot!(lines.join("\n"), @r"
    fetching
    … 4980 lines …
    Error: no such table
    … 250 lines …
        at onError (app.js)
    ");
}

#[test]
fn chunks_may_end_anywhere() {
    let output = Output::default();
    for byte in "größe\r\nPassword: ".as_bytes().chunks(1) {
        output.stderr(byte);
    }
    assert_eq!(
        output.of_process().stderr,
        Stream { lines: vec!["größe".into(), "Password:".into()], unfinished: true }
    );
}

#[test]
fn an_endless_line_is_cut() {
    let output = Output::default();
    for _ in 0..1000 {
        output.stderr(&[b'x'; 8192]);
    }
    assert_eq!(output.streams.lock().stderr.open_line().unwrap().len(), LINE_BYTES);
}

#[test]
fn a_new_process_has_its_own_evidence_and_the_same_log() {
    let output = Output::default();
    output.stray(b"banner\r\n");
    output.stderr(b"last words");
    assert_eq!(output.warnings(), [r#"ignored a line on stdout that is not MCP: "banner""#]);
    output.begin();
    output.stderr(b"again\n");
    assert_eq!(output.of_process().stderr.lines, ["again"]);
    assert!(output.warnings().is_empty());
    assert_eq!(output.follow().0, ["banner", "last words", "again"]);
}

#[test]
fn followers_get_clean_lines() {
    register_secret("plumbago-kestrel");
    let output = Output::default();
    output.stderr(b"before\n");
    let (past, mut coming) = output.follow();
    output.stderr(b"\x1b[2Jkey plumbago\n-kestrel\n");
    assert_eq!(past, ["before"]);
    assert_eq!([coming.try_recv().unwrap(), coming.try_recv().unwrap()], ["key ***", "***"]);
}

#[test]
fn output_is_cleaned_once_however_many_ask() {
    let output = Output::default();
    output.stderr(b"one\n");
    let first = output.of_process();
    output.unfinished(b"");
    assert!(Arc::ptr_eq(&first, &output.of_process()));
    output.stderr(b"two\n");
    assert_eq!(output.of_process().stderr.lines, ["one", "two"]);
}
