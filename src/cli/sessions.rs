//! `rollcall sessions`.
