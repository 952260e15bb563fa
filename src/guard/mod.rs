//! Sessions: no progress, compaction and steering.
