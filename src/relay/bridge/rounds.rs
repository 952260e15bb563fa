//! A handshake-era client before a stateless server: each `input_required` becomes ordinary requests,
//! and the call is repeated with their answers.

use futures_util::future::try_join_all;
use tokio::sync::oneshot;

use crate::{
    relay::{
        answer::NoResult,
        caller::Caller,
        client::{Asker, capabilities::is_url_mode},
        upstream_request::UpstreamRequest,
    },
    telemetry,
    upstream::{Broken, Fault},
    wire::{Method, Object, error, json},
};

const MAX_ROUNDS: usize = 64;

/// Withdraws a server request if the call ends before its answer.
struct Open<'a>(&'a Caller, u64);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if let Some(requests) = self.0.client.server_requests() {
            requests.withdraw(self.1, Object::default(), &self.0.stream);
        }
    }
}

/// Asks the client all that `result` requires, and readies the request to be sent again.
pub async fn answer_round(
    caller: &mut Caller,
    request: &mut UpstreamRequest,
    result: Object,
) -> Result<(), NoResult> {
    caller.span.upstream_end(telemetry::Outcome::Ok);
    request.rounds.has_required_input = true;
    if request.rounds.count >= MAX_ROUNDS {
        let fault = Fault::invalid(
            format!("the server still requires input after {MAX_ROUNDS} rounds"),
            result.original(),
        );
        return Err(NoResult::broken(&request.server, &Broken { fault, may_have_run: true }));
    }
    caller.client.release_server_requests();
    let requests = result.object("inputRequests").unwrap_or_default();
    let answers = try_join_all(requests.entries().map(|(key, asked)| {
        let asked = ask(caller, request, Object::parse(&asked).unwrap_or_default());
        async move { asked.await.map(|answer| (key.into_owned(), answer)) }
    }));
    let answers = answers
        .await?
        .into_iter()
        .fold(Object::default(), |answers, (key, answer)| answers.with(key, answer));
    request.params.set_or_remove("inputResponses", answers.is_edited().then(|| answers.into()));
    request.params.set_or_remove("requestState", result.bytes("requestState"));
    Ok(())
}

/// The stateless era has no way to pass an error on as an answer, so one fails the call.
async fn ask(caller: &Caller, request: &UpstreamRequest, asked: Object) -> Result<Object, Object> {
    let method = Method::from(asked.str("method").unwrap_or_default().as_ref());
    let mut params = asked.object("params").unwrap_or_default();
    if method == Method::Elicit && is_url_mode(&params) {
        params.set_default("elicitationId", json::string(&format!("{:032x}", rand::random::<u128>())));
    }
    let (asker, answer) = oneshot::channel();
    let _open = caller
        .client
        .ask(request.server.name(), (&method, params), Asker::Round(asker), &caller.stream)
        .map(|id| Open(caller, id));
    answer.await.unwrap_or_else(|_| Err(error::new(error::INTERNAL_ERROR, "the client has gone"))).map_err(
        |refusal| {
            let reason = refusal.str("message").unwrap_or_default();
            let message = format!(
                "server {} needs an answer to {method}, which failed: {reason}",
                request.server.name()
            );
            error::new(error::INTERNAL_ERROR, message).with("data", refusal.to_bytes())
        },
    )
}
