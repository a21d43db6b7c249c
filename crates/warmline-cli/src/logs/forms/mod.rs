//! From a saved file to its lines, oldest first, whichever tool saved it.

mod export;
mod layout;

use std::io;
use std::sync::LazyLock;

use regex::bytes::Regex;
use warmline::__private::text::without_escapes;

use super::clock::Calendar;
use super::envelope::record::Record;
use super::envelope::{self, Line};
use super::splitter::{Piece, Splitter};
use crate::profile::Candidates;
use layout::NameColumns;

/// The most that is read of a file whose lines have to be put in order first.
const MAX_UNORDERED_BYTES: usize = 256 << 20;

/// How a log was saved.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Form {
    /// Oldest first, in any wrapper of kubectl, Docker, Compose, the journal or a JSON logger.
    Lines,
    /// As `Lines`, with the newest line first.
    NewestFirst,
    /// A log store's answer to a query, as one or more JSON documents.
    Export,
    /// Each line begins with its pod and container.
    Stern,
    /// Each line begins with its namespace, pod and container.
    SternNamespaces,
    /// Each line begins with a time and its stream's name.
    AwsTail,
    /// Oldest first, and nothing is taken off a line but its colours.
    Plain,
}

impl Form {
    pub(crate) fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self)
            .map(|value| value.get_name().into())
            .unwrap_or_default()
    }
}

/// Takes a file's bytes as they come, and gives its lines as soon as their order is known.
#[derive(Debug)]
pub(super) struct Unpacker {
    order: Order,
    /// The whole file, if its lines have to be put in order first.
    whole: Vec<u8>,
    splitter: Splitter,
    opener: Opener,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Order {
    OldestFirst,
    NewestFirst,
    /// JSON, whose entries are sorted by their times.
    Export,
}

#[derive(Debug, Default)]
struct Opener {
    is_plain: bool,
    columns: Option<NameColumns>,
    source: String,
}

impl Opener {
    fn open(&mut self, text: &[u8], each: &mut impl FnMut(Line<'_>)) {
        match self.columns {
            Some(columns) => {
                envelope::open(columns.split(&without_escapes(text), &mut self.source), each)
            }
            None if self.is_plain => {
                let text = without_escapes(text);
                text.split(|&byte| byte == b'\r')
                    .for_each(|text| each(Line { text, ..Line::default() }));
            }
            None => envelope::open(Line { text, ..Line::default() }, each),
        }
    }
}

impl Unpacker {
    fn in_order() -> Self {
        let (whole, splitter) = (Vec::new(), Splitter::at_newlines());
        Self { order: Order::OldestFirst, whole, splitter, opener: Opener::default() }
    }

    /// An unpacker for a file that begins with `head`. Without a `form`, it guesses one.
    pub(super) fn for_file(
        head: &[u8],
        form: Option<Form>,
        candidates: &Candidates,
        calendar: &Calendar,
    ) -> io::Result<Self> {
        static GCLOUD_YAML: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s-u)\A---\r?\n(?:.*\n)?insertId: ").expect("the pattern is fixed")
        });
        match form {
            Some(form) => Ok(Self::of(form)),
            None if GCLOUD_YAML.is_match(head) => {
                Err(io::Error::other("it is gcloud's YAML; ask gcloud for --format=json"))
            }
            None if is_export(head) => Ok(Self::of(Form::Export)),
            None => Ok(Self::for_text(head, candidates, calendar)),
        }
    }

    fn of(form: Form) -> Self {
        let mut unpacker = Self::in_order();
        match form {
            Form::Lines => {}
            Form::NewestFirst => unpacker.order = Order::NewestFirst,
            Form::Export => unpacker.order = Order::Export,
            Form::Stern => unpacker.opener.columns = Some(NameColumns::Pod),
            Form::SternNamespaces => unpacker.opener.columns = Some(NameColumns::NamespacedPod),
            Form::AwsTail => unpacker.opener.columns = Some(NameColumns::Stream),
            Form::Plain => unpacker.opener.is_plain = true,
        }
        unpacker
    }

    /// The form that is being read. A file that only looks like an export is found out at its end.
    pub(super) fn form(&self) -> Form {
        match (self.order, self.opener.columns) {
            (Order::Export, _) => Form::Export,
            (Order::NewestFirst, _) => Form::NewestFirst,
            (_, Some(NameColumns::Pod)) => Form::Stern,
            (_, Some(NameColumns::NamespacedPod)) => Form::SternNamespaces,
            (_, Some(NameColumns::Stream)) => Form::AwsTail,
            _ if self.opener.is_plain => Form::Plain,
            _ => Form::Lines,
        }
    }

    fn for_text(head: &[u8], candidates: &Candidates, calendar: &Calendar) -> Self {
        let mut unpacker = Self::in_order();
        unpacker.opener.columns = NameColumns::of(head);
        if layout::is_newest_first(head, candidates, calendar) {
            unpacker.order = Order::NewestFirst;
        }
        unpacker
    }

    pub(super) fn push(&mut self, bytes: &[u8], each: &mut impl FnMut(Line<'_>)) -> io::Result<()> {
        if self.order == Order::OldestFirst {
            self.splitter.split(bytes, &mut |piece| {
                let (Piece::Whole(text) | Piece::Overlong(text)) = piece;
                self.opener.open(text, each);
            });
        } else if self.whole.len() + bytes.len() <= MAX_UNORDERED_BYTES {
            self.whole.extend_from_slice(bytes);
        } else {
            return Err(io::Error::other(format!(
                "it is over {} MiB, and is JSON or has its newest lines first; ask for a shorter time, or for lines with the oldest first",
                MAX_UNORDERED_BYTES >> 20
            )));
        }
        Ok(())
    }

    pub(super) fn finish(
        &mut self,
        candidates: &Candidates,
        calendar: &Calendar,
        each: &mut impl FnMut(Line<'_>),
    ) -> io::Result<()> {
        match self.order {
            Order::OldestFirst => self.push(b"\n", each)?,
            Order::NewestFirst => {
                self.whole
                    .rsplit(|&byte| byte == b'\n')
                    .for_each(|text| self.opener.open(text, each));
            }
            Order::Export => match export::entries(&self.whole) {
                Ok(entries) if !entries.is_empty() => {
                    for entry in export::in_order_of_time(entries, calendar) {
                        envelope::open(entry.line(), each);
                    }
                }
                Err(error) if error.is_eof() => {
                    return Err(io::Error::other(format!("its JSON is cut short: {error}")));
                }
                // A log may begin with some JSON, such as its server's settings.
                _ => {
                    let text = std::mem::take(&mut self.whole);
                    *self = Self::for_text(&text, candidates, calendar);
                    self.push(&text, each)?;
                    self.finish(candidates, calendar, each)?;
                }
            },
        }
        Ok(())
    }
}

/// Whether a file begins with JSON that is more than one line's record.
fn is_export(head: &[u8]) -> bool {
    static JSON: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?-u)\A[\[\s]*\{\s*""#).expect("the pattern is fixed"));
    if !JSON.is_match(head) {
        return false;
    }
    let first_line =
        head.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    let is_a_record = Record::parse(first_line).is_some_and(|record| record.text().is_some());
    let has_no_entries = || export::entries(first_line).is_ok_and(|entries| entries.is_empty());
    !is_a_record && !has_no_entries()
}
