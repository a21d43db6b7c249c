//! `warmline diff`, and the results of `warmline bench`.
//!
//! ```text
//! loads ─► starts ─► summary ─► comparison ─► results ─► text, Markdown, JSON or a page
//!          by model  one side   both, and the budget
//! ```

mod budget;
mod comparison;
mod machine;
mod output;
mod results;
#[cfg(test)]
mod simulation;
mod starts;
mod statistics;
mod steps;
mod summary;

use std::path::{Path, PathBuf};

use warmline::__private::report::Load;

pub(crate) use self::budget::Budget;
pub(crate) use self::output::{DiffDetail, DiffFormat, markdown};
pub(crate) use self::results::Results;
pub(crate) use self::starts::tag;
use self::starts::{StartSelection, is_baseline, is_from_bench};
pub(crate) use self::statistics::{Interval, RISK, Sampling, Shift, median};
use crate::{CommandError, input, say};

const EXAMPLES: &str = "\
Examples:
  warmline diff before.log after.log
  warmline diff last-week.log this-week.log --all
  warmline diff bench.json --budget 10% --format markdown";

/// Compare start-ups, and name the steps that changed.
///
/// Each side is a server's log or a report. Its latest start of each model counts, or every start
/// if a side comes from `warmline bench`. Exits with 1 if the sides share no model. With a budget,
/// also with 1 if AFTER is over it, did not get to ready or lacks a model of BEFORE, and with 2 if
/// the starts can't tell. Only starts that took turns, as in `warmline bench --against`, can show
/// that a time is over it.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Diff {
    /// The log or report to compare with, or `-` for standard input.
    before: PathBuf,
    /// The log or report to judge, or `-` for standard input. Leave it out to compare the two
    /// commands in a file from `warmline bench --against`.
    after: Option<PathBuf>,
    /// Use every start on each side, which tells a change from noise.
    #[arg(long)]
    all: bool,
    /// How much slower AFTER may be, as a share of BEFORE or as a time.
    #[arg(long, value_name = "10%|30s")]
    budget: Option<Budget>,
    /// What to print.
    #[arg(long, value_enum, default_value_t)]
    format: DiffFormat,
    /// The profile to read the server's log by [default: detected]
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<String>,
}

impl Diff {
    pub(crate) fn run(self) -> Result<(), CommandError> {
        let results = match &self.after {
            Some(after) => self.compare_files(after)?,
            None => self.compare_commands()?,
        };
        results.print(self.format, DiffDetail::Changes)?;
        results.status()
    }

    fn compare_files(&self, after_path: &Path) -> Result<Results, CommandError> {
        if self.before == *"-" && after_path == "-" {
            return Err(CommandError::Unusable("only one side can be standard input".into()));
        }
        let (before, after) = (self.read(&self.before)?, self.read(after_path)?);
        let uses_all = self.all || before.iter().chain(&after).any(is_from_bench);
        let selection = if uses_all { StartSelection::All } else { StartSelection::Latest };
        let (before, after) = (one_command(&before, "BEFORE"), one_command(&after, "AFTER"));
        Ok(Results::compare(&before, &after, selection, self.budget))
    }

    fn compare_commands(&self) -> Result<Results, CommandError> {
        let loads = self.read(&self.before)?;
        if !loads.iter().any(is_baseline) {
            return Err(CommandError::Unusable(
                "name a second file, AFTER; one is enough only if `warmline bench --against` made it"
                    .into(),
            ));
        }
        Ok(Results::of_bench(&loads, self.budget))
    }

    fn read(&self, path: &Path) -> Result<Vec<Load>, CommandError> {
        input::some_loads(path, self.profile.as_deref())
    }
}

/// The starts of two commands must not be taken for one noisy command's.
fn one_command<'a>(loads: &'a [Load], side: &str) -> Vec<&'a Load> {
    if loads.iter().any(is_baseline) {
        say(format!("{side} has the starts of two commands; those of --against are left out"));
    }
    loads.iter().filter(|load| !is_baseline(load)).collect()
}
