//! Messages on their way to a client.

use std::sync::{Arc, Weak};

use bytes::Buf;

use crate::{guard::Delivery, tasks::Queue, wire::Rope};

/// One stream to a client. A front takes the messages out and writes them.
pub type Outbox = Queue<Outgoing>;

/// A message for a client.
pub struct Outgoing {
    pub text: Rope,
    /// The guard's notes in the text, which return to their queue unless it is written.
    pub deliveries: Vec<Delivery>,
    /// Lets the sender see whether the message still waits.
    _unsent: Option<Arc<()>>,
}

impl From<Rope> for Outgoing {
    fn from(text: Rope) -> Self {
        Self { text, deliveries: Vec::new(), _unsent: None }
    }
}

impl Outgoing {
    /// Notes that the text has been written.
    pub fn confirm(&mut self) {
        self.deliveries.drain(..).for_each(Delivery::confirm);
    }

    /// Sends a message that a client which does not read can do without. False if it was dropped.
    pub fn offer(self, outbox: &Outbox) -> bool {
        let size = self.text.remaining();
        outbox.offer(self, size).is_ok()
    }

    /// [`push`](Self::push), giving a handle that lives until the message has been written.
    pub(super) fn push_watched(self, outbox: &Outbox) -> Weak<()> {
        let unsent = Arc::new(());
        let handle = Arc::downgrade(&unsent);
        Self { _unsent: Some(unsent), ..self }.push(outbox);
        handle
    }

    /// Sends a message of which there can be only so many, such as a response.
    pub fn push(self, outbox: &Outbox) {
        let size = self.text.remaining();
        // A closed outbox has no client left to tell.
        drop(outbox.push(self, size));
    }
}
