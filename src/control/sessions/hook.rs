//! What a hook does: tell the gateways, brief the model, and report what was delivered.

use std::{fmt::Display, io};

use serde_json::json;

use crate::{
    agents::AgentProfile,
    control::{
        Client,
        gateways::{Answers, ask},
    },
    guard::{Briefing, HookEvent},
    os::lineage,
    report::api,
    state::StateDir,
};

/// Reports `event` to the running gateways, and writes what they have for the model to `output`.
/// Problems that stop nothing go to `complain`.
pub async fn answer_hook(
    agent: &AgentProfile,
    event: &HookEvent,
    mut output: impl io::Write,
    complain: impl Fn(&dyn Display),
) -> io::Result<()> {
    let Some(moment) = event.moment(agent) else { return Ok(()) };
    let report = event.report(agent, moment, lineage::agents_above());
    let report = report.ok_or_else(|| io::Error::other("the event has no session_id"))?;
    let state = StateDir::of_user()?;
    let (gateways, replies): (Vec<_>, Vec<_>) =
        tell_gateways(&state, &report, &complain).await?.into_iter().unzip();

    let briefing = Briefing::new(&state, &report, moment, &replies);
    for error in &briefing.errors {
        complain(error);
    }
    if let Some(context) = briefing.text() {
        let specific = json!({"hookEventName": event.hook_event_name, "additionalContext": context});
        writeln!(output, "{}", json!({"hookSpecificOutput": specific}))?;
    }
    let delivered = briefing.confirm();

    let (Some(gateway), Some(api::HookReply { compaction, .. })) = (gateways.first(), replies.first()) else {
        return Ok(());
    };
    if compaction.is_some() || !delivered.is_empty() {
        let receipt = api::HookReceipt { session: report.session, compaction: *compaction, delivered };
        gateway.post_briefly::<()>("/v1/hook/receipt", &receipt).await.map_err(io::Error::other)?;
    }
    Ok(())
}

/// The replies of the session's gateways. One that the session has called comes first, and emits the events for all.
async fn tell_gateways(
    state: &StateDir,
    report: &api::HookReport,
    complain: &impl Fn(&dyn Display),
) -> io::Result<Vec<(Client, api::HookReply)>> {
    let awake = Client::all(state).await?.into_iter().filter(|gateway| !gateway.is_suspended());
    let tell = async |gateway: Client| gateway.post_briefly::<api::HookReply>("/v1/hook", report).await;
    let Answers { answered: mut joined, silent } = ask(awake, tell).await;
    silent.iter().for_each(|why| complain(why));
    joined.retain(|(_, reply)| reply.joined);
    joined.sort_by_key(|(_, reply)| reply.calls == 0);
    Ok(joined)
}
