//! `rollcall steer`.
