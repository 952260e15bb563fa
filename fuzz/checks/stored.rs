//! The files that rollcall writes, and that anything may have changed since.

use bytes::Bytes;

use super::with_file;
use crate::{
    config::lock::Lock,
    history::{self, Filter},
    state::StateDir,
    telemetry::{
        otlp_json::{self, TracesData},
        waterfall,
    },
    wire::Object,
};

/// The input is a lock file, and also the definition of a tool that is pinned in one.
pub fn lock(input: &[u8]) {
    let read = |text: &[u8]| {
        let lock = with_file("rollcall.lock", text, |file| Lock::beside(&file.with_file_name("mcp.json")));
        lock.expect("the file is there")
    };
    if let Ok(text) = read(input).render() {
        read(text.as_bytes()).render().expect("what was written can be read");
    }
    let Ok(definition) = Object::parse(&Bytes::copy_from_slice(input)).map(Bytes::from) else { return };
    let mut lock = Lock::empty("mcp.json".as_ref());
    lock.pin("server", "", [("tool", definition.clone())].into_iter());
    let stored = read(lock.render().expect("it is not damaged").as_bytes());
    assert_eq!(stored.pins("server").refusal("tool", &definition), None);
}

pub fn history(input: &[u8]) {
    with_file("history/calls/0.v1.tsv", input, |file| {
        let state = StateDir::at(file.ancestors().nth(3).expect("the file is in a folder"));
        history::latest(&state, &Filter::default(), 2).expect("damaged lines are left out");
        history::summary(&state, &Filter::default()).expect("damaged lines are left out");
    });
}

pub fn trace(input: &[u8]) {
    let mut traces = TracesData::default();
    if otlp_json::read_into(&mut traces, input).is_ok() {
        waterfall::lay_out(&traces, 10);
        waterfall::Filter { failed: true, ..waterfall::Filter::default() }.apply(&mut traces);
    }
}
