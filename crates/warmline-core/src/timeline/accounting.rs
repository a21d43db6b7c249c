//! Where a load's time went, and where it failed.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use super::evidence::{self, MEMORY_GROWTH_BYTES, RECEIVED_BYTES, WEIGHT_BYTES};
use super::intervals::Intervals;
use super::{MISSED_MARKER, Outcome, ROOT, Span, SpanIndex, Timeline, Times, UNATTRIBUTED};

/// One phase's part in a load.
#[derive(Debug, PartialEq)]
pub struct PhaseTime<'a> {
    pub phase: &'a str,
    pub time: Duration,
    pub outcome: Outcome,
}

#[derive(Debug, PartialEq)]
pub struct Failure<'a> {
    pub phase: Option<&'a str>,
    pub reason: &'a str,
}

impl Timeline {
    /// The load's wall time, so far if it is open.
    pub fn total(&self, now: Duration) -> Duration {
        self.root().length(now)
    }

    /// How long `span` took, if its source told.
    pub fn known_length(&self, span: &Span, now: Duration) -> Option<Duration> {
        Some(span.length(now)).filter(|length| self.times != Times::OrderOnly || !length.is_zero())
    }

    /// Whether the load took longer than its figures say, by an unknown amount.
    pub fn is_lower_bound(&self) -> bool {
        let root = self.root();
        root.ending.outcome == Outcome::Incomplete || root.attributes.get(MISSED_MARKER).is_some()
    }

    /// When `span` ran, within the load.
    pub fn window(&self, span: &Span, now: Duration) -> Range<Duration> {
        let load_end = self.root().end.unwrap_or(now);
        span.start.min(load_end)..span.end.unwrap_or(load_end).min(load_end)
    }

    /// The time under no phase.
    pub fn unattributed(&self, now: Duration) -> Intervals {
        let phases = self.spans.iter().skip(1);
        let covered: Intervals = phases.map(|span| self.window(span, now)).collect();
        covered.gaps(self.window(self.root(), now))
    }

    /// The steps that have none inside them.
    pub fn innermost(&self) -> impl Iterator<Item = SpanIndex> {
        let mut is_a_parent = vec![false; self.spans.len()];
        for parent in self.spans.iter().filter_map(|span| span.parent) {
            is_a_parent[parent] = true;
        }
        (ROOT + 1..self.spans.len()).filter(move |&index| !is_a_parent[index])
    }

    /// The time that no innermost step covers: `unattributed`, and parents' own time.
    pub fn unexplained(&self, now: Duration) -> Intervals {
        let steps = self.innermost().map(|index| self.window(&self.spans[index], now));
        steps.collect::<Intervals>().gaps(self.window(self.root(), now))
    }

    /// Each phase in order of first start, then `unattributed`. A phase's time is the union of its
    /// spans, each less the other phases nested in it.
    pub fn phase_times(&self, now: Duration) -> Vec<PhaseTime<'_>> {
        let mut nested = vec![Vec::new(); self.spans.len()];
        for (index, span) in self.spans.iter().enumerate() {
            for ancestor in self.ancestors(index) {
                if ancestor != ROOT && self.spans[ancestor].phase != span.phase {
                    nested[ancestor].push(self.window(span, now));
                }
            }
        }

        let mut places = HashMap::new();
        let mut phases: Vec<(&str, Vec<SpanIndex>)> = Vec::new();
        for (index, span) in self.spans.iter().enumerate() {
            let Some(phase) = span.phase.as_deref() else {
                continue;
            };
            let place = *places.entry(phase).or_insert_with(|| {
                phases.push((phase, Vec::new()));
                phases.len() - 1
            });
            phases[place].1.push(index);
        }

