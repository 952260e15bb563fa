//! Puts rollcall into a client's files, and takes it out again.
