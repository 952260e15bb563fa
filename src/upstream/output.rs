//! What a process wrote beside the protocol.
