//! The wording that the waterfall and the page share: a load's outcome, and its times.

use std::time::Duration;

use crate::timeline::{Intervals, Outcome, RELOAD, RESOLUTION, SERVER, Timeline, Times, VERSION};

/// How the load ended, as in "ready", and the word that leads to its time, as in "in".
#[derive(Debug)]
pub struct OutcomeWords {
    pub word: &'static str,
    pub link: &'static str,
    /// What follows the time, if that is only a lower bound.
    pub bound: &'static str,
}

pub fn outcome_words(load: &Timeline) -> OutcomeWords {
    let bound = if load.is_lower_bound() && load.root().end.is_some() { " at least" } else { "" };
    let word = match load.root().ending.outcome {
        Outcome::Ok => return OutcomeWords { word: "ready", link: "in", bound },
        Outcome::Error => "failed",
        Outcome::Panic => "panicked",
        Outcome::Cancelled => "cancelled",
        Outcome::Incomplete if load.root().end.is_some() => "incomplete",
        Outcome::Incomplete => "still loading",
    };
    OutcomeWords { word, link: "after", bound }
}

pub fn is_reload(load: &Timeline) -> bool {
    load.root().attributes.flag(RELOAD)
}

/// The server and its version, if the load was read from a log.
pub fn server(load: &Timeline) -> Option<String> {
    let facts = &load.root().attributes;
    let server = facts.text(SERVER)?;
    Some(facts.text(VERSION).map_or(server.into(), |version| format!("{server} {version}")))
}

/// The time that no innermost step covers, if parents' own time adds much to `unattributed`.
pub fn unexplained(load: &Timeline, now: Duration) -> Option<String> {
    let (time, total) = (load.unexplained(now), load.total(now));
    let in_parents = time.length().saturating_sub(load.unattributed(now).length());
    if load.times == Times::OrderOnly || in_parents.is_zero() || in_parents < total / 20 {
        return None;
    }
    let (spans, digits) = (load.spans(), Digits::of_steps(load, now));
    let parents = load.children().into_iter().enumerate().skip(1).map(|(index, children)| {
        let inner = children.iter().map(|&child| load.window(&spans[child], now));
        let own = inner.collect::<Intervals>().gaps(load.window(&spans[index], now));
        (own.ranges().iter().map(|range| time.length_within(range)).sum::<Duration>(), index)
    });
    let (largest, index) = parents.max()?;
    Some(format!(
        "{} ({:.0}%) is in no innermost step, {} of it in {}",
        digits.seconds(time.length()),
        percent(time.length(), total),
        digits.seconds(largest),
        spans[index].name
    ))
}

/// Writes one load's times, with no more digits than were measured.
#[derive(Clone, Copy, Debug)]
pub struct Digits {
    decimals: usize,
    /// The clock's step, if it is coarse enough to show.
    resolution: Option<f64>,
    /// The load has no clock, and its only times are those that its log states.
    is_quoted: bool,
}

impl Digits {
    /// The digits for the load's total.
    pub fn of_total(load: &Timeline) -> Self {
        let is_quoted = load.times == Times::OrderOnly;
        match load.root().attributes.number(RESOLUTION) {
            Some(step @ 1.0..) => Self { decimals: 0, resolution: Some(step), is_quoted },
            Some(step @ 0.1..) => Self { decimals: 1, resolution: Some(step), is_quoted },
            _ => Self { decimals: 2, resolution: None, is_quoted },
        }
    }

    /// The digits for the load's steps, where hundredths are only noise in a long load.
    pub fn of_steps(load: &Timeline, now: Duration) -> Self {
        let mut digits = Self::of_total(load);
        if load.total(now) >= Duration::from_secs(100) {
            digits.decimals = digits.decimals.min(1);
        }
        digits
    }

    pub fn seconds(self, time: Duration) -> String {
        let (seconds, decimals) = (time.as_secs_f64(), self.decimals);
        if self.is_quoted {
            return format!("{} s", (seconds * 100.0).round() / 100.0);
        }
        match self.resolution {
            Some(step) if seconds <= step / 2.0 => format!("<{step:.decimals$} s"),
            _ => format!("{seconds:.decimals$} s"),
        }
    }
}

pub fn percent(part: Duration, total: Duration) -> f64 {
    if total.is_zero() { 0.0 } else { part.div_duration_f64(total) * 100.0 }
}

/// A number of seconds from an attribute, which may be anything.
pub fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(1e12)).unwrap_or_default()
}
