//! Which of the wrappers' messages the server gets, and which the hub answers itself.

use bytes::Bytes;

use super::{Callers, Switchboard, minted};
use crate::{
    upstream::transport::shared::{
        event::{Event, verbatim},
        hub::{handshake::Verdict, roots::Roots, wrappers::Wrapper},
    },
    wire::{Message, Method, Notification, Object, Outcome, Request, Response},
};

impl Switchboard {
    pub fn hear_wrapper(&mut self, seat: u64, message: Message, line: &Bytes) {
        let is_for_server = match message {
            Message::Request(request) => return self.take_request(seat, &request, line),
            Message::Notification(notification) => self.take_notification(seat, &notification),
            Message::Response(Response { id: Some(id), outcome }) if Roots::is_answered_by(&id) => {
                return self.take_roots(seat, outcome);
            }
            Message::Response(Response { id, .. }) => {
                if let Some(wrapper) = self.wrappers.at(seat) {
                    wrapper.asked.retain(|asked| Some(asked) != id.as_ref());
                }
                true
            }
        };
        if is_for_server {
            self.server.add_message(verbatim(line));
        }
    }

    pub(super) fn take_request(&mut self, seat: u64, request: &Request, line: &Bytes) {
        use Method::*;
        let Some(id) = request.id.minted() else { return };
        // A server that does one thing at a time answers no heartbeat during another wrapper's call.
        let is_busy = || self.wrappers.others(seat).any(Wrapper::is_waiting);
        let verdict = match &request.method {
            Initialize | Discover => self.handshake.open(seat, id, request, line, is_busy()),
            Ping if is_busy() => Verdict::Answer(Ok(Object::default())),
            Subscribe | Unsubscribe => self.subscribe(seat, request),
            Ping | SetLevel | Listen | ListTools | ListResources | ListTemplates | ListPrompts => {
                Verdict::Forward
            }
            _ => {
                let is_only = [Callers::Nobody, Callers::One(seat)].contains(&self.callers);
                self.callers = if is_only { Callers::One(seat) } else { Callers::Several };
                Verdict::Forward
            }
        };
        match verdict {
            Verdict::Forward => {
                self.wrappers.open(id, request.method.clone());
                self.server.add_request(id, verbatim(line));
            }
            Verdict::Answer(outcome) => {
                if request.method == Initialize && self.has_roots() {
                    self.wrappers.send(seat, Event::Held.encode());
                }
                self.wrappers.send(seat, Response::encode(Some(&request.id), &outcome));
            }
            Verdict::Wait => {}
        }
    }

    /// The server keeps a subscription for as long as any wrapper wants it.
    fn subscribe(&mut self, seat: u64, Request { method, params, .. }: &Request) -> Verdict {
        let uri = params.str("uri").unwrap_or_default();
        match self.wrappers.at(seat) {
            Some(wrapper) if *method == Method::Subscribe => {
                _ = wrapper.subscriptions.insert(uri.to_string())
            }
            Some(wrapper) => _ = wrapper.subscriptions.remove(&*uri),
            None => {}
        }
        match *method == Method::Unsubscribe && self.wrappers.is_subscribed(&uri) {
            true => Verdict::Answer(Ok(Object::default())),
            false => Verdict::Forward,
        }
    }

    /// Says whether the server is to have the notification.
    fn take_notification(&mut self, seat: u64, Notification { method, params }: &Notification) -> bool {
        match method {
            Method::Initialized | Method::RootsChanged => {
                self.wrappers
                    .send(seat, if self.has_roots() { Roots::question() } else { Event::Admitted.encode() });
                *method == Method::Initialized && !std::mem::replace(&mut self.handshake.is_confirmed, true)
            }
            Method::Cancelled => {
                let Some(id) = minted(params, "requestId") else { return false };
                if let Some(wrapper) = self.wrappers.at(seat) {
                    wrapper.open.remove(&id);
                }
                !self.server.withdraw(id)
            }
            _ => true,
        }
    }

    /// A wrapper that has the process to itself may change its roots. Any other has to have the same.
    fn take_roots(&mut self, seat: u64, answer: Outcome) {
        let is_alone = self.wrappers.others(seat).next().is_none();
        let Some(wrapper) = self.wrappers.at(seat) else { return };
        let is_change = is_alone && wrapper.has_told_roots;
        let verdict = self.roots.judge(answer, is_change);
        wrapper.has_told_roots = matches!(verdict, Event::Admitted);
        if is_change && wrapper.has_told_roots {
            self.server.add_message(Notification::bare(Method::RootsChanged).encode());
        }
        wrapper.send(verdict.encode());
        self.give_roots();
    }
}
