//! The commands, and everything that is drawn for people.

pub mod draw;
pub mod dry_run;
pub mod explain;
pub mod hook;
pub mod install;
pub mod login;
pub mod rosters;
pub mod sessions;
pub mod steer;
pub mod trace;
pub mod ui;
