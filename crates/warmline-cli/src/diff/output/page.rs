//! Results as one HTML page, with no script and nothing to fetch.

use std::time::Duration;

use maud::{Markup, html};
use warmline::__private::render::{frame, section};
use warmline::__private::timeline::Outcome;

use super::dots::{PlotAxis, runs_plot, strip};
use super::remarks::{self, Remark};
use super::wording::{self, Direction, NOISE_IS_UNKNOWN, TableRow};
use crate::diff::budget::VerdictKind;
use crate::diff::comparison::{Comparison, TimeChange};
use crate::diff::results::Results;
use crate::diff::statistics::Spread;
use crate::diff::summary::Summary;

const STYLE: &str = include_str!("page.css");

pub(super) fn page(results: &Results) -> String {
    let title = match (results.comparisons.as_slice(), results.summaries.as_slice()) {
        ([only], _) => format!("Start-up of {}, before and after", only.after.model),
        (_, [only]) => format!("Start-up of {}", only.model),
        _ => "Start-up".into(),
    };
    let body = html! {
        @for summary in &results.summaries { (one_side(summary, None)) }
        @for comparison in &results.comparisons { (both_sides(comparison)) }
        @for (side, summary) in results.unpaired() { (one_side(summary, Some(side))) }
    };
    frame(&title, STYLE, body)
}

fn one_side(summary: &Summary, side: Option<&str>) -> Markup {
    let rows = wording::summary_rows(summary);
    let axis = PlotAxis::from_zero(rows.iter().map(|row| row.figures.max));
    html! {
        section {
            header {
                h1 { (summary.model) }
                span.verdict {
                    @if let Some(side) = side { "only in " (side) ", " }
                    b { (wording::total(summary)) }
                }
            }
            (runs_plot(&[(side.unwrap_or_default(), summary)]))
            @if !rows.is_empty() {
                table.figures {
                    tr { th { "step" } th { "median" } th { "std dev" } th { "range" } th {} }
                    @for row in &rows {
                        tr {
                            (label(row))
                            td { (wording::seconds(row.figures.median)) }
                            td { (wording::deviation(row.figures)) }
                            td { (wording::range(row.figures)) }
                            td.strips { (strip("", &row.figures.values, &axis)) }
                        }
                    }
                }
            }
            (list(&remarks::on_summary(summary, side)))
        }
        (waterfall(side.unwrap_or_default(), summary, Duration::ZERO))
    }
}

fn both_sides(comparison: &Comparison) -> Markup {
    let class = match wording::direction(comparison) {
        Direction::Faster => "ok",
        Direction::Slower => "error",
        Direction::Unclear => "",
    };
    let typical = comparison.sides().map(|(_, summary)| summary.typical.seconds.unwrap_or(0.0));
    let shared_axis = Duration::from_secs_f64(typical[0].max(typical[1]));
    html! {
        section {
            header {
                h1 { (wording::models(comparison)) }
                span.verdict.(class) { (wording::totals(comparison)) }
            }
            p.conclusion { (wording::conclusion(comparison).unwrap_or_default()) }
            @if comparison.has_one_start_a_side() {
                p.conclusion { (NOISE_IS_UNKNOWN.replace('`', "")) }
            }
            @if let Some(verdict) = &comparison.budget {
                p.budget.(budget_class(verdict.kind)) { (wording::verdict(verdict)) }
            }
            (runs_plot(&comparison.sides()))
            (changes(comparison))
            (list(&remarks::on_comparison(comparison)))
        }
        @for (side, summary) in comparison.sides() { (waterfall(side, summary, shared_axis)) }
    }
}

fn budget_class(kind: VerdictKind) -> &'static str {
    match kind {
        VerdictKind::Within => Outcome::Ok,
        VerdictKind::Over => Outcome::Error,
        VerdictKind::TooFewRuns | VerdictKind::TimedApart | VerdictKind::CannotJudge => {
            Outcome::Incomplete
        }
    }
    .as_str()
}

fn changes(comparison: &Comparison) -> Markup {
    let rows = wording::change_rows(comparison);
    let sides = comparison.sides();
    let spreads = rows.iter().flat_map(|row| sides.map(|(_, summary)| spread_of(row, summary)));
    let axis = PlotAxis::from_zero(spreads.flatten().map(|spread| spread.max));
    html! {
        @if !rows.is_empty() {
            table.figures {
                tr {
                    th { "step" } th { "before" } th { "after" } th { "change" }
                    th { "95% interval" } th {}
                }
                @for row in &rows {
                    tr {
                        (label(row))
                        td { (wording::seconds(row.figures.before)) }
                        td { (wording::seconds(row.figures.after)) }
                        td { b { (format!("{:+.2} s", row.figures.seconds)) } }
                        td { (wording::interval(row.figures).unwrap_or("unknown".into())) }
                        td.strips {
                            @for (side, summary) in sides {
                                @let values = spread_of(row, summary).map(|spread| &spread.values[..]);
                                (strip(side, values.unwrap_or_default(), &axis))
                            }
                        }
                    }
                }
            }
        }
    }
}

fn spread_of<'a>(row: &TableRow<'_, TimeChange>, summary: &'a Summary) -> Option<&'a Spread> {
    let Some(name) = row.name else { return summary.cpu.as_ref() };
    summary.steps.iter().find(|step| step.name == *name).map(|step| &step.seconds)
}

fn label<T>(row: &TableRow<'_, T>) -> Markup {
    let phase = row.name.map(|name| &name.phase);
    html! { td.indented[row.is_indented] data-phase=[phase] { (row.label) } }
}

fn waterfall(side: &str, summary: &Summary, axis: Duration) -> Markup {
    let which = match (summary.runs.len(), summary.counted()) {
        (1, _) => "the only start",
        (_, 0) => "the last start",
        _ => "the start in the middle",
    };
    html! {
        section {
            p.side data-side=(side) { b { (side) } " " (which) }
            (section(&summary.typical.to_timeline(), Duration::ZERO, axis))
        }
    }
}

fn list(remarks: &[Remark]) -> Markup {
    html! {
        @if !remarks.is_empty() {
            ul.remarks {
                @for remark in remarks {
                    li.warning[remark.is_warning] {
                        (remark.words)
                        @if let Some(quote) = &remark.quote { ": " code { (quote) } }
                    }
                }
            }
        }
    }
}
