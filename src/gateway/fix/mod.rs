//! Tries edits to a server's entry until it opens, and only then writes them.

mod difference;
mod draft;
mod secret;

use std::{collections::HashSet, path::PathBuf, time::Duration};

pub use difference::Line;

use self::draft::{Draft, EntryFile};
use super::{Gateway, Options};
use crate::{
    config::{Host, Roster, ServerConfig, Settings},
    report::{Failure, Field, Finding, ServerReport, State},
};

/// The most edited entries that are tried for one server.
const MAX_TRIALS: usize = 16;

/// How one attempt at a server ended.
#[derive(Clone)]
pub struct Attempt {
    pub state: State,
    pub report: ServerReport,
    pub failure: Option<Failure>,
}

/// The person who is asked before anything runs.
pub trait Operator {
    /// The value for `field`; none if it is not given.
    fn answer(&mut self, field: &Field, is_secret: bool) -> Option<String>;
    /// Whether to start the server with this change to its entry.
    fn approves(&mut self, change: &[Line]) -> bool;
    /// The change that was approved last has not mended the server.
    fn did_not_mend(&mut self, attempt: &Attempt);
    /// An edit cannot be made in this file.
    fn cannot_edit(&mut self, why: &str);
}

/// An edit that opened its server, and is in the file.
pub struct Mended {
    pub attempt: Attempt,
    pub file: PathBuf,
    pub is_wrapped: bool,
    /// The variables that the entry refers to in place of a secret, which the client has yet to be given.
    pub to_export: Vec<String>,
}

/// The search for an edit to each of a roster's servers.
pub struct Fixer<'a> {
    /// With [`Mode::Once`](crate::discovery::Mode::Once).
    pub options: Options,
    pub settings: Settings,
    pub host: &'a Host,
}

impl Fixer<'_> {
    /// Tries each of `servers` once, and stops them again.
    pub async fn attempt(&self, servers: Vec<ServerConfig>) -> Vec<Attempt> {
        let roster = Roster { servers, settings: self.settings.clone(), ..Roster::default() };
        let gateway = Gateway::start(roster, self.options.clone());
        let report = gateway.settled().await;
        let servers = gateway.relay.servers();
        let attempts = servers.iter().zip(report.servers).map(|(server, report)| {
            let status = server.status();
            Attempt { state: status.state, report, failure: status.failure.as_deref().cloned() }
        });
        let attempts = attempts.collect();
        gateway.shutdown(Duration::ZERO).await;
        attempts
    }

    /// Goes through the remedies of `first`'s failure, and through those of each fault that one uncovers.
    /// None if nothing was written.
    pub async fn mend(
        &self,
        server: &ServerConfig,
        first: &Attempt,
        operator: &mut impl Operator,
    ) -> Result<Option<Mended>, String> {
        let Some(failure) = first.failure.clone().filter(|it| !it.remedies.is_empty()) else {
            return Ok(None);
        };
        let file = EntryFile::open(server, self.host)?;
        let mut tried = HashSet::from([file.unedited().fingerprint()]);
        // The faults on the way to the edit in hand, each with the remedies that it has left.
        let mut faults = vec![(file.unedited(), failure)];
        let mut best: Option<(Draft, Attempt)> = None;
        while let Some((base, failure)) = faults.last_mut().filter(|_| tried.len() <= MAX_TRIALS) {
            if failure.remedies.is_empty() {
                faults.pop();
                continue;
            }
            let draft = match file.edited(base, &failure.remedies.remove(0), operator) {
                Ok(Some(draft)) => draft,
                Ok(None) => continue,
                Err(why) => {
                    operator.cannot_edit(&why);
                    continue;
                }
            };
            if !tried.insert(draft.fingerprint()) || !operator.approves(&file.difference(&draft)) {
                continue;
            }
            let edited = file.server(&draft).map_err(|error| error.to_string())?;
            let Some(attempt) = self.attempt(vec![edited]).await.pop() else { continue };
            let Some(next) = attempt.failure.clone() else {
                return file.write(draft, attempt).map(Some);
            };
            operator.did_not_mend(&attempt);
            if uncovers(failure, &next) {
                faults.push((draft.clone(), next));
            }
            // A server that has come to offer tools is mended in part, whatever else it lacks.
            let most_tools = best.as_ref().map_or(first, |(_, best)| best).report.tools;
            if attempt.state.is_usable() && attempt.report.tools > most_tools {
                best = Some((draft, attempt));
            }
        }
        best.map(|(draft, attempt)| file.write(draft, attempt)).transpose()
    }
}

/// Whether an edit has got the server further. One that is itself refused was a wrong guess.
fn uncovers(before: &Failure, after: &Failure) -> bool {
    let is_unknown = |failure: &Failure| failure.finding == Some(Finding::ArgumentUnknown);
    let is_same = before.finding == after.finding && before.message == after.message;
    !is_same && (is_unknown(before) || !is_unknown(after))
}
