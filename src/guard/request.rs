//! What the guard is told of a call.

use std::{borrow::Cow, sync::Arc};

use xxhash_rust::xxh3::xxh3_64;

use crate::{
    os::{lineage, peer::LocalProcess},
    wire::{Arguments, Object},
};

const MAX_NAME_BYTES: usize = 128;

/// A `tools/call`, as it arrives.
#[derive(Clone, Copy, Default)]
pub struct Call<'a> {
    /// Who is calling, where a gateway has several users. None is its owner.
    pub principal: Option<&'a str>,
    /// The request's `_meta`.
    pub meta: Option<&'a Object>,
    /// The session that the `Rollcall-Session` header, the URL or the library's caller names.
    pub session_header: Option<&'a str>,
    /// The connection, if it outlasts the request.
    pub connection: Option<&'a ConnectionKey>,
    /// The id of the trace that the caller says the call belongs to.
    pub trace: Option<u128>,
    /// The process that sent it over HTTP, if that is on this machine and no proxy.
    pub process: Option<&'a LocalProcess>,
    /// The name in the client's `clientInfo`, or nothing.
    pub client: &'a str,
    /// The server that will answer.
    pub server: &'a str,
    /// The tool, as the client names it.
    pub tool: &'a str,
    /// The arguments.
    pub arguments: Option<&'a Arguments>,
    /// The tool's `readOnlyHint`.
    pub read_only: bool,
}

/// A client's connection, which stands for its session when nothing better is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConnectionKey(pub(super) Arc<str>);

impl ConnectionKey {
    /// The key of an HTTP session, from its `Mcp-Session-Id`.
    pub fn new(id: &str) -> Self {
        Self(bounded(id).into())
    }

    /// The key of this process's stdio: the agent that started it. Every wrapper that the agent
    /// starts has the same one, and its hooks find it among their ancestors.
    pub fn of_parent_process() -> Self {
        Self::new(&lineage::parent_key())
    }
}

/// `name`, or its start and a hash of the whole if it is too long.
pub fn bounded(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_NAME_BYTES {
        return name.into();
    }
    let start = &name[..name.floor_char_boundary(MAX_NAME_BYTES - 17)];
    format!("{start}~{:016x}", xxh3_64(name.as_bytes())).into()
}
