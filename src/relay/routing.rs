//! Finds the server that a name or a URI leads to, waiting only for those that could own it.

use std::{sync::Arc, time::Instant};

use futures_util::{StreamExt, stream::FuturesUnordered};
use xxhash_rust::xxh3::xxh3_64;

use super::{Client, Relay, answer::NoResult, lists::RELIST_WAIT};
use crate::{
    catalog::{Catalog, Route, has_prefix_of},
    config::ServerConfig,
    discovery::{Entry, List, Server},
    report::State,
    wire::{Object, OutputShape},
};

/// A tool or a prompt, and its server.
pub(super) struct Named {
    pub server: Arc<Server>,
    /// None for a name that is passed on although the server does not list it.
    pub entry: Option<Arc<Entry>>,
    pub shape: OutputShape,
    /// Its name in lists, which a call by the server's own name does not use.
    pub listed_as: Option<Arc<str>>,
}

impl Named {
    fn at(catalog: &Catalog, route: &Route) -> Self {
        Self {
            server: catalog.server_of(route).clone(),
            entry: Some(route.entry.clone()),
            shape: route.output_shape(),
            listed_as: Some(route.name.clone()),
        }
    }

    /// Puts the server's own name in the place of the client's.
    pub fn rename(&self, holder: &mut Object, name: &str) {
        if let Some(entry) = self.entry.as_ref().filter(|entry| entry.key != name) {
            holder.set_or_remove("name", entry.definition.bytes("name"));
        }
    }
}

impl Relay {
    pub(super) async fn find(&self, client: &Client, list: List, name: &str) -> Result<Named, NoResult> {
        match lookup(&self.catalog_of(client), list, name) {
            Some(named) => Ok(named),
            None => Box::pin(self.search(client, list, name)).await,
        }
    }

    /// The name may belong to a server that is starting, has failed, or has a stale list.
    async fn search(&self, client: &Client, list: List, name: &str) -> Result<Named, NoResult> {
        let catalog = self.catalog_of(client);
        let noun = if list == List::Tools { "tool" } else { "prompt" };
        let unknown = || NoResult::invalid(format!("Unknown {noun}: {name}"));
        let max_length = self.context.settings().max_name_length;
        let owners = catalog.possible_owners(name, max_length);
        let sole = owners.first().filter(|_| !catalog.is_merged).map(|member| &member.server);
        if list == List::Tools && sole.is_some_and(|server| !server.config.options.tools.allows(name)) {
            return Err(unknown());
        }
        // A lazy server may have gained the name since its lists were cached.
        for member in owners.iter().filter(|member| member.server.is_unconfirmed()) {
            member.server.demand();
        }
        let mut catching_up: FuturesUnordered<_> =
            owners.iter().map(|member| catch_up(&member.server, &[list])).collect();
        let mut outage = None;
        while let Some(caught_up) = catching_up.next().await {
            if let Some(named) = lookup(&self.catalog_of(client), list, name) {
                return Ok(named);
            }
            outage = outage.or(caught_up.err());
        }
        let catalog = self.catalog_of(client);
        let by_own_name = (list == List::Tools).then(|| catalog.find_by_own_name(name)).flatten();
        match (outage, by_own_name, sole) {
            (Some(outage), ..) => Err(outage),
            (_, Some(route), _) => Ok(Named::at(&catalog, route)),
            (.., Some(server)) => {
                Ok(Named { server: server.clone(), entry: None, shape: OutputShape::Open, listed_as: None })
            }
            _ => {
                let servers = self.servers();
                let is_owner = |config: &ServerConfig| {
                    config.options.prefix.as_deref() != Some("") && has_prefix_of(name, config, max_length)
                };
                let disabled =
                    servers.iter().find(|server| !server.config.enabled && is_owner(&server.config));
                let Some(disabled) = disabled else { return Err(unknown()) };
                Err(NoResult::invalid(format!(
                    "Unknown {noun}: {name}; server {} is disabled in the config ({})",
                    disabled.name(),
                    disabled.config.origin
                )))
            }
        }
    }

    /// The servers to ask for a URI, each with its own form of it: the owner, or else all that have resources.
    pub(super) async fn locate(&self, client: &Client, uri: &str) -> Vec<(Arc<Server>, String)> {
        if let Some(known) = self.locate_known(&self.catalog_of(client), uri) {
            return vec![known];
        }
        let catalog = self.catalog_of(client);
        let unfailed = catalog.members.iter().filter(|member| member.status.state != State::Failed);
        let mut catching_up: FuturesUnordered<_> =
            unfailed.map(|member| catch_up(&member.server, &[List::Resources, List::Templates])).collect();
        while catching_up.next().await.is_some() {
            if let Some(known) = self.locate_known(&self.catalog_of(client), uri) {
                return vec![known];
            }
        }
        let catalog = self.catalog_of(client);
        let usable = catalog.members.iter().filter(|member| member.status.state != State::Failed);
        let with_resources = usable.filter(|member| {
            member.status.offer.agreement.as_ref().is_some_and(|agreed| agreed.capabilities.has("resources"))
        });
        with_resources.map(|member| (member.server.clone(), uri.to_owned())).collect()
    }

    pub(super) fn locate_known(&self, catalog: &Catalog, uri: &str) -> Option<(Arc<Server>, String)> {
        if let Some((member, own)) = catalog.locate_uri(uri) {
            return Some((catalog.members[member].server.clone(), own));
        }
        let giver = self.handed_out.lock().get(&xxh3_64(uri.as_bytes())).cloned()?;
        let member = catalog.members.iter().find(|member| *member.server.name() == *giver)?;
        Some((member.server.clone(), uri.into()))
    }

    /// Notes that `server` gave out `uri`, and gives the form that leads back to it if that is another.
    pub(super) fn hand_out(&self, catalog: &Catalog, server: &Server, uri: &str) -> Option<String> {
        let member = catalog.members.iter().position(|member| member.server.name() == server.name())?;
        if catalog.locate_uri(uri).is_some() {
            return catalog.expose_uri(member, uri);
        }
        let is_first =
            **self.handed_out.lock().get_or_insert(xxh3_64(uri.as_bytes()), || server.name().into())
                == *server.name();
        (!is_first).then(|| catalog.mark_uri(member, uri))
    }
}

fn lookup(catalog: &Catalog, list: List, name: &str) -> Option<Named> {
    catalog.find(list, name).map(|route| Named::at(catalog, route))
}

/// Waits until the server's `lists` are as new as it can make them, or says why it is down.
pub(super) fn catch_up(
    server: &Arc<Server>,
    lists: &[List],
) -> impl Future<Output = Result<(), NoResult>> + use<> {
    let (server, lists) = (server.clone(), lists.to_vec());
    async move {
        let is_known = server.state().is_usable() && server.status().offer.agreement.is_some();
        let _lease = match is_known {
            true => None,
            false => Some(server.lease(usize::MAX).await.map_err(|why| NoResult::unavailable(&server, why))?),
        };
        let now = Instant::now();
        for list in lists {
            server.relist(list, now);
            server.relisted(list, now + RELIST_WAIT).await;
        }
        Ok(())
    }
}
