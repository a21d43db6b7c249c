//! Each run as a dot.

use std::time::Duration;

use maud::{Markup, html};
use warmline::__private::render::tick;

use super::wording;
use crate::diff::summary::{RunSummary, Summary};

/// An axis spans at least this share of its longest time, so that a trifle doesn't look large.
const NARROWEST_SHARE: f64 = 0.2;
const NARROWEST_SECONDS: f64 = 0.01;

pub(super) struct PlotAxis {
    start: f64,
    end: f64,
}

impl PlotAxis {
    pub(super) fn from_zero(times: impl Iterator<Item = f64>) -> Self {
        Self { start: 0.0, end: times.fold(NARROWEST_SECONDS, f64::max) }
    }

    /// The axis from one round time to another that takes in `times`, and the step between its marks.
    fn around(times: &[f64]) -> (Self, Duration) {
        let longest = times.iter().copied().fold(NARROWEST_SECONDS, f64::max);
        let shortest = times.iter().copied().fold(longest * (1.0 - NARROWEST_SHARE), f64::min);
        let tick = tick(Duration::from_secs_f64(longest - shortest));
        let step = tick.as_secs_f64();
        let (start, end) = ((shortest / step).floor() * step, (longest / step).ceil() * step);
        (Self { start, end }, tick)
    }

    /// A time beyond the axis, such as a timeout, is drawn at its end.
    fn left(&self, seconds: f64) -> String {
        let share = (seconds - self.start) / (self.end - self.start);
        format!("left:{:.2}%", share.clamp(0.0, 1.0) * 100.0)
    }
}

/// Each side's totals on one axis. The runs go from top to bottom, so that a drift shows as a slope.
pub(super) fn runs_plot(sides: &[(&str, &Summary)]) -> Markup {
    let totals = sides.iter().filter_map(|(_, summary)| summary.total.as_ref());
    let mut times: Vec<_> = totals.flat_map(|total| [total.min, total.max]).collect();
    if sides.iter().any(|(_, summary)| summary.total.is_none()) {
        times.extend(sides.iter().filter_map(|(_, summary)| summary.typical.seconds));
    }
    if times.is_empty() {
        return html! {};
    }
    let (axis, tick) = PlotAxis::around(&times);
    let number = |seconds: f64| (seconds / tick.as_secs_f64()).round() as u32;
    let marks = number(axis.start)..=number(axis.end);
    let marks: Vec<_> = marks.map(|number| (tick * number).as_secs_f64()).collect();
    html! {
        figure.runs {
            @for (side, summary) in sides {
                p.side data-side=(side) {
                    b { (side) } " " (wording::starts(summary))
                    @if let Some(command) = &summary.command { " of " code { (command) } }
                }
                div.plot data-side=(side) {
                    @for &mark in &marks { i.grid style=(axis.left(mark)) {} }
                    @if let Some(total) = &summary.total {
                        i.median style=(axis.left(total.median))
                            title={ "median " (wording::seconds(total.median)) } {}
                    }
                    @for (place, run) in summary.runs.iter().enumerate() {
                        (dot(run, (place as f64 + 0.5) / summary.runs.len() as f64, &axis))
                    }
                }
            }
            div.marks { @for &mark in &marks { i style=(axis.left(mark)) { (mark) " s" } } }
            figcaption {
                "Each dot is a start, the first at the top. The line is the median."
                @if sides.iter().any(|(_, summary)| summary.counted() < summary.runs.len()) {
                    " A ring is a start that is left out."
                }
            }
        }
    }
}

fn dot(run: &RunSummary, depth: f64, axis: &PlotAxis) -> Markup {
    let Some(seconds) = run.seconds else { return html! {} };
    let top = 10.0 + depth * 80.0;
    html! {
        i.dot."left-out"[run.left_out.is_some()]
            style={ (axis.left(seconds)) (format!(";top:{top:.1}%")) }
            title={ "start " (run.number) ": " (wording::seconds(seconds)) } {}
    }
}

/// One step's times on one side, for a table's cell.
pub(super) fn strip(side: &str, times: &[f64], axis: &PlotAxis) -> Markup {
    html! {
        div.strip data-side=(side) aria-hidden="true" {
            @for &seconds in times { i style=(axis.left(seconds)) {} }
        }
    }
}
