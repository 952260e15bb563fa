//! What agents called, and why servers failed, kept after the gateways have ended.
