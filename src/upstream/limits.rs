//! What bounds the messages that are read from a server.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use crate::tasks::Budget;

/// The limits on what is read from one server. Clones follow a change.
#[derive(Clone)]
pub(super) struct ReadLimits {
    message_bytes: Arc<AtomicUsize>,
    pub budget: Budget,
}

impl ReadLimits {
    pub fn new(message_bytes: usize) -> Self {
        Self { message_bytes: Arc::new(message_bytes.into()), budget: Budget::default() }
    }

    /// `limits.messageBytes`.
    pub fn message_bytes(&self) -> usize {
        self.message_bytes.load(Ordering::Relaxed)
    }

    pub fn set_message_bytes(&self, bytes: usize) {
        self.message_bytes.store(bytes, Ordering::Relaxed);
    }
}
