//! `rollcall hook`.
