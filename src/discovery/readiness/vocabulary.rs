//! What goes into the readiness machine, and what comes out.

use std::{sync::Arc, time::Duration};

use crate::{
    discovery::{List, policy::Policy},
    report::{Failure, Stage},
};

/// Something that happened.
#[derive(Clone, Debug)]
pub enum Input {
    /// The server's lists are wanted, so an idle one is opened.
    Start,
    /// It is the process's turn to be launched.
    Launching,
    /// The starting process has spent this much more time waiting for a core.
    Starved(Duration),
    /// The process runs, or the TCP and TLS connection stands.
    Connected,
    /// The capabilities to declare are known, and with them which stored lists would fit.
    Declared,
    /// The stored lists have been looked for, so handshakes are no longer held.
    Released,
    /// The process exited when it was probed, which does not count as a failure.
    Relaunch,
    /// The handshake is done, and the server offers these lists.
    Agreed(Vec<List>),
    /// A list arrived, and is good for `ttl`.
    Listed { list: List, ttl: Option<Duration> },
    /// A list failed, and the server can be used without it.
    ListFailed { list: List, failure: Arc<Failure> },
    /// The failure's stage is late and is left to finish, and this is what is known of why.
    Overdue(Arc<Failure>),
    /// The attempt, or the connection, has failed.
    Failed { failure: Arc<Failure>, retry_after: Option<Duration> },
    /// An open server has this trouble, or (none) is rid of it.
    Troubled(Trouble, Option<Arc<Failure>>),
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
    /// Shake hands anew, and let the calls in flight finish on the old connection.
    Renegotiate,
    /// The same, since a shared process is gone or is not for this wrapper. That is no reason to keep a lazy server.
    Displaced,
    /// The entry's options have changed.
    Reconfigured(Policy),
    /// The server has had no use for its idle timeout.
    Rest,
    /// End for good.
    Stop,
    /// A deadline may have passed.
    Tick,
}

/// What makes an open server degraded, beside a failed list. The first that it has is reported.
#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    /// A heartbeat is unanswered while calls are in flight.
    Busy,
    /// Its calls are refused for its login.
    LoginRefused,
    /// It lacks what it was configured for, such as any tool.
    Useless,
}

/// Something for the driver to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Look for stored lists, then say `Released`.
    Recall,
    /// Dial, or wait for a turn, say `Launching` and launch. Then say `Connected` or `Failed`.
    Connect,
    /// Agree on a revision, then say `Agreed`, `Relaunch` or `Failed`.
    Handshake,
    /// Fetch a list, then say `Listed`, `ListFailed` or `Failed`.
    List(List),
    /// Give up `stage`, which has taken `limit`, and say how it failed.
    Expire { stage: Stage, limit: Duration },
    /// Find out why `stage` has taken `limit`, leave it running, and say `Overdue`.
    Investigate { stage: Stage, limit: Duration },
    /// The attempt has succeeded.
    Opened,
    /// End the connection and all that uses it.
    Close,
    /// The same, once the calls in flight have finished.
    Drain,
    /// Stop the server once it has had no use for this long, or (none) never.
    WatchIdle(Option<Duration>),
    /// The wait before the next attempt begins.
    BackOff,
    /// Tell clients that the lists are stale.
    Announce,
}
