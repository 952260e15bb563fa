//! Tries edits to a server's entry until it opens.
