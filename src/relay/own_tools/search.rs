//! `rollcall__search`.

use super::structured;
use crate::{
    catalog::{Catalog, ToolFormat},
    relay::Relay,
    wire::{Object, json},
};

const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 100;
/// What follows this much of a query is left out.
const MAX_QUERY_BYTES: usize = 16 << 10;

pub(super) async fn search(
    relay: &Relay,
    catalog: &Catalog,
    arguments: &Object,
    format: ToolFormat,
) -> Result<Object, String> {
    let query = arguments.str("query").filter(|query| !query.trim().is_empty());
    let query = query.ok_or("\"query\" must be some words.")?;
    let query = &query[..query.floor_char_boundary(MAX_QUERY_BYTES)];
    let limit = match arguments.read::<f64>("limit") {
        None if !arguments.has("limit") => DEFAULT_LIMIT,
        Some(limit) if limit >= 1.0 => (limit as usize).min(MAX_LIMIT),
        _ => return Err("\"limit\" must be a number, and at least 1.".into()),
    };
    let hits = catalog.search(query, limit, format, &relay.context).await;
    let hits = hits.map_err(|error| format!("The tools cannot be searched: {error}"))?;

    let definitions = hits.offered.iter().filter_map(|route| catalog.tool(route, format));
    let mut found = Object::default().with("tools", json::array(definitions.map(|it| it.to_bytes())));
    if !hits.absent.is_empty() {
        // With no description, since that of a held tool has not been reviewed.
        let absent = hits.absent.iter().map(|tool| &tool.report).map(
            |it| serde_json::json!({"name": it.name, "server": it.server, "state": it.state, "reason": it.reason}),
        );
        found.set("unavailable", json::encode(&absent.collect::<Vec<_>>()));
    }
    let no_match =
        || hits.offered.is_empty().then(|| "No tool that is offered has any of these words.".to_owned());
    // The reason names the service and quotes it, which is evidence.
    let fallback = hits.fallback.clone().map(|reason| match &catalog.rights {
        Some(rights) if !rights.is_operator() => {
            "The embeddings took no part, so only words were matched.".into()
        }
        _ => reason,
    });
    if let Some(note) = fallback.or_else(no_match) {
        found.set("note", json::string(&note));
    }
    Ok(structured(found.into()))
}
