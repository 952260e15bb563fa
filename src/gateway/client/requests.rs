//! The requests that a program makes of its gateway, in rmcp's types or as JSON.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use rmcp::model::{
    CallToolRequestParams, CallToolResult, ErrorCode, ErrorData, GetPromptRequestParams, GetPromptResult,
    Prompt, ReadResourceRequestParams, ReadResourceResult, Resource, ResourceTemplate, Tool,
};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Client;
use crate::{
    discovery::List,
    relay::{Answered, Arrival},
    report::Failure,
    wire::{Id, Method, Object, Request, error, json},
};

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// A request that has no result: it was refused, or its server could not answer.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message} (error {code})")]
pub struct CallError {
    /// The JSON-RPC code.
    pub code: i64,
    /// What the server, or the gateway, said.
    pub message: String,
    /// The whole error object, as JSON.
    pub json: String,
    /// Why the server could not answer, if that is the reason.
    pub failure: Option<Arc<Failure>>,
}

impl Client {
    /// The tools to show a model. An error means that every server has failed, and says why each did.
    pub async fn list_tools(&self) -> Result<Vec<Tool>, CallError> {
        self.list(List::Tools).await
    }

    /// The resources of all usable servers.
    pub async fn list_resources(&self) -> Result<Vec<Resource>, CallError> {
        self.list(List::Resources).await
    }

    /// The resource templates of all usable servers.
    pub async fn list_resource_templates(&self) -> Result<Vec<ResourceTemplate>, CallError> {
        self.list(List::Templates).await
    }

    /// The prompts of all usable servers.
    pub async fn list_prompts(&self) -> Result<Vec<Prompt>, CallError> {
        self.list(List::Prompts).await
    }

    /// Calls a tool by its listed name. Dropping the future cancels the call.
    ///
    /// The result is meant for the model. If the server is down it has `is_error` and says why, and it may end
    /// in a note of the guard's, such as a steer, which counts as delivered once this returns it.
    pub async fn call_tool(&self, call: CallToolRequestParams) -> Result<CallToolResult, CallError> {
        self.request(Method::CallTool, Object::of(&call), None).await
    }

    /// [`call_tool`](Self::call_tool) with the arguments and the result byte for byte.
    pub async fn call_tool_raw(&self, name: &str, arguments: &RawValue) -> Result<Box<RawValue>, CallError> {
        let params =
            Object::default().with("name", json::string(name)).with("arguments", arguments.get().to_owned());
        self.request(Method::CallTool, params, None).await
    }

    /// Reads a resource from the server that its URI leads to.
    pub async fn read_resource(
        &self,
        read: ReadResourceRequestParams,
    ) -> Result<ReadResourceResult, CallError> {
        self.request(Method::ReadResource, Object::of(&read), None).await
    }

    /// Gets a prompt by its listed name.
    pub async fn get_prompt(&self, prompt: GetPromptRequestParams) -> Result<GetPromptResult, CallError> {
        self.request(Method::GetPrompt, Object::of(&prompt), None).await
    }

    async fn list<T: DeserializeOwned>(&self, list: List) -> Result<Vec<T>, CallError> {
        self.request(list.method(), Object::default(), Some(list.member())).await
    }

    /// The result, or that `member` of it.
    async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        params: Object,
        member: Option<&str>,
    ) -> Result<T, CallError> {
        let id = Id::new(json::encode(&NEXT_ID.fetch_add(1, Ordering::Relaxed))).expect("a number is an id");
        // Nobody would read progress or logs, and a closed stream keeps none.
        let stream = Arc::<crate::relay::Outbox>::default();
        stream.close();
        self.state.assume_handshake();
        let answered = self.begin(
            Request { id, method, params },
            Arrival { stream: &stream, http: None },
            |answered, _| answered,
        );
        let Answered { outcome, outage, delivery, .. } =
            answered.await.ok_or_else(|| CallError::internal("the client has ended"))?;
        let result = outcome.map_err(|error| CallError {
            failure: outage.map(|it| it.why.failure),
            ..CallError::of(&error)
        })?;
        let text =
            member.map_or_else(|| result.to_bytes(), |member| result.bytes(member).unwrap_or_default());
        let result = serde_json::from_slice(&text)
            .map_err(|error| CallError::internal(&format!("the result cannot be read: {error}")))?;
        if let Some(delivery) = delivery {
            delivery.confirm();
        }
        Ok(result)
    }
}

impl CallError {
    fn of(error: &Object) -> Self {
        Self {
            code: error::code(error),
            message: error.str("message").unwrap_or_default().into(),
            json: String::from_utf8_lossy(&error.to_bytes()).into(),
            failure: None,
        }
    }

    fn internal(reason: &str) -> Self {
        Self::of(&error::new(error::INTERNAL_ERROR, reason))
    }
}

impl From<CallError> for ErrorData {
    fn from(error: CallError) -> Self {
        serde_json::from_str(&error.json)
            .unwrap_or_else(|_| Self::new(ErrorCode::INTERNAL_ERROR, error.message, None))
    }
}
