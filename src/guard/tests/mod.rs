//! The guard as a whole, with time passed in and threads under a controlled scheduler.

mod handover;
mod hooks;
mod identity;
mod progress;
mod races;
mod steers;

use std::{
    cell::Cell,
    iter,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Admission, Briefing, Call, ConnectionKey, Delivery, Guard, Moment, SteerError, Ticket};
use crate::{
    config::GuardSettings,
    report::api,
    state::StateDir,
    telemetry::{Carrier, Telemetry},
    wire::{Object, Outcome, OutputShape},
};

thread_local! {
    /// Shuttle runs all of a test's threads on the one that called it.
    static SCHEDULED: Cell<bool> = const { Cell::new(false) };
}

/// Where the scheduler of a race test may switch threads: before each lock, and in a split one.
pub fn let_others_run() {
    if SCHEDULED.get() && !std::thread::panicking() {
        shuttle::thread::sleep(Duration::ZERO);
    }
}

/// A guard on a scratch state folder, at a time of the test's choosing.
#[derive(Clone)]
struct Rig {
    guard: Guard,
    telemetry: Telemetry,
    folder: Arc<TempDir>,
    now: Instant,
}

/// An outcome that has passed the guard and is not yet written.
struct Answer {
    json: Value,
    delivery: Option<Delivery>,
    guard: Guard,
}

impl Rig {
    fn new() -> Self {
        Self::with(GuardSettings::default())
    }

    fn with(settings: GuardSettings) -> Self {
        Self::in_folder(Arc::new(TempDir::new().unwrap()), &settings)
    }

    /// Another gateway of the same user, or this one after a restart.
    fn sibling(&self) -> Self {
        Self::in_folder(self.folder.clone(), &self.guard.0.settings)
    }

    fn in_folder(folder: Arc<TempDir>, settings: &GuardSettings) -> Self {
        let telemetry = Telemetry::default();
        let guard = Guard::new(settings, Some(StateDir::at(folder.path())), telemetry.clone());
        guard.catch_up().now_or_never().unwrap();
        Self { guard, telemetry, folder, now: Instant::now() }
    }

    fn after(&self, time: Duration) -> Self {
        Self { now: self.now + time, ..self.clone() }
    }

    fn admit(&self, meta: &Value, call: Call<'_>) -> Admission {
        self.guard.begin_at(&Call { meta: Some(&Object::of(meta)), ..call }, self.now)
    }

    fn begin(&self, meta: &Value, call: Call<'_>) -> Box<Ticket> {
        let Admission::Admitted(ticket) = self.admit(meta, call) else { panic!("the call was not admitted") };
        ticket
    }

    fn finish(&self, ticket: Box<Ticket>, mut outcome: Outcome, shape: OutputShape) -> Answer {
        let mut trace = self.telemetry.call("tools/call", Carrier::default(), Carrier::default());
        let delivery = ticket.finish_at(&mut outcome, shape, &mut trace, self.now).now_or_never().unwrap();
        let (Ok(object) | Err(object)) = outcome;
        Answer {
            json: serde_json::from_slice(&object.to_bytes()).unwrap(),
            delivery,
            guard: self.guard.clone(),
        }
    }

    fn answer(&self, ticket: Box<Ticket>, text: &str) -> Answer {
        self.finish(
            ticket,
            Ok(Object::of(&json!({"content": [{"type": "text", "text": text}]}))),
            OutputShape::Open,
        )
    }

    /// A whole call that answers "same". Gives the note that the client got, or nothing.
    fn call(&self, meta: &Value, call: Call<'_>) -> String {
        self.answer(self.begin(meta, call), "same").written()
    }

    fn steer(&self, session: &str, text: &str) -> Result<api::Steer, SteerError> {
        let request = api::SteerRequest { session: session.into(), text: text.into(), ..Default::default() };
        self.guard.steer(&request).map(|receipt| receipt.steer.unwrap())
    }

    /// What `rollcall hook` does, with this as its only gateway. Gives what it adds to the context.
    fn hook(&self, session: &str, moment: Moment) -> String {
        self.hook_with(moment, api::HookReport { session: session.into(), ..Default::default() }, &[])
    }

    fn hook_with(&self, moment: Moment, report: api::HookReport, servers: &[api::ServerReport]) -> String {
        let report = api::HookReport { run: rand::random(), ..report };
        let reply = self.guard.hook_at(moment, &report, servers, self.now);
        let compaction = reply.compaction;
        let briefing = Briefing::new(&StateDir::at(self.folder.path()), &report, moment, &[reply]);
        let text = briefing.text().unwrap_or_default().to_owned();
        let_others_run();
        let receipt = api::HookReceipt { session: report.session, compaction, delivered: briefing.confirm() };
        self.guard.hook_receipt(receipt).unwrap();
        text
    }

    fn events(&self, kind: &str) -> Vec<Arc<api::Event>> {
        let mut events = self.telemetry.subscribe();
        iter::from_fn(|| events.try_next()).filter(|event| event.kind == kind).collect()
    }

    fn session(&self, name: &str) -> api::SessionReport {
        self.guard.sessions(Some(name)).sessions.remove(0)
    }
}

impl Answer {
    fn note(&self) -> String {
        let last = self.json["content"].as_array().and_then(|blocks| blocks.last());
        let text = last.map_or(&self.json["message"], |block| &block["text"]).as_str().unwrap_or_default();
        text.find("[rollcall]").map_or("", |start| &text[start..]).into()
    }

    fn written(self) -> String {
        let note = self.note();
        if let Some(delivery) = self.delivery {
            delivery.confirm();
            self.guard.settle_steers();
        }
        note
    }
}

fn named(session: &str) -> Value {
    json!({"rollcall/session": session})
}

fn holding(messages: impl Into<Value>) -> Value {
    json!({"rollcall/session": "s", "rollcall/messages": messages.into()})
}

fn tool(name: &str) -> Call<'_> {
    Call { server: "files", tool: name, ..Call::default() }
}
