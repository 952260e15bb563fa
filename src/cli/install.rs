//! `rollcall install`.
