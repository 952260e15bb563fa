//! A gateway's side of an agent's hooks.

use std::time::Instant;

use super::{event::Moment, pending_failures::failure_of};
use crate::{
    guard::{
        Guard,
        detect::{Signal, fingerprint},
        request::bounded,
        session::{Handover, KeyedBy, RunId, Session, SessionId, Sessions},
        steer::Steer,
    },
    report::api,
};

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

    pub(in crate::guard) fn hook_at(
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
        let account = self.locked(|memory| {
            reply.joined = join(&mut memory.sessions, &id, moment, report, now);
            if !reply.joined {
                return None;
            }
            reply.former_name = memory.sessions.former_name(&id).map(|former| former.name.to_string());
            memory.session(&id, KeyedBy::Hook, now, |session| {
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
                let fresh_context = matches!(moment, Moment::Start | Moment::Replaced | Moment::Compacted);
                let news = failed.iter().filter(|(hash, _)| fresh_context || !told.contains(hash));
                reply.missing = news.map(|&(_, server)| server.clone()).collect();
                let notices = session.take_notices(|_| true);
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

/// Ties the hook to this gateway's calls where it can. False if this gateway has nothing to do with its session.
fn join(
    sessions: &mut Sessions,
    id: &SessionId,
    moment: Moment,
    report: &api::HookReport,
    now: Instant,
) -> bool {
    if let (Moment::BeforeTool, Some(tool_use)) = (moment, &report.tool_use_id) {
        sessions.tie(fingerprint::of_text(tool_use), id);
    }
    let own_agent = sessions.serves_one_of(&report.agents);
    if own_agent == Some(true) && !report.subagent {
        match moment {
            Moment::Replaced => sessions.move_agent(id, now),
            // The old session's last hook can come after the new one's first.
            Moment::Stop if sessions.agent_is_named() => {}
            _ => sessions.name_agent(id),
        }
    }
    (own_agent != Some(false) && moment != Moment::Stop) || sessions.knows(id)
}

/// Gives the session's new epoch, if the moment is a compaction not yet counted.
fn advance(session: &mut Session, moment: Moment, run: RunId, now: Instant) -> Option<u32> {
    match moment {
        Moment::Start | Moment::Replaced => {}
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
