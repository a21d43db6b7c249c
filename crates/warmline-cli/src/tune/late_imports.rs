//! Slow imports that the user's own code could make later, or not at all.
//!
//! The server's interpreter reads the source, as only it knows that version's grammar.

use std::collections::BTreeMap;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;
use serde_json::json;
use warmline::__private::timeline::SAMPLED;

use super::bytecode::Bytecode;
use super::findings::TimedStart;

/// An import is looked into if it takes this share of the start, and this long.
const LEAST_SHARE: f64 = 0.05;
const LEAST_SECONDS: f64 = 0.2;

#[derive(Deserialize)]
struct LateImport {
    package: String,
    /// The import statements, each as `FILE:LINE`.
    places: Vec<String>,
    /// The functions that use the package.
    functions: Vec<String>,
}

/// A remark for the user on each import that could be later, the slowest first.
pub(super) fn remarks(start: &TimedStart, bytecode: &Bytecode, command: &[String]) -> Vec<String> {
    let slow = slow_packages(start);
    if slow.is_empty() {
        return Vec::new();
    }
    // A script that is run, and not imported, gets no bytecode.
    let scripts = command.iter().filter(|word| word.ends_with(".py")).map(PathBuf::from);
    let sources = bytecode.sources.iter().cloned().chain(scripts).filter(|path| path.is_file());
    let sources = Vec::from_iter(sources.filter_map(|path| path.to_str().map(String::from)));

    let question = json!({"packages": Vec::from_iter(slow.keys()), "sources": sources});
    let mut found = match ask(&bytecode.uncompiled.python, &question) {
        Ok(found) => found,
        Err(error) => return vec![format!("cannot tell which imports could be later: {error}")],
    };
    let seconds = |import: &LateImport| slow.get(import.package.as_str()).copied().unwrap_or(0.0);
    found.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
    found.iter().map(|import| import.remark(seconds(import))).collect()
}

fn slow_packages(start: &TimedStart) -> BTreeMap<&str, f64> {
    let least = (start.seconds * LEAST_SHARE).max(LEAST_SECONDS);
    let mut slow = BTreeMap::new();
    for span in start.load.spans.iter().filter(|span| span.attributes.get(SAMPLED).is_none()) {
        if let Some(module) = span.name.strip_prefix("import ")
            && let Some(seconds) = span.seconds.filter(|seconds| *seconds >= least)
        {
            let package = module.split_once('.').map_or(module, |(package, _)| package);
            let longest = slow.entry(package).or_insert(seconds);
            *longest = seconds.max(*longest);
        }
    }
    slow
}

fn ask(python: &str, question: &serde_json::Value) -> io::Result<Vec<LateImport>> {
    let mut input = tempfile::tempfile()?;
    serde_json::to_writer(io::BufWriter::new(&input), question)?;
    input.rewind()?;
    let mut command = Command::new(python);
    command.args(["-I", "-B", "-c", include_str!("late_imports.py")]);
    let output = command.stdin(input).output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(said.lines().last().unwrap_or("Python failed")));
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

impl LateImport {
    fn remark(&self, seconds: f64) -> String {
        let found =
            format!("import {} takes {seconds:.1} s at {}", self.package, self.places.join(", "));
        if self.functions.is_empty() {
            return format!("{found}, and is never used; remove it, unless it registers something");
        }
        let functions = self.functions.join("(), ");
        format!(
            "{found}, and is used only in {functions}(); import it there if that is after ready"
        )
    }
}
