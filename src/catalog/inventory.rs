//! All tools as people are shown them, and the ways to pick some.

use std::{
    collections::{HashMap, HashSet},
    io,
};

use bytes::Bytes;
use globset::{Glob, GlobSet};

use super::{
    Catalog, Member,
    permit::Permit,
    search::{Document, Searcher},
    states::ToolStatus,
};
use crate::{
    config::{Access, User, spelling},
    discovery::{Context, ToolState},
    report::{ServerReport, api::ToolReports, redact::clean},
    wire::{Object, json},
};

/// Every tool, and the servers whose tools may not all be known. Its JSON is a [`ToolReports`].
#[derive(Default)]
pub struct Inventory {
    pub tools: Vec<ToolStatus>,
    pub missing: Vec<ServerReport>,
}

impl Catalog {
    pub fn inventory(&self) -> Inventory {
        let missing = self.members.iter().filter(|member| member.is_missing());
        Inventory { tools: self.tools(), missing: missing.map(|member| member.report()).collect() }
    }

    /// The owner's [`inventory`](Self::inventory), with what `access` lets `user` have of each tool and why.
    pub fn inventory_for(&self, user: &User, access: &Access) -> Inventory {
        let mut inventory = self.inventory();
        let Some(rights) = access.rights_of(user) else { return inventory };
        let permit = |member: &Member| Permit::of(&rights, &member.status.config, self.index.max_name_length);
        let permits: HashMap<_, _> =
            self.members.iter().map(|it| (clean(it.server.name()), permit(it))).collect();
        let permit_of = |server: &str| permits.get(server)?.as_ref();
        inventory.missing.retain(|server| permit_of(&server.name).is_some());
        for tool in &mut inventory.tools {
            let permit = permit_of(&tool.report.server);
            // It stands for tools that are not known yet.
            if tool.key.is_empty() && permit.is_some() {
                continue;
            }
            match permit.and_then(|permit| Some((permit.allowing(&tool.key)?, permit.rates(Some(&tool.key)))))
            {
                Some((rule, rates)) if tool.is_offered() => {
                    let rates = rates.iter().map(|(limiting, rate)| match limiting.number == rule.number {
                        true => format!("; at most {rate}"),
                        false => format!("; at most {rate} by {limiting}"),
                    });
                    tool.report.reason = Some(format!("allowed by {rule}{}", String::from_iter(rates)));
                }
                Some(_) => {}
                None => {
                    let why =
                        permit.map_or(format!("no access rule gives {user} this server"), Permit::limits);
                    (tool.report.state, tool.report.reason) = (ToolState::Filtered.to_string(), Some(why));
                }
            }
        }
        inventory
    }
}

impl Inventory {
    pub fn to_json(&self, with_definitions: bool) -> Bytes {
        let tool =
            |tool: &ToolStatus| if with_definitions { tool.to_json() } else { json::encode(&tool.report) };
        let rest = ToolReports { tools: Vec::new(), missing: self.missing.clone() };
        Object::of(&rest).with("tools", json::array(self.tools.iter().map(tool))).into()
    }

    pub fn from_json(text: Bytes) -> serde_json::Result<Self> {
        let all = Object::parse(&text).unwrap_or_default();
        let tools = all
            .array("tools")
            .unwrap_or_default()
            .iter()
            .map(ToolStatus::from_json)
            .collect::<Result<_, _>>()?;
        Ok(Self { tools, missing: all.read("missing").unwrap_or_default() })
    }

    /// Adds another gateway's. Each session of an agent has gateways of its own, so a tool that is the same stands once.
    pub fn merge(&mut self, mut other: Self) {
        let known: HashSet<_> = self.tools.iter().map(ToolStatus::to_json).collect();
        other.tools.retain(|tool| !known.contains(&tool.to_json()));
        self.tools.append(&mut other.tools);
        self.missing.append(&mut other.missing);
    }

    pub fn keep_servers(&mut self, names: &[String]) {
        self.tools.retain(|tool| names.contains(&tool.report.server));
        self.missing.retain(|server| names.contains(&server.name));
    }

    /// Keeps the tools whose names match with or without their prefix. If none does, gives a name that nearly does.
    pub fn keep_matching(&mut self, glob: &Glob) -> Result<Option<String>, globset::Error> {
        let names = self.tools.iter().flat_map(|tool| [&*tool.report.name, own_name(tool)]);
        let near = spelling::nearest(glob.glob(), names).map(String::from);
        let glob = GlobSet::new([glob])?;
        self.tools.retain(|tool| glob.is_match(&tool.report.name) || glob.is_match(own_name(tool)));
        Ok(near.filter(|_| self.tools.is_empty()))
    }

    /// Keeps the `limit` best tools for `query`, the best first. With no `context`, only words count. Gives the
    /// reason if embeddings were asked for and took no part.
    pub async fn keep_best(
        &mut self,
        query: &str,
        limit: usize,
        context: Option<&Context>,
    ) -> io::Result<Option<String>> {
        let document = |tool: &ToolStatus| Document {
            server: tool.report.server.clone(),
            name: own_name(tool).into(),
            definition: tool.definition.clone(),
        };
        let found =
            Searcher::default().score(|| self.tools.iter().map(document).collect(), query, context).await?;
        self.tools = found.best(limit, 0.0, |_| true).into_iter().map(|at| self.tools[at].clone()).collect();
        Ok(found.fallback)
    }
}

fn own_name(tool: &ToolStatus) -> &str {
    tool.report.name.split_once("__").map_or(&tool.report.name, |(_, own_name)| own_name)
}
