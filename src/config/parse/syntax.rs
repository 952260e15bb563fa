//! Text in, a tree out, by each format's own library.

use jsonc_parser::{CollectOptions, ParseOptions, ast, common::Ranged, errors::ParseErrorKind};
use saphyr::{MarkedYaml, Marker, Scalar, ScanError, YamlData, YamlLoader};

use super::tree::{Flaw, Lines, Node, Value};
use crate::agents::Syntax;

/// The most text that a YAML file's aliases may stand for.
const MAX_ALIASED_BYTES: usize = 64 << 20;
const MAX_TOML_DEPTH: usize = 128;

const PLAIN_JSON: ParseOptions = ParseOptions {
    allow_comments: false,
    allow_trailing_commas: false,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// JSON with comments and trailing commas, and no further liberty.
pub const JSONC: ParseOptions =
    ParseOptions { allow_comments: true, allow_trailing_commas: true, ..PLAIN_JSON };

/// The tree of `text`; null if it holds no value.
pub fn parse(syntax: Syntax, text: &str, lines: &Lines) -> Result<Node, Flaw> {
    let parsed = match syntax {
        Syntax::Json => json(text),
        Syntax::Toml => toml(text),
        Syntax::Yaml => yaml(text, lines),
    };
    parsed.map(|value| Node { at: 0, value }).map_err(|Flaw { at, message }| {
        let line = text[lines.start_of(lines.line(at))..].lines().next().unwrap_or_default();
        Flaw { at, message: format!("not valid {syntax}: {message}{}", pasted(line)) }
    })
}

/// What copying from a web page has left on the line of a syntax error.
fn pasted(line: &str) -> &'static str {
    if line.trim_start().starts_with("```") {
        "; remove the Markdown fence"
    } else if line.contains(['“', '”', '„', '‘', '’']) {
        "; the line has a typographic quote where a plain \" may be meant"
    } else if line.contains(|it: char| it.is_whitespace() && !it.is_ascii() || it == '\u{200b}') {
        "; the line has a no-break or zero-width space"
    } else {
        ""
    }
}

/// The offset of the first one in JSON that has parsed.
pub fn first_comment_or_trailing_comma(text: &str) -> Option<usize> {
    let error = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &PLAIN_JSON).err()?;
    Some(error.range().start)
}

fn json(text: &str) -> Result<Value, Flaw> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &JSONC).map_err(|error| {
        let at = error.range().start;
        let advice = match error.kind() {
            ParseErrorKind::String(_) if text[text.floor_char_boundary(at)..].starts_with('\\') => {
                r"; in a Windows path, write \\ or / for each \"
            }
            _ => "",
        };
        Flaw { at, message: format!("{}{advice}", uncapitalized(&error.kind().to_string())) }
    })?;
    Ok(parsed.value.map_or(Value::Null, from_json))
}

fn uncapitalized(sentence: &str) -> String {
    let (first, rest) = sentence.split_at(sentence.ceil_char_boundary(1));
    first.to_lowercase() + rest
}

fn from_json(value: ast::Value) -> Value {
    let node = |at, value: ast::Value| Node { at, value: from_json(value) };
    match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(literal) => Value::Bool(literal.value),
        ast::Value::NumberLit(literal) => Value::Number(literal.value.to_owned()),
        ast::Value::StringLit(literal) => Value::Text(literal.value.into_owned()),
        ast::Value::Array(array) => {
            Value::List(array.elements.into_iter().map(|item| node(item.start(), item)).collect())
        }
        ast::Value::Object(object) => {
            let member = |it: ast::ObjectProp| {
                let at = it.start();
                (it.name.into_string(), node(at, it.value))
            };
            Value::Map(object.properties.into_iter().map(member).collect())
        }
    }
}

fn toml(text: &str) -> Result<Value, Flaw> {
    // The error's own `Display` quotes the line, which may hold a secret.
    let document = toml_edit::Document::parse(text)
        .map_err(|error| Flaw { at: start(error.span()), message: error.message().to_owned() })?;
    from_toml_table(document.as_table(), 0)
}

fn start(span: Option<std::ops::Range<usize>>) -> usize {
    span.map_or(0, |span| span.start)
}

