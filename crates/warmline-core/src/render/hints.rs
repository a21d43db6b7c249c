//! What to try, ranked by the seconds that it could save.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use crate::timeline::{HINT, HINT_SAVES, Intervals, ROOT, Timeline};

use super::outline::duration;

/// A hint with a measured saving is shown if it saves at least `total / SAVED_PART`.
const SAVED_PART: u32 = 100;
/// A hint with no measured saving needs a step of at least `total / UNMEASURED_PART`.
const UNMEASURED_PART: u32 = 10;
const MAX_UNMEASURED: usize = 3;

#[derive(Debug)]
pub struct Hint<'a> {
    /// The hint's opening words: the saving, or else the step's name.
    pub lead: String,
    pub text: &'a str,
    is_measured: bool,
    worth: Duration,
}

pub fn hints(load: &Timeline, now: Duration) -> Vec<Hint<'_>> {
    let (total, spans, children) = (load.total(now), load.spans(), load.children());
    let (mut hints, mut path) = (Vec::new(), None);
    for (index, span) in spans.iter().enumerate() {
        let Some(text) = span.attributes.text(HINT) else { continue };
        // Shortening a step off the critical path saves nothing. A tiny step's hint is kept, as it
        // can only be about other steps.
        let path = path.get_or_insert_with(|| load.critical_path(now));
        if index != ROOT && !path.contains(index) && span.length(now) >= total / SAVED_PART {
            continue;
        }
        let length = span.length(now);
        if let Some(saves) = span.attributes.number(HINT_SAVES) {
            let worth = duration(saves);
            hints.push(Hint { lead: String::new(), text, is_measured: true, worth });
        } else if length >= total / UNMEASURED_PART {
            // A hint can save no more than its step's own time. The steps inside have their own
            // hints.
            let inner = children[index].iter().map(|&child| &spans[child]);
            let inner: Intervals = inner.map(|span| span.start..span.end.unwrap_or(now)).collect();
            let lead = if index == ROOT { &load.model } else { &span.name };
            let worth = length.saturating_sub(inner.length());
            hints.push(Hint { lead: lead.clone(), text, is_measured: false, worth });
        }
    }
    hints.sort_by_key(|hint| Reverse(hint.worth));

    let mut given = HashSet::new();
    hints.retain(|hint| given.insert(hint.text));
    // Two estimates may cover the same seconds, so each is capped at what the larger ones leave.
    let mut left = total;
    for hint in hints.iter_mut().filter(|hint| hint.is_measured) {
        hint.worth = hint.worth.min(left);
        hint.lead = format!("could save {} (an estimate)", roughly(hint.worth));
        left -= hint.worth;
    }
    hints.retain(|hint| !hint.is_measured || hint.worth >= total / SAVED_PART);
    let mut unmeasured = 0;
    hints.retain(|hint| {
        unmeasured += usize::from(!hint.is_measured);
        hint.is_measured || unmeasured <= MAX_UNMEASURED
    });
    hints
}

/// A saving is an estimate, so it gets few digits.
fn roughly(time: Duration) -> String {
    let decimals = match time.as_secs_f64() {
        10.0.. => 0,
        0.1.. => 1,
        _ => 2,
    };
    format!("{:.decimals$} s", time.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use crate::timeline::Outcome;
    use crate::timeline::fixtures::{attributes, ms};
    use serde_json::json;

    use super::*;

    #[test]
    fn hints_are_ranked_by_what_they_save_and_given_once() {
        let mut load = Timeline::of("m");
        let boot = load.ran(ROOT, "boot", (0, 60_000), Outcome::Ok);
        load.stated(boot, attributes(json!({HINT: "in general"})));
        for (parent, times, facts) in [
            (boot, (0, 55_000), json!({HINT: "bytecode", HINT_SAVES: 33.4})),
            (boot, (0, 54_000), json!({HINT: "bytecode", HINT_SAVES: 31})),
            (boot, (55_000, 55_010), json!({HINT: "offline", HINT_SAVES: 2})),
            (boot, (55_010, 56_000), json!({HINT: "a trifle", HINT_SAVES: 0.2})),
            (ROOT, (60_000, 100_000), json!({HINT: "a volume"})),
        ] {
            let step = load.ran(parent, "step", times, Outcome::Ok);
            load.stated(step, attributes(facts));
        }
        load.stated(ROOT, attributes(json!({HINT: "more cores", HINT_SAVES: 12})));
        load.ended(ROOT, ms(100_000), Outcome::Ok.into());
        let hints = hints(&load, ms(0));
        assert_eq!(
            Vec::from_iter(hints.iter().map(|hint| format!("{}: {}", hint.lead, hint.text))),
            [
                "step: a volume",
                "could save 33 s (an estimate): bytecode",
                "could save 12 s (an estimate): more cores",
                "boot: in general",
                "could save 2.0 s (an estimate): offline",
            ]
        );
    }

    #[test]
    fn together_they_claim_no_more_than_the_start_and_nothing_beside_its_critical_path() {
        let mut load = Timeline::of("m");
        for (times, facts) in [
            ((0, 100_000), json!({HINT: "first", HINT_SAVES: 70, "process.pid": 1})),
            ((0, 30_000), json!({HINT: "a helper's", HINT_SAVES: 25, "process.pid": 2})),
        ] {
            let step = load.ran(ROOT, "step", times, Outcome::Ok);
            load.stated(step, attributes(facts));
        }
        load.stated(ROOT, attributes(json!({HINT: "second", HINT_SAVES: 60})));
        load.ended(ROOT, ms(100_000), Outcome::Ok.into());
        assert_eq!(
            Vec::from_iter(hints(&load, ms(0)).iter().map(|hint| (hint.text, hint.worth))),
            [("first", ms(70_000)), ("second", ms(30_000))]
        );
    }
}
