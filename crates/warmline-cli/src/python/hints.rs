//! What would make a Python start shorter, and by how much, from what the hook measured.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use super::record::StepRecord;
use super::step::{HookStep, StepHint, StepKind, StepState};
use crate::fixes::{self, caches, offline, server_flags};

/// A hint must save this long, and this share of the load.
const LEAST_SECONDS: f64 = 0.1;
const LEAST_SHARE: f64 = 0.02;
/// A folder is named if it had this share of the compiling.
const LEAST_FOLDER_SHARE: f64 = 0.05;

/// Seconds that could be cut from a step.
struct Saving<'a> {
    step: &'a HookStep,
    seconds: f64,
}

struct HintCandidate<'a> {
    text: String,
    savings: Vec<Saving<'a>>,
}

/// Gives steps their hints, counting no second twice. `why_missed` explains a compile cache's miss.
pub(super) fn add(
    steps: &mut [HookStep],
    record: &StepRecord,
    total: Duration,
    why_missed: Option<&str>,
) {
    let least = LEAST_SECONDS.max(total.as_secs_f64() * LEAST_SHARE);
    let all: Vec<&HookStep> = steps.iter().flat_map(HookStep::all).collect();
    let advice = [
        bytecode(&all),
        download(&all),
        hub_calls(&all),
        compiling(&all, why_missed),
        repeated_imports(steps, record),
    ];

    // Each hint goes on the longest of its steps that has no other hint.
    let mut hints: HashMap<(u32, Instant), StepHint> = HashMap::new();
    for HintCandidate { text, mut savings } in advice.into_iter().flatten() {
        let saves_seconds = wall_seconds(&savings);
        savings.sort_by_key(|saving| std::cmp::Reverse(saving.step.length()));
        let mut places = savings.iter().map(|saving| (saving.step.process, saving.step.start));
        if let Some(place) = places.find(|place| !hints.contains_key(place))
            && saves_seconds >= least
        {
            hints.insert(place, StepHint { text, saves_seconds });
        }
    }
    for step in steps {
        step.for_each(&mut |step| step.facts.hint = hints.remove(&(step.process, step.start)));
    }
}

/// What the savings come to for the load. Of threads side by side, only the largest counts.
fn wall_seconds(savings: &[Saving<'_>]) -> f64 {
    struct ShareChange {
        at: Instant,
        thread: (u32, u64),
        share: f64,
    }
    let mut changes = Vec::new();
    for Saving { step, seconds } in savings.iter().filter(|saving| !saving.step.length().is_zero())
    {
        let share = seconds / step.length().as_secs_f64();
        let thread = (step.process, step.thread);
        changes.push(ShareChange { at: step.start, thread, share });
        changes.push(ShareChange { at: step.end, thread, share: -share });
    }
    changes.sort_by_key(|change| change.at);
    let mut shares: HashMap<(u32, u64), f64> = HashMap::new();
    let mut total = 0.0;
    for (change, next) in changes.iter().zip(changes.iter().skip(1)) {
        *shares.entry(change.thread).or_default() += change.share;
        let largest = shares.values().copied().fold(0.0, f64::max);
        total += largest * (next.at - change.at).as_secs_f64();
    }
    total
}

/// A step's length, less the imports and other steps inside it.
fn own_seconds(step: &HookStep) -> f64 {
    step.length().saturating_sub(step.children.iter().map(HookStep::length).sum()).as_secs_f64()
}

fn bytecode<'a>(all: &[&'a HookStep]) -> Option<HintCandidate<'a>> {
    let mut savings = Vec::new();
    let mut folders: BTreeMap<&str, f64> = BTreeMap::new();
    let mut files: HashMap<u32, u64> = HashMap::new();
    for &step in all {
        for compiled in &step.facts.compiled {
            savings.push(Saving { step, seconds: compiled.seconds });
            *folders.entry(&compiled.folder).or_default() += compiled.seconds;
            *files.entry(step.process).or_default() += compiled.files;
        }
    }
    let least = folders.values().sum::<f64>() * LEAST_FOLDER_SHARE;
    let mut named: Vec<&str> = Vec::new();
    for (folder, seconds) in folders {
        if seconds >= least && !named.iter().any(|outer| Path::new(folder).starts_with(outer)) {
            named.push(folder);
        }
    }
    let files = files.into_values().max()?;
    Some(HintCandidate { text: fixes::bytecode::hint(files as usize, &named), savings })
}

fn download<'a>(all: &[&'a HookStep]) -> Option<HintCandidate<'a>> {
    let missed: Vec<&HookStep> = all.iter().copied().filter(|step| step.facts.missed()).collect();
    let largest = missed.iter().max_by_key(|step| step.facts.fetched_bytes)?;
    let path = Path::new(largest.facts.files.keys().next()?);
    let hub_cache = path.ancestors().find(|folder| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"models--"))
    });
    let folder = hub_cache.unwrap_or(path).parent()?.display();
    let text = if largest.facts.is_forced {
        "force_download=True fetches the model at every start; leave it out".into()
    } else if largest.kind == StepKind::Fetch {
        format!(
            "the model is fetched into {folder}; keep it on a volume, and fetch it only if it is missing"
        )
    } else if is_on_a_volume(path) {
        return None;
    } else {
        format!(
            "each new container downloads the model again, as {folder} is on no lasting volume; \
             put it on one, or the model in the image"
        )
    };
    let savings = missed.into_iter().map(|step| Saving { step, seconds: own_seconds(step) });
    Some(HintCandidate { text: caches::DOWNLOADS.hint(&text), savings: savings.collect() })
}

