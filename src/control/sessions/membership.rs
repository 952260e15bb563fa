//! What a gateway does for its agent's sessions when it starts and when it ends.

use std::sync::Arc;

use futures_util::FutureExt;

use super::siblings;
use crate::{control::Controlled, guard::Guard, state::StateDir};

/// A gateway's place among the user's gateways. Both ends of it use the disk, so begin it before
/// the first request is read, and drop it after the last answer is written.
pub struct Membership(Arc<Controlled>, StateDir);

impl Membership {
    pub(in crate::control) fn begin(controlled: &Arc<Controlled>, state: &StateDir) -> Self {
        let Controlled { gateway, id, .. } = &**controlled;
        if let Err(error) = Guard::forget_outdated(state, &gateway.report().servers) {
            tracing::warn!("a hook may tell of a failure that is over: {error}");
        }
        let membership = Self(controlled.clone(), state.clone());
        let (state, id) = (state.clone(), id.clone());
        gateway.guard().ask_siblings_with(move |request| {
            let (state, id) = (state.clone(), id.clone());
            async move { siblings::handover_parts(&state, &id, &request).await }.boxed()
        });
        membership
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let (gateway, state) = (&self.0.gateway, &self.1);
        let guard = gateway.guard();
        guard.settle_steers();
        if let Err(error) = guard.leave_pending_failures(state, &gateway.report().servers) {
            tracing::warn!("no hook will tell the agent of the failed servers: {error}");
        }
    }
}
