//! One tool, resource, template or prompt, and the form of it that each client takes.

use bytes::Bytes;

use super::{
    list::List,
    repair::repair,
    schema::{self, Found, Side},
};
use crate::{
    agents::tool_rules::{KNOWN, ToolRules},
    report::redact::excerpt,
    wire::{Object, mirror::Mirror},
};

pub(super) const OTHER_OUTPUT: &str =
    "the type of outputSchema is not \"object\", so it is left out for clients of the handshake era";

/// A tool, resource, template or prompt.
#[derive(Debug)]
pub struct Entry {
    /// The server's own name or URI for it.
    pub key: String,
    /// Its definition as the server sent it.
    pub sent: Bytes,
    /// Its definition with the `repairs` that every client needs.
    pub definition: Object,
    pub repairs: Vec<String>,
    /// What some clients refuse in a tool's schemas.
    pub flaws: Vec<Found>,
    /// A tool's arguments that travel in headers too.
    pub mirrors: Vec<Mirror>,
    /// A tool's `readOnlyHint`.
    pub is_read_only: bool,
    /// A tool's `outputSchema` is not that of an object, which only the stateless era allows.
    pub has_other_output: bool,
}

/// What a tool's flaws come to for one client.
#[derive(Default)]
pub struct Adapted<'a> {
    /// The flaw that keeps the tool from this client.
    pub withheld: Option<&'a Found>,
    /// The flaw that costs the tool its output schema.
    pub without_output: Option<&'a Found>,
    pub repaired: Vec<&'a Found>,
}

impl Entry {
    /// Fails with the reason if no client could be given the entry. Where requests carry `Mcp-Param-*` headers
    /// (`mirrors_arguments`), a tool that declares them wrongly could not be called.
    pub(crate) fn check(
        list: List,
        key: &str,
        sent: Object,
        mirrors_arguments: bool,
    ) -> Result<Self, String> {
        let (definition, repairs) = repair(list, &sent)?;
        let mirrors = match definition.bytes("inputSchema").map(|schema| Mirror::declared_in(&schema)) {
            Some(Err(reason)) if mirrors_arguments => return Err(reason),
            declared => declared.and_then(Result::ok).unwrap_or_default(),
        };
        let inspect = |side: Side| Some(schema::flaws(&definition.bytes(side.key())?, side));
        let sides = [Side::Input, Side::Output].into_iter().filter(|_| list == List::Tools);
        let flaws = sides.filter_map(inspect).flatten().collect();
        let is_read_only =
            definition.object("annotations").and_then(|hints| hints.read("readOnlyHint")) == Some(true);
        let has_other_output =
            definition.object("outputSchema").is_some_and(|it| it.str("type").as_deref() != Some("object"));
        Ok(Self {
            key: key.into(),
            sent: sent.into(),
            definition,
            repairs,
            flaws,
            mirrors,
            is_read_only,
            has_other_output,
        })
    }

    /// What must be done to the tool for a client with these rules.
    pub fn adapted(&self, rules: &ToolRules) -> Adapted<'_> {
        let refused = || self.flaws.iter().filter(|found| rules.refuses.contains(&found.flaw));
        let unmendable = |side| refused().find(|found| !found.is_mendable && Side::of(found.flaw) == side);
        let (withheld, without_output) = (unmendable(Side::Input), unmendable(Side::Output));
        if withheld.is_some() {
            return Adapted { withheld, ..Adapted::default() };
        }
        let is_kept = |found: &&Found| without_output.is_none() || Side::of(found.flaw) == Side::Input;
        Adapted { withheld, without_output, repaired: refused().filter(is_kept).collect() }
    }

    /// Why a client with these rules is not given the tool.
    pub fn refusal(&self, rules: &ToolRules) -> Option<String> {
        self.adapted(rules)
            .withheld
            .map(|found| format!("{}, which {} cannot take", found.problem, rules.client))
    }

    /// What is repaired, and what is done about each flaw for the clients that refuse it.
    pub fn notes(&self) -> Vec<String> {
        let note = |Found { flaw, problem, is_mendable }: &Found| {
            let outcome = match (is_mendable, Side::of(*flaw)) {
                _ if !KNOWN.iter().any(|rules| rules.refuses.contains(flaw)) => {
                    "served as sent, but refused by"
                }
                (true, _) => "repaired for",
                (false, Side::Input) => "the tool is withheld from",
                (false, Side::Output) => "the outputSchema is left out for",
            };
            format!("{problem}: {outcome} {}", flaw.refusers())
        };
        let repairs = self.repairs.iter().map(|repair| excerpt(&format!("{repair}: repaired"), 300));
        let other_output = self.has_other_output.then(|| OTHER_OUTPUT.into());
        repairs.chain(self.flaws.iter().map(note)).chain(other_output).collect()
    }

    /// The definition for a client with these rules, unless the tool is withheld from it.
    pub fn definition_for(&self, rules: &ToolRules) -> Option<Object> {
        let Adapted { withheld: None, without_output, repaired } = self.adapted(rules) else { return None };
        let mut definition = self.definition.clone();
        if without_output.is_some() {
            definition.remove("outputSchema");
        }
        for side in [Side::Input, Side::Output] {
            if repaired.iter().any(|found| Side::of(found.flaw) == side) {
                let mended = schema::mend(&definition.bytes(side.key())?, side, rules.refuses);
                definition.set(side.key(), mended);
            }
        }
        Some(definition)
    }
}
