//! Loads as one HTML page, with no script and nothing to fetch.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use warmline_core::text::one_line;
use warmline_core::timeline::{HINT, Outcome, ProcessState, Span, Timeline, Times};

use crate::report::date;
use warmline_core::render::explain::activity;
use warmline_core::render::hints::hints;
use warmline_core::render::lanes::lanes;
use warmline_core::render::outline::{
    Digits, OutcomeWords, is_reload, outcome_words, percent, server, unexplained,
};
use warmline_core::render::rows::{self, Row};
use warmline_core::render::whereabouts::{name, place, signs_of_progress, stall_heading};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
const STYLE: &str = include_str!("page.css");
/// The most rows in one list: the waterfall, or the rows that are folded into one of its rows.
const MAX_ROWS: usize = 200;

/// The page for these loads, each with the time since it started. It reloads while one is open.
pub fn page(loads: &[(Arc<Timeline>, Duration)]) -> String {
    let title = match loads {
        [(only, _)] => format!("Start-up of {}", only.model),
        _ => "Start-up".into(),
    };
    let is_waiting = loads.is_empty() || loads.iter().any(|(load, _)| load.root().end.is_none());
    let head = html! {
        @if is_waiting { meta http-equiv="refresh" content="2"; }
    };
    let body = html! {
        @match loads.len() {
            0 => section { p { "No load has begun yet." } },
            1 => {},
            _ => (index(loads)),
        }
        @for (number, (load, now)) in loads.iter().enumerate() {
            section id={ "load-" (number) } { (section(load, *now, Duration::ZERO)) }
        }
    };
    document(&title, head, body)
}

/// A page in the same style as [`page`], around `body`.
pub fn frame(title: &str, extra_css: &'static str, body: Markup) -> String {
    document(title, html! { style { (PreEscaped(extra_css)) } }, body)
}

fn document(title: &str, head: Markup, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            meta name="viewport" content="width=device-width, initial-scale=1";
            link rel="icon" href="data:,";
            title { (title) }
            style { (PreEscaped(STYLE)) }
            (head)
            main { (body) }
        }
    };
    page.into_string() + "\n"
}

fn index(loads: &[(Arc<Timeline>, Duration)]) -> Markup {
    html! {
        nav {
            h2 { (loads.len()) " loads" }
            table {
                @for (number, (load, now)) in loads.iter().enumerate() {
                    tr {
                        td { a href={ "#load-" (number) } { (load.model) } }
                        td { (load.root().attributes.text("source").unwrap_or_default()) }
                        td { (started(load).unwrap_or_default()) }
                        td { (headline(load, *now)) }
                    }
                }
            }
        }
    }
}

/// The inside of one load's `<section>`. Its time axis runs to `axis` at least, so that several
/// loads can share a scale.
pub fn section(load: &Timeline, now: Duration, axis: Duration) -> Markup {
    let total = load.total(now);
    let chart = Chart { load, now, axis: axis.max(total), digits: Digits::of_steps(load, now) };
    let hints = hints(load, now);
    html! {
        header { h1 { (load.model) } (headline(load, now)) }
        (particulars(load))
        @if !load.doubtful.is_empty() {
            .doubts { h2 { "These figures are doubtful" } (list(&load.doubtful)) }
        }
        @if let (Some(failure), Some(_)) = (load.failure(), load.root().end) {
            .failure.(load.root().ending.outcome.as_str()) {
                h2 { @if let Some(phase) = failure.phase { "In " (phase) } @else { "Reason" } }
                p { (failure.reason) }
            }
        }
        (whereabouts(load))
        @if !total.is_zero() { (chart.phases()) }
        @if let Some(activity) = activity(&load.root().attributes, total) {
            p.activity { "The process was " (activity) }
        }
        (chart.waterfall())
        @if !hints.is_empty() {
            .hints {
                h2 { "What to try" }
                ul { @for hint in hints { li { b { (hint.lead) } ": " (hint.text) } } }
            }
        }
        @if !load.notes.is_empty() {
            .notes { h2 { "About these figures" } (list(&load.notes)) }
        }
    }
}

