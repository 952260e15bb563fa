//! What one server offers: its four lists, checked entry by entry, and why any entry is not offered.

mod entry;
mod list;
mod listing;
mod repair;
mod schema;
mod screen;

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
};

pub use entry::Entry;
pub use list::List;
pub use listing::{Absent, Changes, Listing, ToolState};

use super::Agreement;
use crate::{
    config::ServerConfig,
    report::redact::{clean, excerpt},
};

/// A server's handshake and its lists, as last seen.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    /// None until a handshake has succeeded, in this run or in the one that was cached.
    pub agreement: Option<Arc<Agreement>>,
    lists: [Arc<Listing>; 4],
}

impl Offer {
    /// Puts a fetched or cached list in the place of the last, with the filters and pins of `config` applied.
    pub(super) fn replace(&mut self, list: List, mut listing: Listing, config: &ServerConfig) -> Changes {
        let earlier = &self[list];
        listing.succeed(earlier);
        screen::screen(list, &mut listing, earlier, config);
        if listing.is_same(earlier) {
            return Changes::default();
        }
        for warning in listing.warnings.iter().filter(|warning| !earlier.warnings.contains(warning)) {
            tracing::warn!(server = config.name, "{warning}");
        }
        let changes = listing.changes_since(earlier);
        self[list] = Arc::new(listing);
        changes
    }

    /// Applies the filters and pins of a reloaded `config` to the tools at hand.
    pub(super) fn screen(&mut self, config: &ServerConfig) -> Changes {
        match self[List::Tools].is_fetched() {
            true => self.replace(List::Tools, Listing::clone(&self[List::Tools]), config),
            false => Changes::default(),
        }
    }

    /// The instructions for clients: the server's own, unless others are pinned.
    pub fn instructions(&self, config: &ServerConfig) -> Option<String> {
        let sent = self.sent_instructions()?;
        let pinned = config.options.pins.as_ref().and_then(|pins| pins.other_instructions(&sent));
        Some(pinned.map(String::from).unwrap_or(sent)).filter(|text| !text.is_empty())
    }

    /// The server's own instructions, which may be empty. None before any handshake.
    pub fn sent_instructions(&self) -> Option<String> {
        Some(self.agreement.as_ref()?.result.str("instructions").unwrap_or_default().into())
    }

    /// What was repaired, withheld or held, for the server's report.
    pub(super) fn warnings(&self, config: &ServerConfig) -> Vec<String> {
        let mut warnings: Vec<_> = self.lists.iter().flat_map(|listing| listing.warnings.clone()).collect();
        warnings.extend(screen::client_warnings(&self[List::Tools], config));
        if self.agreement.as_ref().is_some_and(|agreement| !agreement.revision.is_stateless()) {
            warnings.extend(screen::output_warning(&self[List::Tools]));
        }
        let Some(pins) = config.options.pins.as_ref().filter(|pins| pins.damage().is_none()) else {
            return warnings;
        };
        if self.sent_instructions().is_some_and(|sent| pins.other_instructions(&sent).is_some()) {
            let remedy = pins.remedy();
            warnings.push(clean(&format!(
                "its instructions have changed, so the pinned ones are served; {remedy}"
            )));
        }
        warnings
    }

    /// Which of the entry's `requiredTools` is not offered, and why.
    pub fn lacks_required(&self, config: &ServerConfig) -> Option<String> {
        let tools = &self[List::Tools];
        let prefix = format!("{}__", config.options.prefix.as_deref().unwrap_or(&config.name));
        let lacking = config.options.required_tools.iter().filter_map(|name| {
            let is_named = |key: &str| key == name || name.strip_prefix(&prefix) == Some(key);
            let absent = tools.absent.iter().find(|absent| is_named(&absent.key));
            let why = || {
                absent
                    .map_or("the server does not list".into(), |it| format!("is {}: {}", it.state, it.reason))
            };
            (!tools.entries.iter().any(|entry| is_named(&entry.key)))
                .then(|| format!("\"{name}\", which {}", why()))
        });
        let lacking: Vec<_> = lacking.collect();
        (!lacking.is_empty())
            .then(|| excerpt(&format!("\"requiredTools\" has {}", lacking.join("; and ")), 290))
    }

    /// Whether both hold the very same lists. No entry is compared.
    pub(crate) fn shares_lists_with(&self, other: &Self) -> bool {
        self.lists.iter().zip(&other.lists).all(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
    }
}

impl Index<List> for Offer {
    type Output = Arc<Listing>;

    fn index(&self, list: List) -> &Arc<Listing> {
        &self.lists[list as usize]
    }
}

impl IndexMut<List> for Offer {
    fn index_mut(&mut self, list: List) -> &mut Arc<Listing> {
        &mut self.lists[list as usize]
    }
}
