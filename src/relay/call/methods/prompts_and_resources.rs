//! `prompts/get`, `resources/read` and `completion/complete`.

use std::sync::Arc;

use crate::{
    discovery::{List, Server},
    relay::{
        Relay,
        answer::{Answer, NoResult, required},
        call::{
            forward::forward,
            resolve::{find, locate, resource_not_found, unknown_name},
        },
        caller::Caller,
        upstream_request::UpstreamRequest,
    },
    wire::{Method, Object, error, json},
};

const NO_COMPLETIONS: &str = r#"{"values":[],"total":0,"hasMore":false}"#;

pub(super) async fn get_prompt(relay: &Relay, caller: &mut Caller, mut params: Object) -> Answer {
    let name = required(&params, "name")?;
    let prompt = find(relay, caller, List::Prompts, &name).await?;
    caller.span.target(&name, prompt.entry.is_some());
    if let Some(entry) = &prompt.entry {
        caller.span.upstream_target(&entry.key);
    }
    prompt.rename(&mut params, &name);
    forward(relay, caller, &mut UpstreamRequest::new(prompt.server, Method::GetPrompt, params)).await
}

/// A URI that no list or result has shown is tried on each server with resources, until one knows it.
pub(super) async fn read_resource(relay: &Relay, caller: &mut Caller, params: Object) -> Answer {
    let uri = required(&params, "uri")?;
    let located = locate(relay, caller, &uri).await;
    ask_in_turn(relay, caller, Method::ReadResource, params, located).await.map(|(_, result)| result)
}

/// Asks each of the `located` servers about the URI in `params`, and gives the first that knows it.
pub(super) async fn ask_in_turn(
    relay: &Relay,
    caller: &mut Caller,
    method: Method,
    params: Object,
    located: Vec<(Arc<Server>, String)>,
) -> Result<(Arc<Server>, Object), NoResult> {
    let uri = required(&params, "uri")?;
    caller.span.uri(&uri);
    let is_guess = located.len() > 1;
    let mut first_refusal = None;
    for (server, own_uri) in located {
        let mut request = UpstreamRequest::new(server, method.clone(), params.clone());
        if own_uri != uri {
            request.params.set("uri", json::string(&own_uri));
        }
        match forward(relay, caller, &mut request).await {
            Ok(result) => {
                if is_guess {
                    // A retry carries the client's answers, which are for this server alone.
                    relay.uris.hand_out(caller, &relay.view(&caller.client), &request.server, &uri);
                }
                return Ok((request.server, result));
            }
            Err(NoResult::Error(refusal)) if is_guess && is_not_found(&refusal) => {}
            Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
        }
    }
    Err(first_refusal.unwrap_or_else(|| resource_not_found(caller, &uri)))
}

pub(super) async fn complete(relay: &Relay, caller: &mut Caller, mut params: Object) -> Answer {
    let mut reference =
        params.object("ref").ok_or_else(|| NoResult::invalid("completion/complete has no ref"))?;
    if let Some(key) = reference.duplicate(&["type", "name", "uri"]) {
        return Err(NoResult::invalid(format!("\"{key}\" stands twice in ref")));
    }
    let server = if reference.str("type").as_deref() == Some("ref/prompt") {
        let name = required(&reference, "name")?;
        let prompt = find(relay, caller, List::Prompts, &name).await?;
        prompt.rename(&mut reference, &name);
        prompt.server
    } else {
        let uri = required(&reference, "uri")?;
        let located = locate(relay, caller, &uri).await.into_iter().next();
        let (server, own_uri) = located.ok_or_else(|| unknown_name(caller, "resource template", &uri, ""))?;
        reference.set("uri", json::string(&own_uri));
        server
    };
    params.set("ref", reference);
    match forward(relay, caller, &mut UpstreamRequest::new(server, Method::Complete, params)).await {
        Err(NoResult::Error(refusal)) if error::code(&refusal) == error::METHOD_NOT_FOUND => {
            Ok(Object::default().with("completion", NO_COMPLETIONS))
        }
        answer => answer,
    }
}

fn is_not_found(refusal: &Object) -> bool {
    matches!(error::code(refusal), error::RESOURCE_NOT_FOUND | error::INVALID_PARAMS)
}
