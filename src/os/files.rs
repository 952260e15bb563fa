//! Files' owners, links and modes.
