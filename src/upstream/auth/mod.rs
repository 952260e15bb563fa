//! Logins to remote servers.
