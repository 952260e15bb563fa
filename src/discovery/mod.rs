//! The readiness state machine, the task that drives it, and diagnosis.

pub mod diagnose;
