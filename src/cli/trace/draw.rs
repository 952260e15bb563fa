//! A waterfall as text: a tree of labels, a bar and a time for each span, and each failure in place.

use std::collections::HashSet;

use console::{Alignment, Style, measure_text_width, pad_str, style};
use jiff::{Timestamp, tz::TimeZone};

use crate::{
    cli::draw::{duration, labelled},
    report::api::{SpanGroup, SpanNote, SpanRow, Waterfall},
};

/// Deeper spans are indented no further.
const DEEPEST: usize = 12;

/// `waterfall`, for a terminal of `columns`, with times of day in `zone`. It has no final line end.
pub fn waterfall(waterfall: &Waterfall, columns: usize, zone: &TimeZone) -> String {
    let rows = waterfall.groups.iter().flat_map(|group| &group.rows);
    let widest = rows.map(|row| 3 * depth(row) + 2 + measure_text_width(&row.label)).max().unwrap_or(0);
    let labels = widest.min(columns / 2);
    let bars = columns.saturating_sub(labels + 12).clamp(10, 64);

    let mut sheet = Sheet { labels, bars, zone, explained: HashSet::new() };
    let mut blocks: Vec<_> = waterfall.groups.iter().map(|group| block(group, &mut sheet)).collect();
    if waterfall.omitted > 0 {
        let note = format!("earlier calls that went well: {} (--calls shows more)", waterfall.omitted);
        blocks.push(style(note).dim().to_string());
    }
    blocks.join("\n\n")
}

struct Sheet<'a> {
    /// The widths of the two columns.
    labels: usize,
    bars: usize,
    zone: &'a TimeZone,
    /// A failure that recurs unchanged has its evidence drawn only the first time.
    explained: HashSet<(&'a str, &'a [SpanNote])>,
}

fn block<'a>(group: &'a SpanGroup, sheet: &mut Sheet<'a>) -> String {
    let Sheet { labels, bars, zone, .. } = *sheet;
    let time = group.time.parse::<Timestamp>().unwrap_or_default().to_zoned_datetime(zone.clone());
    let session = group.session.as_ref().map(|session| format!("  session {session}")).unwrap_or_default();
    let mut lines = vec![format!(
        "{}{session}  {}",
        style(time.strftime("%F %T%.3f")).bold(),
        style(format!("trace {}", group.trace_id)).dim()
    )];
    for (row, (branch, trunk)) in group.rows.iter().zip(branches(&group.rows)) {
        let (mark, colour) = look(row);
        let label = format!("{}{} {}", style(branch).dim(), colour.apply_to(mark), row.label);
        let label = match measure_text_width(&label) {
            width if width > labels => console::truncate_str(&label, labels, "…").into_owned(),
            _ => pad_str(&label, labels, Alignment::Left, None).into_owned(),
        };
        let bar = colour.apply_to(bar(row, group.duration_ms, bars));
        lines.push(format!("{label}  {bar} {:>9}", duration(row.duration_ms)));

        let trunk = style(trunk).dim();
        lines.extend(row.reason.iter().map(|reason| format!("{trunk}{}", colour.apply_to(reason))));
        if row.reason.as_ref().is_some_and(|reason| !sheet.explained.insert((reason, &row.notes))) {
            continue;
        }
        let notes = labelled(row.notes.iter().map(|note| (note.label.as_str(), &note.text)));
        lines.extend(notes.map(|note| format!("{trunk}{note}")));
    }
    lines.join("\n")
}

fn depth(row: &SpanRow) -> usize {
    DEEPEST.min(row.depth as usize)
}

/// For each row, the lines of the tree before its label, and those before the text under it.
fn branches(rows: &[SpanRow]) -> Vec<(String, String)> {
    // Going upwards: whether a line at each depth has yet to reach a row further down.
    let mut continues = [false; DEEPEST + 2];
    let mut drawn = Vec::new();
    for depth in rows.iter().rev().map(depth) {
        let lines =
            |to: usize| (1..to).map(|at| if continues[at] { "│  " } else { "   " }).collect::<String>();
        let twig = match depth {
            0 => "",
            _ if continues[depth] => "├─ ",
            _ => "└─ ",
        };
        let below = if continues[depth + 1] { "│ " } else { "  " };
        drawn.push((lines(depth) + twig, lines(depth + 1) + below));
        continues[depth] = true;
        continues[depth + 1..].fill(false);
    }
    drawn.reverse();
    drawn
}

