//! The result, for people, for programs and to paste.

mod deploy;
mod summary;
mod word;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;
use warmline::__private::report::Report;
use warmline::__private::secrets::redacted;
use warmline::__private::timeline::{Attribute, HINT};

use self::word::Word;
use super::Tune;
use super::findings::{TimedStart, TuneFindings, median_start, seconds};
use super::options::TuneFormat;
use crate::diff::{median, tag};

pub(super) const START_SCRIPT: &str = "start.sh";
const DOCKERFILE_LINES: &str = "Dockerfile.lines";
const PATCH: &str = "patch.yaml";
const MARKDOWN: &str = "result.md";
pub(super) const FILES: [&str; 6] =
    [START_SCRIPT, DOCKERFILE_LINES, PATCH, MARKDOWN, "result.json", "starts.json"];
/// A copy of this program, for an image whose command needs it.
pub(super) const WARMLINE: &str = "warmline";

pub(super) struct Tuned<'a> {
    tune: &'a Tune,
    findings: &'a TuneFindings,
    out: &'a Path,
    warmline: &'a Path,
    /// The variables that the kept fixes add to the server's environment.
    variables: BTreeMap<String, String>,
    /// The flags of the `warmline run` that goes before the server, if one does.
    run_flags: Vec<String>,
    server: Vec<String>,
    /// Advice on the parts of the start that no flag or variable can take away.
    left_to_the_user: Vec<String>,
    notes: Vec<String>,
}

impl<'a> Tuned<'a> {
    pub(super) fn new(
        tune: &'a Tune,
        findings: &'a TuneFindings,
        out: &'a Path,
        warmline: &'a Path,
        late_imports: Vec<String>,
    ) -> Self {
        let changes = || findings.kept.iter().map(|fix| &fix.change);
        let mut variables = BTreeMap::from_iter(changes().flat_map(|it| it.variables.clone()));
        if variables.contains_key("HF_HOME") {
            let token = crate::bench::login_token().map(|path| path.display().to_string());
            variables.extend(token.map(|path| ("HF_TOKEN_PATH".into(), path)));
        }
        let mut run_flags = Vec::from_iter(changes().flat_map(|change| change.run_flags.clone()));
        if !run_flags.is_empty() {
            run_flags.splice(..0, tune.start_options.server.flags_to_see_ready());
        }
        let added = changes().flat_map(|change| &change.arguments);
        let server = Vec::from_iter(tune.command.iter().chain(added).cloned());

        let mut notes = findings.notes.clone();
        let words = Word::all(&[&run_flags[..], &server].concat());
        let secrets = Vec::from_iter(words.iter().filter_map(|word| word.secret.as_deref()));
        if !secrets.is_empty() && !findings.kept.is_empty() {
            let variables = secrets.join(", ");
            notes.push(format!("a secret was taken out of the command; give it in {variables}"));
        }
        notes.extend(findings.before[0].load.doubtful.iter().map(|why| format!("doubtful: {why}")));

        let mut left_to_the_user = late_imports;
        let hint = median_start(&findings.after).load.attributes().and_then(|root| root.text(HINT));
        left_to_the_user.extend(hint.map(String::from));
        Self {
            tune,
            findings,
            out,
            warmline,
            variables,
            run_flags,
            server,
            left_to_the_user,
            notes,
        }
    }

    pub(super) fn uses(&self, folder: &Path) -> bool {
        self.variables.values().any(|value| Path::new(value).starts_with(folder))
    }

    /// The path of `warmline`, if the tuned server runs under it.
    pub(super) fn wrapper(&self) -> Option<&Path> {
        (!self.run_flags.is_empty()).then_some(self.warmline)
    }

    /// The texts of [`FILES`].
    pub(super) fn files(&self) -> [String; FILES.len()] {
        let script = format!("#!/bin/sh\n{}", self.shell_lines("exec "));
        [script, self.dockerfile(), self.patch(), self.markdown(), self.json(), self.starts()]
    }

    pub(super) fn render(&self, format: TuneFormat) -> String {
        match format {
            TuneFormat::Text => self.text(),
            TuneFormat::Json => self.json(),
            TuneFormat::Markdown => self.markdown(),
        }
    }

    /// The tuned server's command, with this program at the path `warmline`.
    fn command(&self, warmline: &str) -> Vec<Word> {
        if self.run_flags.is_empty() {
            return Word::all(&self.server);
        }
        let run = [warmline, "run", "--listen", "off"].map(String::from);
        Word::all(&[&run[..], &self.run_flags, &["--".into()], &self.server].concat())
    }

    fn json(&self) -> String {
        let TuneFindings { before, after, fixes, saving, is_confirmed, .. } = self.findings;
        let mut fixes = fixes.clone();
        for fix in &mut fixes {
            fix.reason = redacted(&fix.reason);
        }
        let command = self.command(&self.warmline.to_string_lossy());
        let document = json!({
            "model": median_start(before).load.model,
            "before_seconds": median(&seconds(before)),
            "after_seconds": median(&seconds(after)),
            "saves_interval": saving,
            "before_starts": seconds(before),
            "after_starts": seconds(after),
            "confirmed": is_confirmed,
            "env": self.variables,
            "command": Vec::from_iter(command.iter().map(Word::for_json)),
            "fixes": fixes,
            "left_to_you": self.left_to_the_user,
            "notes": self.notes,
        });
        format!("{document:#}\n")
    }

    /// A report like that of `bench --against`, or of a plain `bench` if the starts took no turns.
    fn starts(&self) -> String {
        let mut sides = vec![(tag::AFTER, &self.findings.after)];
        if self.findings.is_confirmed {
            sides.insert(0, (tag::BEFORE, &self.findings.before));
        }
        let mut loads = Vec::new();
        for (side, starts) in sides {
            for (TimedStart { load, .. }, run) in starts.iter().zip(1..) {
                let mut load = load.clone();
                if let Some(root) = load.spans.first_mut() {
                    root.attributes.set(tag::RUN, Attribute::Integer(run));
                    root.attributes.set(tag::SIDE, Attribute::Text(side.into()));
                }
                loads.push(load);
            }
        }
        Report::of(loads).to_json()
    }
}
