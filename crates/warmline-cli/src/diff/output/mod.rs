//! Results for people and for programs.

mod dots;
pub(crate) mod markdown;
mod page;
mod remarks;
mod text;
mod wording;

use serde::Serialize;
use warmline::__private::report::Report;

use super::comparison::Comparison;
use super::results::Results;
use crate::{CommandError, print, say};

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(crate) enum DiffFormat {
    #[default]
    Text,
    Json,
    /// For a pull request.
    Markdown,
    /// A page with the waterfalls, and each run as a dot.
    Html,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum DiffDetail<'a> {
    Changes,
    /// Also each side's own figures, and in JSON the starts themselves.
    Everything(&'a Report),
}

impl Results {
    pub(crate) fn print(
        &self,
        format: DiffFormat,
        detail: DiffDetail<'_>,
    ) -> Result<(), CommandError> {
        print(&self.render(format, detail))?;
        let is_text = matches!(format, DiffFormat::Text);
        if is_text && self.comparisons.iter().any(Comparison::has_one_start_a_side) {
            say(wording::NOISE_IS_UNKNOWN);
        }
        Ok(())
    }

    pub(crate) fn render(&self, format: DiffFormat, detail: DiffDetail<'_>) -> String {
        match format {
            DiffFormat::Text => text::text(self, detail),
            DiffFormat::Json => json(self, detail),
            DiffFormat::Markdown => markdown::markdown(self),
            DiffFormat::Html => page::page(self),
        }
    }
}

/// With the starts in it, the JSON is also a report that every other command reads.
fn json(results: &Results, detail: DiffDetail<'_>) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        report: Option<&'a Report>,
        #[serde(flatten)]
        results: &'a Results,
    }
    let report = match detail {
        DiffDetail::Changes => None,
        DiffDetail::Everything(report) => Some(report),
    };
    // Only a map with keys that aren't text can fail to serialise.
    serde_json::to_string_pretty(&Document { report, results }).unwrap_or_default() + "\n"
}
