//! Which bytes to change in order to add a child to a list or map, or to take one out.
//!
//! [`removal`] undoes [`insertion`] to the byte, and neither touches a neighbour's comment.

use std::ops::Range;

use super::{
    outline::{Layout, Part},
    value::Value,
};
use crate::config::Syntax;

/// A range of the text, and what takes its place.
pub type Splice = (Range<usize>, String);

/// A file's text.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub text: &'a str,
    pub syntax: Syntax,
}

/// What makes `value` the child of `parent` at `index`. None if there is no place for it.
pub fn insertion(
    source: Source,
    parent: &Part,
    index: usize,
    key: Option<&str>,
    value: &Value,
) -> Option<Vec<Splice>> {
    let at = |offset: usize, text: String| (offset..offset, text);
    let spell = |newline: Option<&str>| value.spell(key, source.syntax, newline);
    let children = parent.children();
    if parent.layout()? == Layout::Lines {
        let (offset, line_start) = source.new_line_in(parent, index)?;
        return Some(vec![at(offset, format!("{}{line_start}{}", source.line_ending(offset), spell(None)))]);
    }
    let Some(neighbour) = children.get(index.saturating_sub(1)) else {
        let inside = parent.span.start + 1;
        let outer = source.newline_and_indent(inside);
        let inner = format!("{outer}  ");
        let text =
            if value.is_nested() { format!("{inner}{}{outer}", spell(Some(&inner))) } else { spell(None) };
        return Some(vec![at(inside, text)]);
    };
    let newline = source.starts_line(neighbour.start()).then(|| source.newline_and_indent(neighbour.start()));
    let (gap, child) = (newline.as_deref().unwrap_or(" "), spell(newline.as_deref()));
    if index == 0 {
        return Some(vec![at(neighbour.start(), format!("{child},{gap}"))]);
    }
    // On lines of their own, the neighbour keeps the comment that ends its line.
    let past = |offset| if newline.is_some() { source.past_line_comment(offset) } else { offset };
    let end = neighbour.span.end;
    Some(match source.comma_after(end) {
        Some(comma) => vec![at(past(comma + 1), format!("{gap}{child},"))],
        None => vec![at(end, ",".to_owned()), at(past(end), format!("{gap}{child}"))],
    })
}

/// What takes out the child of `parent` at `index`.
pub fn removal(source: Source, parent: &Part, index: usize) -> Option<Vec<Splice>> {
    let ranges = match parent.layout()? {
        Layout::Brackets => source.between_brackets(parent, index)?,
        Layout::Lines => source.lines_of(parent, index)?,
    };
    Some(ranges.into_iter().map(|range| (range, String::new())).collect())
}

