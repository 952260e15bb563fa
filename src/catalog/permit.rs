//! What a user gets of a server that is theirs. Their catalog is made of that alone, so lists, search,
//! suggestions and instructions have nothing to hide.

use std::sync::Arc;

use super::names;
use crate::{
    config::{Grant, Rate, Rights, Rule, ServerConfig, ToolName},
    discovery::{Agreement, List, Listing, Offer, Status},
    report::{BYTES_PER_TOKEN, Cause, Failure, ServerReport},
    wire::Object,
};

/// The capabilities that go with tools.
const OF_TOOLS: [&str; 3] = ["tools", "tasks", "logging"];
const EXTENSIONS_OF_TOOLS: [&str; 2] = ["io.modelcontextprotocol/tasks", "io.modelcontextprotocol/ui"];

/// A user's rights to one server.
pub struct Permit {
    grant: Grant,
    is_operator: bool,
    config: Arc<ServerConfig>,
    max_name_length: usize,
}

impl Permit {
    /// None if the server is not the user's.
    pub fn of(rights: &Rights, config: &Arc<ServerConfig>, max_name_length: usize) -> Option<Self> {
        let grant = rights.grant(config)?;
        Some(Self { grant, is_operator: rights.is_operator(), config: config.clone(), max_name_length })
    }

    /// Whether it takes in the server's resources, prompts and extensions, and so all of its tools.
    pub fn is_whole(&self) -> bool {
        self.grant.allowing(None).is_some()
    }

    /// The first rule that allows a tool, by the server's own name for it.
    pub fn allowing(&self, tool: &str) -> Option<&Rule> {
        self.grant.allowing(Some(ToolName { own: tool, hashed: &|| self.hashed(tool) }))
    }

    /// The rates that count a call of `tool` or, with none, any other request.
    pub fn rates(&self, tool: Option<&str>) -> Vec<(&Rule, Rate)> {
        let hashed = || self.hashed(tool.unwrap_or_default());
        self.grant.rated(tool.map(|own| ToolName { own, hashed: &hashed })).collect()
    }

    /// Why all else is refused, with the rules.
    pub fn limits(&self) -> String {
        format!("of server {}, {}", self.config.name, self.grant.limits())
    }

    /// The server as the user may know it.
    pub(super) fn narrow(&self, status: Status) -> Status {
        let failure = status.failure.as_ref().map(|failure| self.failure(failure));
        let offer = if self.is_whole() { status.offer } else { self.tools_of(&status.offer) };
        Status { failure, offer, ..status }
    }

    /// `report` as the user may know it. `status` is that of the same server.
    pub fn report(&self, mut report: ServerReport, status: &Status) -> ServerReport {
        if !self.is_whole() {
            let tools =
                status.offer[List::Tools].entries.iter().filter(|it| self.allowing(&it.key).is_some());
            let sizes: Vec<_> = tools.map(|tool| tool.definition.original().len()).collect();
            let at_most = |all: u32, own: usize| own.try_into().map_or(all, |own| all.min(own));
            report.tools = at_most(report.tools, sizes.len());
            report.tokens = at_most(report.tokens, sizes.iter().sum::<usize>() / BYTES_PER_TOKEN);
            (report.resources, report.prompts) = (0, 0);
        }
        if self.is_operator {
            return report;
        }
        let failure = status.failure.as_ref().map(|failure| self.failure(failure).as_ref().into());
        // Warnings quote the server's output, and name tools.
        ServerReport { failure, warnings: Vec::new(), pid: None, client: None, ..report }
    }

    /// `failure` as the user may know it. A message may quote the server's output, so only operators get it.
    fn failure(&self, failure: &Arc<Failure>) -> Arc<Failure> {
        if self.is_operator { failure.clone() } else { without_evidence(failure, &self.config).into() }
    }

    fn tools_of(&self, offer: &Offer) -> Offer {
        let mut tools = Listing::clone(&offer[List::Tools]);
        tools.entries.retain(|tool| self.allowing(&tool.key).is_some());
        tools.absent.retain(|tool| self.allowing(&tool.key).is_some());
        let mut narrowed = Offer::default();
        narrowed[List::Tools] = Arc::new(tools);
        narrowed.agreement = offer.agreement.as_ref().map(|agreement| {
            let mut capabilities = only(&agreement.capabilities, &OF_TOOLS);
            if let Some(extensions) = agreement.capabilities.object("extensions") {
                capabilities.set("extensions", only(&extensions, &EXTENSIONS_OF_TOOLS));
            }
            Arc::new(Agreement {
                revision: agreement.revision,
                result: agreement.result.clone(),
                capabilities,
            })
        });
        narrowed
    }

    fn hashed(&self, tool: &str) -> String {
        names::with_hash(&self.config, tool, self.max_name_length)
    }
}

/// The stage, the cause and the finding of `failure`, in words that hold nothing of the server or the machine.
pub fn without_evidence(failure: &Failure, config: &ServerConfig) -> Failure {
    let Failure { stage, cause, finding, .. } = *failure;
    let meaning = cause.explanation().meaning;
    let message = match cause {
        Cause::LimitReached => &failure.message,
        _ => meaning.split_inclusive(". ").next().unwrap_or_default().trim(),
    };
    let is_own_credential = cause.is_about_credentials() && config.needs_user();
    let hint = match is_own_credential {
        true => {
            "this server is opened with your own credential; check what your client sends, or ask an operator"
        }
        false => "ask an operator of this gateway, who can see the evidence",
    };
    Failure { finding, ..Failure::new(stage, cause, message).with_hint(hint) }
}

fn only(object: &Object, keys: &[&'static str]) -> Object {
    keys.iter().fold(Object::default(), |mut kept, &key| {
        kept.set_or_remove(key, object.bytes(key));
        kept
    })
}
