//! The control API's route about tools.

use bytes::Bytes;

use crate::gateway::Gateway;

/// A `ToolReports`: the owner's, or that of the user of this name who is in `groups`.
pub(super) fn list(
    gateway: &Gateway,
    user: Option<String>,
    groups: Vec<String>,
    with_definitions: bool,
) -> Bytes {
    gateway.relay().inventory_for(user.as_deref(), &groups).to_json(with_definitions)
}
