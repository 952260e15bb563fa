//! A gateway's side of an agent's hooks.

use std::time::Instant;

use super::{
    Guard,
    compaction::Signal,
    fingerprint,
    identity::{KeyedBy, SessionId, bounded},
    journal::Steer,
    session::{Handover, RunId, Session},
    store::Locked,
};
use crate::report::{State, api};

/// The point in an agent's work at which a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Moment {
    /// The session starts or resumes.
    Start,
    /// Its context has been compacted.
    Compacted,
    /// Its context is about to be.
    Compacting,
    /// The user has sent a prompt.
    Prompt,
    /// A tool is about to be called.
    BeforeTool,
    /// A tool has answered.
    AfterTool,
    /// A tool has answered, and nothing can be added to its output.
    Working,
    /// The turn, or the session, is over.
    Stop,
}

impl Moment {
    /// Whether the hook's output reaches the model.
    pub fn adds_context(self) -> bool {
        matches!(self, Self::Start | Self::Compacted | Self::Prompt | Self::AfterTool)
    }
}

impl Guard {
    /// Takes a hook's report, and gives it what this gateway has to say. `servers` is the
    /// gateway's report.
    pub fn hook(
        &self,
        moment: Moment,
        report: &api::HookReport,
        servers: &[api::ServerReport],
    ) -> api::HookReply {
        self.hook_at(moment, report, servers, Instant::now())
    }

    pub(super) fn hook_at(
        &self,
        moment: Moment,
        report: &api::HookReport,
        servers: &[api::ServerReport],
        now: Instant,
    ) -> api::HookReply {
        let id = SessionId::new(&report.session, None);
        let failed: Vec<_> =
            servers.iter().filter_map(|server| Some((failure_of(server)?, server))).collect();
        let mut reply = api::HookReply::default();
        let account = self.locked(|state| {
            reply.joined = join(state, &id, moment, report);
            if !reply.joined {
                return None;
            }
            reply.former_name = state.former_name(&id).map(|former| former.name.to_string());
            state.session(&id, KeyedBy::Hook, now, |session| {
                if session.client.is_empty() {
                    session.client = bounded(&report.client).into();
                }
                reply.compaction = advance(session, moment, RunId(report.run), now);
                reply.calls = session.ledger.total();
                if !moment.adds_context() {
                    return None;
                }
                // An agent may run its first hooks before its servers have had the time to fail.
                let told =
                    std::mem::replace(&mut session.told, failed.iter().map(|(hash, _)| *hash).collect());
                let fresh_context = matches!(moment, Moment::Start | Moment::Compacted);
                let news = failed.iter().filter(|(hash, _)| fresh_context || !told.contains(hash));
                reply.missing = news.map(|&(_, server)| server.clone()).collect();
                let notices = session.take_notices(None, usize::MAX);
                reply.notices = notices.iter().map(|notice| notice.text.to_string()).collect();
                session.handover.take().map(|_| session.account(now, &self.0.settings))
            })
        });
        api::HookReply { handover: account.map(|account| account.report(now)), ..reply }
    }

    /// Emits the events for what a hook found and delivered.
    pub fn hook_receipt(&self, receipt: api::HookReceipt) -> Result<(), jiff::Error> {
        if let Some(epoch) = receipt.compaction {
            self.announce_compaction(&SessionId::new(&receipt.session, None), epoch, Signal::Hook);
        }
        for steer in receipt.delivered {
            self.announce_delivery(&Steer::from_report(steer)?, "hook");
        }
        Ok(())
    }
}

/// Ties the hook to this gateway's calls where it can. False if its session is none of this gateway's.
fn join(state: &mut Locked<'_>, id: &SessionId, moment: Moment, report: &api::HookReport) -> bool {
    if let (Moment::BeforeTool, Some(tool_use)) = (moment, &report.tool_use_id) {
        state.tie(fingerprint::of_text(tool_use), id);
    }
    let own_agent = state.serves_one_of(&report.agents);
    // The old session's last hook can come after the new one's first.
    if own_agent == Some(true) && !report.subagent && moment != Moment::Stop {
        state.name_agent(id);
    }
    (own_agent != Some(false) && moment != Moment::Stop) || state.knows(id)
}

/// Gives the session's new epoch, if the moment is a compaction not yet counted.
fn advance(session: &mut Session, moment: Moment, run: RunId, now: Instant) -> Option<u32> {
    match moment {
        Moment::Start => {}
        Moment::Stop => session.close_run(),
        Moment::Prompt => {
            session.close_run();
            session.work(None, || run, now);
        }
        Moment::BeforeTool | Moment::AfterTool | Moment::Working => session.work(None, || run, now),
        Moment::Compacted | Moment::Compacting => {
            let epoch = session.compactions.observe_hook(session.active, now)?;
            session.handover =
                Some(Handover { from_epoch: if moment == Moment::Compacting { epoch } else { 0 } });
            return Some(epoch);
        }
    }
    None
}

/// Stays the same while the server is missing for the same cause.
pub fn failure_of(server: &api::ServerReport) -> Option<u64> {
    let missing = matches!(server.state.parse(), Ok(State::Failed | State::Starting));
    let failure = server.failure.as_ref().filter(|_| missing)?;
    Some(fingerprint::of_text(&format!("{}\n{}", server.name, failure.cause)))
}
