//! Every tool that the gateway knows of, with its state, and the reason if it is not offered.

use std::sync::Arc;

use bytes::Bytes;

use super::{Catalog, Member, names, render::ToolFormat, route::Route};
use crate::{
    agents::tool_rules::ToolRules,
    config::spelling,
    discovery::{Absent, List, Server, ToolState},
    report::{
        BYTES_PER_TOKEN, Report,
        api::ToolReport,
        redact::{MASK, clean, excerpt, known_secrets},
    },
    wire::{Object, json},
};

const REASON_LENGTH: usize = 600;
const NOT_OPENED: &str =
    "the server is opened for each user with their own credential, at their first request";

/// One tool as people are shown it.
#[derive(Clone)]
pub struct ToolStatus {
    pub report: ToolReport,
    /// As clients get it or, if they do not, as its server sent it.
    pub definition: Bytes,
    /// Its server's own name for it. It is not part of the JSON.
    pub(super) key: String,
}

impl ToolStatus {
    /// The report's JSON, with the definition as one more member.
    pub fn to_json(&self) -> Bytes {
        let mut definition = String::from_utf8_lossy(&self.definition).into_owned();
        for secret in known_secrets(&definition).into_iter().rev() {
            definition.replace_range(secret, MASK);
        }
        // A secret that is all digits may have been a number.
        let definition = Object::parse(&definition.into()).unwrap_or_default();
        Object::of(&self.report).with("definition", definition).into()
    }

    /// Undoes [`to_json`](Self::to_json).
    pub fn from_json(text: &Bytes) -> serde_json::Result<Self> {
        let mut tool = Object::parse(text).unwrap_or_default();
        let definition = tool.remove("definition").unwrap_or("{}".into());
        Ok(Self { report: serde_json::from_slice(&tool.to_bytes())?, definition, key: String::new() })
    }

    /// Whether clients can call it.
    pub fn is_offered(&self) -> bool {
        self.report.state.parse() == Ok(ToolState::Offered)
    }

    /// Stands for the unknown tools of a server that is missing, or that no user has opened yet.
    pub(super) fn of_server(member: &Member) -> Self {
        let reason = if member.is_missing() { &member.reason(REASON_LENGTH) } else { NOT_OPENED };
        let absence = Some((ToolState::Unavailable, reason));
        Self::new(member, [&format!("{}*", member.stem), ""], "{}".into(), absence)
    }

    fn new(
        member: &Member,
        [name, key]: [&str; 2],
        definition: Bytes,
        absence: Option<(ToolState, &str)>,
    ) -> Self {
        let description = Object::parse(&definition).unwrap_or_default().str("description").map(String::from);
        let report = ToolReport {
            name: clean(name),
            server: clean(member.server.name()),
            state: absence.map_or(ToolState::Offered, |(state, _)| state).to_string(),
            reason: absence.map(|(_, reason)| reason.into()),
            tokens: (definition.len() / BYTES_PER_TOKEN).try_into().unwrap_or(u32::MAX),
            description: excerpt(&description.unwrap_or_default(), 200),
            notes: Vec::new(),
        };
        Self { report, definition, key: key.into() }
    }
}

impl Catalog {
    /// Every tool, server by server, as it stands for the client that listed last or whose file has the server.
    pub(super) fn tools(&self) -> Vec<ToolStatus> {
        let mut routes = self.index.routes[List::Tools as usize].iter().peekable();
        let mut tools = Vec::new();
        for (index, member) in self.members.iter().enumerate() {
            let (listing, config) = (&member.status.offer[List::Tools], &member.status.config);
            while let Some(route) = routes.next_if(|route| route.member == index) {
                tools.push(self.status_of(route, listing.latest_client(config)));
            }
            tools.extend(listing.absent.iter().map(|absent| self.status_of_absent(member, absent)));
            if config.needs_user() && !member.is_missing() && member.status.offer.agreement.is_none() {
                tools.push(ToolStatus::of_server(member));
            }
            // Of a server that has never been up, only the lock file knows the tools.
            let pins = config.options.pins.iter().filter(|_| member.is_missing() && !listing.is_fetched());
            tools.extend(pins.flat_map(|pins| pins.tools()).map(|name| {
                let absence = (ToolState::Unavailable, &*member.reason(REASON_LENGTH));
                ToolStatus::new(member, [&self.name_of(member, name), name], "{}".into(), Some(absence))
            }));
        }
        tools
    }

