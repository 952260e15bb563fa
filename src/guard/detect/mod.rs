//! The rules that notice loops and compactions. They do no I/O, and take the time as an argument.

mod arguments;
mod compaction;
pub mod fingerprint;
mod ledger;
mod progress;

pub use compaction::{Compactions, Observed, Signal, Signals};
pub use ledger::{Called, Ending, Entry, Ledger};
pub use progress::{Ring, StoredRing, Streak};
