//! Admit: the guard notes the call in its session, and may refuse one that only repeats itself.

use super::resolve::ToolCall;
use crate::{
    guard::{self, Admission, Ticket},
    relay::{Relay, caller::Caller},
    wire::{Object, OutputShape},
};

/// A call that the guard follows.
pub(super) struct Admitted {
    pub ticket: Box<Ticket>,
    /// What room the tool's output schema leaves for a note.
    pub shape: OutputShape,
}

/// The guard's hold on the call, if it belongs to a session, and the result to give in place of making it.
pub(super) async fn admit(
    relay: &Relay,
    caller: &mut Caller,
    call: &ToolCall<'_>,
) -> (Option<Admitted>, Option<Object>) {
    relay.guard.catch_up().await;
    let tool = call.named();
    let admission = relay.guard.begin(&guard::Call {
        client: &caller.name(),
        server: call.server_name(),
        tool: tool.and_then(|tool| tool.listed_as.as_deref()).unwrap_or(&call.name),
        arguments: call.params.arguments().as_deref(),
        read_only: tool.and_then(|tool| tool.entry.as_ref()).is_some_and(|entry| entry.is_read_only),
        ..sender(caller)
    });
    let (ticket, refusal) = match admission {
        Admission::Unguarded => return (None, None),
        Admission::Admitted(ticket) => (ticket, None),
        Admission::Refused(ticket, refusal) => (ticket, Some(refusal)),
    };
    caller.span.session(ticket.session());
    (Some(Admitted { ticket, shape: tool.map_or(OutputShape::Open, |tool| tool.shape) }), refusal)
}

/// Shows the guard a request for a list, and puts its session's name on its span.
pub(super) fn name_session(relay: &Relay, caller: &mut Caller) {
    if let Some(session) = relay.guard.note_list(&sender(caller)) {
        caller.span.session(&session);
    }
}

/// All that says which session a request belongs to.
fn sender(caller: &Caller) -> guard::Call<'_> {
    guard::Call {
        principal: caller.client.principal().map(|user| &**user),
        meta: caller.meta.as_ref(),
        session_header: caller.named_session.as_deref(),
        connection: caller.client.key(),
        trace: caller.span.parent_trace(),
        process: caller.connection.as_ref().and_then(|connection| connection.process.as_ref()),
        ..guard::Call::default()
    }
}
