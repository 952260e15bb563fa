//! What the driver adds for a process that wrappers share: joining its hub, and moving to another.

use std::sync::Arc;

use serde_json::Value;

use super::{Driver, Step};
use crate::{
    config::Sharing,
    discovery::{readiness::Input, server::Server},
    report::Stage,
    upstream::{Connection, Fault, Placement, Seat},
};

/// A hub that is lost more often than this before the server opens is a failure like any other.
const MAX_LOSSES: u32 = 8;

/// Connects to the server, at the hub for its present terms if it is shared.
pub(super) async fn connect(server: &Server) -> Result<Arc<Connection>, Fault> {
    loop {
        let before = terms(server);
        let connection = server.upstream().connect(before.as_deref()).await?;
        // A stateless client may have declared more meanwhile.
        if connection.seat().is_none() || terms(server) == before {
            return Ok(connection);
        }
    }
}

/// What wrappers must have in common beside the launch. None if the process is not to be shared.
fn terms(server: &Server) -> Option<String> {
    let state = server.state.lock();
    let options =
        Some(&state.config().options).filter(|options| options.sharing == Sharing::AcrossWrappers)?;
    let mut capabilities: Value = serde_json::from_slice(&state.declared()?.capabilities).ok()?;
    capabilities.sort_all_objects();
    Some(format!("{capabilities} {:?}", (options.protocol, options.connect_timeout)))
}

impl Driver {
    pub(super) fn watch_seat(&mut self, seat: Arc<Seat>) {
        let server = self.server.clone();
        self.spawn(async move { Step::Displaced(seat.displaced(|| server.changed.notify_waiters()).await) });
    }

    pub(super) fn displaced(&mut self, placement: Placement) {
        self.server.upstream().hubs.place(placement);
        self.server.tell(Input::Displaced);
    }

    /// A process that was ended from outside has not failed, so the next is joined without a delay.
    pub(super) fn rejoins_after(&mut self, stage: Stage, fault: &Fault) -> bool {
        let rejoins = matches!(fault, Fault::Hub(_)) && self.hub_losses < MAX_LOSSES;
        if rejoins {
            self.hub_losses += 1;
            if stage == Stage::Ready {
                self.record(stage, Some(&self.server.explain(fault)));
            }
            self.server.tell(Input::Displaced);
        }
        rejoins
    }

    /// Only leaving a process that hangs would lead back to it, as long as another wrapper keeps it.
    pub(super) fn end_if_hung(&self, stage: Stage, fault: &Fault) {
        let is_hung = matches!(
            (stage, fault),
            (_, Fault::Unresponsive { .. }) | (Stage::Handshake, Fault::Timeout { .. })
        );
        if let Some(seat) = self.connection().and_then(|connection| connection.seat()).filter(|_| is_hung) {
            seat.end_for_all("another window found that the shared process does not answer, and ended it");
        }
    }
}
