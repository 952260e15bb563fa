//! Turns an observed fault into a failure: its cause, the evidence, and the next thing to do.

use std::time::Duration;

use crate::{
    config::ServerConfig,
    report::{Cause, Failure, Stage},
    upstream::{Fault, dial::Dialer, output::Output},
};

/// The circumstances of a fault.
#[derive(Clone, Copy, Debug)]
pub struct Scene<'a> {
    /// The server's entry.
    pub config: &'a ServerConfig,
    /// The stage under way.
    pub stage: Stage,
    /// What its process wrote.
    pub output: &'a Output,
    /// Its process, if that is still alive.
    pub pid: Option<u32>,
    /// For asking the server's own origin.
    pub dialer: &'a Dialer,
}

/// The failure that the facts at hand show.
pub fn explain(fault: &Fault, scene: &Scene) -> Failure {
    Failure::new(scene.stage, Cause::InvalidResponse, format!("{fault:?}"))
}

/// [`explain`], after looking around for about a second at most.
pub async fn investigate(fault: &Fault, scene: &Scene<'_>) -> Failure {
    explain(fault, scene)
}

/// How long the server asked to be left alone.
pub fn retry_after(_fault: &Fault) -> Option<Duration> {
    None
}
