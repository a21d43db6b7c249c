//! A line that matched something in the profile.

use std::cell::OnceCell;
use std::sync::Arc;

use warmline::__private::text::shorten;
use warmline::__private::timeline::{Ending, Outcome};

use super::patterns::MatchedLine;
use super::{LoadPolicy, PatternMatch, Patterns, Profile, ProfileStep, StepIndex};

const MAX_REASON_BYTES: usize = 1024;

#[derive(Debug)]
pub(crate) struct Marker<'a> {
    line: MatchedLine<'a>,
    pub(crate) profile: &'a Arc<Profile>,
    /// The server may be logging its users' text, so nothing in quotes counts.
    may_quote_users: bool,
    rank: OnceCell<Option<String>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Name {
    /// Which of the profile's `model` patterns found the name. The first is the best.
    pattern: usize,
    pub(crate) text: String,
}

impl Name {
    pub(crate) fn is_best(&self) -> bool {
        self.pattern == 0
    }
}

impl<'a> Marker<'a> {
    pub(crate) fn new(text: &'a [u8], profile: &'a Arc<Profile>, may_quote_users: bool) -> Self {
        Self { line: profile.markers.sift(text), profile, may_quote_users, rank: OnceCell::new() }
    }

    /// A line that the profile's pattern set has turned away. It may still name its model or its rank.
    pub(crate) fn unmatched(text: &'a [u8], profile: &'a Arc<Profile>) -> Self {
        Self {
            line: MatchedLine::unmatched(text),
            profile,
            may_quote_users: false,
            rank: OnceCell::new(),
        }
    }

    /// Whether any pattern of the profile matches.
    pub(crate) fn is_listed(&self) -> bool {
        self.line.matches_before(&self.profile.error_words)
    }

    pub(crate) fn may_begin_an_error(&self) -> bool {
        self.mentions(&self.profile.error_words)
    }

    /// The steps that the line may be about. Most markers are about one of dozens.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (StepIndex, &'a ProfileStep)> {
        let steps = self.profile.steps.iter().enumerate();
        steps.filter(|(_, step)| self.line.matches_between(&step.begin, &step.facts))
    }

    pub(crate) fn text(&self) -> &'a [u8] {
        self.line.text
    }

    #[inline]
    pub(crate) fn find<'b>(&'b self, patterns: &'b Patterns) -> Option<PatternMatch<'b>> {
        let found = patterns.find(&self.line)?;
        (!self.may_quote_users || !self.is_quoted(&found)).then_some(found)
    }

    #[inline]
    pub(crate) fn matches(&self, patterns: &Patterns) -> bool {
        self.mentions(patterns) && (!self.may_quote_users || self.find(patterns).is_some())
    }

    /// Whether the line matches, even if only inside quotes, where servers put their settings.
    #[inline]
    pub(crate) fn mentions(&self, patterns: &Patterns) -> bool {
        patterns.position(&self.line).is_some()
    }

    #[inline(never)]
    fn is_quoted(&self, found: &PatternMatch<'_>) -> bool {
        let text = self.text();
        memchr::memchr2(b'"', b'\'', text).is_some()
            && text.get(self.message_start()..found.range().start).is_some_and(ends_in_quotes)
    }

    pub(crate) fn instance(&self) -> Option<String> {
        self.profile.instance.find(&self.line)?.text("instance")
    }

    /// The line's rank, unredacted, and so only for [`Details`](super::Details).
    pub(crate) fn rank(&self) -> Option<String> {
        let rank = || self.profile.rank.find(&self.line)?.raw_text("rank");
        self.rank.get_or_init(rank).clone()
    }

    /// The model that the line names, unless `known` was found by a pattern that is as good.
    pub(crate) fn model(&self, known: Option<&Name>) -> Option<Name> {
        let found = self.find(&self.profile.model)?;
        if known.is_some_and(|known| known.pattern <= found.index) {
            return None;
        }
        Some(Name { pattern: found.index, text: found.text("model")? })
    }

    /// Whether the line concerns only one of several loads that run side by side.
    pub(crate) fn is_about_one_model(&self) -> bool {
        let Profile { instance, loads, model, .. } = &**self.profile;
        !instance.is_empty() || (*loads == LoadPolicy::PerModel && self.matches(model))
    }

    /// What the line says that would explain a failure.
    pub(crate) fn cause(&self) -> Option<PatternMatch<'_>> {
        self.profile.causes.find(&self.line).filter(|_| !self.matches(&self.profile.harmless))
    }

    pub(crate) fn has_prefix(&self) -> bool {
        self.message_start() > 0
    }

    fn message_start(&self) -> usize {
        self.profile.prefix.find(&self.line).map_or(0, |prefix| prefix.range().end)
    }

    /// The group `reason`, or else the line less its prefix.
    pub(crate) fn reason(&self, found: &PatternMatch<'_>) -> String {
        found.text("reason").unwrap_or_else(|| {
            let message = self.text()[self.message_start()..].trim_ascii();
            shorten(String::from_utf8_lossy(message).into(), MAX_REASON_BYTES)
        })
    }

    /// The ending that the line declares for the whole process.
    pub(crate) fn failure(&self) -> Option<Ending> {
        let Profile { cancelled, failed, harmless, .. } = &**self.profile;
        let stated = |patterns, outcome| Some((self.find(patterns)?, outcome));
        let (found, outcome) =
            stated(cancelled, Outcome::Cancelled).or_else(|| stated(failed, Outcome::Error))?;
        (!self.matches(harmless)).then(|| Ending::because(outcome, self.reason(&found)))
    }
}

/// Whether the start of a message leaves a quotation open. Quotes around the message itself, as in
/// `msg="loading"`, are the logger's and don't count.
fn ends_in_quotes(text: &[u8]) -> bool {
    let (mut open, mut is_the_message) = (None, false);
    let mut bytes = text.iter().enumerate();
    while let Some((at, &byte)) = bytes.next() {
        match (open, byte) {
            (Some(_), b'\\') => _ = bytes.next(),
            (Some(quote), _) if byte == quote => open = None,
            // An apostrophe, as in "can't", opens nothing.
            (None, b'\'')
                if text[..at]
                    .last()
                    .is_some_and(|last| last.is_ascii_alphanumeric() && *last != b'b') => {}
            (None, b'"' | b'\'') => {
                let before = text[..at].trim_ascii_start();
                is_the_message = byte == b'"' && (before.is_empty() || before.ends_with(b"msg="));
                open = Some(byte);
            }
            _ => {}
        }
    }
    open.is_some() && !is_the_message
}

#[cfg(test)]
mod tests {
    use super::ends_in_quotes;

    #[test]
    fn a_quotation_is_open_until_its_own_unescaped_quote() {
        for open in
            ["prompt: '", r#"prompt="a \" b ' "#, r#"msg="request" prompt=""#, "can't read b'"]
        {
            assert!(ends_in_quotes(open.as_bytes()), "{open}");
        }
        for closed in ["", "model 'a' ", "can't ", r#" msg=""#, r#"""#, r#"msg="a..." cmd="b" "#] {
            assert!(!ends_in_quotes(closed.as_bytes()), "{closed}");
        }
    }
}
