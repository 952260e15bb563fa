//! From a file's text to its entries and settings as they are written. No variable is filled in here.

pub mod access;
pub mod entry;
pub mod env_file;
pub mod fields;
pub mod file;
pub mod keys;
pub mod locate;
pub mod options;
pub mod references;
pub mod settings;
pub mod spelling;
pub mod syntax;
pub mod team;
pub mod tree;
