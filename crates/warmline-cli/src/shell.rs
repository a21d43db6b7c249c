//! Words as a shell or the kubelet takes them.
#![cfg_attr(not(unix), allow(dead_code))]

use std::borrow::Cow;

/// People read these commands, so a plain `NAME=value` or `--flag=value` stays as it is.
pub(crate) fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_=+.,:/@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

pub(crate) fn command_line(words: &[impl AsRef<str>]) -> String {
    Vec::from_iter(words.iter().map(|word| quoted(word.as_ref()))).join(" ")
}

/// `text` as a word of a container's command, or a variable's value. There the kubelet expands
/// `$(NAME)`, and turns `$$` into `$`.
pub(crate) fn kubelet_literal(text: &str) -> String {
    text.replace('$', "$$")
}
