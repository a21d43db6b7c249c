//! From YAML's events to nodes, with aliases and merge keys followed.

use std::collections::HashMap;

use granit_parser::{Event, Marker, Parser, ScalarStyle, Span, StructureStyle, Tag};

use super::node::{Node, Origin, Value};

/// Aliases count as copies, so a small file can stand for any number of values.
const MAX_VALUES: usize = 2_000_000;
const MAX_TEXT_BYTES: usize = 256 << 20;
const MAX_DEPTH: usize = 200;

/// A list or map whose end has not been read.
struct OpenCollection {
    start: usize,
    is_flow: bool,
    anchor: usize,
    children: Vec<Node>,
}

#[derive(Default)]
struct Size {
    values: usize,
    bytes: usize,
}

/// The documents of `text`. An error names the line.
pub(super) fn documents(text: &str) -> Result<Vec<Node>, String> {
    let (mut documents, mut open) = (Vec::new(), Vec::<OpenCollection>::new());
    let (mut anchors, mut size) = (HashMap::<usize, Node>::new(), Size::default());
    let options = granit_parser::options! { emit_comments: false, block_nesting_limit: MAX_DEPTH };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| {
            let is_template = text.contains("{{ .") || text.contains("{{- ");
            let hint = if is_template { "; if this is a template, render it first" } else { "" };
            at(error.marker(), &error.info()) + hint
        })?;
        let bytes = span.byte_range().unwrap_or_default();
        let (node, anchor) = match event {
            Event::SequenceStart(style, anchor, _) | Event::MappingStart(style, anchor, _) => {
                let is_flow = style == StructureStyle::Flow;
                open.push(OpenCollection {
                    start: bytes.start,
                    is_flow,
                    anchor,
                    children: Vec::new(),
                });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(collection) = open.pop() else { continue };
                let anchor = collection.anchor;
                (collection.close(event == Event::MappingEnd, bytes.start), anchor)
            }
            Event::Scalar(content, style, anchor, tag) => {
                let is_absent = style == ScalarStyle::Plain && bytes.is_empty();
                let value = scalar(if is_absent { "" } else { &content }, style, tag.as_deref());
                // A block scalar's span takes in the blank lines after it.
                let bytes = bytes.start..bytes.start + text[bytes].trim_end().len();
                (Node { value, origin: Origin::Written { bytes, is_flow: true } }, anchor)
            }
            Event::Alias(anchor) => {
                let inside = || at(&span.start, "this alias is inside its own anchor");
                let target = anchors.get(&anchor).ok_or_else(inside)?;
                size.add(target, open.len(), &span)?;
                let origin = Origin::Written { bytes, is_flow: true };
                (Node { origin, ..target.clone() }, 0)
            }
            _ => continue,
        };
        if anchor != 0 {
            size.add(&node, open.len(), &span)?;
            anchors.insert(anchor, node.with_origin(&Origin::Inherited));
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if node.is_null() => {}
            None if node.scalar_at(&["kind"]).is_some() => documents.push(node),
            None => {
                let line = text[..node.bytes().unwrap_or_default().start].matches('\n').count() + 1;
                return Err(format!(
                    "line {line}: this is no Kubernetes object, as it has no kind"
                ));
            }
        }
    }
    Ok(documents)
}

fn at(place: &Marker, problem: &str) -> String {
    format!("line {}, column {}: {problem}", place.line(), place.col() + 1)
}

impl OpenCollection {
    /// `closer` is where a flow collection's bracket is.
    fn close(self, is_map: bool, closer: usize) -> Node {
        let Self { start, is_flow, children, .. } = self;
        let written = children.iter().filter_map(Node::bytes).filter(|bytes| !bytes.is_empty());
        let last = written.map(|bytes| bytes.end).max();
        let end = if is_flow { closer + 1 } else { last.unwrap_or(start) };
        let value = if is_map { Value::Map(entries(children)) } else { Value::List(children) };
        Node { value, origin: Origin::Written { bytes: start..end, is_flow } }
    }
}

fn entries(keys_and_values: Vec<Node>) -> Vec<(Node, Node)> {
    let mut children = keys_and_values.into_iter();
    let pairs = std::iter::from_fn(|| children.next().zip(children.next()));
    let (merges, own): (Vec<_>, Vec<_>) = pairs.partition(|(key, _)| key.scalar() == Some("<<"));
    let mut entries: Vec<(Node, Node)> = Vec::new();
    for (_, merged) in merges {
        let maps = match merged.with_origin(&Origin::Inherited).value {
            Value::List(maps) => maps.into_iter().map(|map| map.value).collect(),
            map => vec![map],
        };
        for map in maps {
            let Value::Map(mut inherited) = map else { continue };
            inherited.retain(|(key, _)| own.iter().chain(&entries).all(|(held, _)| held != key));
            entries.extend(inherited);
        }
    }
    entries.extend(own);
    entries
}

fn scalar(content: &str, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    match tag {
        Some(tag) if tag.is_yaml_core_schema_tag("str") => Value::Text(content.into()),
        Some(tag) => {
            Value::Literal(format!("{} {}", tag.original(), super::write::quoted(content)))
        }
        None if style == ScalarStyle::Plain && may_be_no_text(content) => {
            Value::Literal(content.into())
        }
        None => Value::Text(content.into()),
    }
}

/// Whether some version of YAML may read this as a number, a date, a flag or null.
pub(super) fn may_be_no_text(plain: &str) -> bool {
    const WORDS: [&str; 11] =
        ["", "~", "null", "true", "false", "y", "n", "yes", "no", "on", "off"];
    let digits = plain.strip_prefix(['-', '+']).unwrap_or(plain);
    let is_numeric = digits.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && digits.chars().all(|c| c.is_ascii_alphanumeric() || "+-._:".contains(c));
    is_numeric || WORDS.iter().any(|word| word.eq_ignore_ascii_case(plain))
}

impl Size {
    /// Counts a copy of `node`, which is to stand `depth` deep.
    fn add(&mut self, node: &Node, depth: usize, span: &Span) -> Result<(), String> {
        self.values += 1;
        if self.values > MAX_VALUES || self.bytes > MAX_TEXT_BYTES || depth > MAX_DEPTH {
            let problem = format!(
                "its aliases stand for over {MAX_VALUES} values, {} MiB or {MAX_DEPTH} levels",
                MAX_TEXT_BYTES >> 20
            );
            return Err(at(&span.start, &problem));
        }
        match &node.value {
            Value::Text(text) | Value::Literal(text) => self.bytes += text.len(),
            Value::List(items) => items.iter().try_for_each(|it| self.add(it, depth + 1, span))?,
            Value::Map(entries) => {
                let mut children = entries.iter().flat_map(|(key, value)| [key, value]);
                children.try_for_each(|child| self.add(child, depth + 1, span))?;
            }
        }
        Ok(())
    }
}