        let culprit = self.culprit();
        let mut times = Vec::with_capacity(phases.len() + 1);
        for (phase, indices) in phases {
            let own_time = indices.iter().flat_map(|&index| {
                let others: Intervals = std::mem::take(&mut nested[index]).into_iter().collect();
                others.gaps(self.window(&self.spans[index], now)).ranges().to_vec()
            });
            let time = own_time.collect::<Intervals>().length();
            // A retry's outcome stands for the phase, unless the load failed there.
            let decisive = indices.iter().max_by_key(|&&index| {
                let span = &self.spans[index];
                (Some(index) == culprit, !span.is_sampled(), span.end.unwrap_or(Duration::MAX))
            });
            times.push(PhaseTime {
                phase,
                time,
                outcome: decisive.map_or(Outcome::Ok, |&index| self.spans[index].ending.outcome),
            });
        }
        times.push(PhaseTime {
            phase: UNATTRIBUTED,
            time: self.unattributed(now).length(),
            outcome: culprit.map_or(self.root().ending.outcome, |_| Outcome::Ok),
        });
        times
    }

    /// `miss` if any phase missed, `hit` if all that say so hit, else `unknown`.
    pub fn cache(&self) -> &'static str {
        let said =
            |state| self.spans.iter().any(|span| span.attributes.text("cache") == Some(state));
        let stated = ["miss", "hit"].into_iter().find(|state| said(state));
        stated.or_else(|| self.cache_by_evidence()).unwrap_or("unknown")
    }

    /// Infers a hit or a miss from the counters, for a client such as hf-hub that doesn't say
    /// whether it had to download.
    fn cache_by_evidence(&self) -> Option<&'static str> {
        let downloads =
            || self.spans.iter().filter(|span| span.phase.as_deref() == Some("download"));
        if downloads().any(|span| evidence::fetched("download", &span.attributes)) {
            return Some("miss");
        }
        // A hit needs weights that were used, and that can't have come over the network.
        let received = self.spans.iter().filter_map(|span| span.attributes.number(RECEIVED_BYTES));
        let succeeded = downloads().map(|span| span.ending.outcome == Outcome::Ok).min()?;
        (succeeded && received.reduce(f64::max)? < self.size_of_weights()? / 10.0).then_some("hit")
    }

    /// The size of the weight files or, if none was seen, the memory that loading the weights took.
    fn size_of_weights(&self) -> Option<f64> {
        /// Less growth than this may be any allocation, and not weights.
        const LEAST_GROWTH_BYTES: f64 = 20e6;
        let files = self.spans.iter().filter_map(|span| span.attributes.number(WEIGHT_BYTES));
        let loading = self.spans.iter().filter(|span| span.phase.as_deref() == Some("device_load"));
        let growth = loading.filter_map(|span| span.attributes.number(MEMORY_GROWTH_BYTES));
        let growth = growth.filter(|&bytes| bytes >= LEAST_GROWTH_BYTES);
        files.reduce(f64::max).or(growth.reduce(f64::max))
    }

    /// Where and why the load is not `ok`.
    pub fn failure(&self) -> Option<Failure<'_>> {
        let root = self.root();
        let stock_reason = match root.ending.outcome {
            Outcome::Ok => return None,
            Outcome::Error => "returned an error",
            Outcome::Panic => "panicked",
            Outcome::Cancelled => "dropped before it finished",
            Outcome::Incomplete => "not finished when the report was made",
        };
        let culprit = self.culprit().map(|index| &self.spans[index]);
        let stated = root.ending.reason.as_deref();
        let reason = stated.or_else(|| culprit?.ending.reason.as_deref());
        Some(Failure {
            phase: culprit.and_then(|span| span.phase.as_deref()),
            reason: reason.unwrap_or(stock_reason),
        })
    }

    /// The innermost span that brought the load down, or that it is still in.
    fn culprit(&self) -> Option<SpanIndex> {
        let outcome = self.root().ending.outcome;
        if outcome == Outcome::Ok {
            return None;
        }
        // A report cuts a span's start and length to microseconds, so its end can be one early.
        let runs_to_the_end = |span: &Span| {
            let end = span.end.map(|end| end + Duration::from_micros(1));
            end.is_none_or(|end| self.root().end.is_some_and(|last| end >= last))
        };
        // If the load's reason begins with a span's reason, that span is the culprit. Among
        // several, the shortest reason is the first cause.
        let cited = |span: &Span| {
            let (whole, own) =
                self.root().ending.reason.as_ref().zip(span.ending.reason.as_ref())?;
            (!own.is_empty() && whole.starts_with(own)).then_some(std::cmp::Reverse(own.len()))
        };
        let children = self.children();
        let failed_child = |parent: &SpanIndex| {
            // A sampled step shows where a process was, not whether it failed there.
            let siblings = || {
                let all = children[*parent].iter().map(|&index| (index, &self.spans[index]));
                all.filter(|(_, span)| !span.is_sampled())
            };
            // The load recovered from a failure if it went on to something that worked.
            let went_on_at = siblings()
                .filter(|(_, span)| span.ending.outcome == Outcome::Ok)
                .map(|(index, span)| (span.start, index))
                .max();
            siblings()
                .filter(|(_, span)| span.ending.outcome != Outcome::Ok)
                .filter(|(_, span)| outcome != Outcome::Incomplete || runs_to_the_end(span))
                .filter(|&(index, span)| {
                    cited(span).is_some()
                        || span.end.is_none_or(|end| Some((end, index)) > went_on_at)
                })
                // When one of several fails, the rest are often cancelled for it.
                .max_by_key(|(_, span)| {
                    let ended = span.ending.outcome;
                    (
                        cited(span),
                        ended == outcome,
                        ended.failed(),
                        ended != Outcome::Cancelled,
                        span.end,
                    )
                })
                .map(|(index, _)| index)
        };
        std::iter::successors(failed_child(&ROOT), failed_child).last()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::super::fixtures::{attributes, ms};
    use super::super::{Ending, MAX_SPANS};
    use super::*;

    fn times(load: &Timeline) -> Vec<(&str, u128)> {
        let times = load.phase_times(Duration::ZERO);
        times.iter().map(|t| (t.phase, t.time.as_millis())).collect()
    }

    fn error(reason: &str) -> Ending {
        Ending::because(Outcome::Error, reason)
    }

    #[test]
    fn shards_side_by_side_count_once() {
        let mut load = Timeline::of("m");
        for _ in 0..8 {
            load.ran(ROOT, "device_load", (0, 10_000), Outcome::Ok);
        }
        load.ended(ROOT, ms(11_000), Outcome::Ok.into());
        assert_eq!(times(&load), [("device_load", 10_000), ("unattributed", 1000)]);
    }

    #[test]
    fn a_nested_phase_is_taken_out_of_its_parent() {
        let mut load = Timeline::of("m");
        let outer = load.ran(ROOT, "device_load", (0, 100), Outcome::Ok);
        load.ran(outer, "download", (10, 70), Outcome::Ok);
        load.ended(ROOT, ms(100), Outcome::Ok.into());
        assert_eq!(times(&load), [("device_load", 40), ("download", 60), ("unattributed", 0)]);
    }

    #[test]
    fn a_parents_own_time_is_unexplained_unless_a_step_beside_it_covers_that() {
        let mut load = Timeline::of("m");
        let outer = load.ran(ROOT, "warmup", (10, 100), Outcome::Ok);
        load.ran(outer, "compile", (20, 30), Outcome::Ok);
        load.ran(ROOT, "download", (90, 110), Outcome::Ok);
        load.ended(ROOT, ms(120), Outcome::Ok.into());
        assert_eq!(
            load.unexplained(ms(0)).ranges(),
            [ms(0)..ms(20), ms(30)..ms(90), ms(110)..ms(120)]
        );
    }

    #[test]
    fn a_sampled_step_after_a_failure_is_no_recovery() {
        let mut load = Timeline::of("m");
        load.ran(ROOT, "download", (0, 10), error("reset"));
        let sampled = load.ran(ROOT, "other", (10, 30), Outcome::Ok);
        load.stated(sampled, attributes(json!({"sampled": true})));
        load.ended(ROOT, ms(30), Outcome::Error.into());
        assert_eq!(load.failure().unwrap().phase, Some("download"));
    }

    #[test]
    fn a_retried_phase_is_ok_and_is_not_blamed() {
        let mut load = Timeline::of("m");
        load.ran(ROOT, "download", (0, 10), error("reset"));
        load.ran(ROOT, "download", (10, 30), Outcome::Ok);
        load.ended(ROOT, ms(40), error("bad config"));
        assert_eq!(load.phase_times(ms(0))[0].outcome, Outcome::Ok);
        let failure = load.failure().unwrap();
        assert_eq!((failure.phase, failure.reason), (None, "bad config"));
    }

    #[test]
    fn the_innermost_error_is_blamed_before_what_it_cancelled() {
        let mut load = Timeline::of("m");
        let outer = load.ran(ROOT, "device_load", (0, 10), error("outer"));
        load.ran(outer, "convert", (2, 9), error("bad header"));
        load.ran(ROOT, "download", (0, 11), Outcome::Cancelled);
        load.ended(ROOT, ms(12), Outcome::Error.into());
        let failure = load.failure().unwrap();
        assert_eq!((failure.phase, failure.reason), (Some("convert"), "bad header"));
    }

    #[test]
    fn one_failed_shard_fails_the_phase() {
        let mut load = Timeline::of("m");
        load.ran(ROOT, "device_load", (0, 5), error("out of memory"));
        load.ran(ROOT, "device_load", (0, 9), Outcome::Ok);
        load.ended(ROOT, ms(9), Outcome::Error.into());
        assert_eq!(load.phase_times(ms(0))[0].outcome, Outcome::Error);
    }

    #[test]
    fn one_miss_makes_the_load_a_miss() {
        let mut load = Timeline::of("m");
        assert_eq!(load.cache(), "unknown");
        for state in ["hit", "miss"] {
            let span = load.open(ROOT, "download", 0);
            load.stated(span, attributes(json!({"cache": state})));
            assert_eq!(load.cache(), state);
        }
    }

    #[test]
    fn with_no_word_on_the_cache_the_traffic_decides() {
        for (received, weights, cache) in
            [(91e6, Some(91e6), "miss"), (2e3, Some(91e6), "hit"), (2e3, None, "unknown")]
        {
            let mut load = Timeline::of("m");
            let facts = json!({"received_bytes": received, "receiving_seconds": 1.0});
            let download = load.ran(ROOT, "download", (0, 1000), Outcome::Ok);
            load.stated(download, attributes(facts.clone()));
            load.stated(ROOT, attributes(facts));
            if let Some(bytes) = weights {
                load.stated(download, attributes(json!({"weight_bytes": bytes})));
            }
            assert_eq!(load.cache(), cache);
        }
    }

    #[test]
    fn with_no_weight_file_seen_the_memory_that_loading_took_stands_for_it() {
        for (received, growth, cache) in
            [(2e3, 91e6, "hit"), (3e7, 91e6, "unknown"), (0.0, 1e6, "unknown")]
        {
            let mut load = Timeline::of("m");
            load.ran(ROOT, "download", (0, 10), Outcome::Ok);
            let loading = load.ran(ROOT, "device_load", (10, 1000), Outcome::Ok);
            let facts = json!({"received_bytes": received, "memory_growth_bytes": growth});
            load.stated(loading, attributes(facts));
            assert_eq!(load.cache(), cache);
        }
    }

    #[test]
    fn a_full_load_refuses_more_spans() {
        let mut load = Timeline::of("m");
        let mut begin = || load.apply(load.beginning(ROOT, "warmup", ms(0))).ok();
        assert_eq!(std::iter::from_fn(&mut begin).count(), MAX_SPANS - 1);
    }

    const PHASES: [&str; 3] = ["download", "device_load", "compile"];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn times_agree_with_counting_each_millisecond(
            spans in prop::collection::vec((any::<prop::sample::Index>(), 0..3usize, 0..60u64, 0..30u64), 0..12),
        ) {
            let mut load = Timeline::of("m");
            for (count, (parent, phase, start, length)) in spans.into_iter().enumerate() {
                load.ran(parent.index(count + 1), PHASES[phase], (start, start + length), Outcome::Ok);
            }
            load.ended(ROOT, ms(64), Outcome::Ok.into());

            let running = |t| (1..load.spans.len())
                .filter(|&i| load.spans[i].start <= ms(t) && Some(ms(t)) < load.spans[i].end)
                .collect::<Vec<_>>();
            let phase_of = |i: usize| load.spans[i].phase.as_deref().unwrap();
            for (phase, millis) in times(&load) {
                let expected = (0..64).map(running).filter(|now| match phase {
                    UNATTRIBUTED => now.is_empty(),
                    _ => now.iter().any(|&i| {
                        let hides = |&j: &usize| phase_of(j) != phase && load.ancestors(j).any(|a| a == i);
                        phase_of(i) == phase && !now.iter().any(hides)
                    }),
                });
                prop_assert_eq!(millis, expected.count() as u128, "{}", phase);
            }
        }
    }
}
