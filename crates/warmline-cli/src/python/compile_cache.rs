//! Whether a start compiled, and why a compile cache that was kept did not serve.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde::Deserialize;
use serde_json::Value;
use warmline::__private::timeline::{Span, kept};

use super::step::{HookStep, StepKind};

/// No lookup in a cache takes this long, or this share of a load.
const LONGEST_LOOKUP: Duration = Duration::from_secs(2);
const LARGEST_LOOKUP_SHARE: f64 = 0.1;

/// What vLLM writes beside its compiled code, under a hash, a rank and a part of the model.
const KEY_FILE: &str = "cache_key_factors.json";
/// What vLLM has compiled ahead of time, under `torch_aot_compile`, a hash and a rank.
const COMPILED_FILE: &str = "model";
/// The attribute in which a log's step quotes why the server would not use its cache.
const REJECTED: &str = "cache_rejected";
const FILE_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 1000;
const MAX_NAMED_VARIABLES: usize = 5;
const MAX_REASON_CHARACTERS: usize = 200;

/// Marks the compiling that no cache spared, and returns why a kept cache missed, if that is known.
pub(super) fn mark_misses(
    steps: &mut [HookStep],
    other_spans: &[Span],
    total: Duration,
) -> Option<String> {
    let compiling = || steps.iter().flat_map(HookStep::all).filter(|step| step.kind.compiles());
    let longest = compiling().max_by_key(|step| step.length())?;
    let any_hit = compiling().any(|step| step.facts.cache.as_deref() == Some("hit"));
    let rejected = steps.iter().flat_map(HookStep::all).find(|step| is_rejected(step, longest));
    let rejected = rejected.map(|step| (step.process, step.start));
    let unexplained = "the server loaded it and then compiled again; its log may say why";
    let reason = failure_to_load(steps, other_spans)
        .or_else(|| changed_key(longest))
        .or_else(|| rejected.map(|_| unexplained.into()))
        .or_else(|| another_key(steps, longest));
    let longest = (longest.process, longest.start);
    let longest_lookup = LONGEST_LOOKUP.min(total.mul_f64(LARGEST_LOOKUP_SHARE));

    for step in steps {
        step.for_each(&mut |step| {
            if step.kind.compiles() && !any_hit && step.length() > longest_lookup {
                step.facts.cache = Some("miss".into());
            }
            if Some((step.process, step.start)) == rejected {
                step.facts.cache = None;
            }
            if reason.is_some() && (step.process, step.start) == longest {
                step.facts.cache = Some("miss".into());
            }
        });
    }
    reason
}

/// Whether `step` loaded compiled graphs, and its process went straight on to compile.
fn is_rejected(step: &HookStep, compiling: &HookStep) -> bool {
    step.kind == StepKind::CompiledGraphs
        && step.process == compiling.process
        && (step.end..step.end + LONGEST_LOOKUP).contains(&compiling.start)
}

/// Why compiled graphs could not be loaded, from the server's log or else the loader's exception.
fn failure_to_load(steps: &[HookStep], other_spans: &[Span]) -> Option<String> {
    let logged = other_spans.iter().find_map(|span| span.attributes.text(REJECTED));
    let mut loads =
        steps.iter().flat_map(HookStep::all).filter(|step| step.kind == StepKind::CompiledGraphs);
    let error = logged.or_else(|| loads.find_map(|step| step.error.as_deref()))?;
    Some(format!("could not be loaded ({})", kept(error.lines().next()?, MAX_REASON_CHARACTERS)))
}

/// Whether an earlier start left graphs that this one never asked for. On a CPU, vLLM does not
/// write down what its key is made of.
fn another_key(steps: &[HookStep], compiling: &HookStep) -> Option<String> {
    let began = time_of_day(steps.iter().map(|step| step.start).min()?)?;
    let files = files_named(COMPILED_FILE, compiling.facts.compile_cache.as_deref()?);
    let is_asked =
        steps.iter().flat_map(HookStep::all).any(|step| step.kind == StepKind::CompiledGraphs);
    let reason = "its key has changed, as it does with the model, vLLM's version or settings, \
                  or a VLLM_ variable";
    (!is_asked && files.iter().any(|(written, _)| *written < began)).then(|| reason.into())
}

fn time_of_day(at: Instant) -> Option<SystemTime> {
    SystemTime::now().checked_sub(at.elapsed())
}

#[derive(Deserialize)]
struct CacheKeyFactors {
    #[serde(default)]
    env: BTreeMap<String, Value>,
    #[serde(flatten)]
    hashes: BTreeMap<String, Value>,
}

/// Compares the key that vLLM wrote during `step` with the latest that it had written before.
fn changed_key(step: &HookStep) -> Option<String> {
    let began = time_of_day(step.start)?;
    let files = files_named(KEY_FILE, step.facts.compile_cache.as_deref()?);
    let (_, new) = files.iter().filter(|(written, _)| *written >= began).min()?;
    let part = |file: &Path| file.parent()?.file_name().map(ToOwned::to_owned);
    let older = files.iter().filter(|(written, file)| *written < began && part(file) == part(new));
    let read = |file| serde_json::from_slice::<CacheKeyFactors>(&std::fs::read(file).ok()?).ok();
    let changes = changes(&read(&older.max()?.1)?, &read(new)?);
    (!changes.is_empty()).then(|| format!("its key has changed, in {}", changes.join(", ")))
}

/// Names what differs. The values stay out, as a variable's may be secret.
fn changes(old: &CacheKeyFactors, new: &CacheKeyFactors) -> Vec<String> {
    let variables: BTreeSet<_> = old.env.keys().chain(new.env.keys()).collect();
    let changed = variables.into_iter().filter(|&name| old.env.get(name) != new.env.get(name));
    let mut changes: Vec<String> = changed.cloned().collect();
    if changes.len() > MAX_NAMED_VARIABLES {
        let more = changes.split_off(MAX_NAMED_VARIABLES).len();
        changes.push(format!("{more} more variables"));
    }
    for (hash, meaning) in [
        ("config_hash", "the model or vLLM's settings"),
        ("code_hash", "the model's code or its path"),
        ("compiler_hash", "the compiler"),
    ] {
        if old.hashes.get(hash) != new.hashes.get(hash) {
            changes.push(meaning.into());
        }
    }
    changes
}

/// The files called `name` in `cache`, each with the time that it was written.
fn files_named(name: &str, cache: &Path) -> Vec<(SystemTime, PathBuf)> {
    let (mut folders, mut files) = (vec![cache.to_path_buf()], Vec::new());
    for _ in 0..FILE_DEPTH {
        let entries = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
        folders = entries.map(|entry| entry.path()).take(MAX_FOLDERS).collect();
        for file in folders.iter().map(|folder| folder.join(name)) {
            if let Ok(written) = file.metadata().and_then(|metadata| metadata.modified()) {
                files.push((written, file));
            }
        }
    }
    files
}
