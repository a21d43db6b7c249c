//! Results for a terminal.

use warmline::__private::text::one_line;

use super::DiffDetail;
use super::remarks::{self, Remark};
use super::wording::{self, TableRow};
use crate::diff::comparison::Comparison;
use crate::diff::results::Results;
use crate::diff::summary::Summary;

const MAX_NAME_WIDTH: usize = 48;

pub(super) fn text(results: &Results, detail: DiffDetail<'_>) -> String {
    let mut lines = Vec::new();
    for summary in &results.summaries {
        lines.extend(figures(summary, None));
        lines.extend(remarks::on_summary(summary, None).iter().map(remark));
    }
    for comparison in &results.comparisons {
        for (side, summary) in comparison.sides() {
            match detail {
                DiffDetail::Everything(_) => {
                    lines.extend(figures(summary, Some(side)));
                    lines.push(String::new());
                }
                DiffDetail::Changes => lines.extend(command(summary, Some(side))),
            }
        }
        lines.extend(changes(comparison));
    }
    for (side, summary) in results.unpaired() {
        lines.push(format!("{}: only in {side}, {}", summary.model, wording::total(summary)));
        lines.extend(remarks::on_summary(summary, Some(side)).iter().map(remark));
    }
    lines.iter().map(|line| format!("{}\n", one_line(line.trim_end()))).collect()
}

fn command(summary: &Summary, side: Option<&str>) -> Option<String> {
    let command = summary.command.as_ref()?;
    Some(side.map_or(command.clone(), |side| format!("{side}: {command}")))
}

fn figures(summary: &Summary, side: Option<&str>) -> Vec<String> {
    let mut lines = Vec::from_iter(command(summary, side));
    lines.push(format!("{}: {}", summary.model, wording::starts(summary)));
    let rows = wording::summary_rows(summary);
    if rows.is_empty() {
        return lines;
    }
    let name_width = name_width(&rows);
    let line = |name: &str, median: &str, deviation: &str, range: &str| {
        format!("  {name:name_width$} {median:>9} {deviation:>9}   {range}")
    };
    lines.push(line("", "median", "std dev", "range"));
    for row in &rows {
        let spread = row.figures;
        let median = wording::seconds(spread.median);
        lines.push(line(&name(row), &median, &wording::deviation(spread), &wording::range(spread)));
    }
    lines
}

fn changes(comparison: &Comparison) -> Vec<String> {
    let mut lines =
        vec![format!("{}: {}", wording::models(comparison), wording::totals(comparison))];
    lines.extend(wording::conclusion(comparison).map(|words| format!("  {words}")));
    let rows = wording::change_rows(comparison);
    let name_width = name_width(&rows);
    let all = rows.iter().map(|row| row.figures).chain(&comparison.total);
    let longest = all.map(|change| change.before.max(change.after)).fold(0.0, f64::max);
    let width = format!("{longest:+.2}").len();
    for row in &rows {
        let change = row.figures;
        lines.push(format!(
            "  {:name_width$} {:width$.2} s → {:width$.2} s  {:+width$.2} s  {}",
            name(row),
            change.before,
            change.after,
            change.seconds,
            wording::interval(change).map(|interval| format!("({interval})")).unwrap_or_default(),
        ));
    }
    lines.extend(remarks::on_comparison(comparison).iter().map(remark));
    lines
        .extend(comparison.budget.iter().map(|verdict| format!("  {}", wording::verdict(verdict))));
    lines
}

fn name<T>(row: &TableRow<'_, T>) -> String {
    if row.is_indented { format!("  {}", row.label) } else { row.label.clone() }
}

fn name_width<T>(rows: &[TableRow<'_, T>]) -> usize {
    rows.iter().map(|row| name(row).chars().count()).max().unwrap_or(0).min(MAX_NAME_WIDTH)
}

fn remark(remark: &Remark) -> String {
    match &remark.quote {
        Some(quote) => format!("  {}: {quote}", remark.words),
        None => format!("  {}", remark.words),
    }
}
