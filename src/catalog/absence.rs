//! How missing servers are put into words and into `_meta`.

use std::fmt;

use bytes::Bytes;

use super::{Catalog, Member, names::OwnTool};
use crate::{
    agents::tool_rules,
    report::{
        Report, ServerReport, State,
        redact::{clean, shorten},
    },
    wire::json,
};

/// Claude Code cuts instructions at 2,048 characters, and the reasons must come before that.
const REASONS_IN_INSTRUCTIONS: usize = 1600;
/// The shortest start of a reason that is worth its room.
const SHORTEST_REASON: usize = 20;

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
                lacking.map(|member| ServerReport { retry_in_ms: None, ..member.report() }).collect();
            (!reports.is_empty()).then(|| json::encode(&reports))
        };
        self.missing.get_or_init(describe).clone()
    }

    /// The instructions for a new client. They stay in its model's context for good, so they tell of a failure
    /// as a thing of the past, and say nothing of a server that is only slow. One server's are its own.
    pub fn instructions(&self) -> String {
        let own = |member: &Member| member.status.offer.instructions(&member.status.config);
        if !self.is_merged {
            return self.members.first().and_then(own).unwrap_or_default();
        }
        let section = |member: &Member| {
            let text = own(member).filter(|text| !text.trim().is_empty())?;
            Some(format!("## {} (tools named {}*)\n{text}", member.server.name(), member.stem))
        };
        let mut parts: Vec<_> = self.members.iter().filter_map(section).collect();
        let failed: Vec<_> = self.members.iter().filter(|member| member.status.is_down()).collect();
        let status = OwnTool::Status;
        if !failed.is_empty() {
            let reasons = reasons(&failed, REASONS_IN_INSTRUCTIONS);
            parts.insert(0, format!(
                "These MCP servers had failed when this session began, and may have recovered since:\n{reasons}\
                 {status} gives their current state, the evidence and the fix."
            ));
        }
        let shortest_cut = tool_rules::KNOWN.iter().filter_map(|rules| rules.max_instructions).min();
        if shortest_cut.is_some_and(|cut| parts.iter().map(|part| part.len() + 2).sum::<usize>() > cut) {
            parts
                .insert(0, format!("If these instructions are cut short, {status} gives the whole of them."));
        }
        parts.join("\n\n")
    }

    /// A line for each server whose tools are missing, in about `room` bytes. None if there is no such server.
    pub fn missing_reasons(&self, room: usize) -> Option<String> {
        let missing: Vec<_> = self.members.iter().filter(|member| member.is_missing()).collect();
        (!missing.is_empty()).then(|| reasons(&missing, room))
    }
}

/// Shares `room` among the members. Those that find none are counted.
fn reasons(members: &[&Member], room: usize) -> String {
    let mut text = String::new();
    for (done, member) in members.iter().enumerate() {
        let line = format!("- {}\n", member.reason(room / members.len()));
        if done > 0 && text.len() + line.len() > room + 2 * SHORTEST_REASON {
            return format!("{text}- and {} more\n", members.len() - done);
        }
        text += &line;
    }
    text
}

impl Member {
    /// Whether lists lack its entries: it is down, or has yet to say what it offers.
    pub fn is_missing(&self) -> bool {
        self.status.is_down()
            || (self.status.state == State::Starting && self.status.offer.agreement.is_none())
    }

    /// Why it is missing: the name, stage and cause always, and as much of the rest as fits in `room`.
    pub(super) fn reason(&self, room: usize) -> String {
        let name = clean(self.server.name());
        let Some(failure) = &self.status.failure else { return format!("{name}: still starting") };
        let head = format!("{name}: {} at {}", failure.cause, failure.stage);
        let rest = format!(": {}. Fix: {}", failure.message, failure.hint);
        match room.saturating_sub(head.len() + "- …\n".len()) {
            ..SHORTEST_REASON => head,
            room => head + &shorten(rest, room),
        }
    }
}
