//! Secrets that follow their name: `token=…`, `"api_key": ["…"]`, `--password …`.

use std::ops::Range;

use super::{looks_generated, looks_random};

/// How the name of a secret ends.
const ENDINGS: [&str; 9] = [
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "authorization",
    "cookie",
];
/// The keys that are secret, unlike a cache's or a map's.
const KINDS_OF_KEY: [&str; 9] =
    ["api", "access", "secret", "private", "license", "auth", "account", "master", "subscription"];
/// The word before `token` where that is a model's: `eos_token`, `--pad-token`.
const SPECIAL_TOKENS: [&str; 8] = ["bos", "eos", "pad", "unk", "sep", "cls", "mask", "stop"];
/// The same in a measurement's name: `ms_per_token`.
const MEASURED_TOKENS: [&str; 3] = ["per", "first", "output"];
/// A name with one of these words anywhere in it may be a secret's, as `AZURE_OPENAI_KEY` is.
const HINTS: [&str; 17] = [
    "key",
    "keys",
    "apikey",
    "token",
    "tokens",
    "secret",
    "secrets",
    "password",
    "pass",
    "pw",
    "pwd",
    "pat",
    "auth",
    "credentials",
    "dsn",
    "webhook",
    "sas",
];
const NO_VALUES: [&str; 7] = ["None", "null", "nil", "True", "False", "true", "false"];
/// HTTP's authentication schemes, which come between a header's name and its secret.
const SCHEMES: [&str; 3] = ["bearer", "basic", "token"];
const QUOTES: [char; 2] = ['"', '\''];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TextKind {
    /// A flag may be only spoken of, as in "use --hf-token to log in".
    Prose,
    Command,
}

/// How sure a name and its punctuation make it that a secret follows.
#[derive(Clone, Copy, PartialEq)]
enum Certainty {
    Certain,
    UnlessAWord,
    IfRandom,
    /// The name only hints at a secret.
    IfGenerated,
}

/// Whether a variable, a flag or an attribute of this name holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    let is_separator = |character| matches!(character, '_' | '-' | '.');
    let is_a_variable = !name.contains(char::is_lowercase);
    let is_a_dashed_flag = name.starts_with("--") && name.ends_with("-token");
    if let Some(kind) = without_ending(name, if is_a_dashed_flag { "-token" } else { "_token" }) {
        let kind = kind.rsplit(is_separator).next().unwrap_or(kind);
        let is_among = |kinds: &[&str]| kinds.iter().any(|known| known.eq_ignore_ascii_case(kind));
        let is_a_models =
            is_among(&SPECIAL_TOKENS) || (!is_a_dashed_flag && is_among(&MEASURED_TOKENS));
        return is_a_variable || !is_a_models;
    }
    if let Some(kind) = without_ending(name, "key").or(without_ending(name, "keys")) {
        let kind = kind.trim_end_matches(is_separator);
        return KINDS_OF_KEY.iter().any(|known| without_ending(kind, known).is_some());
    }
    let last_word = name.rsplit(is_separator).next().unwrap_or(name);
    ENDINGS.iter().any(|ending| without_ending(name, ending).is_some())
        || last_word.eq_ignore_ascii_case("pwd")
        || (is_a_variable && name.ends_with("_PASS"))
}

/// Whether a value of this name is a secret if it [looks generated](looks_generated).
pub(super) fn hints_at_a_secret(name: &str) -> bool {
    let is_a_hint = |word: &str| HINTS.iter().any(|hint| hint.eq_ignore_ascii_case(word));
    name.split(['_', '-', '.']).any(is_a_hint)
}

/// vLLM takes any number of keys after one `--api-key`.
fn takes_several_values(flag: &str) -> bool {
    flag.starts_with("--") && flag.contains("api") && flag.contains("key")
}

