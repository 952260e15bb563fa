//! Decides where each message goes between one process and its wrappers. It does no I/O.
//!
//! Wrappers mint disjoint ids, which are also their progress tokens, so calls and their answers pass as
//! the bytes that arrived. A request or a log line of the server's names no call. Work that a call began
//! can go on after its answer, so such a message is known to be a wrapper's only while no other has called.

mod answers;
mod from_server;
mod from_wrappers;

use std::sync::Arc;

use self::answers::Unclaimed;
use super::{
    handshake::Handshake,
    roots::Roots,
    wrappers::{Wrapper, Wrappers, dismiss},
};
use crate::{
    tasks::Queue,
    upstream::transport::{
        shared::{
            ASKS,
            event::{Event, ID_STEP},
        },
        stdio::InputQueue,
    },
    wire::{Id, Method, Notification, Object, Outcome, Request, Response, Rope, error, json},
};

pub struct Switchboard {
    pub wrappers: Wrappers,
    /// The server has sent a request that named no call, and is shared no further.
    pub asks: bool,
    /// Why a wrapper wants the process ended.
    pub ending: Option<String>,
    pid: u32,
    server: Arc<InputQueue>,
    handshake: Handshake,
    roots: Roots,
    callers: Callers,
    unclaimed: Unclaimed,
    /// The unfinished line on stdout that the wrappers were last shown.
    prompt: Vec<u8>,
}

/// Who has called the process, present or not.
#[derive(Clone, Copy, PartialEq)]
enum Callers {
    Nobody,
    One(u64),
    Several,
}

impl Switchboard {
    pub fn new(pid: u32, server: Arc<InputQueue>) -> Self {
        Self {
            wrappers: Wrappers::default(),
            asks: false,
            ending: None,
            pid,
            server,
            handshake: Handshake::default(),
            roots: Roots::default(),
            callers: Callers::Nobody,
            unclaimed: Unclaimed::default(),
            prompt: Vec::new(),
        }
    }

    /// Whether a wrapper that came soon could use the process.
    pub fn is_worth_keeping(&self) -> bool {
        self.handshake.is_done() && !self.asks
    }

    /// Seats the wrapper that reads `outbox`, or tells it why not.
    pub fn seat(&mut self, outbox: &Arc<Queue<Rope>>) -> Option<u64> {
        let seat = if self.asks { None } else { self.wrappers.seat(outbox, self.pid) };
        if seat.is_none() {
            let why =
                if self.asks { ASKS.into() } else { format!("{} windows share it already", ID_STEP - 1) };
            dismiss(outbox, &Event::Apart(why));
        }
        seat
    }

    /// Ends what a wrapper had open at the server.
    pub fn leave(&mut self, seat: u64) {
        let Some(Wrapper { open, asked, subscriptions, .. }) = self.wrappers.remove(seat) else { return };
        for (id, method) in open {
            if !matches!(method, Method::Initialize | Method::Discover | Method::Ping)
                && !self.server.withdraw(id)
            {
                let params = Object::default().with("requestId", json::encode(&id));
                self.server.add_message(Notification { method: Method::Cancelled, params }.encode());
            }
        }
        for id in asked {
            self.respond(&id, &Err(error::new(error::INTERNAL_ERROR, "the client has gone")));
        }
        for uri in subscriptions {
            if !self.wrappers.is_subscribed(&uri) {
                let params = Object::default().with("uri", json::string(&uri));
                self.server.add_message(Request::encode(self.wrappers.mint(), &Method::Unsubscribe, &params));
            }
        }
    }

    fn has_roots(&self) -> bool {
        self.handshake.capabilities.has("roots")
    }

    fn give_roots(&mut self) {
        for (id, outcome) in self.roots.answers() {
            self.respond(&id, &outcome);
        }
    }

    fn respond(&self, id: &Id, outcome: &Outcome) {
        self.server.add_message(Response::encode(Some(id), outcome));
    }
}

fn minted(holder: &Object, key: &str) -> Option<u64> {
    Id::new(holder.bytes(key)?)?.minted()
}

fn task_id(holder: &Object) -> Option<String> {
    holder.str("taskId").map(Into::into)
}
