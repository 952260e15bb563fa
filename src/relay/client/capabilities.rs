//! What a client has declared, and what of that holds towards a server.

use bytes::Bytes;

use crate::wire::{Method, Object, error};

/// The stateless era's design for tasks, which cannot be bridged to the older one.
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// The capabilities that a server request needs and the client lacks, as JSON.
pub fn lacking(declared: &Bytes, method: &Method, params: &Object) -> Option<&'static str> {
    let declared = Object::parse(declared).unwrap_or_default();
    let has = |capability: &str, part: &str| {
        declared.object(capability).is_some_and(|capability| capability.has(part))
    };
    let (is_declared, needed) = match method {
        Method::ListRoots => (declared.has("roots"), r#"{"roots":{}}"#),
        Method::CreateMessage if params.has("tools") => {
            (has("sampling", "tools"), r#"{"sampling":{"tools":{}}}"#)
        }
        Method::CreateMessage => (declared.has("sampling"), r#"{"sampling":{}}"#),
        Method::Elicit if is_url_mode(params) => (has("elicitation", "url"), r#"{"elicitation":{"url":{}}}"#),
        // An `elicitation` that names no mode means forms.
        Method::Elicit => (
            has("elicitation", "form") || (declared.has("elicitation") && !has("elicitation", "url")),
            r#"{"elicitation":{}}"#,
        ),
        _ => return None,
    };
    (!is_declared).then_some(needed)
}

/// Whether the client takes any server request at all.
pub fn can_be_asked(declared: &Bytes) -> bool {
    let declared = Object::parse(declared).unwrap_or_default();
    ["sampling", "elicitation", "roots"].iter().any(|capability| declared.has(capability))
}

pub fn is_url_mode(elicitation: &Object) -> bool {
    elicitation.str("mode").as_deref() == Some("url")
}

/// Capabilities, of a client or a server, less both designs for tasks, which do not cross between the eras.
pub fn without_tasks(mut capabilities: Object) -> Object {
    capabilities.remove("tasks");
    if has_tasks_extension(&capabilities) {
        capabilities.update("extensions", |extensions| extensions.remove_all(&[TASKS_EXTENSION]));
    }
    capabilities
}

/// Refuses a stateless client that speaks of tasks without having declared them.
pub fn require_tasks_extension(declared: &Bytes) -> Result<(), Object> {
    if has_tasks_extension(&Object::parse(declared).unwrap_or_default()) {
        return Ok(());
    }
    let needed = serde_json::json!({"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}});
    Err(error::new(error::MISSING_CAPABILITY, "tasks need the tasks extension")
        .with("data", Object::of(&needed)))
}

fn has_tasks_extension(capabilities: &Object) -> bool {
    capabilities.object("extensions").is_some_and(|extensions| extensions.has(TASKS_EXTENSION))
}
