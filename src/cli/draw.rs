//! A report as people read it. Colour is for terminals only.

use std::fmt::Display;

use console::{Alignment, Style, measure_text_width, pad_str, style};

use crate::report::{
    Report, ServerReport, State,
    api::{FailureReport, PastFailure},
    command::spell,
    redact::clean,
};

/// Where the time that an attempt took ends, if the line leaves room.
const TIME_COLUMN: usize = 72;

/// A line for each server, with its evidence and fix beneath, then the count. It has no final line end.
pub fn report(report: &Report) -> String {
    report_in(report, Detail::Brief)
}

/// How much is drawn under a failed server.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// The few lines of its output that matter.
    Brief,
    /// All that was kept of its output, and the names of its cause and finding.
    Verbose,
}

/// One server's lines, for `rollcall fix`, which they therefore do not recommend.
pub fn server(server: &ServerReport) -> String {
    let mut server = server.clone();
    server.failure.iter_mut().for_each(|failure| failure.fixable = false);
    [vec![headline(&server, 0)], details(&server, Detail::Brief)].concat().join("\n")
}

/// [`report`], in the given detail.
pub fn report_in(report: &Report, detail: Detail) -> String {
    let name_width = report.servers.iter().map(|server| measure_text_width(&clean(&server.name))).max();
    let mut clients = Vec::new();
    for server in &report.servers {
        if !clients.contains(&&server.client) {
            clients.push(&server.client);
        }
    }

    let mut lines = Vec::new();
    for client in clients {
        lines.extend(client.as_deref().map(|client| style(clean(client)).bold().to_string()));
        for server in report.servers.iter().filter(|server| server.client == *client) {
            lines.push(headline(server, name_width.unwrap_or_default()));
            lines.extend(details(server, detail));
        }
        lines.extend(client.is_some().then(String::new));
    }
    lines.push(tally(&report.servers));
    lines.join("\n")
}

fn state(server: &ServerReport) -> Option<State> {
    server.state.parse().ok()
}

fn headline(server: &ServerReport, name_width: usize) -> String {
    let (mark, colour) = match state(server) {
        Some(State::Ready) => ('✓', Style::new().green()),
        Some(State::Degraded) => ('!', Style::new().yellow()),
        Some(State::Failed) => ('✗', Style::new().red()),
        Some(State::Starting) => ('…', Style::new().cyan()),
        Some(State::Idle) => ('○', Style::new().dim()),
        Some(State::Disabled) | None => ('-', Style::new().dim()),
    };
    let line = format!(
        "{} {}   {}  {}",
        colour.apply_to(mark),
        style(pad_str(&clean(&server.name), name_width, Alignment::Left, None)).bold(),
        colour.apply_to(format!("{:8}", server.state)),
        summary(server),
    );
    let Some(time) = server.elapsed_ms.map(milliseconds) else { return line.trim_end().to_owned() };
    let gap = TIME_COLUMN.saturating_sub(measure_text_width(&line) + time.len()).max(2);
    format!("{line}{:gap$}{}", "", style(time).dim())
}

fn summary(server: &ServerReport) -> String {
    let offer = match state(server) {
        Some(State::Ready | State::Degraded) => Some(offer(server)),
        Some(State::Idle) if server.tools > 0 => Some(offer(server)),
        Some(State::Starting) => server.stage.clone(),
        _ => None,
    };
    let failure = server.failure.as_ref().map(|failure| format!("{}: {}", failure.stage, failure.message));
    let process = match state(server) {
        Some(State::Idle) => Some("not started".to_owned()),
        Some(State::Ready) => server.hub_pid.map(|_| "shared".to_owned()),
        _ => None,
    };
    offer.into_iter().chain(process).chain(failure).collect::<Vec<_>>().join("; ")
}

fn offer(server: &ServerReport) -> String {
    let mut offer = counted(server.tools as usize, "tool");
    match server.tokens {
        0 => {}
        tokens @ ..1000 => offer += &format!(" (~{tokens} tokens)"),
        tokens => offer += &format!(" (~{:.1}k tokens)", f64::from(tokens) / 1000.0),
    }
    for (count, noun) in [(server.resources, "resource"), (server.prompts, "prompt")] {
        if count > 0 {
            offer += &format!(", {}", counted(count as usize, noun));
        }
    }
    offer
}

