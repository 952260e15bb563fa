//! `open` finds the same entry in several clients' files, and launches it once.

use std::sync::Arc;

use crate::{
    config::Likeness,
    discovery::{diagnose, server::Server, state::Outcome},
    report::State,
};

/// Waits for the attempts at equal entries of other clients, and gives the first outcome that also holds
/// for `server`. A twin never waits for `server` in turn: it came earlier, or inherits fewer variables.
pub(super) async fn outcome_of_a_twin(server: Arc<Server>) -> Option<Outcome> {
    let (config, mut is_earlier) = (server.config(), true);
    for twin in server.context.found_servers() {
        is_earlier &= !Arc::ptr_eq(&twin, &server);
        let twins_config = twin.config();
        let holds_if_failed = match twins_config.likeness(&config) {
            _ if twins_config.origin.client == config.origin.client => continue,
            Likeness::Same if is_earlier => true,
            Likeness::Narrower => false,
            Likeness::Same | Likeness::Other => continue,
        };
        twin.until(|state| state.machine().state() != State::Starting).await;
        let mut outcome = twin.state.lock().outcome(twin.output().map(Arc::as_ref));
        let status = &mut outcome.status;
        if status.state == State::Ready || (holds_if_failed && status.failure.is_some()) {
            let readdressed =
                |failure: Arc<_>| diagnose::readdressed(&failure, &twins_config, &config).into();
            status.failure = status.failure.take().map(readdressed);
            return Some(outcome);
        }
    }
    None
}
