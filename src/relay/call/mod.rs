//! A call's whole way. Each phase is a plain function in the file of its name, and all share one [`Caller`].
//!
//! ```text
//! identify → resolve → authorize → admit → forward → annotate → record
//! ```
//!
//! Every request is identified and recorded. A `tools/call` passes all seven phases; the other
//! `methods` resolve and forward as they need to.

mod admit;
mod annotate;
mod authorize;
mod denial;
mod forward;
mod identify;
mod methods;
mod record;
mod resolve;

use std::{future::ready, sync::Arc};

use futures_util::future::BoxFuture;

pub use self::identify::{Arrival, OverHttp};
use self::{
    admit::admit, annotate::annotate, authorize::authorize, forward::forward_tool_call, identify::identify,
    record::record, resolve::resolve,
};
use super::{Relay, answer::Answered, caller::Caller, client::ClientState};
use crate::{
    tasks::if_any,
    wire::{Id, Method, Object, Request},
};

/// Takes a request. The future gives what `finish` makes of the answer, or none if the client cancels the
/// request; dropping it cancels too. What the client's later messages depend on is done before this returns.
pub fn begin<T: Send + 'static>(
    relay: &Arc<Relay>,
    client: &Arc<ClientState>,
    request: Request,
    arrival: Arrival<'_>,
    finish: fn(Answered, &Id) -> T,
) -> BoxFuture<'static, Option<T>> {
    let (mut caller, registration) = identify(relay, client, &request, arrival);
    let registration = match registration {
        Ok(registration) => registration,
        Err(refusal) => {
            let mut answered = Answered::refusal(refusal);
            record(relay, caller, &request.method, &mut answered);
            return Box::pin(ready(Some(finish(answered, &request.id))));
        }
    };
    let relay = relay.clone();
    Box::pin(async move {
        let mut answered = tokio::select! {
            biased;
            () = if_any(registration.as_ref().map(|open| open.cancellation.given())) => return None,
            answered = serve(&relay, &mut caller, &request) => answered,
        };
        record(&relay, caller, &request.method, &mut answered);
        Some(finish(answered, &request.id))
    })
}

async fn serve(relay: &Relay, caller: &mut Caller, Request { method, params, .. }: &Request) -> Answered {
    match method {
        Method::CallTool => call_tool(relay, caller, params).await,
        // Boxed, so that the rarer methods do not swell the future of every tool call.
        _ => {
            let answer = Box::pin(methods::answer(relay, caller, method, params.clone())).await;
            Answered::new(relay, caller, method, answer)
        }
    }
}

async fn call_tool(relay: &Relay, caller: &mut Caller, params: &Object) -> Answered {
    let mut call = match resolve(relay, caller, params).await {
        Ok(call) => call,
        Err(malformed) => return Answered::new(relay, caller, &Method::CallTool, Err(malformed)),
    };
    authorize(&mut call);
    let (admitted, refusal) = admit(relay, caller, &call).await;
    let answer = match refusal {
        Some(refusal) => Ok(refusal),
        None => forward_tool_call(relay, caller, &call).await,
    };
    let mut answered = Answered::new(relay, caller, &Method::CallTool, answer);
    annotate(caller, admitted, &mut answered).await;
    answered
}
