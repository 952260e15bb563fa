//! A wrapper's standing at its hub.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};

/// How long a client may take to tell its roots.
const ROOTS_PATIENCE: Duration = Duration::from_secs(10);

/// Where a wrapper's next connection goes.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Placement {
    /// To the hub of its entry.
    #[default]
    Shared,
    /// To the hub for its entry and the roots with this fingerprint, since the first hub has others.
    WithRoots(String),
    /// To a process of its own, for this reason.
    Apart(String),
}

/// Whether a wrapper may use the process that it is connected to.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Standing {
    Admitted,
    /// Not until its client's roots are known.
    Held,
    /// Not any more.
    Displaced(Placement),
}

/// One connection to a hub.
pub struct Seat {
    /// The hub's process id.
    pub hub: u32,
    standing: watch::Sender<Standing>,
    pub(super) ending: Mutex<Option<String>>,
}

impl Seat {
    pub(super) fn new(hub: u32) -> Self {
        Self { hub, standing: watch::Sender::new(Standing::Admitted), ending: Mutex::default() }
    }

    /// Whether lists and calls may be sent.
    pub fn is_admitted(&self) -> bool {
        *self.standing.borrow() == Standing::Admitted
    }

    /// Waits until they may.
    pub async fn admitted(&self) {
        drop(self.standing.subscribe().wait_for(|standing| *standing == Standing::Admitted).await);
    }

    /// Waits until the wrapper has to move, and says where to. `on_admission` is called each time it is let in.
    pub async fn displaced(&self, on_admission: impl Fn()) -> Placement {
        let mut changes = self.standing.subscribe();
        loop {
            let standing = changes.borrow_and_update().clone();
            match standing {
                Standing::Displaced(placement) => return placement,
                Standing::Held if timeout(ROOTS_PATIENCE, changes.changed()).await.is_err() => {
                    let seconds = ROOTS_PATIENCE.as_secs();
                    return Placement::Apart(format!("its client did not tell its roots within {seconds} s"));
                }
                Standing::Held => {}
                Standing::Admitted => {
                    on_admission();
                    drop(changes.changed().await);
                }
            }
        }
    }

    /// Keeps calls back until the hub has judged the client's roots, which it is about to hear have changed.
    pub fn hold(&self) {
        self.stand(Standing::Held);
    }

    /// Has the process ended when this connection is closed. The other wrappers are told `why`.
    pub fn end_for_all(&self, why: &str) {
        *self.ending.lock() = Some(why.into());
    }

    pub(super) fn stand(&self, next: Standing) {
        if !matches!(*self.standing.borrow(), Standing::Displaced(_)) {
            self.standing.send_replace(next);
        }
    }
}
