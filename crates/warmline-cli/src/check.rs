//! `warmline check`.

use std::io::Write;
use std::path::PathBuf;

use warmline::__private::declarations::{Declarations, Loaded, read_file};

use crate::profile::{self, Profile};
use crate::{CommandError, count, print};

/// Check a metrics file or a log profile, and list every error and likely mistake.
///
/// Exits with 0 if the file loads, warnings or not, 1 if it doesn't, and 2 if it can't be read.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  warmline check metrics.yaml")]
pub(crate) struct Check {
    /// Metric declarations in YAML, ours or TorchServe's, or a log profile.
    file: PathBuf,
    /// Print the declarations as they were understood, and the problems on standard error.
    #[arg(long)]
    print: bool,
}

impl Check {
    pub(crate) fn run(self) -> Result<(), CommandError> {
        let file = self.file.display();
        if self.file.extension().is_some_and(|extension| extension == "properties") {
            return Err(CommandError::Unusable(format!(
                "{file} is not YAML; check it with `warmline run --ts-config {file} -- true`"
            )));
        }
        let bytes = read_file(&self.file)
            .map_err(|error| CommandError::Unusable(format!("cannot read {file}: {error}")))?;
        if profile::is_profile(&bytes) { self.profile(&bytes) } else { self.declarations(&bytes) }
    }

    fn profile(&self, bytes: &[u8]) -> Result<(), CommandError> {
        let file = self.file.display();
        if self.print {
            return Err(CommandError::Unusable(format!(
                "--print is for metrics, and {file} is a profile"
            )));
        }
        let (profile, problems) = Profile::parse(bytes);
        let found = match &profile {
            Some(profile) => format!("a profile with {}", count(profile.steps.len(), "step")),
            None => count(problems.len(), "error"),
        };
        let lines = problems.iter().map(|problem| problem.in_file(&file) + "\n");
        print(&lines.chain([format!("{file}: {found}\n")]).collect::<String>())?;
        profile.map(drop).ok_or(CommandError::Finding)
    }

    fn declarations(&self, bytes: &[u8]) -> Result<(), CommandError> {
        let file = self.file.display();
        let Loaded { declarations, problems } = Declarations::parse(bytes);

        let errors = problems.iter().filter(|problem| problem.is_error()).count();
        let (warnings, found) = (
            count(problems.len() - errors, "warning"),
            match &declarations {
                Some(declarations) => {
                    let (metrics, views) = declarations.counts();
                    format!("{}, {}", count(metrics, "metric"), count(views, "view"))
                }
                None => count(errors, "error"),
            },
        );
        let lines = problems.iter().map(|problem| problem.in_file(&file) + "\n");
        let findings: String = lines.chain([format!("{file}: {found}, {warnings}\n")]).collect();
        if self.print {
            let _ = std::io::stderr().write_all(findings.as_bytes());
            print(&declarations.ok_or(CommandError::Finding)?.to_yaml())
        } else {
            print(&findings)?;
            declarations.map(drop).ok_or(CommandError::Finding)
        }
    }
}
