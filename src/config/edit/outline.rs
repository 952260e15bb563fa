//! Where each key and value of a file stands, to the byte.

use std::ops::Range;

use jsonc_parser::{CollectOptions, ast, common::Ranged};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span};

use crate::config::{JSONC, Syntax};

/// A value in a text.
#[derive(Clone, Debug)]
pub struct Part {
    /// Its key, if it is a member of a map.
    pub key: Option<Key>,
    /// For a TOML table, its header, or nothing if it has none.
    pub span: Range<usize>,
    pub shape: Shape,
    /// It has a YAML anchor, so a change to it would also change its aliases.
    pub is_shared: bool,
}

#[derive(Clone, Debug)]
pub struct Key {
    pub name: String,
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Null,
    /// A string, or a number or boolean in its own spelling.
    Scalar(String),
    Alias,
    List(Layout, Vec<Part>),
    Map(Layout, Vec<Part>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// Between brackets, with commas.
    Brackets,
    /// One on each line, as in a TOML table or a YAML block.
    Lines,
}

impl Part {
    fn new(span: Range<usize>, shape: Shape) -> Self {
        Self { key: None, span, shape, is_shared: false }
    }

    fn under(self, name: impl Into<String>, span: Range<usize>) -> Self {
        Self { key: Some(Key { name: name.into(), span }), ..self }
    }

    pub fn name(&self) -> Option<&str> {
        self.key.as_ref().map(|key| key.name.as_str())
    }

    /// Where it starts, with its key.
    pub fn start(&self) -> usize {
        self.key.as_ref().map_or(self.span.start, |key| key.span.start)
    }

    pub fn scalar(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_list(&self) -> bool {
        matches!(self.shape, Shape::List(..))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.shape, Shape::Map(..))
    }

    pub fn layout(&self) -> Option<Layout> {
        match self.shape {
            Shape::List(layout, _) | Shape::Map(layout, _) => Some(layout),
            _ => None,
        }
    }

    pub fn children(&self) -> &[Self] {
        match &self.shape {
            Shape::List(_, children) | Shape::Map(_, children) => children,
            _ => &[],
        }
    }

    pub(super) fn children_mut(&mut self) -> &mut [Self] {
        match &mut self.shape {
            Shape::List(_, children) | Shape::Map(_, children) => children,
            _ => &mut [],
        }
    }

    /// Which child `step` names: a key, or a list's index in decimal. Of repeated keys the last counts.
    pub(super) fn position(&self, step: &str) -> Option<usize> {
        match &self.shape {
            Shape::List(_, items) => step.parse().ok().filter(|index| *index < items.len()),
            _ => self.children().iter().rposition(|member| member.name() == Some(step)),
        }
    }

    pub fn get(&self, step: &str) -> Option<&Self> {
        self.children().get(self.position(step)?)
    }

    pub(super) fn move_offsets(&mut self, moved: &impl Fn(usize) -> usize) {
        for span in self.key.iter_mut().map(|key| &mut key.span).chain([&mut self.span]) {
            *span = moved(span.start)..moved(span.end);
        }
        for child in self.children_mut() {
            child.move_offsets(moved);
        }
    }
}

/// The outline of `text`, which is null if it holds no value. An error never quotes the text.
pub fn parse(syntax: Syntax, text: &str) -> Result<Part, String> {
    let root = match syntax {
        Syntax::Json => {
            let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &JSONC);
            parsed.map_err(|error| error.kind().to_string())?.value.map(from_json)
        }
        Syntax::Toml => {
            let document = toml_edit::Document::parse(text).map_err(|error| error.message().to_owned())?;
            Some(from_toml_table(document.as_table(), text))
        }
        Syntax::Yaml => from_yaml(text)?,
    };
    Ok(root.unwrap_or(Part::new(0..0, Shape::Null)))
}

fn from_json(value: ast::Value) -> Part {
    let span = value.start()..value.end();
    let shape = match value {
        ast::Value::NullKeyword(_) => Shape::Null,
        ast::Value::BooleanLit(literal) => Shape::Scalar(literal.value.to_string()),
        ast::Value::NumberLit(literal) => Shape::Scalar(literal.value.to_owned()),
        ast::Value::StringLit(literal) => Shape::Scalar(literal.value.into_owned()),
        ast::Value::Array(array) => {
            Shape::List(Layout::Brackets, array.elements.into_iter().map(from_json).collect())
        }
        ast::Value::Object(object) => {
            let member = |member: ast::ObjectProp| {
                let span = member.name.start()..member.name.end();
                from_json(member.value).under(member.name.into_string(), span)
            };
            Shape::Map(Layout::Brackets, object.properties.into_iter().map(member).collect())
        }
    };
    Part::new(span, shape)
}

fn from_toml_table(table: &toml_edit::Table, text: &str) -> Part {
    let header = table.span().filter(|_| !table.is_implicit() && !table.is_dotted()).unwrap_or_default();
    Part::new(header, Shape::Map(Layout::Lines, toml_members(table, text)))
}

