//! Opens the TCP and TLS connection to a URL.

#[derive(Debug)]
pub struct DialError;
