//! The control API's route about tools.

use bytes::Bytes;

use crate::{catalog::Scope, gateway::Gateway};

/// A `ToolReports`.
pub(super) fn list(gateway: &Gateway, with_definitions: bool) -> Bytes {
    gateway.relay().catalog(&Scope::All).inventory().to_json(with_definitions)
}
