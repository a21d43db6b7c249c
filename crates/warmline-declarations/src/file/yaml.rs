//! YAML as a tree that knows its places. Aliases share their node, and are counted as if copied.

use std::collections::HashMap;
use std::rc::Rc;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError};

use super::problem::{Place, Problem};

/// What a file may stand for once its aliases are followed.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 32;

/// A value, and where it was written.
#[derive(Clone, Debug)]
pub struct Node {
    /// Where the value starts.
    pub place: Place,
    pub(super) value: Rc<Value>,
    expanded: ExpandedSize,
    depth: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct ExpandedSize {
    values: usize,
    bytes: usize,
}

impl ExpandedSize {
    fn plus(self, other: Self) -> Self {
        Self { values: self.values + other.values, bytes: self.bytes + other.bytes }
    }
}

#[derive(Debug)]
pub(super) enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    fn new(place: Place, value: Value) -> Self {
        let own = |bytes| (ExpandedSize { values: 1, bytes }, 0);
        let of_children = |children: &mut dyn Iterator<Item = &Node>| {
            children.fold(own(0), |(size, depth), child| {
                (size.plus(child.expanded), child.depth.max(depth))
            })
        };
        let (expanded, depth) = match &value {
            Value::Null => own(0),
            Value::Text(text) => own(text.len()),
            Value::List(items) => of_children(&mut items.iter()),
            Value::Map(entries) => of_children(&mut entries.iter().flat_map(|(k, v)| [k, v])),
        };
        Self { place, value: Rc::new(value), expanded, depth: depth + 1 }
    }

    /// Whether this is a list.
    pub fn is_list(&self) -> bool {
        matches!(*self.value, Value::List(_))
    }

    /// Whether this is a map with that key.
    pub fn has_key(&self, key: &str) -> bool {
        let is_it = |node: &Node| matches!(&*node.value, Value::Text(text) if text == key);
        matches!(&*self.value, Value::Map(entries) if entries.iter().any(|(key, _)| is_it(key)))
    }

    /// A map's keys and values. Anything else has none.
    pub fn entries(&self) -> &[(Node, Node)] {
        match &*self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The same tree with each text but the keys changed. One that becomes empty is left empty.
    pub fn with_values(&self, change: &mut impl FnMut(&str, Place) -> String) -> Self {
        let value = match &*self.value {
            Value::Null => Value::Null,
            Value::Text(text) => match change(text, self.place) {
                changed if changed.is_empty() => Value::Null,
                changed => Value::Text(changed),
            },
            Value::List(items) => {
                Value::List(items.iter().map(|item| item.with_values(change)).collect())
            }
            Value::Map(entries) => Value::Map(
                entries
                    .iter()
                    .map(|(key, value)| (key.clone(), value.with_values(change)))
                    .collect(),
            ),
        };
        Self::new(self.place, value)
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(*self.value, Value::Null)
    }
}

/// A list or map whose end has not been read.
struct OpenCollection {
    place: Place,
    anchor: usize,
    children: Vec<Node>,
}

/// The file's documents, empty ones left out.
pub(super) fn parse(text: &str) -> Result<Vec<Node>, Problem> {
    let mut documents = Vec::new();
    let mut anchors: HashMap<usize, Node> = HashMap::new();
    let mut open: Vec<OpenCollection> = Vec::new();
    let mut so_far = ExpandedSize::default();
    let too_deep = |place| {
        let what = format!("this is nested more than {MAX_DEPTH} deep");
        Problem::error(place, what, "declarations need five levels")
    };
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| syntax_error(&error, text))?;
        let place = place_of(&span.start);
        let is_end = matches!(event, Event::SequenceEnd | Event::MappingEnd);
        let (node, anchor) = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                if open.len() >= MAX_DEPTH {
                    return Err(too_deep(place));
                }
                let children = Vec::new();
                open.push(OpenCollection { place, anchor, children });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(OpenCollection { place, anchor, children }) = open.pop() else {
                    continue;
                };
                let value = if event == Event::SequenceEnd {
                    Value::List(children)
                } else {
                    let mut children = children.into_iter();
                    Value::Map(
                        std::iter::from_fn(|| children.next().zip(children.next())).collect(),
                    )
                };
                (Node::new(place, value), anchor)
            }
            Event::Scalar(text, style, anchor, _) => {
                let null = style == ScalarStyle::Plain
                    && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                let value = if null { Value::Null } else { Value::Text(text.into()) };
                (Node::new(place, value), anchor)
            }
            Event::Alias(anchor) => {
                let fix = "refer to an anchor that ends before this line";
                let inside_itself =
                    || Problem::error(place, "this alias is inside its own anchor", fix);
                let target = anchors.get(&anchor).ok_or_else(inside_itself)?;
                (Node { place, ..target.clone() }, 0)
            }
            _ => continue,
        };
        // A list's or a map's content has been counted as it came.
        so_far =
            so_far.plus(if is_end { ExpandedSize { values: 1, bytes: 0 } } else { node.expanded });
        if so_far.values > MAX_VALUES || so_far.bytes > MAX_EXPANDED_BYTES {
            let what = format!(
                "with its aliases followed, this file has over {MAX_VALUES} values or {} MiB",
                MAX_EXPANDED_BYTES >> 20
            );
            return Err(Problem::error(node.place, what, "alias less, or shorter things"));
        }
        if node.depth > MAX_DEPTH {
            return Err(too_deep(node.place));
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if node.is_null() => {}
            None => documents.push(node),
        }
    }
    Ok(documents)
}

fn place_of(marker: &Marker) -> Place {
    Place { line: marker.line(), column: marker.col() + 1 }
}

fn syntax_error(error: &ScanError, text: &str) -> Problem {
    let place = place_of(error.marker());
    let line = text.lines().nth(place.line.saturating_sub(1)).unwrap_or_default();
    let indent = &line[..line.len() - line.trim_start().len()];
    let fix = if indent.contains(|c| c != ' ') {
        "indent with plain spaces: YAML allows no tabs there"
    } else if line.starts_with("```") {
        "remove the ``` lines, which belong to the page that this was copied from"
    } else if error.info().contains("anchor") || line.contains(": *") {
        "define `&name` above its first `*name`, and quote text that starts with `*`"
    } else {
        "check the indentation, brackets and quotes on this line and the one above"
    };
    Problem::error(place, format!("not valid YAML: {}", error.info()), fix)
}
