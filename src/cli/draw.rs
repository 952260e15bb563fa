//! `rollcall draw`.
