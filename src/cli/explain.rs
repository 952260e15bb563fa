//! `rollcall explain`.
