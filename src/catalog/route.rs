//! An entry under the name that clients know it by.

use std::sync::{Arc, OnceLock};

use crate::{discovery::Entry, wire::OutputShape};

/// An entry, and the way to it.
pub struct Route {
    /// Its name or URI for clients.
    pub name: Arc<str>,
    pub entry: Arc<Entry>,
    /// The index of its server among the members.
    pub member: usize,
    output_shape: OnceLock<OutputShape>,
}

impl Route {
    /// A route under the server's own name for the entry.
    pub(super) fn new(entry: &Arc<Entry>, member: usize) -> Self {
        Self { name: entry.key.as_str().into(), entry: entry.clone(), member, output_shape: OnceLock::new() }
    }

    /// What a tool's `outputSchema` leaves room for.
    pub fn output_shape(&self) -> OutputShape {
        *self.output_shape.get_or_init(|| OutputShape::of_tool(&self.entry.definition))
    }
}