/// The load's stalls, and where each process is if it has not become ready.
fn whereabouts(load: &Timeline) -> Markup {
    let processes = &load.whereabouts.processes;
    html! {
        @for stall in &load.whereabouts.stalls {
            .stall.(stall.verdict.as_str()) {
                h2 { (format!("From {:.0} s: ", stall.start)) (stall_heading(stall)) }
                p { (place(&stall.process)) ". It showed " (signs_of_progress(stall)) "." }
            }
        }
        @if !processes.is_empty() {
            .processes {
                h2 { @if load.root().end.is_some() { "Last seen" } @else { "Now" } }
                @for (number, process) in processes.iter().enumerate() { (stack(process, number == 0)) }
            }
        }
    }
}

fn stack(process: &ProcessState, is_open: bool) -> Markup {
    html! {
        details open[is_open] {
            summary {
                @if is_open {
                    (name(process))
                    @if let Some(wait) = &process.waits_on { ", waiting on " (wait) }
                } @else {
                    (place(process))
                }
            }
            ol { @for frame in &process.stack { li.plumbing[frame.is_plumbing] { (frame) } } }
        }
    }
}

fn headline(load: &Timeline, now: Duration) -> Markup {
    let OutcomeWords { word, link, bound } = outcome_words(load);
    html! {
        span.verdict.(load.root().ending.outcome.as_str()) {
            (word)
            @if load.times != Times::OrderOnly {
                " " (link) " " b { (Digits::of_total(load).seconds(load.total(now))) } (bound)
            }
            @if !load.doubtful.is_empty() { " " span.mark.doubtful { "doubtful" } }
            @if is_reload(load) { " " span.mark { "a reload" } }
        }
    }
}

pub(super) fn started(load: &Timeline) -> Option<String> {
    date(load).map(|date| format!("{date:.0}"))
}

fn particulars(load: &Timeline) -> Markup {
    html! {
        dl {
            @if let Some(server) = server(load) { (term("server", &server)) }
            @if let Some(source) = load.root().attributes.text("source") { (term("source", source)) }
            @if let Some(date) = started(load) { (term("started", &date)) }
            @if load.cache() != "unknown" { (term("cache", load.cache())) }
            @if let Some(id) = load.exported_trace_id() { (term("trace", &id)) }
        }
    }
}

fn term(name: &str, value: &str) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

fn list(items: &[String]) -> Markup {
    html! { ul { @for item in items { li { (item) } } } }
}

struct Chart<'a> {
    load: &'a Timeline,
    now: Duration,
    /// The time at the right edge.
    axis: Duration,
    digits: Digits,
}

