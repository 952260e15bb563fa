//! Lets wrappers of equal entries use one process.
