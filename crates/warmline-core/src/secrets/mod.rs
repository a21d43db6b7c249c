//! Takes secrets out of other people's text, before it reaches other people's screens.
//!
//! A secret is found by its value (`known`), by the name before it (`named`) or by its shape
//! (`shapes`). Each search runs on the text as it is and on each decoding of it, so no search has
//! to know how a program escapes what it prints.

mod decoding;
mod known;
mod named;
mod shapes;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

use known::KnownSecrets;
use named::TextKind;
pub use named::names_a_secret;
use percent_encoding::percent_decode_str;

use crate::ansi::without_escapes;

/// What stands in a secret's place.
const MARK: &str = "…";
/// How far past a cut the text is searched, as half a secret may not look like one.
const LOOKAHEAD_BYTES: usize = 4096;

/// `text` without its colours, and without what is or looks like a secret.
pub fn redacted(text: &str) -> String {
    redact(text, usize::MAX, &[KnownSecrets::of_process()], TextKind::Prose)
}

/// As [`redacted`], for a command line, where whatever follows a secret's flag is its value.
pub fn redacted_command(line: &str) -> String {
    redact(line, usize::MAX, &[KnownSecrets::of_process()], TextKind::Command)
}

/// Each word of a command, as [`redacted_command`] would leave it.
pub fn redacted_words(words: &[String]) -> Vec<String> {
    let hide = |(index, word): (usize, &String)| match named::is_a_flags_secret(words, index) {
        true => MARK.into(),
        false => redacted_command(word),
    };
    words.iter().enumerate().map(hide).collect()
}

/// As [`redacted`], where the text may also quote any part of the `known` secrets.
pub fn redacted_knowing<'a>(text: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    redact(
        text,
        usize::MAX,
        &[KnownSecrets::of_process(), &KnownSecrets::with_parts(known)],
        TextKind::Prose,
    )
}

/// The first `bytes` of `text`, redacted. No part of a secret that the cut runs through is left.
pub(crate) fn redacted_start(text: &str, bytes: usize) -> String {
    redact(text, bytes, &[KnownSecrets::of_process()], TextKind::Prose)
}

fn redact(text: &str, bytes: usize, known: &[&KnownSecrets], text_kind: TextKind) -> String {
    let searched = head(text, bytes.saturating_add(LOOKAHEAD_BYTES));
    let plain = without_escapes(searched.as_bytes());
    let plain = String::from_utf8_lossy(&plain);
    let shown = head(&plain, bytes);

    let mut secrets = find(&plain, known, text_kind);
    secrets.sort_unstable_by_key(|secret| secret.start);
    let mut result = String::with_capacity(shown.len());
    let mut copied_to = 0;
    for secret in secrets.into_iter().filter(|secret| secret.start < shown.len()) {
        result.push_str(shown.get(copied_to..secret.start).unwrap_or_default());
        if !result.ends_with(MARK) {
            result.push_str(MARK);
        }
        copied_to = copied_to.max(secret.end);
    }
    result.push_str(shown.get(copied_to..).unwrap_or_default());
    let is_cut = shown.len() < plain.len() || searched.len() < text.len();
    if is_cut && !result.ends_with(MARK) {
        result.push_str(MARK);
    }
    result
}

/// The byte ranges of the secrets in `text`, unsorted and perhaps overlapping.
fn find(text: &str, known: &[&KnownSecrets], text_kind: TextKind) -> Vec<Range<usize>> {
    let search = |text: &str| {
        let mut found = named::find(text, text_kind);
        found.extend(shapes::find(text));
        found.extend(known.iter().flat_map(|known| known.find(text)));
        found
    };
    let mut found = search(text);
    for decoded in decoding::all(text) {
        found.extend(search(&decoded.text).into_iter().map(|range| decoded.source_of(range)));
    }
    found
}

/// The whole characters in the first `bytes` of `text`.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// Whether a word is too long, or mixes digits and letter cases too much, to be natural language.
fn looks_random(word: &[u8]) -> bool {
    let has = |kind: fn(&u8) -> bool| word.iter().skip(1).any(kind);
    let kinds = [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase];
    word.len() >= 6 && (word.len() >= 24 || kinds.into_iter().filter(|&kind| has(kind)).count() > 1)
}

/// Whether a value is more than words, numbers, a file's path or a model's name.
fn looks_generated(value: &str) -> bool {
    let is_a_path = value.starts_with("./") || (value.starts_with('/') && value.contains('.'));
    let is_generated = |part: &str| {
        let changes_of_kind =
            part.as_bytes().windows(2).filter(|two| kind_of(two[0]) != kind_of(two[1]));
        (part.len() >= 10
            && looks_random(part.as_bytes())
            && part.contains(|c: char| c.is_ascii_digit()))
            || (part.len() >= 8 && changes_of_kind.count() > part.len() / 3 + 1)
    };
    let is_a_uuid = value.len() == 36 && value.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_a_uuid || (!is_a_path && value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_generated))
}

fn kind_of(byte: u8) -> (bool, bool) {
    (byte.is_ascii_digit(), byte.is_ascii_lowercase())
}

/// The entries of one of OpenTelemetry's `name=value,…` lists, decoded. A malformed one is `None`.
pub fn pairs(list: &str) -> impl Iterator<Item = Option<(&str, Cow<'_, str>)>> {
    list.split(',').filter(|entry| !entry.trim().is_empty()).map(|entry| {
        let (name, value) = entry.split_once('=')?;
        Some((name.trim(), percent_decode_str(value.trim()).decode_utf8_lossy()))
    })
}
