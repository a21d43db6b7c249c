//! Changes a manifest's objects, and keeps its comments, quotes and layout.

mod node;
mod parse;
mod splice;
mod write;

use serde::de::IgnoredAny;

pub(super) use self::node::Node;
use self::splice::{Splicer, last_line, line_end, with_line_ends_of};
use self::write::Style;

pub(super) struct Edited {
    pub(super) text: String,
    /// The documents that had to be written anew, as a change went through an anchor or an alias.
    pub(super) rewritten: usize,
}

/// Calls `change` for each of the documents in `text`, which is YAML or a run of JSON values.
pub(super) fn edit(
    text: &str,
    mut change: impl FnMut(&mut Node) -> Result<(), String>,
) -> Result<Edited, String> {
    let mut edited = Edited { text: String::new(), rewritten: 0 };
    match json_values(text) {
        Some(values) => {
            values.into_iter().try_for_each(|json| edited.add(json, true, &mut change))?;
        }
        None => edited.add(text, false, &mut change)?,
    }
    Ok(edited)
}

/// The JSON values that make up `text`, each with the white space after it.
fn json_values(text: &str) -> Option<Vec<&str>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut values, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        let end = text.len() - text[stream.byte_offset()..].trim_start().len();
        values.push(&text[start..end]);
        start = end;
    }
    Some(values)
}

impl Edited {
    fn add(
        &mut self,
        text: &str,
        is_json: bool,
        change: &mut impl FnMut(&mut Node) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut done = 0;
        for before in parse::documents(text)? {
            let mut after = before.clone();
            change(&mut after)?;
            let Some(bytes) = before.bytes().filter(|_| after != before) else { continue };
            let lead = last_line(&text[..bytes.start]);
            let (start, end) = (bytes.start - lead.len(), line_end(text, bytes.end));
            self.text += &text[done..start];
            done = end;

            // Only reading the new text back shows that no alias has changed anything else.
            let spliced = Splicer::new(text, start, is_json).splice(&before, &after, end);
            let is_right =
                |it: &String| parse::documents(it).is_ok_and(|read| read == [after.clone()]);
            if let Some(spliced) = spliced.filter(is_right) {
                self.text += &spliced;
                continue;
            }
            let marker = if lead.starts_with("---") { "---\n" } else { "" };
            let whole = write::node(&after, if is_json { Style::Json } else { Style::Block(0) });
            self.text += &with_line_ends_of(text, &format!("{marker}{whole}"));
            self.rewritten += 1;
        }
        self.text += &text[done..];
        Ok(())
    }
}