    /// A tool that its server lists and no filter or pin keeps out, as it stands for a client with these rules.
    pub(super) fn status_of(&self, route: &Route, rules: &ToolRules) -> ToolStatus {
        let (member, entry) = (&self.members[route.member], &route.entry);
        let definition = entry.definition_for(rules).unwrap_or_else(|| entry.definition.clone());
        let absence = match member.status.is_down() {
            true => Some((ToolState::Unavailable, member.reason(REASON_LENGTH))),
            false => entry.refusal(rules).map(|reason| (ToolState::Withheld, reason)),
        };
        let absence = absence.as_ref().map(|(state, reason)| (*state, reason.as_str()));
        let definition = self.expose(List::Tools, route, definition).into();
        let mut tool = ToolStatus::new(member, [&route.name, &entry.key], definition, absence);
        tool.report.notes = entry.notes();
        if self.needs_other_era(route, ToolFormat::new("", true)) {
            tool.report
                .notes
                .push("it runs only as a task of the handshake era, so stateless clients lack it".into());
        }
        tool
    }

    pub(super) fn status_of_absent(&self, member: &Member, absent: &Absent) -> ToolStatus {
        let name = self.name_of(member, &absent.key);
        let definition =
            Object::parse(&absent.definition).unwrap_or_default().with("name", json::string(&name));
        ToolStatus::new(member, [&name, &absent.key], definition.into(), Some((absent.state, &absent.reason)))
    }

    /// The tool of that name, if it is known and not offered. The server's own name for it will do.
    pub fn find_absent(&self, name: &str) -> Option<ToolStatus> {
        let absent = |member| Member::absent_tools(member).iter().map(move |absent| (member, absent));
        let mut of_owners = self.possible_owners(name).into_iter().flat_map(absent);
        let found = of_owners.find(|(member, absent)| self.name_of(member, &absent.key) == name);
        let found =
            found.or_else(|| self.members.iter().flat_map(absent).find(|(_, absent)| absent.key == name));
        found.map(|(member, absent)| self.status_of_absent(member, absent))
    }

    /// The listed names that `name` is likeliest to have been meant for: one that is spelled nearly so, else those
    /// that differ only in their prefix, else those that it is a part of.
    pub fn near_misses(&self, list: List, name: &str) -> Vec<&str> {
        let names = || self.listed(list).map(|route| &*route.name);
        let own_name = name.rsplit_once("__").map_or(name, |(_, own_name)| own_name);
        if let Some(near) = spelling::nearest(name, names()) {
            return vec![near];
        }
        if let Some(near) = spelling::nearest(own_name, self.listed(list).map(|route| &*route.entry.key)) {
            return self
                .listed(list)
                .filter(|route| route.entry.key == near)
                .map(|route| &*route.name)
                .take(3)
                .collect();
        }
        names().filter(|known| own_name.len() > 3 && known.contains(own_name)).take(3).collect()
    }

    fn name_of(&self, member: &Member, own_name: &str) -> String {
        names::unrivalled(member, own_name, self.index.max_name_length)
    }
}

impl Member {
    /// How many of its tools the lock file holds.
    pub fn held_tools(&self) -> usize {
        self.absent_tools().iter().filter(|absent| absent.state == ToolState::Held).count()
    }

    pub(super) fn absent_tools(&self) -> &[Absent] {
        &self.status.offer[List::Tools].absent
    }
}

/// Warns, on the server that has the most, where a client is given more tools than it takes. `report` is of `servers`.
pub fn warn_of_tool_limits(servers: &[Arc<Server>], is_searched: bool, report: &mut Report) {
    let mut by_client = Vec::<(&ToolRules, Vec<usize>)>::new();
    for (index, server) in servers.iter().enumerate().filter(|_| !is_searched) {
        let status = server.status();
        for rules in status.offer[List::Tools].clients(&status.config) {
            match by_client.iter_mut().find(|(known, _)| *known == rules) {
                Some((_, indexes)) => indexes.push(index),
                None => by_client.push((rules, vec![index])),
            }
        }
    }
    for (ToolRules { client, max_tools, .. }, indexes) in by_client {
        let tools = |index: &usize| report.servers[*index].tools as usize;
        let total: usize = indexes.iter().map(tools).sum();
        if let (Some(most), Some(largest)) =
            (max_tools.filter(|most| total > *most), indexes.into_iter().max_by_key(tools))
        {
            report.servers[largest].warnings.push(format!(
                "{client} takes at most {most} tools, and its servers offer {total}; \
                 choose some with \"includeTools\", or use `rollcall serve --search`"
            ));
        }
    }
}