/// Whether `path` is on a mount of its own, of a kind that outlives a container.
#[cfg(target_os = "linux")]
fn is_on_a_volume(path: &Path) -> bool {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let Ok(mounts) = procfs::process::Process::myself().and_then(|us| us.mountinfo()) else {
        return true;
    };
    let around = mounts.into_iter().filter(|mount| path.starts_with(&mount.mount_point));
    around.max_by_key(|mount| mount.mount_point.as_os_str().len()).is_some_and(|mount| {
        mount.mount_point != Path::new("/")
            && !["tmpfs", "ramfs", "overlay"].contains(&mount.fs_type.as_str())
            && !mount.root.contains("kubernetes.io~empty-dir")
    })
}

#[cfg(not(target_os = "linux"))]
fn is_on_a_volume(_: &Path) -> bool {
    true
}

fn hub_calls<'a>(all: &[&'a HookStep]) -> Option<HintCandidate<'a>> {
    let calls = || all.iter().copied().filter(|step| step.kind.is_of_the_hub());
    let is_all_cached = calls().any(|step| !step.facts.files.is_empty())
        && calls().all(|step| step.facts.fetched_bytes == 0 && step.state == StepState::Ended);
    if !is_all_cached {
        return None;
    }
    let online = calls().filter(|step| step.facts.is_online);
    Some(HintCandidate {
        text: offline::hint(),
        savings: online.map(|step| Saving { step, seconds: own_seconds(step) }).collect(),
    })
}

fn compiling<'a>(all: &[&'a HookStep], why_missed: Option<&str>) -> Option<HintCandidate<'a>> {
    let is_a_miss =
        |step: &&HookStep| step.kind.compiles() && step.facts.cache.as_deref() == Some("miss");
    let missed = Vec::from_iter(all.iter().copied().filter(is_a_miss));
    let folder = missed.iter().find_map(|step| step.facts.compile_cache.as_deref());
    let text = match (why_missed, folder) {
        (Some(why), _) => format!("the compile cache was kept, but {why}"),
        (None, Some(folder)) if is_on_a_volume(folder) => return None,
        (None, _) => format!(
            "each new container compiles the model again; keep {} on a volume, or in the image",
            folder.map_or("the compile cache".into(), |folder| folder.display().to_string())
        ),
    };
    let savings = missed.into_iter().map(|step| Saving { step, seconds: own_seconds(step) });
    Some(HintCandidate { text: caches::COMPILED.hint(&text), savings: savings.collect() })
}

fn repeated_imports<'a>(steps: &'a [HookStep], record: &StepRecord) -> Option<HintCandidate<'a>> {
    let mut imports: HashMap<&str, Vec<&HookStep>> = HashMap::new();
    for step in steps.iter().flat_map(HookStep::all) {
        if step.kind == StepKind::Import && !step.is_routine() && step.state == StepState::Ended {
            imports.entry(&step.module).or_default().push(step);
        }
    }
    let cores = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
    let mut savings = Vec::new();
    let mut next: Vec<&HookStep> = steps.iter().collect();
    while let Some(step) = next.pop() {
        let copies = imports.get(step.module.as_str()).map_or(&[][..], Vec::as_slice);
        let compiled = step.all().flat_map(|inner| &inner.facts.compiled).map(|it| it.seconds);
        let beyond_bytecode = 1.0 - compiled.sum::<f64>() / step.length().as_secs_f64();
        let seconds = repeated_seconds(step, copies, record, cores) * beyond_bytecode.max(0.0);
        if seconds > 0.0 && step.all().all(|inner| inner.kind == StepKind::Import) {
            savings.push(Saving { step, seconds });
        } else {
            next.extend(&step.children);
        }
    }
    let longest = savings.iter().max_by_key(|saving| saving.step.length())?.step;
    let copies = imports.get(longest.module.as_str())?.iter();
    let processes = copies.map(|copy| copy.process).collect::<HashSet<_>>().len();
    let found = format!("{processes} processes each import {} and more", longest.module);
    let parent = record.parent_of(longest.process).map(|parent| record.arguments_of(parent));
    let commands = [record.arguments_of(longest.process), parent.unwrap_or_default()];
    let text = commands.iter().find_map(|command| server_flags::workers_hint(&found, command))?;
    Some(HintCandidate { text, savings })
}

/// How much of an import is owed to its `copies` in other processes.
fn repeated_seconds(
    step: &HookStep,
    copies: &[&HookStep],
    record: &StepRecord,
    cores: usize,
) -> f64 {
    let seconds = step.length().as_secs_f64();
    let parent = record.parent_of(step.process);
    if copies.iter().any(|copy| Some(copy.process) == parent && copy.end <= step.start) {
        return seconds;
    }
    // Workers side by side cost nothing until they have to share cores.
    let at_once = copies.iter().filter(|copy| copy.start < step.end && step.start < copy.end);
    let queued_share = 1.0 - cores as f64 / at_once.count().max(1) as f64;
    (seconds * queued_share).min(seconds - step.facts.cpu_seconds)
}
