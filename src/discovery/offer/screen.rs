//! Applies a config's filters and pins to a list, and words the warnings about what is repaired or kept out.

use std::collections::{BTreeMap, HashSet};

use super::{
    entry::OTHER_OUTPUT,
    list::List,
    listing::{Absent, Listing, ToolState},
    schema::Found,
};
use crate::{
    agents::tool_rules::{self, Flaw},
    config::ServerConfig,
    report::redact::{clean, excerpt},
};

const MAX_WARNINGS: usize = 32;
/// How many tools one warning names.
const MAX_NAMED: usize = 5;

/// Sorts what the server listed into what is offered and what is not.
pub(super) fn screen(list: List, listing: &mut Listing, earlier: &Listing, config: &ServerConfig) {
    let filter = Some(&config.options.tools).filter(|_| list == List::Tools);
    let pins = config.options.pins.as_ref().filter(|_| list == List::Tools);
    let (mut entries, mut absent, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    // Comparing with a pin is slow, so what the same pins have let through is not compared again.
    let has_same_pins = pins.is_some() && pins == earlier.pins.as_ref();
    let accepted: HashSet<_> = earlier.entries.iter().filter(|_| has_same_pins).map(|it| &it.sent).collect();
    let noun = list.noun();
    for checked in &listing.checked {
        let (key, definition) =
            checked.as_ref().map_or_else(|it| (&it.key, &it.definition), |it| (&it.key, &it.sent));
        let mut keep_out = |state, reason: &str| {
            absent.push(Absent {
                key: key.clone(),
                definition: definition.clone(),
                state,
                reason: clean(reason),
            });
        };
        match (checked, filter.and_then(|filter| filter.refusal(key))) {
            (Err(nameless), _) if key.is_empty() => {
                warnings.push(format!("a {noun} with no {} is withheld: {}", list.key(), nameless.reason));
            }
            (_, Some(reason)) => keep_out(ToolState::Filtered, &reason),
            (Err(withheld), None) => {
                warnings.push(format!("{noun} \"{key}\" is withheld: {}", withheld.reason));
                keep_out(ToolState::Withheld, &withheld.reason);
            }
            (Ok(entry), None) => match pins
                .filter(|_| !accepted.contains(definition))
                .and_then(|pins| pins.refusal(key, definition))
            {
                Some(reason) => keep_out(ToolState::Held, &reason),
                None => entries.push(entry.clone()),
            },
        }
    }
    let repaired = entries.iter().filter(|entry| !entry.repairs.is_empty());
    warnings
        .extend(repaired.map(|it| format!("{noun} \"{}\" was repaired: {}", it.key, it.repairs.join("; "))));
    if warnings.len() > MAX_WARNINGS {
        warnings.truncate(MAX_WARNINGS);
        warnings.push("more entries were repaired or withheld; `rollcall tools` names each tool".into());
    }

    let own_names: Vec<_> = listing.keys().collect();
    if let Some(filter) = filter {
        let unmatched = filter.unmatched(&own_names).into_iter().take(MAX_WARNINGS);
        warnings.extend(unmatched.map(|pattern| format!("{pattern}, which matches none of its tools")));
        // An allow list that a client reads too lets nothing through there unless it has the server's own names.
        let allowed: Vec<_> = entries.iter().map(|entry| entry.key.as_str()).collect();
        warnings.extend(filter.prefixed(&allowed).first().map(|pattern| {
            format!("{pattern}; rollcall reads it without the prefix, but a client that reads this entry would not")
        }));
    }
    absent.extend(listing.dropped.iter().cloned());
    if let Some(damage) = pins.and_then(|pins| pins.damage()) {
        warnings.push(format!("every tool is held, since the lock file is damaged: {damage}"));
    } else if let Some(pins) = pins {
        let held = absent.iter().filter(|it| it.state == ToolState::Held);
        if let Some(first) = held.clone().next() {
            warnings.push(of_tools(held.map(|it| it.key.as_str()).collect(), "held", &first.reason));
        }
        let known: HashSet<_> =
            own_names.into_iter().chain(listing.dropped.iter().map(|it| &*it.key)).collect();
        absent.extend(pins.tools().filter(|name| !known.contains(name)).map(|name| Absent {
            key: name.into(),
            definition: "{}".into(),
            state: ToolState::Removed,
            reason: "the lock file has it, and its server does not list it".into(),
        }));
    }

    listing.warnings = warnings.iter().map(|warning| excerpt(warning, 400)).collect();
    listing.pins = pins.cloned();
    listing.bytes = entries.iter().map(|entry| entry.definition.original().len()).sum();
    listing.flawed =
        entries.iter().filter(|entry| !entry.flaws.is_empty() || entry.has_other_output).cloned().collect();
    (listing.entries, listing.absent) = (entries, absent);
}

/// What is done to flawed tools for the client whose file has the server, and for each client that has listed.
/// Once a client that is not known has listed, it is also what the known ones would refuse.
pub(super) fn client_warnings(tools: &Listing, config: &ServerConfig) -> Vec<String> {
    if tools.flawed.is_empty() {
        return Vec::new();
    }
    let clients = tools.clients(config);
    let has_unknown_client = tools.served_to.lock().contains(&&tool_rules::UNKNOWN);

    // The tools of each outcome and flaw, and the problem of the first.
    let mut groups = BTreeMap::<(String, Flaw), (Vec<&str>, &str)>::new();
    for entry in &tools.flawed {
        let mut outcomes = Vec::new();
        for rules in &clients {
            let (adapted, client) = (entry.adapted(rules), rules.client);
            outcomes.extend(adapted.withheld.map(|it| (format!("withheld from {client}"), it)));
            outcomes.extend(
                adapted.without_output.map(|it| (format!("listed with no outputSchema for {client}"), it)),
            );
            outcomes.extend(adapted.repaired.into_iter().map(|it| (format!("repaired for {client}"), it)));
        }
        let is_untouched = |found: &&Found| !clients.iter().any(|rules| rules.refuses.contains(&found.flaw));
        let untouched = entry.flaws.iter().filter(|_| has_unknown_client).filter(is_untouched);
        outcomes.extend(
            untouched.map(|it| (format!("served as sent, which {} cannot take", it.flaw.refusers()), it)),
        );
        for (outcome, found) in outcomes {
            let (names, _) = groups.entry((outcome, found.flaw)).or_insert((Vec::new(), &found.problem));
            names.extend((names.last() != Some(&&*entry.key)).then_some(&*entry.key));
        }
    }
    groups.into_iter().map(|((outcome, _), (names, problem))| of_tools(names, &outcome, problem)).collect()
}

/// Output schemas that the handshake era does not allow.
pub(super) fn output_warning(tools: &Listing) -> Option<String> {
    let names: Vec<_> = tools.flawed.iter().filter(|it| it.has_other_output).map(|it| &*it.key).collect();
    (!names.is_empty()).then(|| of_tools(names, "repaired", OTHER_OUTPUT))
}

/// Says what became of some tools, and why for the first of them.
fn of_tools(names: Vec<&str>, outcome: &str, reason: &str) -> String {
    let named: Vec<_> =
        names.iter().take(MAX_NAMED).map(|name| format!("\"{}\"", excerpt(name, 64))).collect();
    let more =
        Some(names.len() - named.len()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    match &named[..] {
        [only] => format!("tool {only} is {outcome}: {reason}"),
        _ => format!(
            "tools {}{} are {outcome}; the first: {reason}",
            named.join(", "),
            more.unwrap_or_default()
        ),
    }
}
