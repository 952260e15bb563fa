//! The one value that tells the terminal, the agent and the trace why a server is missing.

use std::fmt;

use super::{Cause, Evidence, Finding, Remedy, Stage, api::FailureReport, command::spell, redact::clean};

/// Which stage failed, why, what shows it, and what to do next. Its text is free of secrets.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// The step that failed.
    pub stage: Stage,
    /// The kind of fault.
    pub cause: Cause,
    /// What happened, in one line.
    pub message: String,
    /// The next thing to do.
    pub hint: String,
    /// The facts that decided the cause.
    pub evidence: Box<Evidence>,
    /// What lies behind the cause, if that is known.
    pub finding: Option<Finding>,
    /// The reasoning from the evidence to the finding, in one line, where the message does not give it.
    pub why: Option<String>,
    /// Changes to the entry that may mend it, the likeliest first.
    pub remedies: Vec<Remedy>,
}

impl Failure {
    /// A failure with the cause's general hint and no evidence.
    pub fn new(stage: Stage, cause: Cause, message: impl AsRef<str>) -> Self {
        Self {
            stage,
            cause,
            message: clean(message.as_ref()),
            hint: cause.hint(),
            evidence: Box::default(),
            finding: None,
            why: None,
            remedies: Vec::new(),
        }
    }

    /// Names what lies behind the cause.
    pub fn with_finding(self, finding: Finding) -> Self {
        Self { finding: Some(finding), ..self }
    }

    /// Says how the finding follows from the evidence.
    pub fn with_why(self, why: impl AsRef<str>) -> Self {
        Self { why: Some(clean(why.as_ref())), ..self }
    }

    /// Adds a change to try after those that are there.
    pub fn with_remedy(mut self, remedy: impl Into<Remedy>) -> Self {
        self.remedies.push(remedy.into());
        self
    }

    /// Replaces the hint.
    pub fn with_hint(self, hint: impl AsRef<str>) -> Self {
        Self { hint: clean(hint.as_ref()), ..self }
    }

    /// Replaces the evidence.
    pub fn with_evidence(self, evidence: Evidence) -> Self {
        Self { evidence: Box::new(evidence.cleaned()), ..self }
    }

    /// The failure as an agent reads it; see [`FailureReport::describe`].
    pub fn describe(&self, server: &str) -> String {
        FailureReport::from(self).describe(server)
    }
}

impl FailureReport {
    /// Plain text for an agent: the server, stage, cause and message on the first line, then the
    /// evidence and the fix on a line each.
    pub fn describe(&self, server: &str) -> String {
        let Self { stage, cause, message, hint, evidence, why, .. } = self;
        let mut lines = vec![format!("Server \"{}\" failed at {stage} ({cause}): {message}", clean(server))];
        let rows = evidence.iter().flat_map(|evidence| evidence.rows(message));
        lines.extend(rows.map(|(label, text)| format!("{label}: {text}")));
        lines.extend(why.iter().map(|why| format!("why: {why}")));
        if !hint.is_empty() {
            lines.push(format!("fix: {}", spell(hint)));
        }
        lines.join("\n")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({})", self.stage, self.message, self.cause)
    }
}

impl std::error::Error for Failure {}

impl From<&Failure> for FailureReport {
    fn from(failure: &Failure) -> Self {
        Self {
            stage: failure.stage.to_string(),
            cause: failure.cause.to_string(),
            message: failure.message.clone(),
            hint: failure.hint.clone(),
            evidence: Some((*failure.evidence).clone()),
            finding: failure.finding.map(|finding| finding.to_string()),
            why: failure.why.clone(),
            fixable: !failure.remedies.is_empty(),
        }
    }
}

impl FailureReport {
    /// The hint for a person, with the offer of `rollcall fix` if that has an edit to try.
    pub fn advice(&self) -> String {
        let offer = if self.fixable { "; `rollcall fix` can try that" } else { "" };
        format!("{}{offer}", self.hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::redact::register_secret;

    #[test]
    fn an_agent_reads_everything_but_the_secret() {
        register_secret("marzipan-walrus");
        let stderr = vec!["\x1b[31mlogin refused for marzipan-walrus".into()];
        let failure = Failure::new(Stage::Handshake, Cause::ProcessExited, "the process exited with code 1")
            .with_evidence(Evidence { exit_code: Some(1), stderr, ..Evidence::default() })
            .with_hint("replace marzipan-walrus");
        insta::assert_snapshot!(failure.describe("github"), @r#"
        Server "github" failed at handshake (process_exited): the process exited with code 1
        stderr: login refused for ***
        fix: replace ***
        "#);
    }
}
