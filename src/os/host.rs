//! The user, the folders and the variables of this machine.
