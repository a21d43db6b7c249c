//! Results for a pull request, in GitHub's Markdown.

use warmline::__private::text::one_line;

use super::remarks::{self, Remark};
use super::wording::{self, NOISE_IS_UNKNOWN, TableRow};
use crate::diff::comparison::Comparison;
use crate::diff::results::Results;
use crate::diff::summary::Summary;

pub(super) fn markdown(results: &Results) -> String {
    let mut blocks = Vec::new();
    for summary in &results.summaries {
        blocks.push(format!("### {}: {}", code(&summary.model), wording::total(summary)));
        blocks.extend(figures(summary));
        blocks.push(list(&remarks::on_summary(summary, None)));
    }
    for comparison in &results.comparisons {
        blocks.extend(changes(comparison));
    }
    for (side, summary) in results.unpaired() {
        let (model, total) = (code(&summary.model), wording::total(summary));
        blocks.push(format!("### {model}: only in {side}, {total}"));
        blocks.push(list(&remarks::on_summary(summary, Some(side))));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

fn changes(comparison: &Comparison) -> Vec<String> {
    let models = code(&wording::models(comparison));
    let mut blocks = vec![format!("### {models}: {}", wording::totals(comparison))];
    if let Some(verdict) = &comparison.budget {
        blocks.push(format!("**{}**", prose(&wording::verdict(verdict))));
    }
    blocks.extend(wording::conclusion(comparison));

    let mut rows =
        Vec::from_iter(comparison.total.iter().map(|total| TableRow::overall("total", total)));
    rows.extend(wording::change_rows(comparison));
    blocks.push(table(["before", "after", "change", "95% interval"], &rows, |change| {
        [
            wording::seconds(change.before),
            wording::seconds(change.after),
            format!("{:+.2} s", change.seconds),
            wording::interval(change).unwrap_or("unknown".into()),
        ]
    }));
    blocks.push(list(&remarks::on_comparison(comparison)));
    if comparison.has_one_start_a_side() {
        blocks.push(NOISE_IS_UNKNOWN.into());
        return blocks;
    }
    for (side, summary) in comparison.sides() {
        blocks.push(format!("<details><summary>Every step of {side}</summary>"));
        blocks.extend(figures(summary));
        blocks.push("</details>".into());
    }
    blocks
}

fn figures(summary: &Summary) -> [String; 2] {
    let command = summary.command.as_ref().map(|command| format!(" of {}", code(command)));
    let table = table(["median", "std dev", "range"], &wording::summary_rows(summary), |spread| {
        [wording::seconds(spread.median), wording::deviation(spread), wording::range(spread)]
    });
    [wording::starts(summary) + &command.unwrap_or_default(), table]
}

fn table<T, const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: &[TableRow<'_, T>],
    cells: impl Fn(&T) -> [String; COLUMNS],
) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let mut table = format!("| step | {} |\n|---|{}", headings.join(" | "), "--:|".repeat(COLUMNS));
    for row in rows {
        let label = match row.name {
            // In a table, even a code span ends at a bar.
            Some(_) => code(&row.label).replace('|', r"\|"),
            None => format!("**{}**", row.label),
        };
        let indent = if row.is_indented { "&emsp;" } else { "" };
        table += &format!("\n| {indent}{label} | {} |", cells(row.figures).join(" | "));
    }
    table
}

fn list(remarks: &[Remark]) -> String {
    let items = remarks.iter().map(|remark| match &remark.quote {
        Some(quote) => format!("- {}: {}", prose(&remark.words), code(quote)),
        None => format!("- {}", prose(&remark.words)),
    });
    items.collect::<Vec<_>>().join("\n")
}

/// In a code span, a user's text makes no markup, link or mention.
pub(crate) fn code(text: &str) -> String {
    let text = one_line(text);
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// Our own sentence, which may have a phase's name in it.
pub(crate) fn prose(text: &str) -> String {
    let mut escaped = String::new();
    for character in one_line(text).chars() {
        if r"\`*_[]<>&~$".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
