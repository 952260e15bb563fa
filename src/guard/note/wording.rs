//! Everything that the guard says to a model.
//!
//! It states facts and names their source. Text that poses as a command reads as an injection.

use crate::{
    guard::{detect::Streak, steer::Steer},
    report::{api, redact::clean},
};

pub const HANDOVER_BYTES: usize = 4000;

/// Enough for any one notice.
pub const NOTICE_BYTES: usize = 500;

/// What stands between two notes.
pub const SEPARATOR: &str = "\n\n";

/// Room kept for a handover's last line.
const FOOTER_BYTES: usize = 80;

pub fn labelled(text: &str) -> String {
    format!("[rollcall] {text}")
}

/// Several notes as one text of limited size.
pub struct Notes {
    pub text: String,
    limit: usize,
}

impl Notes {
    pub fn within(limit: usize) -> Self {
        Self { text: String::new(), limit }
    }

    pub fn add(&mut self, note: &str) {
        if !self.text.is_empty() {
            self.text += SEPARATOR;
        }
        self.text += note;
    }

    pub fn add_if_it_fits(&mut self, note: &str) -> bool {
        let fits = self.text.len() + SEPARATOR.len() + note.len() <= self.limit;
        if fits {
            self.add(note);
        }
        fits
    }
}

pub fn no_progress(streak: &Streak) -> String {
    let outlook = if streak.varied_arguments {
        "The cause is unlikely to lie in what was changed between them."
    } else {
        "If you are waiting for something to change, waiting may be right. Otherwise another call like it is \
         unlikely to help."
    };
    labelled(&format!("No progress: {}. {outlook}", repetition(streak)))
}

pub fn refusal(streak: &Streak) -> String {
    labelled(&format!(
        "This call was not made: {}, and the operator has set the gateway to refuse further repeats of this \
         tool for a while. Other arguments and other tools still work.",
        repetition(streak)
    ))
}

pub fn repetition(Streak { called, count, span, varied_arguments }: &Streak) -> String {
    let (tool, seconds) = (called.tool(), span.as_secs_f64().ceil().max(1.0));
    let (arguments, outcome) =
        if *varied_arguments { ("different", "error") } else { ("the same", "result") };
    format!(
        "{tool} was called {count} times in {seconds} s with {arguments} arguments, and gave the same {outcome} each time"
    )
}

pub fn steer(steer: &Steer) -> String {
    let time = steer.accepted.strftime("%H:%M UTC on %Y-%m-%d");
    labelled(&format!("The operator sent, at {time} (steer {}): {}", steer.id, steer.text))
}

pub fn missing(server: &api::ServerReport) -> Option<String> {
    let api::FailureReport { stage, cause, message, hint, .. } = server.failure.as_ref()?;
    let fix = if hint.is_empty() { String::new() } else { format!(" The suggested fix: {hint}") };
    let name = &server.name;
    Some(labelled(&clean(&format!(
        "The MCP server \"{name}\" is missing, and so are its tools. It failed at {stage} ({cause}): {message}.{fix}"
    ))))
}

pub fn more_missing(count: usize) -> String {
    labelled(&format!(
        "Missing MCP servers not listed here: {count}. `rollcall status` gives each one's reason."
    ))
}

/// One account of what a session did through each of its gateways. None if it did nothing.
pub fn handover(ledgers: &[api::SessionLedger]) -> Option<String> {
    let mut calls: Vec<_> = ledgers.iter().flat_map(|ledger| &ledger.calls).collect();
    calls.sort_by(|a, b| a.read_only.cmp(&b.read_only).then(a.age_seconds.total_cmp(&b.age_seconds)));
    if calls.is_empty() {
        return None;
    }

    let mut text = labelled(
        "Handover: your context was compacted. These are the tool calls that you had already made, newest first. \
         It covers only calls through rollcall, not those of your built-in tools.",
    );
    let mut add = |line: String| {
        let fits = text.len() + line.len() + FOOTER_BYTES <= HANDOVER_BYTES;
        if fits {
            text += &line;
        }
        fits
    };
    for api::SessionStreak { tool, count, varied_arguments, .. } in
        ledgers.iter().flat_map(|ledger| &ledger.streaks)
    {
        let what = if *varied_arguments {
            "calls got the same error"
        } else {
            "identical calls got the same result"
        };
        add(format!("\nYou were repeating {tool}: {count} {what}."));
    }
    let mut unlisted = ledgers.iter().map(|ledger| u64::from(ledger.total)).sum::<u64>();
    let mut section = None;
    for call in calls {
        let heading = match call.read_only {
            same if section == Some(same) => "",
            false => "\nCalls that may have changed something:",
            true => "\nCalls that only read:",
        };
        section = Some(call.read_only);
        if !add(format!("{heading}\n- {}", entry(call))) {
            break;
        }
        unlisted = unlisted.saturating_sub(call.times.into());
    }
    if unlisted > 0 {
        text += &format!("\nCalls not listed: {unlisted}.");
    }
    Some(text)
}

fn entry(api::SessionCall { server, tool, arguments, outcome, times, .. }: &api::SessionCall) -> String {
    let outcome = if outcome == "cancelled" { "cancelled, but it may have run" } else { outcome };
    let times = if *times > 1 { format!(", {times} times") } else { String::new() };
    format!("{tool} {arguments} on {server}: {outcome}{times}")
}