/// Whether the word at `index` is a value of a flag such as `--api-key`.
pub(super) fn is_a_flags_secret(words: &[String], index: usize) -> bool {
    let flags = words[..=index].iter().rev().enumerate();
    let mut flags = flags
        .filter(|(_, word)| word.starts_with("--") || (word.starts_with('-') && word.len() <= 4));
    flags.next().is_some_and(|(distance, flag)| {
        let reaches = distance == 1 || (distance > 1 && takes_several_values(flag));
        let is_hinted = hints_at_a_secret(flag) && looks_generated(&words[index]);
        reaches && !flag.contains('=') && (names_a_secret(flag) || is_hinted)
    })
}

fn without_ending<'a>(name: &'a str, ending: &str) -> Option<&'a str> {
    let (start, end) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
    end.eq_ignore_ascii_case(ending).then_some(start)
}

fn is_in_a_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

pub(super) fn find(text: &str, text_kind: TextKind) -> Vec<Range<usize>> {
    let mut scanner = Scanner { text, at: 0, found: Vec::new() };
    while let Some(gap) = scanner.rest().find(is_in_a_name) {
        scanner.at += gap;
        let is_in_a_query = text[..scanner.at].ends_with(['?', '&']);
        let name = scanner.take_while(is_in_a_name);
        let signs_a_url = is_in_a_query
            && scanner.rest().starts_with('=')
            && (["sig", "key"].contains(&name) || without_ending(name, "signature").is_some());
        if signs_a_url || names_a_secret(name) {
            scanner.values_of(name, text_kind);
        } else if hints_at_a_secret(name) || (is_in_a_query && name == "code") {
            scanner.hinted_value(name);
        } else if SCHEMES.iter().any(|scheme| scheme.eq_ignore_ascii_case(name)) && scanner.spaces()
        {
            scanner.value(Certainty::IfRandom);
        }
    }
    scanner.found
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    found: Vec<Range<usize>>,
}

