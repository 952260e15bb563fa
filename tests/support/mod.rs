//! The black-box harness: the real binary, in a scratch folder, between raw clients and mock servers.
//!
//! ```ignore
//! let world = World::new();
//! let notes = Mock::stdio(json!({"era": "new"}));
//! world.servers(json!({"notes": notes.entry()}));
//! let gateway = world.serve();
//! let answer = gateway.client(Era::Old).call("notes__echo", json!({"n": 1}));
//! assert_eq!(answer["result"]["structuredContent"]["n"], 1);
//! ```
//!
//! Every call blocks until an event, and panics with what it saw if none comes within [`PATIENCE`].
//! Whatever was started ends when its handle is dropped.

// Each test binary uses its own part.
#![allow(dead_code, unused_imports)]

mod client;
mod feed;
mod http;
mod mock;
mod running;
mod world;

pub use client::{Client, Era, text_of};
pub use feed::{Feed, PATIENCE};
pub use http::{HttpAnswer, Streaming, http, http_stream};
pub use mock::{Mock, Received, mock_binary};
pub use running::{Output, Running, kill, signal};
pub use serde_json::{Value, json};
pub use world::{CONFIG, Gateway, TOKEN, World, rollcall_binary, server_in};

pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// `text` with Unix's separator for each of Windows', also where JSON has doubled that.
pub fn slashed(text: &str) -> String {
    text.replace(r"\\", "/").replace('\\', "/")
}

/// Asserts that `text` has each of `parts`.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
