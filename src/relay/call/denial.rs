//! The words in which a user is told that the access rules keep a request back.

use crate::{
    config::User,
    relay::answer::NoResult,
    report::redact::excerpt,
    wire::{Method, error},
};

/// How much of a name from a request a refusal repeats.
pub(super) const NAME_LENGTH: usize = 200;

/// The refusal that says who may not do what, and `why`.
pub(super) fn denied(user: &User, action: &str, why: &str) -> NoResult {
    NoResult::denied(error::INVALID_PARAMS, &format!("{user} may not {action}: {why}"))
}

/// What a request does, in the words of a refusal.
pub(super) fn action(method: &Method, subject: &str) -> String {
    let subject = excerpt(subject, NAME_LENGTH);
    match method {
        Method::CallTool => format!("call the tool {subject}"),
        Method::GetPrompt => format!("get the prompt {subject}"),
        Method::ReadResource => format!("read {subject}"),
        _ if subject.is_empty() => format!("send {}", excerpt(method.as_str(), NAME_LENGTH)),
        _ => format!("send {method} for {subject}"),
    }
}
