//! A changed document's text: the old text, with only the changed entries cut out or put in.

use std::ops::Range;

use super::node::{Node, Origin, Value};
use super::write::{self, Style};

/// A list's item, or a map's key and value.
#[derive(Clone, Copy)]
struct CollectionEntry<'a> {
    key: Option<&'a Node>,
    value: &'a Node,
}

/// What a list or a map puts between its entries.
struct Layout {
    separator: String,
    style: Style,
}

pub(super) struct Splicer<'a> {
    text: &'a str,
    is_json: bool,
    /// `text` has been dealt with up to here.
    done: usize,
    output: String,
}

impl<'a> Splicer<'a> {
    /// Writes from the byte `start` of `text` on.
    pub(super) fn new(text: &'a str, start: usize, is_json: bool) -> Self {
        Self { text, is_json, done: start, output: String::new() }
    }

    /// `None` if the text has no place for a change. `end` is where the document's text ends.
    pub(super) fn splice(mut self, before: &Node, after: &Node, end: usize) -> Option<String> {
        self.node(before, after)?;
        self.replace(end..end, "")?;
        Some(self.output)
    }

    fn node(&mut self, before: &Node, after: &Node) -> Option<()> {
        if before == after {
            return Some(());
        }
        let Origin::Written { bytes, is_flow } = &before.origin else { return None };
        let old = CollectionEntry::all_of(before);
        let layout = self.layout(old.first(), *is_flow)?;
        // Each gap between the entries that stay may lose old entries, and gain new ones.
        let (mut rest, mut previous, mut added) = (&old[..], None, Vec::new());
        for entry in CollectionEntry::all_of(after) {
            let Some(start) = entry.start() else {
                added.push(entry.text(layout.style));
                continue;
            };
            let (removed, kept) =
                rest.split_at(rest.iter().position(|it| it.start() == Some(start))?);
            match previous {
                Some(previous) => self.after(previous, removed, &added, &layout)?,
                None => {
                    let text: String =
                        added.iter().map(|it| it.clone() + &layout.separator).collect();
                    self.replace(old[0].start()?..start, &text)?;
                }
            }
            self.node(kept[0].value, entry.value)?;
            (rest, previous) = (&kept[1..], Some(kept[0]));
            added.clear();
        }
        match (previous, old.first().zip(old.last())) {
            (Some(previous), _) => self.after(previous, rest, &added, &layout),
            (None, Some((first, last))) => self.replace(
                first.start()?..self.end_of(*last, &layout)?,
                &added.join(&layout.separator),
            ),
            (None, None) => self.replace(bytes.start + 1..bytes.start + 1, &added.join(", ")),
        }
    }

    fn after(
        &mut self,
        previous: CollectionEntry<'_>,
        removed: &[CollectionEntry<'_>],
        added: &[String],
        layout: &Layout,
    ) -> Option<()> {
        let last = *removed.last().unwrap_or(&previous);
        let text: String = added.iter().map(|entry| layout.separator.clone() + entry).collect();
        self.replace(self.end_of(previous, layout)?..self.end_of(last, layout)?, &text)
    }

    fn layout(&self, first: Option<&CollectionEntry<'_>>, is_flow: bool) -> Option<Layout> {
        let flow = if self.is_json { Style::Json } else { Style::Flow };
        let Some(first) = first else {
            return is_flow.then(|| Layout { separator: ", ".into(), style: flow });
        };
        let before = &self.text[..first.start()?];
        if is_flow {
            let indent = last_line(before);
            let is_alone = indent.trim().is_empty();
            let separator = if is_alone { format!(",\n{indent}") } else { ", ".into() };
            return Some(Layout { separator, style: flow });
        }
        if first.key.is_some() {
            let column = last_line(before).len();
            return Some(Layout {
                separator: write::new_line(column),
                style: Style::Block(column),
            });
        }
        let dash = last_line(&before[..before.rfind('-')?]).len();
        Some(Layout { separator: write::new_line(dash) + "- ", style: Style::Block(dash + 2) })
    }

    /// In a block, an entry has the rest of its line, which may be a comment.
    fn end_of(&self, entry: CollectionEntry<'_>, layout: &Layout) -> Option<usize> {
        let value = entry.value.bytes().filter(|bytes| !bytes.is_empty());
        let end = value.or_else(|| entry.key?.bytes())?.end;
        Some(if matches!(layout.style, Style::Block(_)) { line_end(self.text, end) } else { end })
    }

    fn replace(&mut self, bytes: Range<usize>, text: &str) -> Option<()> {
        self.output += self.text.get(self.done..bytes.start)?;
        self.output += &with_line_ends_of(self.text, text);
        self.done = bytes.end;
        Some(())
    }
}

impl<'a> CollectionEntry<'a> {
    fn all_of(node: &'a Node) -> Vec<Self> {
        let mut entries: Vec<_> = match &node.value {
            Value::List(items) => items.iter().map(|value| Self { key: None, value }).collect(),
            Value::Map(entries) => {
                entries.iter().map(|(key, value)| Self { key: Some(key), value }).collect()
            }
            _ => Vec::new(),
        };
        entries.retain(|entry| entry.first().origin != Origin::Inherited);
        entries
    }

    fn first(self) -> &'a Node {
        self.key.unwrap_or(self.value)
    }

    /// `None` for an entry that was added.
    fn start(self) -> Option<usize> {
        Some(self.first().bytes()?.start)
    }

    fn text(self, style: Style) -> String {
        match self.key {
            Some(key) => write::entry(key, self.value, style),
            None => write::node(self.value, style),
        }
    }
}

pub(super) fn last_line(text: &str) -> &str {
    text.rsplit(['\r', '\n']).next().unwrap_or(text)
}

pub(super) fn line_end(text: &str, from: usize) -> usize {
    text[from..].find(['\r', '\n']).map_or(text.len(), |length| from + length)
}

pub(super) fn with_line_ends_of(file: &str, text: &str) -> String {
    let rest = &file[line_end(file, 0)..];
    let own = ["\r\n", "\r"].into_iter().find(|end| rest.starts_with(end));
    text.replace('\n', own.unwrap_or("\n"))
}
