//! A profile's regular expressions, and the meaning of their named groups.
//!
//! They match bytes, so a log need not be valid UTF-8, and their classes are ASCII, which is faster.

use std::cell::OnceCell;
use std::ops::Range;
use std::time::Duration;

use regex::bytes::{Captures, Regex, RegexBuilder, RegexSet, RegexSetBuilder};
use warmline::__private::text::shorten;

use super::details::Details;
use super::units::parse_duration;
use super::words::{Words, in_plain_words};

const MAX_QUOTE_BYTES: usize = 160;
const MAX_GROUP_BYTES: usize = 1024;
/// Groups that the judge reads itself. Any other becomes an attribute.
const RESERVED_GROUPS: [&str; 7] =
    ["seconds", "millis", "model", "version", "rank", "reason", "instance"];

/// Alternatives, in order of preference.
#[derive(Clone, Debug, Default)]
pub(crate) struct Patterns {
    regexes: Vec<Regex>,
    /// The first one's index among the patterns of the profile's pattern set, if they are in it.
    place: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct PatternMatch<'a> {
    /// Which alternative matched.
    pub(crate) index: usize,
    regex: &'a Regex,
    line: &'a [u8],
    /// Finding the groups costs more than the match did, so it waits until one is wanted.
    groups: OnceCell<Option<Captures<'a>>>,
}

pub(super) fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).unicode(false).build()
}

impl FromIterator<Regex> for Patterns {
    fn from_iter<I: IntoIterator<Item = Regex>>(regexes: I) -> Self {
        Self { regexes: regexes.into_iter().collect(), place: None }
    }
}

impl Patterns {
    pub(crate) fn is_empty(&self) -> bool {
        self.regexes.is_empty()
    }

    /// Adds alternatives that are tried after these.
    pub(super) fn append(&mut self, other: Self) {
        self.regexes.extend(other.regexes);
    }

    /// The alternatives that capture the group `name`.
    pub(crate) fn capturing(&self, name: &str) -> Self {
        let captures = |regex: &&Regex| regex.capture_names().any(|known| known == Some(name));
        self.regexes.iter().filter(captures).cloned().collect()
    }

    /// The first alternative that matches. Each marker is asked this of every key of its profile.
    #[inline]
    pub(crate) fn position(&self, line: &MatchedLine<'_>) -> Option<usize> {
        let (Some(place), Some(matched)) = (self.place, &line.matched) else {
            return self.search(line.text).map(|found| found.index);
        };
        matched
            .iter()
            .filter_map(|nth| nth.checked_sub(place))
            .find(|&nth| nth < self.regexes.len())
    }

    #[inline]
    pub(crate) fn find<'a>(&'a self, line: &MatchedLine<'a>) -> Option<PatternMatch<'a>> {
        self.position(line).map(|index| PatternMatch::new(index, &self.regexes[index], line.text))
    }

    /// As [`find`](Self::find), for a line that no pattern set has seen.
    pub(crate) fn search<'a>(&'a self, text: &'a [u8]) -> Option<PatternMatch<'a>> {
        let index = self.regexes.iter().position(|regex| regex.is_match(text))?;
        Some(PatternMatch::new(index, &self.regexes[index], text))
    }

    /// The first alternative, for a message.
    pub(crate) fn example(&self) -> String {
        self.sources().next().map(in_plain_words).unwrap_or_default()
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = &str> {
        self.regexes.iter().map(Regex::as_str)
    }
}

impl<'a> PatternMatch<'a> {
    fn new(index: usize, regex: &'a Regex, line: &'a [u8]) -> Self {
        Self { index, regex, line, groups: OnceCell::new() }
    }

    pub(crate) fn group(&self, name: &str) -> Option<&'a [u8]> {
        let index = self.regex.capture_names().position(|known| known == Some(name))?;
        Some(self.captures()?.get(index)?.as_bytes())
    }

