//! `warmline advise`.

mod advice;
mod evidence;
mod patches;
mod prometheus;
mod series;
mod setting;
mod start;
mod text;
mod workload;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use warmline::__private::text::one_line;

use self::advice::{Advice, Assumptions};
use self::evidence::AdviceEvidence;
use self::patches::PatchTarget;
use self::prometheus::Prometheus;
use self::start::MeasuredStart;
pub(crate) use self::workload::Workload;
use crate::{CommandError, input, print};

/// Further notes are dropped, as the counts beside each model are complete.
const MAX_NOTES_ON_STARTS: usize = 10;

/// Work out probe and autoscaler settings from measured starts.
///
/// Exits with 0 if there is advice, 1 if there is no start to go by, and 2 if the input can't be
/// read.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  warmline advise reports/*.json
  warmline pod deploy/chat -o json | warmline advise - -o yaml --autoscaler none
  warmline advise --prometheus http://localhost:9090 --before-container 90s
  warmline advise pod.log --format yaml --autoscaler keda --workload chat:server")]
pub(crate) struct Advise {
    /// Start-up reports, servers' logs or folders of them, unless --prometheus is given.
    #[arg(value_name = "FILE", required_unless_present = "prometheus")]
    files: Vec<PathBuf>,
    /// The profile to read the server's log by [default: detected]
    #[arg(long, value_name = "NAME|FILE", conflicts_with = "prometheus")]
    profile: Option<String>,
    /// Read the starts from this Prometheus instead.
    #[arg(long, value_name = "URL", conflicts_with = "files")]
    prometheus: Option<String>,
    /// How far back to look in Prometheus.
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = humantime::parse_duration, conflicts_with = "files")]
    since: Duration,
    /// Advise on this model alone.
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The longest that a new pod waits for its container to start: a node, the image, init containers. `warmline pod` measures it.
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    before_container: Option<Duration>,
    /// The cost of lacking a replica for a second, over the cost of one that idles for a second.
    #[arg(long, value_name = "NUMBER", default_value = "2", value_parser = positive)]
    cost_ratio: f64,
    /// `yaml` gives patches for Kubernetes.
    #[arg(short = 'o', long, visible_alias = "output", value_enum, default_value = "text")]
    format: AdviceFormat,
    #[command(flatten)]
    target: PatchTarget,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum AdviceFormat {
    Text,
    Json,
    Yaml,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.ok_or("expected a number above 0")
}

impl Advise {
    pub(crate) fn run(self) -> Result<(), CommandError> {
        let FoundStarts { starts, notes, why_none } = match &self.prometheus {
            Some(url) => Prometheus::at(url)?.starts(self.since)?,
            None => in_files(&self.files, self.profile.as_deref())?,
        };
        let mut by_model: BTreeMap<String, Vec<MeasuredStart>> = BTreeMap::new();
        for start in starts {
            by_model.entry(start.model.clone()).or_default().push(start);
        }
        if by_model.is_empty() {
            return Err(no_advice(&[vec![why_none], notes].concat().join("\n")));
        }
        if let Some(model) = &self.model {
            let known: Vec<_> = by_model.keys().cloned().collect();
            by_model.retain(|name, _| name == model);
            if by_model.is_empty() {
                return Err(no_advice(&format!("no start of {model:?}; there are {known:?}")));
            }
        }

        let assumptions =
            Assumptions { before_container: self.before_container, cost_ratio: self.cost_ratio };
        let advise = |(model, starts)| Advice::new(model, AdviceEvidence::of(starts), assumptions);
        let models: Vec<_> = by_model.into_iter().map(advise).collect();
        let notes: Vec<_> = notes.into_iter().chain(assumptions.note(&models)).collect();
        print(&match self.format {
            AdviceFormat::Text => text::render(&models, &notes),
            AdviceFormat::Json => {
                format!("{:#}\n", json!({"format": 1, "notes": notes, "models": models}))
            }
            AdviceFormat::Yaml => patches::render(&models, &notes, &self.target)?,
        })?;
        match models.iter().any(|advice| advice.settings.is_some()) {
            true => Ok(()),
            false => Err(no_advice("no start succeeded or was killed after a known time")),
        }
    }
}

/// The starts in files or in Prometheus.
struct FoundStarts {
    starts: Vec<MeasuredStart>,
    notes: Vec<String>,
    /// What to say if there are no starts.
    why_none: String,
}

fn in_files(files: &[PathBuf], profile: Option<&str>) -> Result<FoundStarts, CommandError> {
    let loads = input::loads_in(files, profile)?;
    let mut notes = Vec::new();
    for load in &loads {
        let model = one_line(&load.model);
        let doubt = load.doubtful.first().map(|reason| one_line(reason));
        let doubt = doubt.map(|reason| format!("A start of {model} is doubtful: {reason}"));
        let gap = crate::logs::missed_marker(load).map(|marker| {
            format!("One log lacks a start-up's {marker} line, so that start of {model} is only a lower bound.")
        });
        for note in doubt.into_iter().chain(gap) {
            if notes.len() < MAX_NOTES_ON_STARTS && !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    let starts = loads.into_iter().flat_map(MeasuredStart::all_in).collect();
    Ok(FoundStarts { starts, notes, why_none: "no load found".into() })
}

fn no_advice(why: &str) -> CommandError {
    let _ = writeln!(std::io::stderr(), "warmline: {why}");
    CommandError::Finding
}
