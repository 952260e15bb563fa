//! How either front ends.

use std::{pin::pin, time::Duration};

use tokio::time::{sleep, timeout};

use crate::gateway::Gateway;

/// How long the last replies may take to be written.
pub(super) const LAST_WRITES: Duration = Duration::from_secs(2);

/// Gives the `requests` in flight `drainTimeout`, or until `hurry`, and then shuts the gateway down.
pub(super) async fn drain(gateway: &Gateway, requests: impl Future, hurry: impl Future) {
    tracing::info!("shutting down; calls in flight may finish first");
    gateway.close_streams();
    let mut requests = pin!(requests);
    let all_finished = tokio::select! {
        _ = &mut requests => true,
        _ = hurry => false,
        () = sleep(gateway.settings().drain_timeout) => false,
    };
    // Calls that are still open fail with this, and their clients are told so.
    gateway.shutdown(Duration::ZERO).await;
    if !all_finished {
        drop(timeout(LAST_WRITES, requests).await);
    }
}
