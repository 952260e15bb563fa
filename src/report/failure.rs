//! The one value that tells the terminal, the agent and the trace why a server is missing.

use std::fmt;

use super::{Cause, Evidence, Stage, api::FailureReport, redact::clean};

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
}

impl Failure {
    /// A failure with the cause's general hint and no evidence.
    pub fn new(stage: Stage, cause: Cause, message: impl AsRef<str>) -> Self {
        Self { stage, cause, message: clean(message.as_ref()), hint: String::new(), evidence: Box::default() }
    }

    /// Replaces the hint.
    pub fn with_hint(self, hint: impl AsRef<str>) -> Self {
        Self { hint: clean(hint.as_ref()), ..self }
    }

    /// Replaces the evidence.
    pub fn with_evidence(self, evidence: Evidence) -> Self {
        Self { evidence: Box::new(evidence), ..self }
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
        }
    }
}
