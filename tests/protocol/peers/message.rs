//! A message as the bytes that arrived, and a place to wait for one.

use std::{collections::HashMap, fmt, ops::Deref, time::Duration};

use http::HeaderMap;
use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::{Value, json, value::RawValue};

/// How long to wait for something that must happen. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A JSON-RPC message. It reads as a `Value`, and keeps its text for checks of fidelity.
#[derive(Clone)]
pub struct Message {
    pub text: String,
    /// Of the HTTP request or response that carried it.
    pub headers: HeaderMap,
    value: Value,
}

impl Message {
    pub fn new(text: impl Into<String>, headers: HeaderMap) -> Self {
        let text = text.into();
        // A `Value` holds neither `1e400` nor a lone surrogate, but the envelope must still be readable.
        let value = serde_json::from_str(&text).unwrap_or_else(|_| {
            let read = |path| raw(&text, path).and_then(|raw| serde_json::from_str::<Value>(raw).ok());
            json!({"id": read("id"), "method": read("method"), "params": {"name": read("params.name")}})
        });
        Self { text, headers, value }
    }

    /// The exact text of the member at a dotted path.
    #[track_caller]
    pub fn raw(&self, path: &str) -> &str {
        let Some(raw) = raw(&self.text, path) else { panic!("no {path} in {self:?}") };
        raw
    }

    /// The method; empty for a response.
    pub fn method(&self) -> &str {
        self["method"].as_str().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn result(&self) -> Value {
        assert!(self["result"].is_object(), "not a result: {self:?}");
        self["result"].clone()
    }

    #[track_caller]
    pub fn code(&self) -> i64 {
        let Some(code) = self["error"]["code"].as_i64() else { panic!("not an error: {self:?}") };
        code
    }

    /// The first text of a tool result that is not an error.
    #[track_caller]
    pub fn said(&self) -> String {
        assert_ne!(self["result"]["isError"], true, "{self:?}");
        self.result()["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// Why a call failed, from either an error or a tool result marked as one.
    #[track_caller]
    pub fn complaint(&self) -> &str {
        let as_result = &self["result"]["content"][0]["text"];
        let text = if self["result"]["isError"] == true { as_result } else { &self["error"]["message"] };
        let Some(text) = text.as_str() else { panic!("not a failure: {self:?}") };
        text
    }
}

fn raw<'a>(text: &'a str, path: &str) -> Option<&'a str> {
    path.split('.').try_fold(text, |object, key| {
        Some(serde_json::from_str::<HashMap<String, &RawValue>>(object).ok()?.get(key)?.get())
    })
}

impl Deref for Message {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1500}", self.text)
    }
}

/// What has arrived and has not been taken yet, in order.
pub struct Inbox<T> {
    items: Mutex<Vec<T>>,
    arrival: Condvar,
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        Self { items: Mutex::default(), arrival: Condvar::new() }
    }
}

impl<T: fmt::Debug> Inbox<T> {
    pub fn push(&self, item: T) {
        self.items.lock().push(item);
        self.arrival.notify_all();
    }

    /// Waits for an item that is `wanted`, and copies the latest such.
    #[track_caller]
    pub fn latest(&self, what: &str, wanted: impl Fn(&T) -> bool) -> T
    where
        T: Clone,
    {
        self.holding(what, &wanted).iter().rfind(|item| wanted(item)).unwrap().clone()
    }

    /// Waits for the first item that is `wanted`.
    #[track_caller]
    pub fn take(&self, what: &str, wanted: impl Fn(&T) -> bool) -> T {
        self.holding(what, &wanted).extract_if(.., |item| wanted(item)).next().unwrap()
    }

    #[track_caller]
    fn holding(&self, what: &str, wanted: impl Fn(&T) -> bool) -> MutexGuard<'_, Vec<T>> {
        let mut items = self.items.lock();
        self.arrival.wait_while_for(&mut items, |items| !items.iter().any(&wanted), PATIENCE);
        assert!(items.iter().any(wanted), "no {what} came; unread: {items:#?}");
        items
    }

    /// Takes every item that is `wanted`, without waiting.
    pub fn take_all(&self, wanted: impl Fn(&T) -> bool) -> Vec<T> {
        self.items.lock().extract_if(.., |item| wanted(item)).collect()
    }
}
