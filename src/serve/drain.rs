//! How either front ends.

use std::{pin::pin, time::Duration};

use tokio::time::timeout;

use crate::gateway::Gateway;

/// How long the last replies may take to be written.
pub(super) const LAST_WRITES: Duration = Duration::from_secs(2);

/// Ends after `drainTimeout`, or with `hurry`.
pub(super) async fn usual_deadline(gateway: &Gateway, hurry: impl Future) {
    drop(timeout(gateway.settings().drain_timeout, hurry).await);
}

/// Lets the `requests` in flight go on until `deadline`, and then shuts the gateway down.
pub(super) async fn drain(gateway: &Gateway, requests: impl Future, deadline: impl Future) {
    tracing::info!("shutting down; calls in flight may finish first");
    gateway.close_streams();
    let mut requests = pin!(requests);
    let all_finished = tokio::select! {
        _ = &mut requests => true,
        _ = deadline => false,
    };
    // Calls that are still open fail with this, and their clients are told so.
    gateway.shutdown(Duration::ZERO).await;
    if !all_finished {
        drop(timeout(LAST_WRITES, requests).await);
    }
}
