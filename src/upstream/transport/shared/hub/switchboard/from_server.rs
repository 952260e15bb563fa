//! Which wrapper gets each of the server's requests and notifications, and what else it prints.

use bytes::Bytes;

use super::{Callers, Switchboard, minted, task_id};
use crate::{
    upstream::{
        pending::ServerText,
        transport::shared::{
            ASKS,
            event::{Blob, Event, verbatim},
        },
    },
    wire::{Id, Message, Method, Notification, Object, Request, Rope, error, json, meta},
};

/// How much of an unfinished line is shown, which may be a prompt.
const PROMPT_BYTES: usize = 4096;
/// How many of the server's requests may be open at one wrapper.
const MAX_ASKED: usize = 1024;

impl Switchboard {
    pub fn hear_server(&mut self, text: ServerText, line: &Bytes) {
        match text {
            ServerText::Message(Message::Response(response)) => self.pass_answer(response, line),
            ServerText::Message(Message::Request(request)) => self.pass_request(request, line),
            ServerText::Message(Message::Notification(notification)) => {
                self.pass_notification(&notification, line)
            }
            ServerText::Batch(texts) => {
                for (text, line) in texts.into_iter().zip(json::elements(line).unwrap_or_default()) {
                    self.hear_server(text, &line);
                }
            }
            ServerText::Broken(envelope, _) => self.pass_unusable(&envelope, &verbatim(line)),
            // Text printed without a line end sticks to the front of the next answer.
            ServerText::Other(_) => {
                match memchr::memchr(b'{', line).map(|at| Message::parse(&line.slice(at..))) {
                    Some(Ok(Message::Response(response)))
                        if response
                            .id
                            .as_ref()
                            .and_then(Id::minted)
                            .is_some_and(|id| self.wrappers.awaits(id)) =>
                    {
                        self.pass_answer(response, line)
                    }
                    _ if self.callers == Callers::Nobody => self.wrappers.show(verbatim(line)),
                    _ => self.pass_to_caller(verbatim(line), line),
                }
            }
        }
    }

    /// Shows what stands after the last line end, since a prompt may be all that explains a timeout.
    pub fn unfinished(&mut self, rest: &[u8]) {
        let rest = if self.handshake.is_done() { &[] } else { &rest[..rest.len().min(PROMPT_BYTES)] };
        if self.prompt != rest {
            self.prompt = rest.into();
            self.wrappers.show(Event::Unfinished(Blob::of(rest)).encode());
        }
    }

    /// Passes on a `text` that names no call. If several have called, `note` joins the stderr in its place.
    pub(super) fn pass_to_caller(&mut self, text: Rope, note: &[u8]) {
        match self.callers {
            Callers::Nobody => self.wrappers.all().for_each(|(_, wrapper)| wrapper.offer(text.clone())),
            Callers::One(seat) => self.wrappers.at(seat).into_iter().for_each(|it| it.offer(text.clone())),
            Callers::Several => self.wrappers.show(Event::Stderr(Blob::of(&[note, b"\n"].concat())).encode()),
        }
    }

    fn pass_request(&mut self, Request { id, method, params }: Request, line: &Bytes) {
        let capability = match method {
            Method::Ping => return self.respond(&id, &Ok(Object::default())),
            Method::ListRoots => Some("roots"),
            Method::CreateMessage => Some("sampling"),
            Method::Elicit => Some("elicitation"),
            _ => None,
        };
        let refusal = |why: &str| Err(error::new(error::METHOD_NOT_FOUND, why));
        if let Some(needed) = capability.filter(|needed| !self.handshake.capabilities.has(needed)) {
            return self
                .respond(&id, &refusal(&format!("the client has not declared {{\"{needed}\":{{}}}}")));
        }
        // Roots that are told during a call are one window's own, like the answer to any other request.
        let is_in_call =
            || self.wrappers.all().any(|(_, it)| it.open.values().any(Method::may_require_input));
        if method == Method::ListRoots && !(self.roots.are_untold() && is_in_call()) {
            self.roots.ask(&id);
            return self.give_roots();
        }
        let seat = self.owner_of_task(&params).or_else(|| self.stop_sharing());
        let why = match seat.and_then(|seat| self.wrappers.at(seat)) {
            Some(wrapper) if wrapper.asked.len() < MAX_ASKED => {
                wrapper.asked.push(id);
                return wrapper.send(verbatim(line));
            }
            Some(_) => "the client has too many requests unanswered",
            None => {
                "rollcall cannot tell which window this request is for, since several have used this server. \
                 If the call is made again, it runs apart from theirs"
            }
        };
        self.respond(&id, &refusal(why));
    }

    /// Sends away all wrappers but the one, if any, that the server's requests must be for.
    fn stop_sharing(&mut self) -> Option<u64> {
        if let (Callers::Nobody, Some((first, _))) = (self.callers, self.wrappers.all().next()) {
            self.callers = Callers::One(first);
        }
        let only = if let Callers::One(seat) = self.callers { Some(seat) } else { None };
        self.asks = true;
        let leaving = self.wrappers.all().filter(|(seat, _)| Some(*seat) != only);
        leaving.for_each(|(_, wrapper)| wrapper.send(Event::Apart(ASKS.into()).encode()));
        only
    }

    fn pass_notification(&mut self, Notification { method, params }: &Notification, line: &Bytes) {
        let text = verbatim(line);
        let request = match method {
            Method::Progress => minted(params, meta::PROGRESS_TOKEN),
            _ => params.object(meta::META).and_then(|meta| minted(&meta, meta::SUBSCRIPTION)),
        };
        if let Some(id) = request {
            return match self.wrappers.owner_of(id) {
                Some(owner) if *method == Method::Progress => owner.offer(text),
                Some(owner) => owner.send(text),
                None => {}
            };
        }
        if *method == Method::Cancelled {
            let withdrawn = params.bytes("requestId").and_then(Id::new);
            self.wrappers.all_mut().for_each(|it| it.asked.retain(|asked| Some(asked) != withdrawn.as_ref()));
        }
        // A wrapper passes these on only where they concern its own subscriptions and requests.
        if *method == Method::Cancelled || method.stands_alone() && *method != Method::TaskStatus {
            return self.wrappers.broadcast(&text);
        }
        match self.owner_of_task(params) {
            Some(seat) => self.wrappers.send(seat, text),
            None => self.pass_to_caller(text, params.get("data").unwrap_or(line)),
        }
    }

    fn owner_of_task(&self, params: &Object) -> Option<u64> {
        let related = params.object(meta::META).and_then(|meta| meta.object(meta::RELATED_TASK));
        let task = task_id(related.as_ref().unwrap_or(params))?;
        self.wrappers.all().find(|(_, wrapper)| wrapper.tasks.contains(&task)).map(|(seat, _)| seat)
    }
}
