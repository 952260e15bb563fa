//! A handshake-era client before a stateless server: each `input_required` becomes ordinary requests,
//! and the call is repeated with their answers.

use futures_util::future::try_join_all;
use tokio::sync::oneshot;

use super::{
    Relay, answer::NoResult, caller::Caller, capabilities::is_url_mode, flight::Errand, questions::Asker,
};
use crate::{
    telemetry,
    upstream::{Broken, Fault},
    wire::{Method, Object, error, json},
};

const MAX_ROUNDS: usize = 64;

/// The requests that one call has made of its server so far.
#[derive(Default)]
pub(super) struct Rounds {
    count: usize,
    has_asked: bool,
    /// The last progress that the client saw.
    progress: Option<f64>,
    /// What this round's progress is raised by. None until its first report.
    offset: Option<f64>,
}

impl Rounds {
    pub fn begin(&mut self) {
        (self.count, self.offset) = (self.count + 1, None);
    }

    /// Whether the server has worked on the call far enough to require input.
    pub fn has_asked(&self) -> bool {
        self.has_asked
    }

    pub fn has_begun(&self) -> bool {
        self.count > 0
    }

    /// Raises the progress of a round that counts from the start again. False if it still would not rise.
    pub fn keep_rising(&mut self, report: &mut Object) -> bool {
        let Some(value) = report.read::<f64>("progress") else { return true };
        let last = self.progress;
        let offset =
            *self.offset.get_or_insert_with(|| last.filter(|last| value <= *last).unwrap_or_default());
        if self.count > 1 && last.is_some_and(|last| value + offset <= last) {
            return false;
        }
        if offset != 0.0 {
            report.set("progress", json::encode(&(value + offset)));
            if let Some(total) = report.read::<f64>("total") {
                report.set("total", json::encode(&(total + offset)));
            }
        }
        self.progress = Some(value + offset);
        true
    }
}

/// Withdraws a question if the call ends before its answer.
struct Open<'a>(&'a Caller, u64);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.client.withdraw(self.1, Object::default(), &self.0.stream);
    }
}

impl Relay {
    /// Asks the client all that `result` requires, and readies the errand to be sent again.
    pub(super) async fn answer_round(
        &self,
        caller: &mut Caller,
        errand: &mut Errand,
        result: Object,
    ) -> Result<(), NoResult> {
        caller.span.upstream_end(telemetry::Outcome::Ok);
        errand.rounds.has_asked = true;
        if errand.rounds.count >= MAX_ROUNDS {
            let fault = Fault::invalid(
                format!("the server still requires input after {MAX_ROUNDS} rounds"),
                result.original(),
            );
            return Err(NoResult::broken(&errand.server, &Broken { fault, may_have_run: true }));
        }
        self.release_questions(&caller.client);
        let requests = result.object("inputRequests").unwrap_or_default();
        let answers = try_join_all(requests.entries().map(|(key, request)| {
            let asked = ask(caller, errand, Object::parse(&request).unwrap_or_default());
            async move { asked.await.map(|answer| (key.into_owned(), answer)) }
        }));
        let answers = answers
            .await?
            .into_iter()
            .fold(Object::default(), |answers, (key, answer)| answers.with(key, answer));
        errand.params.set_or_remove("inputResponses", answers.is_edited().then(|| answers.into()));
        errand.params.set_or_remove("requestState", result.bytes("requestState"));
        Ok(())
    }
}

/// The stateless era has no way to pass an error on as an answer, so one fails the call.
async fn ask(caller: &Caller, errand: &Errand, request: Object) -> Result<Object, Object> {
    let method = Method::from(request.str("method").unwrap_or_default().as_ref());
    let mut params = request.object("params").unwrap_or_default();
    if method == Method::Elicit && is_url_mode(&params) {
        params.set_default("elicitationId", json::string(&format!("{:032x}", rand::random::<u128>())));
    }
    let (asker, answer) = oneshot::channel();
    let _open = caller
        .client
        .ask(&errand.server, &method, params, Asker::Round(asker), &caller.stream)
        .map(|id| Open(caller, id));
    answer.await.unwrap_or_else(|_| Err(error::new(error::INTERNAL_ERROR, "the client has gone"))).map_err(
        |refusal| {
            let reason = refusal.str("message").unwrap_or_default();
            let message = format!(
                "server {} needs an answer to {method}, which failed: {reason}",
                errand.server.name()
            );
            error::new(error::INTERNAL_ERROR, message).with("data", refusal.to_bytes())
        },
    )
}
