//! What agents called, and why servers failed, kept after the gateways have ended.
//!
//! Each gateway appends its calls to a file of its own, so writers share no lock and a crash tears one
//! line at most. Of each server, only the last tools, failure and stderr are kept.

mod audit;
mod call;
mod folder;
mod kept;
mod reader;
mod spool;
mod summary;
mod waiting;
mod writer;

pub use audit::{Audit, AuditContext, AuditEvent};
pub use call::{Call, Outcome, millis};
pub use folder::id as folder_id;
pub use kept::{Kept, Stderr, Tools};
pub use reader::{Filter, ListedCall, Listing, latest};
pub use summary::{Summary, Tallies, Usage, summary};
pub use writer::Writer;