impl Chart<'_> {
    fn phases(&self) -> Markup {
        let mut phases = self.load.phase_times(self.now);
        phases.retain(|phase| !phase.time.is_zero());
        // Largest first, as a bar in order of time would be mistaken for a timeline.
        phases.sort_by_key(|phase| Reverse(phase.time));
        let share = |time| percent(time, self.load.total(self.now));
        html! {
            .shares aria-hidden="true" {
                @for phase in &phases {
                    i data-phase=(phase.phase) style=(format!("flex:{:.3}", share(phase.time))) {}
                }
            }
            ul.legend {
                @for phase in &phases {
                    li data-phase=(phase.phase) {
                        (phase.phase) " " b { (self.digits.seconds(phase.time)) }
                        (format!(" {:.0}%", share(phase.time)))
                    }
                }
            }
        }
    }

    fn waterfall(&self) -> Markup {
        let tick = tick(self.axis);
        let grid = if self.axis.is_zero() { 100.0 } else { percent(tick, self.axis) };
        let ticks = (0..).map(|count| tick * count).take_while(|&at| at < self.axis);
        let mut gaps = rows::unattributed(self.load, self.now);
        if gaps.cause.is_none() {
            gaps.what.push("under no step".into());
        }
        let lanes = lanes(self.load, self.now);
        html! {
            .waterfall style=(format!("--tick:{grid:.4}%")) {
                .row.axis {
                    span { "step" }
                    span.track {
                        @for at in ticks {
                            i style=(format!("left:{:.3}%", self.position(at))) {
                                (at.as_secs_f64()) " s"
                            }
                        }
                    }
                    span.time { "time" }
                    span { "evidence" }
                }
                (self.rows(&rows::steps(self.load, self.now), 0))
                @if !gaps.ranges.is_empty() { (self.row(&gaps, 0)) }
                @if !lanes.is_empty() { .lanes { h2 { "By process" } (self.rows(&lanes, 0)) } }
            }
            @if self.load.spans().iter().any(rows::is_off_the_path) {
                p.activity { "Solid bars are the critical path. Readiness was not waiting for the hollow ones." }
            }
            @if let Some(words) = unexplained(self.load, self.now) { p.activity { (words) } }
        }
    }

    fn rows(&self, rows: &[Row<'_>], depth: usize) -> Markup {
        let (lines, left_out) = rows::lines(rows, MAX_ROWS);
        html! {
            @for line in lines { (self.row(line.row, depth + line.depth)) }
            @if left_out > 0 {
                p { "and " (left_out) " shorter steps, which the JSON report lists" }
            }
        }
    }

    /// A row opens to show all that is known of its step, and the rows that it stands for.
    fn row(&self, row: &Row<'_>, depth: usize) -> Markup {
        let is_timed = self.load.times != Times::OrderOnly;
        let why = Vec::from_iter(row.what.iter().chain(&row.cause).map(|words| one_line(words)));
        let outcome = row.outcome().as_str();
        html! {
            details {
                summary.row.(outcome).folds[!row.folded.is_empty()] data-phase=(row.phase) {
                    span.name style={ "--depth:" (depth.min(6)) } { (row.name) }
                    span.track { @if is_timed { (self.bars(row)) } }
                    span.time {
                        @if is_timed || !row.length.is_zero() {
                            (self.digits.seconds(row.length))
                        } @else {
                            "unknown"
                        }
                    }
                    span.why { (why.join(", ")) }
                }
                @if let Some(span) = row.span { (self.facts(span)) }
                (self.rows(&row.folded, depth + 1))
            }
        }
    }

    fn bars(&self, row: &Row<'_>) -> Markup {
        let style = |range: &Range<Duration>| {
            let [start, end] = [range.start, range.end].map(|at| self.position(at));
            format!("left:{start:.3}%;width:{:.3}%", end - start)
        };
        html! {
            @for range in &row.ranges { i style=(style(range)) {} }
            @for range in &row.off_the_path { i.aside style=(style(range)) {} }
        }
    }

    fn facts(&self, span: &Span) -> Markup {
        html! {
            dl {
                (term("phase", span.phase.as_deref().unwrap_or_default()))
                @if self.load.times != Times::OrderOnly {
                    (term("start", &self.digits.seconds(span.start)))
                }
                @if span.ending.outcome != Outcome::Ok {
                    (term("outcome", span.ending.outcome.as_str()))
                }
                @if let Some(reason) = &span.ending.reason { (term("error", reason)) }
                @for (key, value) in span.attributes.iter() {
                    @if key != HINT { (term(key, &value.to_string())) }
                }
            }
        }
    }

    fn position(&self, at: Duration) -> f64 {
        percent(at, self.axis).min(100.0)
    }
}

/// The smallest round time that cuts `total` into at most six parts.
pub fn tick(total: Duration) -> Duration {
    let round = (0..16).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    round.map(Duration::from_millis).find(|&tick| tick * 6 >= total).unwrap_or(total)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use warmline_core::timeline::fixtures::{attributes, ms};
    use warmline_core::timeline::{Ending, ROOT};

    use super::*;

    #[test]
    fn markup_stays_text_wherever_it_is_put() {
        let markup = r#""'><x-evil>"#;
        let mut load = Timeline::of(markup);
        let facts = json!({"server": markup, "source": markup, "rank": markup, "hint": markup, markup: markup});
        let step = load.open(ROOT, markup, 0);
        for span in [step, ROOT] {
            load.stated(span, attributes(facts.clone()));
            load.ended(span, ms(5), Ending::because(Outcome::Error, markup));
        }
        load.notes.push(markup.into());
        load.doubtful.push(markup.into());
        let html = page(&[(load.clone().into(), ms(0)), (load.into(), ms(0))]);
        assert!(html.contains("&quot;'&gt;&lt;x-evil&gt;") && !html.contains("<x-evil"));
    }

    #[test]
    fn the_page_reloads_only_while_a_load_is_open() {
        let mut load = Timeline::of("m");
        assert!(page(&[(load.clone().into(), ms(5))]).contains("refresh"));
        load.ended(ROOT, ms(5), Outcome::Ok.into());
        assert!(!page(&[(load.into(), ms(0))]).contains("refresh"));
    }
}
