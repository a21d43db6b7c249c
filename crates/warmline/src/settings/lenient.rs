//! Values of `OTEL_*` variables. One that can't be used is warned of and ignored, as OpenTelemetry
//! specifies: they are often set for a whole cluster, or meant for another language's SDK.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Mutex;
use std::time::Duration;

use warmline_core::console;
use warmline_core::secrets::pairs;
use warmline_core::sync::lock;

use crate::env::RawSetting;

/// Warns once for each message, as a variable that applies to every signal is read for each of
/// them.
pub(super) fn warn_once(message: String) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if lock(&SAID).insert(message.clone()) {
        console::warn(message);
    }
}

pub(super) fn ignore(place: &str, problem: impl Display) {
    warn_once(format!("{place}: {problem}; it is ignored"));
}

pub(super) fn parsed<T>(
    value: Option<RawSetting>,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Option<T> {
    let RawSetting { place, text } = value?;
    parse(&text).inspect_err(|problem| ignore(&place, problem)).ok()
}

/// Reads `true` or `false`. The specification allows no other spelling, such as `1`.
pub(super) fn flag(value: Option<RawSetting>) -> Option<bool> {
    parsed(value, |text| {
        text.to_ascii_lowercase()
            .parse()
            .map_err(|_| format!("`{text}` is neither `true` nor `false`"))
    })
}

pub(super) fn whole_number(value: Option<RawSetting>) -> Option<u32> {
    parsed(value, |text| {
        text.parse()
            .map_err(|_| format!("`{text}` is not a whole number (times are in milliseconds)"))
    })
}

/// Reads a delay or a size. Zero leaves the default, as no delay or queue works at zero.
pub(super) fn number(value: Option<RawSetting>, default: u64) -> u64 {
    whole_number(value).filter(|&number| number > 0).map_or(default, u64::from)
}

/// Reads a timeout. Zero means no limit, and becomes the longest that can be set, 49 days.
pub(super) fn timeout(value: Option<RawSetting>, default_millis: u32) -> Duration {
    match whole_number(value).unwrap_or(default_millis) {
        0 => Duration::from_millis(u32::MAX.into()),
        millis => Duration::from_millis(millis.into()),
    }
}

/// The supported words in a list, or `None` if it has none.
pub(super) fn words(
    list: Option<RawSetting>,
    supported: &[&'static str],
) -> Option<Vec<&'static str>> {
    let RawSetting { place, text } = list?;
    let mut found = Vec::new();
    for word in text.split(',') {
        match supported.iter().find(|known| known.eq_ignore_ascii_case(word.trim())) {
            Some(known) => found.push(*known),
            None => warn_once(format!(
                "{place}: `{word}` is ignored; supported: {}",
                supported.join(", ")
            )),
        }
    }
    if found.is_empty() { None } else { Some(found) }
}

pub(super) fn word(value: Option<RawSetting>, supported: &[&'static str]) -> Option<&'static str> {
    words(value, supported)?.first().copied()
}

/// The entries of a `name=value,…` list that `read` takes. No warning quotes one: it may be secret.
pub(super) fn entries<T>(
    list: Option<RawSetting>,
    read: impl Fn(&str, &str) -> Option<T>,
) -> Vec<T> {
    let Some(RawSetting { place, text }) = list else {
        return Vec::new();
    };
    let mut entries = Vec::new();
    for (pair, nth) in pairs(&text).zip(1..) {
        match pair.and_then(|(name, value)| read(name, &value)) {
            Some(entry) => entries.push(entry),
            None => ignore(&place, format_args!("entry {nth} is not `name=value`")),
        }
    }
    entries
}
