//! Users' text on its way into our messages.

use std::error::Error;
use std::fmt::{Display, Write};

pub use warmline_declarations::text::{one_line, parse_flag};

pub use crate::ansi::without_escapes;
use crate::secrets::{head, redacted_start};

/// At most `bytes` of `text`, with the cut marked and with no secret.
///
/// Cut text only with this function, so that no cut can make a secret unrecognisable.
pub fn shorten(text: String, bytes: usize) -> String {
    let mut text = redacted_start(&text, bytes);
    if text.len() > bytes {
        text.truncate(head(&text, bytes.saturating_sub('…'.len_utf8())).len());
        text.push('…');
    }
    text
}

/// An error and its causes, less those that it already quotes.
pub fn with_causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).take(16) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            let _ = write!(text, ": {cause}");
        }
    }
    text
}

/// As [`with_causes`], for an error that is only `Display`. The alternate form of anyhow's has its
/// causes.
pub(crate) fn in_full(error: &dyn Display) -> String {
    let mut text = format!("{error:#}");
    // A wrapper that quotes its cause makes the text end in `X: X`.
    while let Some(end) = repeated_tail(&text) {
        text.truncate(end);
    }
    text
}

fn repeated_tail(text: &str) -> Option<usize> {
    text.match_indices(": ").map(|(at, _)| at).take(64).find(|&at| {
        let rest = text[..at].strip_suffix(&text[at + 2..]);
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with(": "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_break_a_line_or_colour_a_terminal() {
        assert_eq!(one_line("a\nb\x1b[31m\u{2028}é"), r"a\nb\u{1b}[31m\u{2028}é");
    }

    #[test]
    fn a_cause_that_its_wrapper_quotes_is_given_once() {
        let (cause, wrapped) = ("status: 404", "no download: request error: status: 404");
        assert_eq!(in_full(&format!("{wrapped}: {cause}: {cause}")), wrapped);
        assert_eq!(in_full(&"expected 11: 1"), "expected 11: 1");
    }

    #[test]
    fn a_cut_falls_between_characters() {
        assert_eq!(shorten("ééééé".into(), 8), "éé…");
    }
}
