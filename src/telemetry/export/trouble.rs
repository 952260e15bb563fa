//! Says once why the export fails.

use std::{
    fmt::Display,
    sync::Arc,
    time::{Duration, Instant},
};

use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use parking_lot::Mutex;

use crate::telemetry::metrics::Metrics;

pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// Trouble after this long without any is a new outage, and is reported anew.
const CALM: Duration = Duration::from_secs(600);

pub struct Trouble {
    /// Where lost spans are counted.
    pub metrics: Arc<Metrics>,
    last: Mutex<Option<Instant>>,
    /// Why the latest HTTP request failed. The exporter itself says only "network error".
    reason: Mutex<Option<String>>,
}

impl Trouble {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { metrics, last: Mutex::default(), reason: Mutex::default() }
    }

    pub fn set_reason(&self, reason: Option<String>) {
        *self.reason.lock() = reason;
    }

    /// Reports an export that failed, and says whether it succeeded.
    pub fn check(&self, result: OTelSdkResult) -> bool {
        match &result {
            Ok(()) => {}
            Err(OTelSdkError::InternalFailure(message)) => self.report(message),
            Err(error) => self.report(error),
        }
        result.is_ok()
    }

    /// Logs why telemetry is lost: what the last request ran into, or else `symptom`.
    pub fn report(&self, symptom: impl Display) {
        if self.last.lock().replace(Instant::now()).is_none_or(|last| last.elapsed() > CALM) {
            let reason = self.reason.lock().clone().unwrap_or_else(|| symptom.to_string());
            tracing::warn!("OTLP export is losing telemetry: {reason}");
        }
    }
}
