//! `rollcall ui`.