impl Source<'_> {
    /// The end of the line after which a new child goes, and what its line starts with.
    fn new_line_in(self, parent: &Part, index: usize) -> Option<(usize, String)> {
        let children = parent.children();
        // A TOML table's own lines end where its first table begins.
        let has_line = |child: &&Part| self.syntax == Syntax::Yaml || child.layout() != Some(Layout::Lines);
        match children.get(..index)?.iter().rfind(has_line) {
            // The start of a neighbour's line has the indent, a list's dash, and TOML's dotted keys.
            Some(before) if parent.is_list() => {
                Some((self.line_end(before.span.end), self.before_on_line(before.start()).to_owned()))
            }
            Some(before) if self.syntax == Syntax::Yaml => {
                Some((self.line_end(before.span.end), self.before_on_line(before.start()).replace('-', " ")))
            }
            Some(before) => {
                Some((self.line_end(before.span.end), self.before_on_line(before.start()).into()))
            }
            None if self.syntax == Syntax::Toml => {
                (!parent.span.is_empty()).then(|| (self.line_end(parent.span.start), String::new()))
            }
            None => {
                let first = children.first()?.start();
                Some((self.previous_line_end(first), self.before_on_line(first).to_owned()))
            }
        }
    }

    /// The child and its comma, with the blanks that came with it.
    fn between_brackets(self, parent: &Part, index: usize) -> Option<Vec<Range<usize>>> {
        let children = parent.children();
        let (start, end) = children.get(index).map(|child| (child.start(), child.span.end))?;
        let comma = self.comma_after(end);
        if let Some(comma) = comma.filter(|_| index == 0 && children.len() > 1) {
            let next = self.text.len() - self.text[comma + 1..].trim_start().len();
            return Some(vec![start..end, comma..next]);
        }
        let blanks = match self.starts_line(start) {
            true => self.previous_line_end(start),
            false => self.text[..start].trim_end().len(),
        };
        // The line break before it stays if what follows would otherwise slip into a comment.
        let before = index.checked_sub(1).map_or(parent.span.start, |before| children[before].span.end);
        let line_before = self.text.get(before..blanks)?.rsplit('\n').next()?;
        let follows_comment =
            self.starts_line(start) && (line_before.contains('#') || line_before.contains("//"));
        let is_followed = !self.ends_line(comma.map_or(end, |comma| comma + 1));
        let child = if follows_comment && is_followed { start..end } else { blanks..end };
        let other = match (comma, index.checked_sub(1)) {
            (Some(comma), _) => Some(comma..comma + 1),
            (None, Some(before)) => self.comma_after(children[before].span.end).map(|comma| comma..comma + 1),
            (None, None) => {
                let outer = self.newline_and_indent(parent.span.start);
                let is_spread = child.start == parent.span.start + 1 && child.start < start;
                (is_spread && self.text[end..].starts_with(&outer)).then_some(end..end + outer.len())
            }
        };
        Some([child].into_iter().chain(other).collect())
    }

    fn lines_of(self, parent: &Part, index: usize) -> Option<Vec<Range<usize>>> {
        let child = parent.children().get(index)?;
        let lines = |start, end| self.previous_line_end(start)..self.line_end(end);
        if self.syntax == Syntax::Toml && child.layout() == Some(Layout::Lines) {
            let header = (!child.span.is_empty()).then(|| lines(child.span.start, child.span.start));
            let members = (0..child.children().len()).map(|index| self.lines_of(child, index));
            return Some(members.collect::<Option<Vec<_>>>()?.into_iter().flatten().chain(header).collect());
        }
        // The first member of a YAML list's item shares its line with the dash.
        let has_dash = self.syntax == Syntax::Yaml && parent.is_map() && !self.starts_line(child.start());
        let range = match has_dash {
            true => child.start()..parent.children().get(index + 1)?.start(),
            false => lines(child.start(), child.span.end.max(child.start())),
        };
        Some(Vec::from([range]))
    }

    /// The comma that follows `offset`, past blanks and comments.
    fn comma_after(self, offset: usize) -> Option<usize> {
        let mut rest = self.text[offset..].trim_start();
        loop {
            let comment_end = match rest.as_bytes() {
                [b',', ..] => return Some(self.text.len() - rest.len()),
                [b'#', ..] | [b'/', b'/', ..] => "\n",
                [b'/', b'*', ..] => "*/",
                _ => return None,
            };
            rest = rest[1..].split_once(comment_end)?.1.trim_start();
        }
    }

    /// The end of the line if only blanks or a comment are left on it, else `offset`.
    fn past_line_comment(self, offset: usize) -> usize {
        if self.ends_line(offset) { self.line_end(offset) } else { offset }
    }

    fn ends_line(self, offset: usize) -> bool {
        let rest = self.text[offset..self.line_end(offset)].trim_start();
        rest.is_empty() || rest.starts_with('#') || rest.starts_with("//")
    }

    fn starts_line(self, offset: usize) -> bool {
        self.before_on_line(offset).trim().is_empty()
    }

    fn before_on_line(&self, offset: usize) -> &str {
        self.text[..offset].rsplit('\n').next().unwrap_or_default()
    }

    /// The end of the line that `offset` is on, before its line break.
    fn line_end(self, offset: usize) -> usize {
        let line = self.text[offset..].split('\n').next().unwrap_or_default();
        offset + line.strip_suffix('\r').unwrap_or(line).len()
    }

    fn previous_line_end(self, offset: usize) -> usize {
        let before = self.text[..offset].rsplit_once('\n').map_or("", |(before, _)| before);
        before.strip_suffix('\r').unwrap_or(before).len()
    }

    /// The line break after `offset`, or the file's last one.
    fn line_ending(self, offset: usize) -> &'static str {
        let newline = self.text[offset..].find('\n').map(|at| offset + at).or_else(|| self.text.rfind('\n'));
        if newline.is_some_and(|at| self.text[..at].ends_with('\r')) { "\r\n" } else { "\n" }
    }

    /// A line break, and the indent of the line that `offset` is on.
    pub fn newline_and_indent(self, offset: usize) -> String {
        let line = self.before_on_line(offset);
        format!("{}{}", self.line_ending(offset), &line[..line.len() - line.trim_start().len()])
    }
}
