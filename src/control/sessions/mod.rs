//! Sessions, steers and hooks: the control API's routes, and what commands and gateways ask of them.
//!
//! One agent's session is spread over all of its gateways, and its steers wait in the state folder.

mod hook;
mod membership;
mod operator;
mod routes;
mod siblings;

pub use hook::answer_hook;
pub(super) use membership::Membership;
pub use operator::{cancel_steer, list, send_steer};
pub(super) use routes::{is_local, route, serves};