fn from_toml_table(table: &dyn toml_edit::TableLike, depth: usize) -> Result<Value, Flaw> {
    let member = |(key, item): (&str, &toml_edit::Item)| {
        let at = start(table.key(key).and_then(toml_edit::Key::span));
        // The library bounds the parts of a key and the nesting of values, but not their product.
        if depth > MAX_TOML_DEPTH {
            return Err(Flaw { at, message: format!("it is nested more than {MAX_TOML_DEPTH} levels deep") });
        }
        let value = match item {
            toml_edit::Item::None => Value::Null,
            toml_edit::Item::Value(value) => from_toml(value, depth + 1)?,
            toml_edit::Item::Table(table) => from_toml_table(table, depth + 1)?,
            toml_edit::Item::ArrayOfTables(tables) => {
                let node = |it: &toml_edit::Table| {
                    Ok(Node { at: start(it.span()), value: from_toml_table(it, depth + 1)? })
                };
                Value::List(tables.iter().map(node).collect::<Result<_, _>>()?)
            }
        };
        Ok((key.to_owned(), Node { at, value }))
    };
    table.iter().map(member).collect::<Result<_, _>>().map(Value::Map)
}

fn from_toml(value: &toml_edit::Value, depth: usize) -> Result<Value, Flaw> {
    Ok(match value {
        toml_edit::Value::Boolean(it) => Value::Bool(*it.value()),
        toml_edit::Value::Integer(it) => Value::Number(it.value().to_string()),
        toml_edit::Value::Float(it) => Value::Number(it.value().to_string()),
        toml_edit::Value::String(it) => Value::Text(it.value().clone()),
        toml_edit::Value::Datetime(it) => Value::Text(it.value().to_string()),
        toml_edit::Value::InlineTable(table) => from_toml_table(table, depth)?,
        toml_edit::Value::Array(items) => {
            let node =
                |it: &toml_edit::Value| Ok(Node { at: start(it.span()), value: from_toml(it, depth + 1)? });
            Value::List(items.iter().map(node).collect::<Result<_, _>>()?)
        }
    })
}

fn yaml(text: &str, lines: &Lines) -> Result<Value, Flaw> {
    let flaw =
        |error: &ScanError| Flaw { at: offset(error.marker(), lines), message: error.info().to_owned() };
    let mut loader = YamlLoader::<MarkedYaml>::default();
    loader.early_parse(false);
    // The library counts the nodes that aliases copy, and one node can be as long as the file.
    loader.alias_limit(MAX_ALIASED_BYTES / text.len().max(1024));
    saphyr_parser::Parser::new_from_str(text).load(&mut loader, false).map_err(|error| flaw(&error))?;
    if let Some(error) = loader.error() {
        return Err(flaw(error));
    }
    Ok(loader.into_documents().first().map_or(Value::Null, |document| from_yaml(document, lines)))
}

fn offset(marker: &Marker, lines: &Lines) -> usize {
    lines.start_of(marker.line()) + marker.col()
}

fn from_yaml(yaml: &MarkedYaml, lines: &Lines) -> Value {
    let node =
        |place: &MarkedYaml, it| Node { at: offset(&place.span.start, lines), value: from_yaml(it, lines) };
    match &yaml.data {
        YamlData::Representation(text, style, tag) => {
            match Scalar::parse_from_cow_and_metadata(text.clone(), *style, tag.as_ref()) {
                Some(Scalar::Null) => Value::Null,
                Some(Scalar::Boolean(value)) => Value::Bool(value),
                Some(Scalar::Integer(_) | Scalar::FloatingPoint(_)) => Value::Number(text.to_string()),
                Some(Scalar::String(_)) | None => Value::Text(text.to_string()),
            }
        }
        YamlData::Sequence(items) => Value::List(items.iter().map(|item| node(item, item)).collect()),
        YamlData::Mapping(mapping) => {
            let (mut merged, mut own) = (Vec::new(), Vec::new());
            for (key, value) in mapping {
                let YamlData::Representation(name, ..) = &key.data else { continue };
                match node(key, value) {
                    member if name == "<<" => merge(member, &mut merged),
                    member => own.push((name.to_string(), member)),
                }
            }
            merged.append(&mut own);
            Value::Map(merged)
        }
        YamlData::Tagged(_, inner) => from_yaml(inner, lines),
        YamlData::Value(_) | YamlData::Alias(_) | YamlData::BadValue => Value::Null,
    }
}

/// Adds the members that a `<<` key brings, those that count least first.
fn merge(source: Node, members: &mut Vec<(String, Node)>) {
    match source.value {
        Value::Map(pairs) => members.extend(pairs),
        Value::List(sources) => {
            for source in sources.into_iter().rev() {
                merge(source, members);
            }
        }
        _ => {}
    }
}
