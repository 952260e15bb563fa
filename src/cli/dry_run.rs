//! `rollcall dry_run`.
