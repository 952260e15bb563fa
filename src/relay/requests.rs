//! The requests other than tool calls that go on to a server: prompts, reads, completions and unknown ones.

use std::sync::Arc;

use super::{
    Relay,
    answer::{Answer, NoResult},
    caller::Caller,
    dispatch::unknown_method,
    flight::Errand,
};
use crate::{
    discovery::List,
    wire::{Method, Object, error, json},
};

const NO_COMPLETIONS: &str = r#"{"values":[],"total":0,"hasMore":false}"#;

impl Relay {
    pub(super) async fn get_prompt(self: &Arc<Self>, caller: &mut Caller, mut params: Object) -> Answer {
        let name = required(&params, "name")?;
        let prompt = self.find(&caller.client, List::Prompts, &name).await?;
        caller.span.target(&name, prompt.entry.is_some());
        if let Some(entry) = &prompt.entry {
            caller.span.upstream_target(&entry.key);
        }
        prompt.rename(&mut params, &name);
        self.forward(caller, &mut Errand::new(prompt.server, Method::GetPrompt, params)).await
    }

    /// A URI that no list or result has shown is tried on each server with resources, until one knows it.
    pub(super) async fn read_resource(self: &Arc<Self>, caller: &mut Caller, params: Object) -> Answer {
        let uri = required(&params, "uri")?;
        caller.span.uri(&uri);
        let located = self.locate(&caller.client, &uri).await;
        let is_guess = located.len() > 1;
        let mut first_refusal = None;
        for (server, own_uri) in located {
            let mut errand = Errand::new(server, Method::ReadResource, params.clone());
            if own_uri != uri {
                errand.params.set("uri", json::string(&own_uri));
            }
            match self.forward(caller, &mut errand).await {
                Ok(result) => {
                    if is_guess {
                        // A retry carries the client's answers, which are for this server alone.
                        self.hand_out(&self.catalog_of(&caller.client), &errand.server, &uri);
                    }
                    return Ok(result);
                }
                Err(NoResult::Error(refusal)) if is_guess && is_not_found(&refusal) => {}
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
            }
        }
        Err(first_refusal.unwrap_or_else(|| resource_not_found(caller, &uri)))
    }

    pub(super) async fn complete(self: &Arc<Self>, caller: &mut Caller, mut params: Object) -> Answer {
        let mut reference =
            params.object("ref").ok_or_else(|| NoResult::invalid("completion/complete has no ref"))?;
        if let Some(key) = reference.duplicate(&["type", "name", "uri"]) {
            return Err(NoResult::invalid(format!("\"{key}\" stands twice in ref")));
        }
        let server = if reference.str("type").as_deref() == Some("ref/prompt") {
            let name = required(&reference, "name")?;
            let prompt = self.find(&caller.client, List::Prompts, &name).await?;
            prompt.rename(&mut reference, &name);
            prompt.server
        } else {
            let uri = required(&reference, "uri")?;
            let located = self.locate(&caller.client, &uri).await.into_iter().next();
            let (server, own_uri) =
                located.ok_or_else(|| NoResult::invalid(format!("Unknown resource template: {uri}")))?;
            reference.set("uri", json::string(&own_uri));
            server
        };
        params.set("ref", reference);
        match self.forward(caller, &mut Errand::new(server, Method::Complete, params)).await {
            Err(NoResult::Error(refusal)) if error::code(&refusal) == error::METHOD_NOT_FOUND => {
                Ok(Object::default().with("completion", NO_COMPLETIONS))
            }
            answer => answer,
        }
    }

    /// A method of some extension has somewhere to go only where the client sees one server.
    pub(super) async fn pass_unknown(
        self: &Arc<Self>,
        caller: &mut Caller,
        method: &Method,
        params: Object,
    ) -> Answer {
        let catalog = self.catalog_of(&caller.client);
        let member =
            catalog.members.first().filter(|_| !catalog.is_merged).ok_or_else(|| unknown_method(method))?;
        self.forward(caller, &mut Errand::new(member.server.clone(), method.clone(), params)).await
    }
}

pub(super) fn required(params: &Object, key: &str) -> Result<String, NoResult> {
    params
        .str(key)
        .map(String::from)
        .ok_or_else(|| NoResult::invalid(format!("\"{key}\" is missing, or is not a string")))
}

fn is_not_found(refusal: &Object) -> bool {
    matches!(error::code(refusal), error::RESOURCE_NOT_FOUND | error::INVALID_PARAMS)
}

pub(super) fn resource_not_found(caller: &Caller, uri: &str) -> NoResult {
    let code = if caller.is_stateless() { error::INVALID_PARAMS } else { error::RESOURCE_NOT_FOUND };
    error::new(code, "Resource not found")
        .with("data", Object::default().with("uri", json::string(uri)))
        .into()
}
