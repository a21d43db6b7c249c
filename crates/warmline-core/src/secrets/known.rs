//! Secrets whose values we know, as this process was given them.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::named::{self, TextKind, hints_at_a_secret, is_a_flags_secret, names_a_secret};
use super::{decoding, kind_of, looks_generated, looks_random, pairs, shapes};

/// The shortest secret that is searched for. A shorter one would match ordinary words.
const MIN_BYTES: usize = 8;
/// The shortest part of a secret that is searched for where it is likely to be quoted, as in a
/// Collector's answer.
const MIN_PART_BYTES: usize = 4;
/// A variable such as `DB_PASSWORD_FILE` or `SECRET_NAME` says where a secret is.
const POINTERS: [&str; 7] = ["_FILE", "_PATH", "_DIR", "_NAME", "_ID", "_ARN", "_REGION"];

#[derive(Debug, Default)]
pub(super) struct KnownSecrets {
    /// Each secret, also in the encodings that [`decoding`] can't undo, such as base64 and hex.
    forms: BTreeSet<String>,
    /// The random stretches of the secrets, which give away one that was cut or wrapped.
    fragments: HashSet<[u8; MIN_BYTES]>,
}

impl KnownSecrets {
    pub(super) fn of_process() -> &'static Self {
        static KNOWN: LazyLock<KnownSecrets> = LazyLock::new(|| {
            let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
            let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
            KnownSecrets::given(variables, &Vec::from_iter(std::env::args_os().map(text)))
        });
        &KNOWN
    }

    pub(super) fn given(
        variables: impl Iterator<Item = (String, String)>,
        arguments: &[String],
    ) -> Self {
        let mut secrets = values_of_flags(arguments);
        secrets.extend(inside(&arguments.join(" ")));
        for (name, value) in variables {
            secrets.extend(inside(&value));
            if name.starts_with("OTEL_") && name.ends_with("_HEADERS") {
                secrets.extend(pairs(&value).flatten().map(|(_, value)| value.into_owned()));
            } else if holds_a_secret(&name, &value) {
                secrets.push(value);
            }
        }
        let mut known = Self::default();
        for secret in &secrets {
            let secret = secret.trim().trim_matches(['"', '\'']);
            // A variable may name the file that has the secret, and a script the variable.
            let is_a_file = secret.starts_with('/') && Path::new(secret).exists();
            let is_a_variable = secret.starts_with('$') && !secret.contains(char::is_lowercase);
            if !is_a_file && !is_a_variable {
                known.add(secret, MIN_BYTES);
            }
        }
        known
    }

    pub(super) fn with_parts<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut known = Self::default();
        for secret in secrets {
            for part in secret.split([' ', '&', '=', ':', '/']).chain([secret]) {
                known.add(part, MIN_PART_BYTES);
            }
        }
        known
    }

    fn add(&mut self, secret: &str, min_bytes: usize) {
        if secret.len() < min_bytes {
            return;
        }
        // The secret may have been given already encoded, as in a URL or in HTTP's `Basic` scheme.
        let mut values = vec![secret.to_owned()];
        values.extend(decoding::all(secret).into_iter().map(|decoded| decoded.text));
        let last_word = secret.rsplit(' ').next().unwrap_or(secret);
        values.extend(from_base64(last_word));
        if looks_random(last_word.as_bytes()) {
            values.push(last_word.into());
        }
        for value in values.into_iter().filter(|value| value.len() >= min_bytes) {
            self.fragments.extend(random_stretches(&value).map(|(_, stretch)| stretch));
            if value.len() >= MIN_BYTES {
                self.forms.extend(in_base64(&value));
                self.forms.insert(value.bytes().map(|byte| format!("{byte:02x}")).collect());
            }
            self.forms.extend([value.replace(' ', "+"), value]);
        }
    }

    pub(super) fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for form in self.forms.iter().filter(|form| text.contains(*form)) {
            found.extend(text.match_indices(form).map(|(at, _)| at..at + form.len()));
        }
        if self.fragments.is_empty() {
            return found;
        }
        let mut hidden_to = 0;
        for (at, stretch) in random_stretches(text) {
            if at >= hidden_to && self.fragments.contains(&stretch) {
                let word_start = text[..at].trim_end_matches(is_alphanumeric).len();
                hidden_to = text.len() - text[at..].trim_start_matches(is_alphanumeric).len();
                found.push(word_start..hidden_to);
            }
        }
        found
    }
}

fn is_alphanumeric(character: char) -> bool {
    character.is_ascii_alphanumeric()
}

fn holds_a_secret(variable: &str, value: &str) -> bool {
    let mentions_one = ["SECRET", "PASSWORD"].iter().any(|word| variable.contains(word))
        || (hints_at_a_secret(variable) && looks_generated(value));
    let points_to_one = POINTERS.iter().any(|ending| variable.ends_with(ending));
    // The shell's own `PWD` is a folder.
    (names_a_secret(variable) && variable != "PWD") || (mentions_one && !points_to_one)
}

/// The secrets in a longer value, such as a database's URL or a shell's script.
fn inside(value: &str) -> Vec<String> {
    let ranges = named::find(value, TextKind::Command).into_iter().chain(shapes::find(value));
    let mut secrets = Vec::new();
    for secret in ranges.map(|range| &value[range]) {
        secrets.push(secret.into());
        secrets.extend(secret.split_once(':').map(|(_user, password)| password.into()));
    }
    secrets
}

/// The values of flags such as `--api-key`, each whole, whatever spaces and quotes it has.
fn values_of_flags(arguments: &[String]) -> Vec<String> {
    let mut values = Vec::new();
    for (index, argument) in arguments.iter().enumerate() {
        if is_a_flags_secret(arguments, index) {
            values.push(argument.clone());
        } else if let Some((name, value)) = argument.split_once('=') {
            let is_secret =
                names_a_secret(name) || (hints_at_a_secret(name) && looks_generated(value));
            values.extend(is_secret.then(|| value.into()));
        }
    }
    values
}

/// Each run of letters and digits of a fragment's length that looks random, and where it begins.
fn random_stretches(text: &str) -> impl Iterator<Item = (usize, [u8; MIN_BYTES])> {
    text.as_bytes().windows(MIN_BYTES).enumerate().filter_map(|(at, stretch)| {
        let changes = stretch.windows(2).filter(|two| kind_of(two[0]) != kind_of(two[1]));
        // `password1` and `MyLlama3` have fewer changes, and their parts are words.
        let is_random = stretch.iter().all(u8::is_ascii_alphanumeric) && changes.count() > 3;
        Some((at, stretch.try_into().ok().filter(|_| is_random)?))
    })
}

fn from_base64(text: &str) -> Option<String> {
    let decoded =
        String::from_utf8(STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok()?).ok()?;
    let secret = decoded.split_once(':').map_or(&*decoded, |(_user, password)| password);
    Some(secret.trim().into())
}

/// What base64 makes of `value` in a longer text. Each group of three bytes is encoded by itself,
/// and the first whole group can begin at any of three places.
fn in_base64(value: &str) -> impl Iterator<Item = String> {
    (0..3).flat_map(|skipped| {
        let rest = &value.as_bytes()[skipped..];
        let groups = &rest[..rest.len() / 3 * 3];
        [STANDARD_NO_PAD.encode(groups), URL_SAFE_NO_PAD.encode(groups)]
    })
}
