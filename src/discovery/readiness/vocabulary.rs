//! What goes into the readiness machine, and what comes out.

use std::{sync::Arc, time::Duration};

use crate::{
    discovery::List,
    report::{Failure, Stage},
};

/// Something that happened.
#[derive(Clone, Debug)]
pub enum Input {
    /// The server's lists are wanted, so an idle one is opened.
    Start,
    /// The process runs, or the TCP and TLS connection stands.
    Connected,
    /// The capabilities to declare are known, so handshakes are no longer held.
    Released,
    /// The process exited when it was probed, which does not count as a failure.
    Relaunch,
    /// The handshake is done, and the server offers these lists.
    Agreed(Vec<List>),
    /// A list arrived, and is good for `ttl`.
    Listed { list: List, ttl: Option<Duration> },
    /// A list failed, and the server can be used without it.
    ListFailed { list: List, failure: Arc<Failure> },
    /// The process is alive past its deadline, and this is what is known of why.
    Overdue(Arc<Failure>),
    /// The attempt, or the connection, has failed.
    Failed { failure: Arc<Failure>, retry_after: Option<Duration> },
    /// A heartbeat went unanswered while calls are in flight, or (none) one was answered again.
    Busy(Option<Arc<Failure>>),
    /// A call wants the server.
    Demand,
    /// Somebody began (true) or ceased to wait for the server.
    Watched(bool),
    /// A list may have changed.
    Stale(List),
    /// A client asks for a list, so it is fetched if it is stale.
    Relist(List),
    /// All lists are stale, and any wait ends.
    Refresh,
    /// Start anew.
    Restart,
    /// The server has had no use for its idle timeout.
    Rest,
    /// End for good.
    Stop,
    /// A deadline may have passed.
    Tick,
}

/// Something for the driver to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Launch or dial, then say `Connected` or `Failed`.
    Connect,
    /// Agree on a revision, then say `Agreed`, `Relaunch` or `Failed`.
    Handshake,
    /// Fetch a list, then say `Listed`, `ListFailed` or `Failed`.
    List(List),
    /// Give up `stage`, which has taken `limit`, and say how it failed.
    Expire { stage: Stage, limit: Duration },
    /// Find out why the process is late, leave it running, and say `Overdue`.
    Investigate { limit: Duration },
    /// The attempt has succeeded.
    Opened,
    /// End the connection and all that uses it.
    Close,
    /// The wait before the next attempt begins.
    BackOff,
    /// Tell clients that the lists are stale.
    Announce,
}
