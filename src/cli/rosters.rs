//! `rollcall rosters`.
