//! Fetches one list, page by page.

use std::{collections::HashSet, sync::Arc, time::Duration};

use bytes::Bytes;

use super::{List, Listing, state::Link};
use crate::{
    config::Limits,
    tasks::blocking,
    upstream::Fault,
    wire::{Object, error},
};

/// A longer list is checked off the serving thread.
const CHECKED_IN_PLACE: usize = 128 << 10;

/// One fetch of one list.
pub(super) struct Fetch<'a> {
    pub list: List,
    pub link: &'a Link,
    pub limits: &'a Limits,
}

/// A list, or as much of it as came before its pages went wrong.
pub(super) struct Fetched {
    pub listing: Listing,
    pub ttl: Option<Duration>,
    pub cut_short: Option<Fault>,
}

#[derive(Default)]
struct Pages {
    definitions: Vec<Bytes>,
    bytes: usize,
    ttl: Option<Duration>,
    cursors: HashSet<Bytes>,
}

impl Fetch<'_> {
    pub async fn run(self) -> Result<Fetched, Fault> {
        let mut pages = Pages::default();
        let cut_short = match self.read_pages(&mut pages).await {
            Ok(()) => None,
            Err(fault @ (Fault::CursorRepeats { .. } | Fault::Limit { .. })) => Some(fault),
            Err(Fault::Rpc { code, .. }) if self.may_be_missing(code) && pages.cursors.is_empty() => None,
            Err(fault) => return Err(fault),
        };
        if let Some(Fault::CursorRepeats { .. }) = cut_short {
            let mut seen = HashSet::new();
            pages.definitions.retain(|definition| seen.insert(definition.clone()));
        }
        let Link { agreement, connection, .. } = self.link;
        let mirrors_arguments = agreement.revision.is_stateless() && connection.has_request_streams();
        let (list, definitions) = (self.list, Arc::new(pages.definitions));
        let check = move || Listing::new(list, &definitions, mirrors_arguments);
        let listing = match pages.bytes {
            ..CHECKED_IN_PLACE => check(),
            _ => blocking(check.clone()).await.unwrap_or_else(|_no_thread| check()),
        };
        Ok(Fetched { listing, ttl: pages.ttl, cut_short })
    }

    async fn read_pages(&self, pages: &mut Pages) -> Result<(), Fault> {
        let (method, mut params) = (self.list.method(), self.link.params());
        for _ in 0..self.limits.list_pages {
            let answer = self.link.connection.request(method.clone(), params.clone()).await?;
            let page = answer.map_err(|error| Fault::rpc(&method, &error))?;
            self.take(&page, pages)?;
            // An empty string is a real cursor.
            let Some(cursor) = page.bytes("nextCursor").filter(|_| page.has("nextCursor")) else {
                return Ok(());
            };
            if !pages.cursors.insert(cursor.clone()) {
                return Err(Fault::CursorRepeats {
                    cursor: String::from_utf8_lossy(&cursor).trim_matches('"').into(),
                });
            }
            params.set("cursor", cursor);
        }
        Err(Fault::Limit { setting: "limits.listPages", limit: self.limits.list_pages })
    }

    fn take(&self, page: &Object, pages: &mut Pages) -> Result<(), Fault> {
        let member = self.list.member();
        // Go writes an empty list as null.
        let definitions = page
            .array(member)
            .or_else(|| (page.get(member) == Some(b"null") || !self.is_declared()).then(Vec::new));
        let not_a_list =
            || Fault::invalid(format!("\"{member}\" in the answer is not an array"), page.original());
        // Copies, which do not keep alive the message that they came in.
        pages
            .definitions
            .extend(definitions.ok_or_else(not_a_list)?.iter().map(|it| Bytes::copy_from_slice(it)));
        pages.bytes += page.original().len();
        pages.ttl = pages.ttl.into_iter().chain(page.read("ttlMs").map(Duration::from_millis)).min();
        if pages.definitions.len() > self.limits.list_entries {
            pages.definitions.truncate(self.limits.list_entries);
            return Err(Fault::Limit { setting: "limits.listEntries", limit: self.limits.list_entries });
        }
        // Clients get the list as one message.
        if pages.bytes > self.limits.message_bytes {
            return Err(Fault::TooLarge { limit: self.limits.message_bytes });
        }
        Ok(())
    }

    fn is_declared(&self) -> bool {
        self.link.agreement.capabilities.has(self.list.capability())
    }

    /// Many servers have resources and no templates, or the reverse.
    fn may_be_missing(&self, code: i64) -> bool {
        code == error::METHOD_NOT_FOUND
            && (matches!(self.list, List::Resources | List::Templates) || !self.is_declared())
    }
}