fn look(row: &SpanRow) -> (char, Style) {
    match (row.status.as_str(), row.role.as_str()) {
        ("failed", _) => ('✗', Style::new().red()),
        ("degraded", _) => ('!', Style::new().yellow()),
        ("running", _) => ('…', Style::new().cyan()),
        ("cancelled", _) => ('-', Style::new().dim()),
        (_, "backoff" | "discovery") => ('·', Style::new().dim()),
        _ => ('✓', Style::new().green()),
    }
}

fn bar(row: &SpanRow, whole_ms: f64, width: usize) -> String {
    // A group of no length gives NaN, which the cast turns into 0.
    let cells = |ms: f64| (ms / whole_ms * width as f64).round() as usize;
    let start = cells(row.start_ms).min(width - 1);
    let length = cells(row.start_ms + row.duration_ms).min(width).saturating_sub(start);
    let stroke = if row.role == "backoff" { "┄" } else { "━" };
    let bar = if length == 0 { "╸".to_owned() } else { stroke.repeat(length) };
    format!("{:start$}{bar:rest$}", "", rest = width - start)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::telemetry::{
        otlp_json::{TracesData, read_into},
        waterfall::{Filter, lay_out},
    };

    /// A span whose trace is named by the first digit of its `id`.
    fn span(id: &str, parent: &str, name: &str, ms: (u64, u64), attributes: Value, error: &str) -> Value {
        let value = |json: &Value| match json {
            Value::Array(lines) => {
                json!({"arrayValue": {"values": lines.iter().map(|line| json!({"stringValue": line})).collect::<Vec<_>>()}})
            }
            Value::Number(number) => json!({"intValue": number.to_string()}),
            text => json!({"stringValue": text}),
        };
        let attributes = attributes.as_object().unwrap().iter();
        let attributes: Vec<_> =
            attributes.map(|(key, json)| json!({"key": key, "value": value(json)})).collect();
        let nanos = |ms: u64| (50_520_000 + ms) * 1_000_000;
        json!({
            "traceId": id[..1].repeat(8), "spanId": id, "parentSpanId": parent, "name": name,
            "startTimeUnixNano": nanos(ms.0), "endTimeUnixNano": nanos(ms.1), "attributes": attributes,
            "status": if error.is_empty() { json!({}) } else { json!({"code": "STATUS_CODE_ERROR", "message": error}) },
        })
    }

    fn morning() -> Vec<Value> {
        let at = |server, stage| json!({"mcp.server.name": server, "mcp.discovery.stage": stage, "rollcall.attempt": 1});
        let exited = |attempt| {
            json!({
                "mcp.server.name": "github", "mcp.discovery.stage": "handshake", "error.type": "process_exited",
                "rollcall.attempt": attempt, "rollcall.hint": "set TOKEN", "rollcall.evidence.exit_code": 1,
                "rollcall.evidence.stderr": ["Error: TOKEN is required", "  at main.js:3"],
            })
        };
        let why = "the process exited with code 1";
        let call = |id, ms, attributes, error| {
            let mut call = span(id, "", "tools/call files__read", ms, attributes, error);
            call["kind"] = "SPAN_KIND_SERVER".into();
            call
        };
        let of = |server, session| json!({"mcp.method.name": "tools/call", "mcp.server.name": server, "rollcall.session": session});
        let mut refused = call("d0", (900, 901), of("github", "two"), "github is down");
        refused["name"] = "tools/call github__search".into();
        refused["links"] = json!([{"traceId": "aaaaaaaa", "spanId": "a4"}]);
        vec![
            span("a0", "", "mcp.discovery", (0, 200), json!({}), ""),
            span("a1", "a0", "mcp.server.discovery", (0, 200), at("files", "ready"), ""),
            span("a2", "a1", "handshake", (0, 150), at("files", "handshake"), ""),
            span("a3", "a1", "tools/list", (150, 200), at("files", "tools/list"), ""),
            span("a4", "a0", "mcp.server.discovery", (1, 96), exited(1), why),
            span("a5", "a4", "connect", (1, 2), at("github", "connect"), ""),
            span("a6", "a4", "handshake", (2, 96), exited(1), why),
            span("a7", "a0", "mcp.server.discovery", (96, 446), exited(2), why),
            span("a8", "a7", "backoff", (96, 346), at("github", "backoff"), ""),
            span("a9", "a7", "handshake", (346, 446), exited(2), why),
            call("b0", (700, 702), of("files", "one"), ""),
            call("c0", (800, 803), of("files", "one"), ""),
            refused,
        ]
    }

    fn drawn(spans: Vec<Value>, filter: Filter) -> String {
        let mut traces = TracesData::default();
        let file = json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).to_string();
        read_into(&mut traces, file.as_bytes()).unwrap();
        filter.apply(&mut traces);
        console::strip_ansi_codes(&waterfall(&lay_out(&traces, 1), 72, &TimeZone::UTC)).into_owned()
    }

    #[test]
    fn each_failure_stands_in_its_place() {
        insta::assert_snapshot!(drawn(morning(), Filter::default()), @r"
        1970-01-01 14:02:00.000  trace aaaaaaaa
        · mcp.discovery              ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━    200 ms
        ├─ ✓ files                   ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━    200 ms
        │  ├─ ✓ handshake            ━━━━━━━━━━━━━━━━━━━━━━━━━            150 ms
        │  └─ ✓ tools/list                                    ━━━━━━━━     50 ms
        └─ ✗ github                  ━━━━━━━━━━━━━━━━                      95 ms
           ├─ ✓ connect              ╸                                    1.0 ms
           └─ ✗ handshake            ━━━━━━━━━━━━━━━━                      94 ms
                handshake: the process exited with code 1 (process_exited)
                stderr  Error: TOKEN is required
                fix     set TOKEN

        1970-01-01 14:02:00.096  trace aaaaaaaa
        ✗ github, attempt 2          ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━    350 ms
        ├─ · backoff                 ┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄┄             250 ms
        └─ ✗ handshake                                       ━━━━━━━━━    100 ms
             handshake: the process exited with code 1 (process_exited)

        1970-01-01 14:02:00.800  session one  trace cccccccc
        ✓ tools/call files__read     ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━    3.0 ms

        1970-01-01 14:02:00.900  session two  trace dddddddd
        ✗ tools/call github__search  ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━    1.0 ms
          github is down
          see     github: handshake: the process exited with code 1 (process_exited)

        earlier calls that went well: 1 (--calls shows more)
        ");
    }

    #[test]
    fn a_filter_keeps_the_spans_around_a_match() {
        let files = drawn(morning(), Filter { server: Some("files".into()), ..Filter::default() });
        assert!(files.contains("mcp.discovery") && files.contains("tools/list") && !files.contains("github"));
        let failed = drawn(morning(), Filter { failed: true, ..Filter::default() });
        assert!(failed.contains("connect") && failed.contains("github is down") && !failed.contains("files"));
        let session = drawn(morning(), Filter { session: Some("one".into()), ..Filter::default() });
        assert!(session.contains("files__read") && !session.contains("github"));
        assert_eq!(drawn(morning(), Filter { session: Some("one".into()), failed: true, server: None }), "");
    }

    #[test]
    fn a_tangled_file_is_drawn_whole_and_as_plain_text() {
        let odd = |id, parent, name, ms| span(id, parent, name, ms, json!({"empty": []}), "");
        let spans = vec![
            odd("a1", "a2", "hen", (0, 10)),
            odd("a2", "a1", "egg", (5, 1)),
            odd("a3", "a3", "own parent", (20, 20)),
            odd("a4", "ff", "draft", (30, 31)),
            odd("a4", "ff", "\u{1b}[2Jorphan\u{7}", (30, 40)),
        ];
        insta::assert_snapshot!(drawn(spans, Filter::default()), @r"
        1970-01-01 14:02:00.000  trace aaaaaaaa
        ✓ egg                                 ╸                             0 µs
        └─ ✓ hen      ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━     10 ms

        1970-01-01 14:02:00.020  trace aaaaaaaa
        ✓ own parent  ╸                                                     0 µs

        1970-01-01 14:02:00.030  trace aaaaaaaa
        ✓ orphan      ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━     10 ms
        ");
    }
}
