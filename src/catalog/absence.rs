//! How missing servers are put into words and into `_meta`.

use std::fmt::{self, Write};

use bytes::Bytes;

use super::{Catalog, Member, STATUS_TOOL};
use crate::{
    report::{
        Report, ServerReport, State,
        redact::{clean, shorten},
    },
    wire::json,
};

/// Some clients cut instructions at 2,048 characters, and the reasons must come before that.
const REASONS_BUDGET: usize = 1700;

/// Every enabled server has failed. Its `Display` and its `Debug` both give each one's reason.
#[derive(Clone)]
pub struct NoneUsable {
    /// Each server with its failure.
    pub report: Report,
}

impl NoneUsable {
    /// The error, if `report` has a failed server and no other that is enabled.
    pub fn in_report(report: Report) -> Result<Report, Self> {
        let mut enabled =
            report.servers.iter().filter(|server| server.state.parse() != Ok(State::Disabled)).peekable();
        let all_failed =
            enabled.peek().is_some() && enabled.all(|server| server.state.parse() == Ok(State::Failed));
        if all_failed { Err(Self { report }) } else { Ok(report) }
    }
}

impl fmt::Display for NoneUsable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no MCP server is usable")?;
        let mut failures = self
            .report
            .servers
            .iter()
            .filter_map(|server| Some(server.failure.as_ref()?.describe(&server.name)));
        failures.try_for_each(|failure| write!(f, "\n{failure}"))
    }
}

impl fmt::Debug for NoneUsable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for NoneUsable {}

impl Catalog {
    /// The servers whose entries a list may lack, as a JSON array of their reports. None if there are none.
    pub fn missing(&self) -> Option<Bytes> {
        let describe = || {
            let lacking =
                self.members.iter().filter(|member| member.is_missing() || member.status.failure.is_some());
            // The countdown would be wrong by the time that this is read again.
            let reports: Vec<_> =
                lacking.map(|member| ServerReport { retry_in_ms: None, ..member.server.report() }).collect();
            (!reports.is_empty()).then(|| json::encode(&reports))
        };
        self.missing.get_or_init(describe).clone()
    }

    /// What is missing and why, and then what the servers themselves have to say.
    pub fn instructions(&self) -> String {
        let mut text = String::new();
        let missing: Vec<_> = self.members.iter().filter(|member| member.is_missing()).collect();
        if !missing.is_empty() {
            text.push_str("These MCP servers are unavailable, so their tools are missing:\n");
            for member in &missing {
                text.push_str(&member.reason(REASONS_BUDGET / missing.len()));
            }
            if self.is_merged {
                text.push_str(&format!(
                    "{STATUS_TOOL} gives their current state, the evidence and the fix.\n"
                ));
            }
        }
        for member in self.members.iter().filter(|member| member.status.state != State::Failed) {
            let own = member
                .status
                .offer
                .agreement
                .as_ref()
                .and_then(|agreement| agreement.result.str("instructions"));
            let Some(own) = own.filter(|own| !own.trim().is_empty()) else { continue };
            if !text.is_empty() {
                text.push_str(if text.ends_with('\n') { "\n" } else { "\n\n" });
            }
            if self.is_merged {
                writeln!(text, "## {} (tools named {}*)", member.server.name(), member.stem)
                    .expect("a string can be written");
            }
            text.push_str(&own);
        }
        text
    }
}

impl Member {
    fn is_missing(&self) -> bool {
        self.status.state == State::Failed
            || (self.status.state == State::Starting && self.status.offer.agreement.is_none())
    }

    /// One line: the name, stage and cause always, and as much of the rest as fits in `room`.
    fn reason(&self, room: usize) -> String {
        let name = clean(self.server.name());
        let Some(failure) = &self.status.failure else { return format!("- {name}: still starting\n") };
        let head = format!("- {name}: {} at {}", failure.cause, failure.stage);
        let last_words =
            failure.evidence.stderr.last().map(|line| format!(" (stderr: {line})")).unwrap_or_default();
        let rest = format!(": {}{last_words}. Fix: {}", failure.message, failure.hint);
        match room.saturating_sub(head.len() + 2) {
            ..20 => head + "\n",
            room => format!("{head}{}\n", shorten(rest, room)),
        }
    }
}
