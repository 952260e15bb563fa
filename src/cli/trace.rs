//! `rollcall trace`.
