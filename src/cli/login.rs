//! `rollcall login`.
