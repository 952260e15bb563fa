//! Notices edits to config files.