    fn captures(&self) -> Option<&Captures<'a>> {
        self.groups.get_or_init(|| self.regex.captures(self.line)).as_ref()
    }

    pub(crate) fn range(&self) -> Range<usize> {
        let known = self.groups.get().and_then(Option::as_ref).map(Captures::get_match);
        known.or_else(|| self.regex.find(self.line)).map_or(0..0, |found| found.range())
    }

    /// A group's text, with no secret in it.
    pub(crate) fn text(&self, group: &str) -> Option<String> {
        self.raw_text(group).map(|text| shorten(text, MAX_GROUP_BYTES))
    }

    /// A group's text, for [`Details`].
    pub(super) fn raw_text(&self, group: &str) -> Option<String> {
        let text = self.group(group)?.trim_ascii();
        (!text.is_empty()).then(|| at_most(MAX_GROUP_BYTES, text))
    }

    /// The time that the line says a step has taken.
    pub(crate) fn length(&self) -> Option<Duration> {
        let seconds = || parse_duration(str::from_utf8(self.group("seconds")?).ok()?);
        seconds().or_else(|| parse_duration(&(self.raw_text("millis")? + "ms")))
    }

    pub(crate) fn add_groups(&self, details: &mut Details) {
        let names = self.regex.capture_names().flatten();
        for name in names.filter(|name| !RESERVED_GROUPS.contains(name)) {
            if let Some(text) = self.raw_text(name) {
                details.set_group(name, text);
            }
        }
    }

    /// Adds the match's groups, and the words that matched as `key`. The rest of the line is left
    /// out, as it can hold private settings.
    pub(crate) fn add_quoted(&self, key: &'static str, details: &mut Details) {
        self.add_groups(details);
        details.set(key, at_most(MAX_QUOTE_BYTES, &self.line[self.range()]));
    }
}

/// A text that has to be cut loses its secrets first, as half of one is not recognised.
fn at_most(bytes: usize, text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text).into_owned();
    if text.len() > bytes { shorten(text, bytes) } else { text }
}

/// Many patterns as one, to turn nearly every line away in a single pass.
#[derive(Debug, Default)]
pub(crate) struct PatternSet {
    words: Words,
    set: Option<RegexSet>,
}

/// A line, and which of a pattern set's patterns it matches.
#[derive(Debug)]
pub(crate) struct MatchedLine<'a> {
    pub(crate) text: &'a [u8],
    /// The indexes of the patterns that match, rising. `None` if they were too large to combine.
    matched: Option<Vec<usize>>,
}

impl<'a> MatchedLine<'a> {
    /// A line that the pattern set has turned away.
    pub(super) fn unmatched(text: &'a [u8]) -> Self {
        Self { text, matched: Some(Vec::new()) }
    }

    /// Whether the line may match any of the pattern set's patterns from `first`'s to `last`'s.
    #[inline]
    pub(super) fn matches_between(&self, first: &Patterns, last: &Patterns) -> bool {
        let (Some(matched), Some(from), Some(to)) = (&self.matched, first.place, last.place) else {
            return true;
        };
        matched.iter().any(|nth| (from..to + last.regexes.len()).contains(nth))
    }

    /// Whether the line may match any of the pattern set's patterns that come before those of `later`.
    pub(super) fn matches_before(&self, later: &Patterns) -> bool {
        let is_before = |first: &usize| later.place.is_none_or(|place| *first < place);
        self.matched.as_ref().is_none_or(|matched| matched.first().is_some_and(is_before))
    }
}

impl PatternSet {
    pub(super) fn new(patterns: &[impl AsRef<str>]) -> Self {
        // Patterns too large to combine still work, with every line let through.
        let set = RegexSetBuilder::new(patterns).unicode(false).build().ok();
        Self { words: Words::of(patterns.iter().map(AsRef::as_ref)), set }
    }

    pub(super) fn of<'a>(all: impl IntoIterator<Item = &'a Patterns>) -> Self {
        Self::new(&Vec::from_iter(all.into_iter().flat_map(Patterns::sources)))
    }

    /// For patterns that most lines match, where a search for their words first would be wasted.
    pub(super) fn without_words(self) -> Self {
        Self { words: Words::default(), ..self }
    }

    /// As [`of`](Self::of), and from now on these patterns look their matches up in [`MatchedLine`].
    pub(super) fn answering_for(mut all: Vec<&mut Patterns>) -> Self {
        let mut next = 0;
        for patterns in &mut all {
            patterns.place = Some(next);
            next += patterns.regexes.len();
        }
        Self::of(all.into_iter().map(|patterns| &*patterns))
    }

    pub(crate) fn sift<'a>(&self, text: &'a [u8]) -> MatchedLine<'a> {
        // Finding which patterns match is slower than finding that none does.
        let has_no_words = self.words.lets_everything_through();
        if !self.words.may_be_in(text) || (has_no_words && !self.passes(text)) {
            return MatchedLine::unmatched(text);
        }
        MatchedLine {
            text,
            matched: self.set.as_ref().map(|set| set.matches(text).iter().collect()),
        }
    }

    pub(super) fn first_match(&self, line: &[u8]) -> Option<usize> {
        self.sift(line).matched?.first().copied()
    }

    pub(crate) fn passes(&self, line: &[u8]) -> bool {
        self.words.may_be_in(line) && self.set.as_ref().is_none_or(|set| set.is_match(line))
    }
}
