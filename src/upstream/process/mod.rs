//! Launches a process and makes sure that it ends.
