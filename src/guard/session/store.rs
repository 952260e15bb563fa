//! Every session, and the ties that lead a call to its own.

use std::{
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, Instant},
};

use lru::LruCache;

use super::{
    identity::{KeyedBy, Sender, SessionId},
    state::Session,
    traces::Traces,
};
use crate::{config::GuardSettings, guard::request::ConnectionKey};

// Why a session's waiting steers have become late.
pub const RUN_CLOSED: &str = "its run closed first";
const EVICTED: &str = "its session was evicted";

/// Tool-use ids that a hook has announced and whose calls may still come.
const TIES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub struct Sessions {
    sessions: LruCache<SessionId, Session>,
    ttl: Duration,
    /// The session of each tool-use id that a hook has announced.
    ties: LruCache<u64, SessionId>,
    agent: Option<Agent>,
    /// The open connections that have called, but for the agent's.
    connections: LruCache<Arc<str>, Connection>,
    /// For each trace or process that connects anew for every call, the session that its next connection joins.
    reconnecting: LruCache<SessionId, SessionId>,
    traces: Traces,
    /// Sessions whose run has just ended, and how.
    closed: Vec<(SessionId, &'static str)>,
    unguarded_calls: u32,
}

/// The one agent that a gateway on stdio serves.
struct Agent {
    connection: SessionId,
    calls: u32,
    /// The session that its hooks last named, to which its calls belong.
    current: Option<SessionId>,
    /// The session that went by the connection's name before the first hook. It alone gets the steers
    /// that were sent to that name.
    renamed: Option<SessionId>,
}

struct Connection {
    /// Settled at its first call.
    session: SessionId,
    origin: Option<(SessionId, KeyedBy)>,
    calls: u32,
}

impl Sessions {
    pub fn new(settings: &GuardSettings) -> Self {
        let capacity = NonZeroUsize::new(settings.sessions).unwrap_or(NonZeroUsize::MIN);
        Self {
            sessions: LruCache::sparse(capacity),
            ttl: settings.ttl,
            ties: LruCache::sparse(TIES),
            agent: None,
            connections: LruCache::sparse(capacity),
            reconnecting: LruCache::sparse(capacity),
            traces: Traces::new(capacity),
            closed: Vec::new(),
            unguarded_calls: 0,
        }
    }

    /// Takes the trace from a request whose process begins a new one for every request.
    pub fn weigh_trace(&mut self, sender: &mut Sender<'_>, is_call: bool) {
        if let Some(process) = sender.process {
            sender.trace = sender.trace.filter(|trace| self.traces.is_key(&process.key, *trace, is_call));
        }
    }

    /// The session that a request belongs to, by the strongest key that it has.
    pub fn identify(&self, sender: &Sender<'_>) -> Option<(SessionId, KeyedBy)> {
        if sender.named.is_some() {
            return sender.named.clone();
        }
        if let Some(announced) = sender.tool_use.and_then(|id| self.ties.peek(&id)) {
            return Some((announced.clone(), KeyedBy::Hook));
        }
        let Some((key, connection)) = &sender.connection else { return sender.origin() };
        if let Some(agent) = self.agent.as_ref().filter(|agent| agent.connection == *connection) {
            let hooked = agent.current.clone().map(|id| (id, KeyedBy::Hook));
            return hooked.or_else(|| Some((connection.clone(), KeyedBy::Connection)));
        }
        // A connection is a session of its own, unless its sender has been seen to open one for each call.
        let settled = self.connections.peek(&key.0).map(|known| &known.session);
        let session = settled.or_else(|| self.reconnecting.peek(&sender.origin()?.0));
        Some((session.unwrap_or(connection).clone(), KeyedBy::Connection))
    }

    /// Counts a call of the session `id` on its connection.
    pub fn count_call(&mut self, sender: &Sender<'_>, id: &SessionId, keyed_by: KeyedBy) {
        if let Some(agent) = &mut self.agent {
            agent.calls = agent.calls.saturating_add(1);
        } else if let (Some((key, _)), KeyedBy::Connection) = (&sender.connection, keyed_by) {
            let first = || Connection { session: id.clone(), origin: sender.origin(), calls: 0 };
            let known = self.connections.get_or_insert_mut_ref(&key.0, first);
            known.calls = known.calls.saturating_add(1);
            if let (2, Some((origin, _))) = (known.calls, &known.origin) {
                self.reconnecting.pop(origin);
            }
        }
    }

    /// True if this shows the gateway's first call that could not be told apart.
    pub fn connection_ended(&mut self, key: &ConnectionKey, now: Instant) -> bool {
        let ended = match (self.connections.pop(&key.0), &self.agent) {
            (Some(Connection { session, origin: Some((origin, keyed_by)), calls: 1 }), _) => {
                let joined = self.reconnecting.get_or_insert(origin, || session.clone()).clone();
                // A sender's first calls can run side by side, before any has shown how it connects.
                let apart = (joined != session).then(|| self.sessions.pop(&session)).flatten();
                self.closed.extend(apart.is_some().then_some((session, RUN_CLOSED)));
                self.if_known(&joined, now, |joined| {
                    joined.keyed_by = keyed_by;
                    apart.into_iter().for_each(|apart| joined.absorb(apart));
                });
                return false;
            }
            (Some(Connection { session, calls, .. }), _) => {
                self.if_known(&session, now, Session::close_run);
                return calls == 1 && self.count_unguarded();
            }
            (None, Some(Agent { calls: 1, .. })) => return false,
            (None, Some(Agent { current: Some(id), .. })) => id.clone(),
            (None, _) => SessionId::of(key),
        };
        self.if_known(&ended, now, Session::close_run);
        false
    }

    /// Counts a call that nothing ties to any other. True if it is the first.
    pub fn count_unguarded(&mut self) -> bool {
        self.unguarded_calls = self.unguarded_calls.saturating_add(1);
        self.unguarded_calls == 1
    }

    pub fn unguarded_calls(&self) -> u32 {
        self.unguarded_calls
    }

    pub fn find_or_create<R>(
        &mut self,
        id: &SessionId,
        keyed_by: KeyedBy,
        now: Instant,
        work: impl FnOnce(&mut Session) -> R,
    ) -> R {
        let id = self.current_name(id);
        let (session, evicted) = self.sessions.get_or_push_mut_ref(&id, || Session::new(keyed_by, now));
        session.expire(self.ttl, now);
        let result = work(session);
        self.closed.extend(session.take_run_closed().then_some((id, RUN_CLOSED)));
        self.closed.extend(evicted.map(|(id, _)| (id, EVICTED)));
        result
    }

    /// Works on a session if it is known. This does not count as a use of it.
    pub fn if_known<R>(
        &mut self,
        id: &SessionId,
        now: Instant,
        work: impl FnOnce(&mut Session) -> R,
    ) -> Option<R> {
        let id = self.current_name(id);
        let session = self.sessions.peek_mut(&id)?;
        session.expire(self.ttl, now);
        let result = work(session);
        self.closed.extend(session.take_run_closed().then_some((id, RUN_CLOSED)));
        Some(result)
    }

    /// A session whose run has ended since this was last asked, and how.
    pub fn pop_closed(&mut self) -> Option<(SessionId, &'static str)> {
        self.closed.pop()
    }

    /// The session that an operator means. A user's id says whose it is, so it needs no `principal`.
    pub fn addressed(&self, name: &str, principal: Option<&str>) -> SessionId {
        let id = self.current_name(&SessionId::new(name, principal));
        let is_meant = |known: &&SessionId| known.name == id.name && principal.is_none();
        match self.sessions.contains(&id) {
            true => id,
            false => self.sessions.iter().map(|(known, _)| known).find(is_meant).unwrap_or(&id).clone(),
        }
    }

    pub fn knows(&self, id: &SessionId) -> bool {
        self.sessions.contains(&self.current_name(id))
    }

    /// Whether `run` is the session's open one.
    pub fn is_in_run(&mut self, id: &SessionId, run: &str, now: Instant) -> bool {
        self.if_known(id, now, |session| session.run())
            .flatten()
            .is_some_and(|open| open.id.to_string() == run)
    }

    /// Every session, the most recently used first.
    pub fn ids(&self) -> Vec<SessionId> {
        self.sessions.iter().map(|(id, _)| id.clone()).collect()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&SessionId, &mut Session)> {
        self.sessions.iter_mut()
    }

    /// The call with this tool-use id will belong to `id`.
    pub fn tie(&mut self, tool_use: u64, id: &SessionId) {
        self.ties.put(tool_use, id.clone());
    }

    pub fn serve_only(&mut self, connection: &ConnectionKey) {
        self.agent =
            Some(Agent { connection: SessionId::of(connection), calls: 0, current: None, renamed: None });
    }

    /// The calls that the one agent of a gateway on stdio has begun. Zero in any other gateway.
    pub fn agent_calls(&self) -> u32 {
        self.agent.as_ref().map_or(0, |agent| agent.calls)
    }

    /// Whether one of `agents` is the one that this gateway serves. None if it serves any.
    pub fn serves_one_of(&self, agents: &[String]) -> Option<bool> {
        self.agent.as_ref().map(|agent| agents.iter().any(|key| **key == *agent.connection.name))
    }

    /// The key of the agent that this gateway serves, and the failures that its hooks have told it of.
    pub fn agent_and_told(&self) -> Option<(Arc<str>, Vec<u64>)> {
        let agent = self.agent.as_ref()?;
        let session = agent.current.as_ref().and_then(|id| self.sessions.peek(id));
        Some((agent.connection.name.clone(), session.map(|session| session.told.clone()).unwrap_or_default()))
    }

    /// Whether a hook has said which session the agent is in.
    pub fn agent_is_named(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.current.is_some())
    }

    /// The agent's calls belong to `id`. Those that it made before its first hook did too.
    pub fn name_agent(&mut self, id: &SessionId) {
        let Some(agent) = &mut self.agent else { return };
        if agent.current.replace(id.clone()).is_none()
            && let Some(mut unnamed) = self.sessions.pop(&agent.connection)
        {
            agent.renamed = Some(id.clone());
            unnamed.keyed_by = KeyedBy::Hook;
            self.sessions.get_or_insert(id.clone(), || unnamed);
        }
    }

    /// The agent has left its conversation for the session `id`, which takes over nothing from it.
    pub fn move_agent(&mut self, id: &SessionId, now: Instant) {
        let Some(agent) = &mut self.agent else { return };
        let left = agent.current.replace(id.clone()).unwrap_or_else(|| agent.connection.clone());
        if left != *id {
            self.if_known(&left, now, Session::close_run);
        }
    }

    /// The name that `id` went by before the agent's first hook.
    pub fn former_name(&self, id: &SessionId) -> Option<&SessionId> {
        self.agent.as_ref().filter(|agent| agent.renamed.as_ref() == Some(id)).map(|agent| &agent.connection)
    }

    /// The name that `id` has had since the agent's first hook.
    pub fn current_name(&self, id: &SessionId) -> SessionId {
        let agent = self.agent.as_ref().filter(|agent| agent.connection == *id);
        agent.and_then(|agent| agent.renamed.as_ref()).unwrap_or(id).clone()
    }
}
