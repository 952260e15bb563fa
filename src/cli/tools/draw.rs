//! Tools as a table, and one tool with its parameters.

use console::{Alignment, measure_text_width, pad_str, style};

use crate::{
    catalog::{Inventory, ToolStatus},
    cli::draw::{self, counted},
    report::{
        Report,
        redact::{clean_lines, excerpt, shorten},
    },
    wire::{Object, json},
};

const NAME_WIDTH: usize = 48;
const DESCRIPTION_WIDTH: usize = 60;
/// How many levels of objects within a parameter are shown.
const MAX_DEPTH: usize = 3;

/// A line for each tool, the missing servers and the total. With `wants_detail`, a single tool is shown whole.
pub fn inventory(inventory: &Inventory, wants_detail: bool) -> String {
    let Inventory { tools, missing } = inventory;
    let widest = tools.iter().map(|tool| measure_text_width(&tool.report.name)).max().unwrap_or_default();
    let mut lines = match &tools[..] {
        [only] if wants_detail => whole(only),
        _ => tools.iter().map(|tool| row(tool, widest.min(NAME_WIDTH))).collect(),
    };
    if !missing.is_empty() {
        let report = draw::report(&Report { servers: missing.clone() });
        lines.extend(report.rsplit_once('\n').map(|(servers, _total)| servers.to_owned()));
    }
    if tools.len() != 1 || !wants_detail {
        let offered: Vec<_> = tools.iter().filter(|tool| tool.is_offered()).collect();
        let tokens: u64 = offered.iter().map(|tool| u64::from(tool.report.tokens)).sum();
        let total =
            format!("{} of {} offered, about {tokens} tokens", offered.len(), counted(tools.len(), "tool"));
        lines.push(style(total).bold().to_string());
    }
    lines.join("\n")
}

fn row(tool: &ToolStatus, width: usize) -> String {
    let report = &tool.report;
    let name = pad_str(&report.name, width, Alignment::Left, None);
    let line = match &report.reason {
        Some(reason) if !tool.is_offered() => {
            format!("{} {name}  {:>11}  {reason}", style("✗").red(), style(&report.state).yellow())
        }
        reason => {
            let about =
                reason.clone().unwrap_or_else(|| shorten(report.description.clone(), DESCRIPTION_WIDTH));
            let cost = format!("{} tokens", report.tokens);
            format!("{} {name}  {cost:>11}  {}", style("✓").green(), style(about).dim())
        }
    };
    line.trim_end().into()
}

fn whole(tool: &ToolStatus) -> Vec<String> {
    let (report, definition) = (&tool.report, Object::parse(&tool.definition).unwrap_or_default());
    let is_read_only =
        definition.object("annotations").and_then(|hints| hints.read("readOnlyHint")) == Some(true);
    let access = if is_read_only { ", read-only" } else { "" };
    let mut lines =
        vec![format!("{}  {}{access}, {} tokens", style(&report.name).bold(), report.state, report.tokens)];
    let reason = report.reason.iter().map(|reason| ("reason", reason));
    lines.extend(draw::labelled(reason.chain(report.notes.iter().map(|note| ("note", note)))));
    if let Some(description) = definition.str("description") {
        lines.push(String::new());
        lines.extend(clean_lines(description.trim().lines()));
    }
    for (key, heading) in [("inputSchema", "Parameters"), ("outputSchema", "Result")] {
        let (schema, mut rows) = (definition.object(key).unwrap_or_default(), Vec::new());
        properties(&schema, &schema, 1, &mut rows);
        let width =
            |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or_default();
        let (name_width, kind_width) = (width(0).min(NAME_WIDTH), width(1).min(NAME_WIDTH));
        if !rows.is_empty() {
            lines.push(format!("\n{}", style(heading).bold()));
        }
        lines.extend(rows.iter().map(|[name, kind, about]| {
            let pad = |text, width| pad_str(text, width, Alignment::Left, None);
            format!("{}  {}  {about}", pad(name, name_width), pad(kind, kind_width)).trim_end().to_owned()
        }));
    }
    lines
}

/// A row of name, type and description for each property, followed by those within it.
fn properties(root: &Object, schema: &Object, depth: usize, rows: &mut Vec<[String; 3]>) {
    let required: Vec<String> = schema.read("required").unwrap_or_default();
    for (name, property) in schema.object("properties").unwrap_or_default().entries() {
        let property = Object::parse(&property).unwrap_or_default();
        let need = if required.iter().any(|it| *it == name) { ", required" } else { "" };
        let default = property.get("default").map(|it| format!(" (default {})", String::from_utf8_lossy(it)));
        let about =
            format!("{}{}", property.str("description").unwrap_or_default(), default.unwrap_or_default());
        let kind = excerpt(&kind(&property, 0), 120) + need;
        rows.push(["  ".repeat(depth) + &excerpt(&name, 80), kind, excerpt(&about, 1000)]);
        if depth < MAX_DEPTH && rows.len() < 1000 {
            let inner = property.object("items").unwrap_or(property);
            let target = inner.str("$ref").and_then(|reference| {
                reference
                    .strip_prefix("#/")?
                    .split('/')
                    .try_fold(root.clone(), |holder, key| holder.object(key))
            });
            properties(root, target.as_ref().unwrap_or(&inner), depth + 1, rows);
        }
    }
}

/// The values that a schema takes, as TypeScript would put them.
fn kind(schema: &Object, depth: usize) -> String {
    let raw = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
    let within = |text| {
        if depth < MAX_DEPTH {
            kind(&Object::parse(&text).unwrap_or_default(), depth + 1)
        } else {
            "…".into()
        }
    };
    let name = |name: &[u8]| match (json::text(name).as_deref(), schema.bytes("items")) {
        (Some("array"), Some(items)) => format!("array of {}", within(items)),
        (name, _) => name.unwrap_or("any").into(),
    };
    let choices: Vec<_> = if let Some(values) = schema.array("enum") {
        values.iter().map(|value| raw(value)).collect()
    } else if let Some(schemas) = schema.array("anyOf").or_else(|| schema.array("oneOf")) {
        schemas.into_iter().map(within).collect()
    } else if let Some(types) = schema.array("type") {
        types.iter().map(|kind| name(kind)).collect()
    } else if let Some(reference) = schema.str("$ref") {
        reference.rsplit('/').take(1).map(String::from).collect()
    } else {
        vec![schema.get("const").map_or_else(|| name(schema.get("type").unwrap_or_default()), raw)]
    };
    choices.join(" | ")
}
