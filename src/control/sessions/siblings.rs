//! What a user's gateways tell and ask each other.

use futures_util::future::join_all;

use crate::{
    control::{Client, ControlError},
    report::api,
    state::StateDir,
};

/// Tells the gateways other than `own_id` of a new steer, since its session's next result may be
/// theirs. This comes before the acknowledgement, which names any that did not answer.
pub async fn announce_steer(state: &StateDir, own_id: Option<&str>, receipt: &mut api::SteerReceipt) {
    let others = others(state, own_id).await;
    let told = join_all(others.iter().map(|it| it.post_briefly::<Vec<String>>("/v1/steers/reload", &())));
    let silent = told.await.into_iter().filter_map(Result::err);
    receipt.warnings.extend(silent.map(|error| format!("{error}; its results may not carry this steer")));
}

/// The other gateways' parts of a handover. One that is suspended is not waited for.
pub async fn handover_parts(
    state: &StateDir,
    own_id: &str,
    request: &api::HandoverRequest,
) -> Vec<api::SessionLedger> {
    let others = others(state, Some(own_id)).await;
    let awake = others.iter().filter(|it| !it.is_suspended());
    let parts = join_all(awake.map(|it| it.post_briefly("/v1/sessions/handover", request)));
    let warn = |error: &ControlError| tracing::warn!("a handover may lack some calls: {error}");
    parts.await.into_iter().filter_map(|part| part.inspect_err(warn).ok()).collect()
}

async fn others(state: &StateDir, own_id: Option<&str>) -> Vec<Client> {
    let mut all = Client::all(state).await.unwrap_or_else(|error| {
        tracing::warn!("the other gateways cannot be found: {error}");
        Vec::new()
    });
    all.retain(|gateway| Some(&*gateway.id) != own_id);
    all
}
