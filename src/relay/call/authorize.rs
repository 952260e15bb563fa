//! Authorize: whether the caller may use what its request has resolved to.
//!
//! A user's catalog lacks what is not theirs, so most of that never resolves. Whichever way a request has found its
//! server, the rules are asked once more [`before_sending`] it, about the very name that the server would get.

use std::time::Instant;

use super::{
    denial::{action, denied},
    resolve::{Named, Tool, ToolCall, not_offered},
};
use crate::{
    catalog::{Catalog, OwnTool, Permit},
    config::User,
    discovery::{Server, ToolState},
    relay::{
        Relay,
        answer::{Denial, NoResult},
        caller::Caller,
        rates::Exceeded,
        task_ids::TASK_ID,
        upstream_request::UpstreamRequest,
    },
    report::redact::clean,
    wire::{Method, error},
};

/// What a request needs of its server.
#[derive(Clone, Copy)]
pub(super) enum Need<'a> {
    /// The tool that the server calls so.
    Tool(&'a str),
    /// The resource at the server's own URI, which may be the MCP App of a tool.
    Resource(&'a str),
    Whole,
    Any,
}

/// Puts a refusal in the place of a tool that the caller may not use.
pub(super) fn authorize(call: &mut ToolCall<'_>) {
    let refusal = match &call.target {
        Ok(Tool::Of(tool)) => refusal(tool, &call.name, call.through),
        Ok(Tool::Own(OwnTool::Refresh)) if call.through == Some(OwnTool::Read) => {
            Some(not_read_only(&call.name))
        }
        _ => None,
    };
    if let Some(refusal) = refusal {
        call.target = Err(refusal);
    }
}

/// Filters and pins keep tools out of the lists, but a client that sees one server may call names that are in none.
pub(super) fn refusal(tool: &Named, name: &str, through: Option<OwnTool>) -> Option<NoResult> {
    let Some(entry) = &tool.entry else {
        let options = &tool.server.config().options;
        let filtered = options.tools.refusal(name).map(|reason| (ToolState::Filtered, reason));
        let held = || Some((ToolState::Held, options.pins.as_ref()?.refusal(name, &"{}".into())?));
        return filtered.or_else(held).map(|(state, reason)| not_offered(name, state, &reason));
    };
    (through == Some(OwnTool::Read) && !entry.is_read_only).then(|| not_read_only(name))
}

/// Refuses a request that the caller's rules do not allow, and counts it against their rates unless it `goes_on`
/// with one that has been counted.
pub(super) fn before_sending(
    relay: &Relay,
    caller: &Caller,
    UpstreamRequest { server, method, params, .. }: &UpstreamRequest,
    goes_on: bool,
) -> Result<(), NoResult> {
    let Some((user, id)) = caller.client.user().zip(caller.client.principal()) else { return Ok(()) };
    let key = if *method == Method::TaskResult { Some(TASK_ID) } else { method.subject() };
    let subject = key.and_then(|key| params.str(key)).unwrap_or_default();
    let need = match method {
        Method::CallTool => Need::Tool(&subject),
        Method::ReadResource => Need::Resource(&subject),
        _ if key == Some(TASK_ID) => Need::Any,
        _ => Need::Whole,
    };
    let view = relay.view(&caller.client);
    let act = || action(method, &subject);
    let permit = permit(&view, &user, server, need, act)?;
    if let Some(key) = key.filter(|key| params.entries().any(|(other, _)| differs_in_case(&other, key))) {
        return Err(denied(&user, &act(), &format!("\"{key}\" stands in params in two spellings")));
    }
    // A client asks for completions and for the state of a task by itself, many times over.
    if goes_on || matches!(need, Need::Any) || *method == Method::Complete {
        return Ok(());
    }
    let rates = permit.rates((*method == Method::CallTool).then_some(&*subject));
    if rates.is_empty() {
        return Ok(());
    }
    relay.rates.count(id, &rates, Instant::now()).map_err(|Exceeded { rule, rate, wait }| {
        let seconds = wait.as_millis().div_ceil(1000).max(1);
        let reason = format!(
            "{user} may not {} on server {} now: {rule} allows {rate}. Try again in {seconds} s.",
            act(),
            server.name()
        );
        NoResult::Denied(Box::new(Denial {
            code: error::INTERNAL_ERROR,
            reason: clean(&reason),
            retry_in: Some(wait),
        }))
    })
}

/// Refuses a `method` about `subject` if the caller's rules do not give them what it needs.
pub(super) fn require(
    relay: &Relay,
    caller: &Caller,
    server: &Server,
    need: Need<'_>,
    (method, subject): (&Method, &str),
) -> Result<(), NoResult> {
    let Some(user) = caller.client.user() else { return Ok(()) };
    permit(&relay.view(&caller.client), &user, server, need, || action(method, subject)).map(drop)
}

fn permit<'a>(
    view: &'a Catalog,
    user: &User,
    server: &Server,
    need: Need<'_>,
    action: impl Fn() -> String,
) -> Result<&'a Permit, NoResult> {
    let permit = view.member(server.name()).and_then(|member| member.permit.as_ref());
    let permit =
        permit.ok_or_else(|| denied(user, &action(), "no access rule gives them its server any more"))?;
    let is_allowed = match need {
        Need::Tool(name) => permit.allowing(name).is_some(),
        Need::Resource(uri) => permit.is_whole() || view.has_app_at(server.name(), uri),
        Need::Whole => permit.is_whole(),
        Need::Any => true,
    };
    if is_allowed { Ok(permit) } else { Err(denied(user, &action(), &permit.limits())) }
}

/// Go's JSON parser takes such keys for the same, so a server could act on a name that the rules have not seen.
fn differs_in_case(one: &str, other: &str) -> bool {
    fn folded(text: &str) -> impl Iterator<Item = char> {
        text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
    }
    one != other && folded(one).eq(folded(other))
}

fn not_read_only(name: &str) -> NoResult {
    let (read, call) = (OwnTool::Read, OwnTool::Call);
    NoResult::invalid(format!("Tool {name} is not marked read-only, so {read} does not run it; use {call}"))
}
