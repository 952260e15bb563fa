//! Messages on their way to a client.

use std::sync::Arc;

use bytes::Buf;

use crate::{guard::Delivery, tasks::Queue, wire::Rope};

/// One stream to a client. A front takes the messages out and writes them.
pub type Outbox = Queue<Outgoing>;

/// A message for a client.
pub struct Outgoing {
    pub text: Rope,
    /// To be confirmed once the text is written, if it carries a note from the guard.
    pub delivery: Option<Box<Delivery>>,
    /// Lets the sender see whether the message still waits.
    pub(super) unsent: Option<Arc<()>>,
}

impl From<Rope> for Outgoing {
    fn from(text: Rope) -> Self {
        Self { text, delivery: None, unsent: None }
    }
}

impl Outgoing {
    /// Sends a message that a client which does not read can do without. False if it was dropped.
    pub fn offer(self, outbox: &Outbox) -> bool {
        let size = self.text.remaining();
        outbox.offer(self, size).is_ok()
    }

    /// Sends a message of which there can be only so many, such as a response.
    pub fn push(self, outbox: &Outbox) {
        let size = self.text.remaining();
        // A closed outbox has no client left to tell.
        drop(outbox.push(self, size));
    }
}
