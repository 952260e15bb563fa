//! Every session, behind one mutex.

use std::{
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, Instant},
};

use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};

use super::{
    ConnectionKey,
    identity::{KeyedBy, Sender, SessionId},
    journal::Steer,
    session::Session,
    waiting::{EVICTED, RUN_CLOSED, Waiting},
};
use crate::config::GuardSettings;

/// Tool-use ids that a hook has announced and whose calls may still come.
const TIES: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub struct Store(Mutex<State>);

struct State {
    sessions: LruCache<SessionId, Session>,
    ttl: Duration,
    /// Outside the LRU, so that eviction loses none.
    waiting: Waiting,
    ties: LruCache<u64, SessionId>,
    agent: Option<Agent>,
}

/// The one agent that a gateway on stdio serves.
struct Agent {
    connection: SessionId,
    /// The session that its hooks last named, which then stands in for the connection.
    session: Option<SessionId>,
}

impl Store {
    pub fn new(settings: &GuardSettings) -> Self {
        Self(Mutex::new(State {
            sessions: LruCache::sparse(NonZeroUsize::new(settings.sessions).unwrap_or(NonZeroUsize::MIN)),
            ttl: settings.ttl,
            waiting: Waiting::default(),
            ties: LruCache::sparse(TIES),
            agent: None,
        }))
    }

    pub fn lock(&self) -> Locked<'_> {
        #[cfg(test)]
        super::tests::let_others_run();
        Locked(self.0.lock())
    }
}

/// The store, during a critical section.
pub struct Locked<'a>(MutexGuard<'a, State>);

impl Locked<'_> {
    /// The strongest key that a call has.
    pub fn identify(&self, sender: &Sender) -> Option<(SessionId, KeyedBy)> {
        let announced = || self.0.ties.peek(&sender.tool_use?);
        let hooked = || self.hook_session_of(sender.connection.as_ref()?);
        if sender.named.is_some() {
            return sender.named.clone();
        }
        match announced().or_else(hooked) {
            Some(id) => Some((id.clone(), KeyedBy::Hook)),
            None => Some((sender.connection.clone()?, KeyedBy::Connection)),
        }
    }

    /// Finds or creates a session and works on it, with no chance for another thread to come between.
    pub fn session<R>(
        &mut self,
        id: &SessionId,
        keyed_by: KeyedBy,
        now: Instant,
        work: impl FnOnce(&mut Session) -> R,
    ) -> R {
        let id = &self.current_name(id);
        #[cfg(split_lock)]
        {
            let read = self.0.sessions.peek(id).cloned();
            self.split();
            self.0.sessions.put(id.clone(), read.unwrap_or_else(|| Session::new(keyed_by, now)));
        }
        let ttl = self.0.ttl;
        let (session, evicted) = self.0.sessions.get_or_push_mut_ref(id, || Session::new(keyed_by, now));
        session.expire(ttl, now);
        let result = work(session);
        if session.take_run_closed() {
            self.make_late(id, RUN_CLOSED);
        }
        if let Some((evicted, _)) = evicted {
            self.make_late(&evicted, EVICTED);
        }
        result
    }

    /// Works on a session if it is known. This does not count as a use of it.
    pub fn if_known<R>(
        &mut self,
        id: &SessionId,
        now: Instant,
        work: impl FnOnce(&mut Session) -> R,
    ) -> Option<R> {
        let (id, ttl) = (&self.current_name(id), self.0.ttl);
        let session = self.0.sessions.peek_mut(id)?;
        session.expire(ttl, now);
        let result = work(session);
        if session.take_run_closed() {
            self.make_late(id, RUN_CLOSED);
        }
        Some(result)
    }

    pub fn knows(&self, id: &SessionId) -> bool {
        self.0.sessions.contains(&self.current_name(id))
    }

    /// Every session, the most recently used first.
    pub fn ids(&self) -> Vec<SessionId> {
        self.0.sessions.iter().map(|(id, _)| id.clone()).collect()
    }

    pub fn sessions_mut(&mut self) -> impl Iterator<Item = &mut Session> {
        self.0.sessions.iter_mut().map(|(_, session)| session)
    }

    pub fn waiting(&mut self) -> &mut Waiting {
        &mut self.0.waiting
    }

    /// The steers that wait for a session under either of its names, in order.
    pub fn steers_for(&self, id: &SessionId) -> Vec<Arc<Steer>> {
        self.0.waiting.addressed_to(id, self.former_name(id))
    }

    pub fn make_late(&mut self, id: &SessionId, why: &'static str) {
        for steer in self.steers_for(id) {
            self.0.waiting.make_late(&steer, why);
        }
    }

    pub fn serve_only(&mut self, connection: &ConnectionKey) {
        self.0.agent = Some(Agent { connection: SessionId::of(connection), session: None });
    }

    /// Whether one of `agents` is the one that this gateway serves. None if it serves any.
    pub fn serves_one_of(&self, agents: &[String]) -> Option<bool> {
        self.0.agent.as_ref().map(|agent| agents.iter().any(|key| **key == *agent.connection.name))
    }

    /// The key of the agent that this gateway serves, and the failures that its hooks have told it of.
    pub fn agent_and_told(&self) -> Option<(Arc<str>, Vec<u64>)> {
        let agent = self.0.agent.as_ref()?;
        let session = agent.session.as_ref().and_then(|id| self.0.sessions.peek(id));
        Some((agent.connection.name.clone(), session.map(|session| session.told.clone()).unwrap_or_default()))
    }

    /// From now on the agent's connection is the session `id`. What it did before goes with it.
    pub fn name_agent(&mut self, id: &SessionId) {
        let State { agent: Some(agent), sessions, .. } = &mut *self.0 else { return };
        agent.session = Some(id.clone());
        if let Some(mut unnamed) = sessions.pop(&agent.connection)
            && !sessions.contains(id)
        {
            unnamed.keyed_by = KeyedBy::Hook;
            sessions.put(id.clone(), unnamed);
        }
    }

    /// The call with this tool-use id will belong to `id`.
    pub fn tie(&mut self, tool_use: u64, id: &SessionId) {
        self.0.ties.put(tool_use, id.clone());
    }

    /// The name that `id` went by before the agent's first hook.
    pub fn former_name(&self, id: &SessionId) -> Option<&SessionId> {
        self.0
            .agent
            .as_ref()
            .filter(|agent| agent.session.as_ref() == Some(id))
            .map(|agent| &agent.connection)
    }

    pub fn current_name(&self, id: &SessionId) -> SessionId {
        self.hook_session_of(id).unwrap_or(id).clone()
    }

    pub fn connection_ended(&mut self, connection: &ConnectionKey) {
        self.if_known(&SessionId::of(connection), Instant::now(), Session::close_run);
    }

    /// The fault that the race tests must catch: the lock is released between a read and its write.
    #[cfg(split_lock)]
    pub fn split(&mut self) {
        MutexGuard::unlocked(&mut self.0, super::tests::let_others_run);
    }

    fn hook_session_of(&self, connection: &SessionId) -> Option<&SessionId> {
        self.0.agent.as_ref().filter(|agent| agent.connection == *connection)?.session.as_ref()
    }
}