impl<'a> Scanner<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.len() - rest.trim_start_matches(is_wanted).len()];
        self.at += taken.len();
        taken
    }

    fn take(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        let taken = choices.iter().find(|choice| self.rest().starts_with(**choice))?;
        self.at += taken.len();
        Some(taken)
    }

    fn spaces(&mut self) -> bool {
        !self.take_while(|character| character == ' ' || character == '\t').is_empty()
    }

    /// Reads on from the end of `name`, through the punctuation, to what it is given.
    fn values_of(&mut self, name: &str, text_kind: TextKind) {
        let is_quoted = self.take(&["\"]", "']", "\"", "'"]).is_some();
        let space_before = self.spaces();
        let sign = self.take(&["=>", "=", ":", ">", ","]);
        let space_after = self.spaces();
        let is_flag = name.starts_with("--");
        let is_a_folder = name == "PWD" && self.rest().starts_with('/');
        let certainty = match sign {
            _ if is_a_folder => return,
            // In `token= next`, the token is empty, and `next` is not its value.
            Some("=") if space_after && !space_before => return,
            Some(",") if !is_quoted => return,
            // `['token', 'other']` may be only a list of names.
            Some(",") if !is_flag && !name.contains(['_', '-']) => Certainty::UnlessAWord,
            Some(_) if is_quoted => Certainty::Certain,
            Some("=" | "=>") if !space_before || self.rest().starts_with(QUOTES) => {
                Certainty::Certain
            }
            Some(">") if !space_before && !space_after => Certainty::UnlessAWord,
            Some(":" | "=") if without_ending(name, "password").is_some() => Certainty::UnlessAWord,
            Some(":" | "=") if name.contains(['_', '-']) => Certainty::UnlessAWord,
            None if !space_before => return,
            None if is_flag && self.rest().starts_with("--") => return,
            None if is_flag && text_kind == TextKind::Command => Certainty::Certain,
            None if is_flag => Certainty::UnlessAWord,
            _ => Certainty::IfRandom,
        };
        if sign == Some(":") && without_ending(name, "cookie").is_some() && !is_quoted {
            return self.cookies();
        }
        // Skip Rust's and pydantic's wrappers, and then a list's opening bracket.
        self.take(&["Some(", "SecretStr("]);
        let is_a_list = sign.is_some() && self.take(&["[", "(", "{"]).is_some();
        self.spaces();
        let has_several = is_a_list || takes_several_values(name);
        while self.value(certainty) && has_several && self.next_item(is_a_list) {}
    }

    fn hinted_value(&mut self, name: &str) {
        self.take(&["\"", "'"]);
        let is_flag = name.starts_with("--");
        if is_flag {
            // In a list of arguments, as in `['--db-pass', '…']`.
            self.take(&[","]);
        }
        let is_given = self.take(&["=", ": ", ":"]).is_some() || is_flag;
        self.spaces();
        if is_given {
            self.value(Certainty::IfGenerated);
        }
    }

    /// Moves to a list's next item or a flag's next value, if there is one.
    fn next_item(&mut self, is_a_list: bool) -> bool {
        let separator = self.take_while(|character| matches!(character, ',' | ':' | ' '));
        let next = self.rest().trim_start_matches(QUOTES);
        let is_over = if is_a_list {
            next.starts_with([']', ')', '}'])
        } else {
            next.starts_with(['-', ';', '&', '|', '<', '>', '#'])
        };
        !separator.is_empty() && !is_over
    }

    fn cookies(&mut self) {
        let start = self.at;
        if self.take_while(|character| !matches!(character, '\n' | '"' | '\'')).contains('=') {
            self.found.push(start..self.at);
        }
    }

    /// Reads one value, and returns whether it is a secret.
    fn value(&mut self, mut certainty: Certainty) -> bool {
        let range = match self.take(&["\"", "'", "b\"", "b'"]) {
            Some(opening) => self.quoted(if opening.ends_with('"') { '"' } else { '\'' }),
            None => {
                let mut word = self.bare();
                let is_a_scheme =
                    |scheme: &&str| scheme.eq_ignore_ascii_case(&self.text[word.clone()]);
                if SCHEMES.iter().any(is_a_scheme) && self.spaces() {
                    (word, certainty) = (self.bare(), Certainty::UnlessAWord);
                }
                word
            }
        };
        let value = &self.text[range.clone()];
        let word = value.trim_end_matches(['.', ':', '!', '?']);
        let is_a_word = word.len() < 14 && word.chars().all(char::is_alphabetic);
        let is_random = looks_random(word.as_bytes());
        let is_secret = match certainty {
            Certainty::Certain => !NO_VALUES.contains(&value),
            Certainty::UnlessAWord => is_random || (!is_a_word && word.len() >= 6),
            Certainty::IfGenerated => looks_generated(value),
            // A step is named `get_token (auth.py:12)`.
            Certainty::IfRandom => is_random && !value.starts_with('(') && !value.contains(' '),
        };
        if is_secret && !range.is_empty() {
            self.found.push(range);
            return true;
        }
        // A value that is not a secret is scanned again, as it may contain a secret's name.
        self.at = range.start;
        false
    }

    /// Reads a quoted value, up to the closing quote or else to the end of the line.
    fn quoted(&mut self, quote: char) -> Range<usize> {
        let start = self.at;
        loop {
            self.take_while(|character| ![quote, '\\', '\n'].contains(&character));
            if self.take(&["\\\"", "\\'", "\\\\", "\\"]).is_none() {
                break;
            }
        }
        let end = self.at;
        self.take(&["\"", "'"]);
        start..end
    }

    /// Reads an unquoted value. A password may have any punctuation, so `&`, `;` and `,` end the
    /// value only before another `name=`.
    fn bare(&mut self) -> Range<usize> {
        let rest = self.rest();
        let ends_here = |&(at, character): &(usize, char)| match character {
            '&' | ';' | ',' => rest[at + 1..].trim_start_matches(is_in_a_name).starts_with('='),
            '<' => rest[at..].starts_with("</"),
            _ => character.is_whitespace() || QUOTES.contains(&character),
        };
        let end = rest.char_indices().find(ends_here).map_or(rest.len(), |(at, _)| at);
        let start = self.at;
        self.at += rest[..end].trim_end_matches([',', ';', ')', ']', '}', '\\']).len();
        start..self.at
    }
}