/// The lines under a server.
fn details(server: &ServerReport, detail: Detail) -> Vec<String> {
    let mut rows: Vec<_> =
        server.warnings.iter().map(|warning| ("warning", spell(&clean(warning)))).collect();
    if let Some(failure) = &server.failure {
        let FailureReport { cause, message, hint, evidence, finding, why, .. } = failure;
        if detail == Detail::Verbose {
            rows.push(("cause", cause.clone()));
            rows.extend(finding.clone().map(|finding| ("finding", finding)));
            rows.extend(evidence.iter().flat_map(|evidence| evidence.all_rows(message)));
        } else {
            rows.extend(evidence.iter().flat_map(|evidence| evidence.rows(message)));
        }
        rows.extend(why.clone().map(|why| ("why", why)));
        rows.extend((!hint.is_empty()).then(|| ("fix", spell(&failure.advice()))));
    }
    if let Some(PastFailure { age_seconds, failure: Some(failure) }) = &server.last_failure {
        let age = span((*age_seconds).into());
        rows.push(("failed", clean(&format!("{age} ago, at {}: {}", failure.stage, failure.message))));
    }
    rows.extend(server.retry_in_ms.map(|wait| ("retry", format!("in {}", milliseconds(wait)))));
    labelled(rows).map(|line| format!("    {line}")).collect()
}

/// A line for each label and its text. A label that repeats is written once.
pub fn labelled<'a>(rows: impl IntoIterator<Item = (&'a str, impl Display)>) -> impl Iterator<Item = String> {
    let mut previous = "";
    rows.into_iter().map(move |(label, text)| {
        let colour = match label {
            "fix" => Style::new().cyan(),
            "warning" => Style::new().yellow(),
            "config" => Style::new().red(),
            _ => Style::new().dim(),
        };
        let shown = if label == previous { "" } else { label };
        previous = label;
        format!("{} {text}", colour.apply_to(format!("{shown:7}")))
    })
}

fn tally(servers: &[ServerReport]) -> String {
    let usable = servers.iter().filter(|server| state(server).is_some_and(State::is_usable)).count();
    let disabled = servers.iter().filter(|server| state(server) == Some(State::Disabled)).count();
    let aside = if disabled > 0 { format!(", {disabled} disabled") } else { String::new() };
    format!("{usable} of {} usable{aside}", counted(servers.len() - disabled, "server"))
}

/// `1 tool`, `2 tools`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A time in its largest unit.
pub fn span(seconds: f64) -> String {
    match seconds as u64 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds => format!("{}h", seconds / 3600),
    }
}

/// A measured time, given in milliseconds.
pub fn duration(ms: f64) -> String {
    match ms {
        ..1. => format!("{:.0} µs", ms * 1000.),
        ..10. => format!("{ms:.1} ms"),
        ..1000. => format!("{ms:.0} ms"),
        ..600_000. => format!("{:.1} s", ms / 1000.),
        _ => format!("{:.0} min", ms / 60_000.),
    }
}

/// [`duration`] of a time that is known only to the millisecond.
fn milliseconds(time: u32) -> String {
    if time < 10 { format!("{time} ms") } else { duration(time.into()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn drawn(servers: serde_json::Value) -> String {
        let text = report(&serde_json::from_value(json!({ "servers": servers })).unwrap());
        console::strip_ansi_codes(&text).into_owned()
    }

    #[test]
    fn every_state_has_its_line() {
        let exited = json!({
            "stage": "handshake", "message": "exited with code 1: no token", "hint": "set TOKEN (.mcp.json:12)",
            "why": "it reads TOKEN", "fixable": true,
            "evidence": {"exit_code": 1, "stderr": ["Error: TOKEN is required", "    at main.js:3"]},
        });
        let locked = json!({"stage": "resources/list", "message": "error -32603 \"index is locked\""});
        insta::assert_snapshot!(drawn(json!([
            {"name": "files", "state": "ready", "tools": 14, "tokens": 3120, "prompts": 1, "elapsed_ms": 212},
            {"name": "notes", "state": "degraded", "tools": 6, "failure": locked, "warnings": ["a banner"]},
            {"name": "github", "state": "failed", "failure": exited, "elapsed_ms": 96, "retry_in_ms": 4000},
            {"name": "slow", "state": "starting", "stage": "handshake"},
            {"name": "lazy", "state": "idle", "tools": 1},
            {"name": "old", "state": "disabled"},
        ])), @r#"
        ✓ files    ready     14 tools (~3.1k tokens), 1 prompt            212 ms
        ! notes    degraded  6 tools; resources/list: error -32603 "index is locked"
            warning a banner
        ✗ github   failed    handshake: exited with code 1: no token       96 ms
            stderr  Error: TOKEN is required
            why     it reads TOKEN
            fix     set TOKEN (.mcp.json:12); `rollcall fix` can try that
            retry   in 4.0 s
        … slow     starting  handshake
        ○ lazy     idle      1 tool; not started
        - old      disabled
        3 of 5 servers usable, 1 disabled
        "#);
    }

    #[test]
    fn servers_are_grouped_by_client() {
        insta::assert_snapshot!(drawn(json!([
            {"name": "a", "state": "ready", "client": "Cursor"},
            {"name": "b", "state": "ready", "client": "Codex"},
            {"name": "c\u{7}", "state": "ready", "client": "Cursor"},
        ])), @r"
        Cursor
        ✓ a   ready     0 tools
        ✓ c   ready     0 tools

        Codex
        ✓ b   ready     0 tools

        3 of 3 servers usable
        ");
    }
}
