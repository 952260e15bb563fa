//! A client's requests that have no response yet, by the ids with which it can cancel them.

use std::{
    collections::hash_map::Entry,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::wire::{Id, Object, error};

/// Requests that wait for a starting server count against no server's limit, so each client has one.
const MAX_OPEN: usize = 65_536;

#[derive(Default)]
pub(in crate::relay) struct OpenRequests(Mutex<HashMap<Id, Arc<Cancellation>>>);

/// The client's word that it no longer wants one request answered.
#[derive(Default)]
pub(in crate::relay) struct Cancellation {
    given: Notify,
    reason: OnceLock<Bytes>,
}

impl OpenRequests {
    /// Makes a request cancellable. None if its id is taken, since no notification could then name it.
    pub fn open(&self, id: &Id) -> Result<Option<Arc<Cancellation>>, Object> {
        let mut open = self.0.lock();
        if open.len() >= MAX_OPEN {
            let reason = format!("the client has {MAX_OPEN} requests open already");
            return Err(error::new(error::INTERNAL_ERROR, reason));
        }
        let Entry::Vacant(slot) = open.entry(id.clone()) else { return Ok(None) };
        Ok(Some(slot.insert(Arc::default()).clone()))
    }

    pub fn close(&self, id: &Id, cancellation: &Arc<Cancellation>) {
        // After a cancellation, the id may already be that of a newer request.
        if let Entry::Occupied(open) = self.0.lock().entry(id.clone())
            && Arc::ptr_eq(open.get(), cancellation)
        {
            open.remove();
        }
    }

    /// Cancels one request. `reason` is JSON.
    pub fn cancel(&self, id: &Id, reason: Option<Bytes>) {
        let Some(cancellation) = self.0.lock().remove(id) else { return };
        if let Some(reason) = reason {
            cancellation.reason.get_or_init(|| reason);
        }
        cancellation.given.notify_one();
    }

    pub fn cancel_all(&self) {
        for (_, cancellation) in self.0.lock().drain() {
            cancellation.given.notify_one();
        }
    }
}

impl Cancellation {
    pub async fn given(&self) {
        self.given.notified().await;
    }

    pub fn reason(&self) -> Option<Bytes> {
        self.reason.get().cloned()
    }
}
