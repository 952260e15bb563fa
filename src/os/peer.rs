//! The local process at the other end of a loopback connection.