fn toml_members(table: &dyn toml_edit::TableLike, text: &str) -> Vec<Part> {
    let member = |(name, item): (&str, &toml_edit::Item)| {
        let part = match item {
            toml_edit::Item::None => return None,
            toml_edit::Item::Value(value) => from_toml(value, text),
            toml_edit::Item::Table(table) => from_toml_table(table, text),
            toml_edit::Item::ArrayOfTables(tables) => {
                let tables = tables.iter().map(|table| from_toml_table(table, text));
                Part::new(0..0, Shape::List(Layout::Lines, tables.collect()))
            }
        };
        Some(part.under(name, table.key(name)?.span()?))
    };
    table.iter().filter_map(member).collect()
}

fn from_toml(value: &toml_edit::Value, text: &str) -> Part {
    let span = value.span().unwrap_or_default();
    let shape = match value {
        toml_edit::Value::String(string) => Shape::Scalar(string.value().clone()),
        toml_edit::Value::Array(items) => {
            Shape::List(Layout::Brackets, items.iter().map(|item| from_toml(item, text)).collect())
        }
        toml_edit::Value::InlineTable(table) if table.is_dotted() => {
            return Part::new(0..0, Shape::Map(Layout::Lines, toml_members(table, text)));
        }
        toml_edit::Value::InlineTable(table) => Shape::Map(Layout::Brackets, toml_members(table, text)),
        _ => Shape::Scalar(text[span.clone()].to_owned()),
    };
    Part::new(span, shape)
}

fn from_yaml(text: &str) -> Result<Option<Part>, String> {
    // The parser counts characters.
    let offsets: Vec<_> = text.char_indices().map(|(offset, _)| offset).collect();
    let offset = |marker: Marker| offsets.get(marker.index()).copied().unwrap_or(text.len());
    // The collections that have begun, each with its keys and values so far.
    let mut open: Vec<(Part, Vec<Part>)> = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, Span { start, end, .. }) = event.map_err(|error| error.info().to_owned())?;
        let span = offset(start)..offset(end).max(offset(start));
        let done = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                let is_list = matches!(event, Event::SequenceStart(..));
                let has_bracket = text[span.start..].starts_with(if is_list { '[' } else { '{' });
                let layout = if has_bracket { Layout::Brackets } else { Layout::Lines };
                let shape = if is_list { Shape::List } else { Shape::Map }(layout, Vec::new());
                open.push((Part { is_shared: anchor != 0, ..Part::new(span, shape) }, Vec::new()));
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some((collection, parts)) = open.pop() else { continue };
                yaml_collection(collection, parts, span.start)
            }
            Event::Scalar(value, style, anchor, _) => {
                Part { is_shared: anchor != 0, ..yaml_scalar(&value, style, span, text) }
            }
            Event::Alias(_) => Part::new(span, Shape::Alias),
            _ => continue,
        };
        match open.last_mut() {
            Some((_, parts)) => parts.push(done),
            None => return Ok(Some(done)),
        }
    }
    Ok(None)
}

/// `parts` are a list's items, or a map's keys and values in turn.
fn yaml_collection(mut collection: Part, parts: Vec<Part>, closing_bracket: usize) -> Part {
    collection.span.end = match collection.layout() {
        Some(Layout::Brackets) => closing_bracket + 1,
        _ => parts.last().map_or(collection.span.start, |last| last.span.end),
    };
    let mut parts = parts.into_iter();
    match &mut collection.shape {
        Shape::List(_, items) => items.extend(parts),
        Shape::Map(_, members) => {
            while let (Some(key), Some(value)) = (parts.next(), parts.next()) {
                members.push(value.under(key.scalar().unwrap_or_default(), key.span.clone()));
            }
        }
        _ => {}
    }
    collection
}

/// The parser's span may take in the blanks and the comment that follow a scalar.
fn yaml_scalar(value: &str, style: ScalarStyle, span: Range<usize>, text: &str) -> Part {
    let spelling = &text[span.clone()];
    let length = match style {
        ScalarStyle::SingleQuoted => quoted_length(spelling, b'\'', b"''"),
        ScalarStyle::DoubleQuoted => quoted_length(spelling, b'"', b"\\"),
        _ => spelling.trim_end().len(),
    };
    let is_null = style == ScalarStyle::Plain && matches!(value, "" | "~" | "null" | "Null" | "NULL");
    Part::new(
        span.start..span.start + length,
        if is_null { Shape::Null } else { Shape::Scalar(value.into()) },
    )
}

/// The length of the string that `text` starts with, in which `escape` begins a pair of bytes.
fn quoted_length(text: &str, quote: u8, escape: &[u8]) -> usize {
    let mut at = 1;
    while let Some(rest @ [first, ..]) = text.as_bytes().get(at..) {
        match *first {
            _ if rest.starts_with(escape) => at += 2,
            byte if byte == quote => return at + 1,
            _ => at += 1,
        }
    }
    text.len()
}
