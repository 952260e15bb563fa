//! Reading from the terminal.
