//! The result for a terminal, and for a pull request.

use std::fmt::Write;
use std::time::Duration;

use warmline::__private::render::waterfall;
use warmline::__private::render::wrapped;
use warmline::__private::secrets::redacted;
use warmline::__private::text::one_line;
use warmline::__private::timeline::{HINT, HINT_SAVES};

use super::{DOCKERFILE_LINES, MARKDOWN, PATCH, START_SCRIPT, Tuned};
use crate::count;
use crate::diff::markdown::{code, prose};
use crate::diff::median;
use crate::tune::findings::{FixResult, FixVerdict, TimedStart, median_start, seconds};

impl Tuned<'_> {
    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        for (side, starts) in self.sides() {
            let _ = writeln!(text, "{side}: {}", drawn(starts));
        }
        let model = one_line(&median_start(&self.findings.before).load.model);
        let _ = writeln!(text, "{model}: {}\n  {}", self.headline(), self.basis());
        let fixes = &self.findings.fixes;
        let width = fixes.iter().map(|fix| fix.name.chars().count()).max().unwrap_or(0);
        for fix in fixes {
            let lead = format!("  {:width$}  {:9}  ", one_line(&fix.name), fix.verdict.words());
            text += &wrapped(&lead, &self.explanation(fix));
        }
        for remark in &self.left_to_the_user {
            text += &wrapped("  for you: ", remark);
        }
        for note in &self.notes {
            text += &wrapped("  note: ", note);
        }
        if !self.findings.kept.is_empty() {
            let _ = writeln!(
                text,
                "\nTo start it so, as {START_SCRIPT} does:\n\n{}",
                self.shell_lines("")
            );
            let folder = self.tune.out.display();
            let _ = writeln!(
                text,
                "{folder} has that script, {DOCKERFILE_LINES}, {PATCH} and {MARKDOWN}."
            );
        }
        text
    }

    pub(super) fn markdown(&self) -> String {
        let model = code(&median_start(&self.findings.before).load.model);
        let mut table = String::from("| fix | verdict | why |\n|---|---|---|");
        for fix in &self.findings.fixes {
            // A reason may quote the server, whose text must make no link or mention.
            let why = self.explanation(fix);
            let why = if fix.verdict == FixVerdict::Refused { code(&why) } else { prose(&why) };
            let [name, why] = [code(&fix.name), why].map(|cell| cell.replace('|', r"\|"));
            let _ = write!(table, "\n| {name} | {} | {why} |", fix.verdict.words());
        }
        let mut blocks = vec![format!("### {model}: {}", self.headline()), self.basis(), table];
        if !self.findings.kept.is_empty() {
            let to_keep = self
                .findings
                .kept
                .iter()
                .map(|fix| format!("- {}: {}", code(&fix.name), prose(&fix.change.to_keep)));
            blocks.extend(["To keep them:".into(), Vec::from_iter(to_keep).join("\n")]);
            blocks.extend(["In a shell:".into(), fenced("sh", &self.shell_lines(""))]);
            blocks.extend(["In the image:".into(), fenced("dockerfile", &self.dockerfile())]);
            blocks.extend(["In Kubernetes:".into(), fenced("yaml", &self.patch())]);
        }
        let remarks = self.left_to_the_user.iter().chain(&self.notes);
        blocks
            .push(Vec::from_iter(remarks.map(|remark| format!("- {}", prose(remark)))).join("\n"));
        for (side, starts) in self.sides() {
            let waterfall = fenced("text", &drawn(starts));
            blocks.push(format!("<details><summary>{side}</summary>\n\n{waterfall}\n\n</details>"));
        }
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n\n") + "\n"
    }

    fn sides(&self) -> Vec<(&'static str, &[TimedStart])> {
        let both = [("BEFORE", &self.findings.before[..]), ("AFTER", &self.findings.after)];
        both[..if self.findings.kept.is_empty() { 1 } else { 2 }].into()
    }

    fn headline(&self) -> String {
        let [before, after] =
            [&self.findings.before, &self.findings.after].map(|side| median(&seconds(side)));
        if self.findings.kept.is_empty() {
            return format!("{before:.2} s, and no fix was kept");
        }
        format!("{before:.2} s → {after:.2} s, {:.1} times as fast", before / after)
    }

    /// How far the headline can be trusted.
    fn basis(&self) -> String {
        let starts = count(self.findings.after.len(), "start");
        match self.findings.saving {
            _ if self.findings.kept.is_empty() => format!("the median of {starts}"),
            _ if !self.findings.is_confirmed => {
                "from the trials, as no fresh starts were made".into()
            }
            Some(saving) => format!(
                "saves {:.2} to {:.2} s with 95% confidence, from {starts} a side, in turns",
                saving.low, saving.high
            ),
            None => format!("from {starts} a side, which is too few for an interval"),
        }
    }

    /// Fixes that were tried together share one reason, which the first of them gives.
    fn explanation(&self, fix: &FixResult) -> String {
        let mut earlier = self.findings.fixes.iter().take_while(|other| other.name != fix.name);
        let words = match earlier.find(|other| other.tried_with.contains(&fix.name)) {
            Some(first) if fix.tried_with.contains(&first.name) => format!("with {}", first.name),
            _ if fix.tried_with.is_empty() => redacted(&fix.reason),
            _ => format!(
                "{}; not told apart from {}",
                redacted(&fix.reason),
                fix.tried_with.join(", ")
            ),
        };
        if fix.verdict == FixVerdict::Kept { format!("{words}. Risk: {}", fix.risk) } else { words }
    }
}

/// A waterfall without its hints, as measurements have replaced them.
fn drawn(starts: &[TimedStart]) -> String {
    let mut load = median_start(starts).load.clone();
    for span in &mut load.spans {
        span.attributes.retain(|key| ![HINT, HINT_SAVES].contains(&key));
    }
    let text = waterfall(&load.to_timeline(), Duration::ZERO);
    text.split_inclusive('\n').filter(|line| !line.starts_with("  trace ")).collect()
}

/// A Markdown code block, whose fence is longer than any run of backticks in `text`.
fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}
