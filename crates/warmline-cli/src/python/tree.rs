//! From the hook's flat list to a tree of steps that is worth reading.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use warmline::__private::timeline::{MAX_SPANS, Span};

use super::record::StepRecord;
use super::step::{HookStep, StepKind, StepState, is_full_name_of};
use super::{compile_cache, hints};

const MAX_DEPTH: usize = 40;
/// Leaves room in the load for steps that are cut in two, and for those of other sources.
const MAX_STEPS: usize = MAX_SPANS / 4;
/// No shorter step hands work to another thread or process.
const SHORTEST_HOST: Duration = Duration::from_millis(20);
/// Steps of one kind with no more than this between them are one step.
const MAX_GAP: Duration = Duration::from_millis(50);
/// A failed try at loading that is shorter than this is not worth a row.
const SHORTEST_TRY: Duration = Duration::from_millis(100);
/// A step within another is shown if it takes this share of the load.
const SMALLEST_SHARE: f64 = 0.01;
/// A smaller download is of settings, not of weights.
const SMALLEST_WEIGHTS: u64 = 1 << 20;

/// Puts each step into the one that it ran in. `steps` are by thread, and then by their start.
pub(super) fn nest(steps: Vec<HookStep>, record: &StepRecord) -> Vec<HookStep> {
    let mut parents: Vec<Option<usize>> = Vec::with_capacity(steps.len());
    let mut stack: Vec<usize> = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        stack.retain(|&outer| is_same_thread(&steps[outer], step) && steps[outer].contains(step));
        parents.push(stack.last().copied());
        if stack.len() < MAX_DEPTH {
            stack.push(index);
        }
    }

    find_hosts(&steps, &mut parents, record);

    let mut children = vec![Vec::new(); steps.len()];
    let mut outermost = Vec::new();
    for (index, parent) in parents.into_iter().enumerate() {
        parent.map_or(&mut outermost, |parent| &mut children[parent]).push(index);
    }
    gather(&outermost, &children, &mut steps.into_iter().map(Some).collect())
}

/// Gives each thread's outermost steps the shortest step elsewhere that handed them over.
fn find_hosts(steps: &[HookStep], parents: &mut [Option<usize>], record: &StepRecord) {
    let mut by_start: Vec<usize> = (0..steps.len()).collect();
    by_start.sort_by_key(|&index| (steps[index].start, std::cmp::Reverse(steps[index].end)));
    // Only steps that are still running are kept, so each process has a few for each thread.
    let mut running: HashMap<u32, Vec<usize>> = HashMap::new();
    let mut last_ends = HashMap::new();
    for step in steps {
        let end = last_ends.entry(step.process).or_insert(step.end);
        *end = step.end.max(*end);
    }
    for index in by_start {
        let step = &steps[index];
        // A worker that goes on after its parent's import only ran beside that.
        let is_beside =
            |host: &HookStep| host.kind == StepKind::Import && last_ends[&step.process] > host.end;
        if parents[index].is_none() {
            let processes = [Some(step.process), record.parent_of(step.process)];
            let hosts = processes.into_iter().filter_map(|process| running.get(&process?));
            parents[index] = (hosts.flatten().copied())
                .filter(|&host| handed_over(&steps[host], step) && !is_beside(&steps[host]))
                .min_by_key(|&host| steps[host].length());
        }
        if step.length() >= SHORTEST_HOST {
            let hosts = running.entry(step.process).or_default();
            hosts.retain(|&host| steps[host].end >= step.start);
            hosts.push(index);
        }
    }
}

fn gather(
    indices: &[usize],
    children: &[Vec<usize>],
    steps: &mut Vec<Option<HookStep>>,
) -> Vec<HookStep> {
    let mut gathered = Vec::new();
    for &index in indices {
        if let Some(step) = steps[index].take() {
            gathered.push(HookStep { children: gather(&children[index], children, steps), ..step });
        }
    }
    gathered.sort_by_key(|step| step.start);
    gathered
}

fn is_same_thread(a: &HookStep, b: &HookStep) -> bool {
    a.process == b.process && a.thread == b.thread
}

/// Whether `step` looks like work that `host` gave to a thread pool or to a child process.
fn handed_over(host: &HookStep, step: &HookStep) -> bool {
    if is_same_thread(host, step) || !host.contains(step) || host.length() == step.length() {
        return false;
    }
    let is_of_another_model =
        host.model.is_some() && step.model.is_some() && host.model != step.model;
    if host.process != step.process {
        return !is_of_another_model;
    }
    host.kind != StepKind::Import && step.kind != StepKind::Model && !is_of_another_model
}

/// Merges, ranks and prunes the steps of a load that took `total`, and gives them their hints.
/// `other_spans` are those that the log and the program have given.
pub(super) fn finish(
    steps: Vec<HookStep>,
    record: &StepRecord,
    total: Duration,
    other_spans: &[Span],
) -> Vec<HookStep> {
    let mut steps = merged(without_helpers(steps));
    rank(&mut steps, record);
    let why_missed = compile_cache::mark_misses(&mut steps, other_spans, total);
    hints::add(&mut steps, record, total, why_missed.as_deref());

    let downloads = steps.iter().flat_map(HookStep::all).map(|step| step.facts.file_bytes());
    let weights = downloads.max().unwrap_or(0).clamp(1, SMALLEST_WEIGHTS);
    let shortest = total.mul_f64(SMALLEST_SHARE);
    let is_worth_a_row = |step: &HookStep| {
        step.length() >= shortest
            || step.state != StepState::Ended
            || step.facts.hint.is_some()
            || step.facts.file_bytes() >= weights
            || (step.kind.compiles() && step.facts.cache.as_deref() == Some("miss"))
            || step.loads_a_model()
            || matches!(step.kind, StepKind::Tokenizer | StepKind::Device)
    };
    for step in &mut steps {
        step.for_each(&mut |step| {
            // What the standard library imports for itself is nobody's to change.
            let is_standard = step.is_standard;
            let is_shown = |inner: &HookStep| {
                let is_its_own = is_standard && inner.is_standard && inner.facts.hint.is_none();
                is_worth_a_row(inner) && !is_its_own
            };
            step.children.retain(|child| child.all().any(is_shown));
        });
    }
    steps
}

/// Dozens of workers can have more steps than a load may. Returns how many were left out.
pub(super) fn keep_the_longest(steps: &mut Vec<HookStep>) -> usize {
    let mut lengths: Vec<_> = steps.iter().flat_map(HookStep::all).map(HookStep::length).collect();
    lengths.sort_by_key(|&length| std::cmp::Reverse(length));
    let Some(&too_short) = lengths.get(MAX_STEPS) else { return 0 };
    steps.retain(|step| step.length() > too_short);
    for step in steps.iter_mut() {
        step.for_each(&mut |step| step.children.retain(|child| child.length() > too_short));
    }
    lengths.len() - steps.iter().flat_map(HookStep::all).count()
}

/// Leaves out such processes as multiprocessing's resource tracker.
fn without_helpers(mut steps: Vec<HookStep>) -> Vec<HookStep> {
    let all = steps.iter().flat_map(HookStep::all);
    let mut working: Vec<u32> =
        all.filter(|step| !step.is_routine()).map(|step| step.process).collect();
    working.dedup();
    if !working.is_empty() {
        steps.retain(|step| working.contains(&step.process));
    }
    steps
}

/// Makes one step of a call and those of its kind that it made, and of a row of like steps.
fn merged(steps: Vec<HookStep>) -> Vec<HookStep> {
    let mut kept: Vec<HookStep> = Vec::new();
    let mut last_of_process: HashMap<u32, usize> = HashMap::new();
    for mut step in steps {
        absorb_children(&mut step);
        match last_of_process.get(&step.process).map(|&last| &mut kept[last]) {
            Some(last) if continues(last, &step) => extend(last, step),
            _ => {
                last_of_process.insert(step.process, kept.len());
                kept.push(step);
            }
        }
    }
    kept
}

fn is_alike(a: &HookStep, b: &HookStep) -> bool {
    a.kind == b.kind || (a.kind.is_of_the_hub() && b.kind.is_of_the_hub())
}

fn absorb_children(step: &mut HookStep) {
    let mut children = merged(std::mem::take(&mut step.children));
    // A loader may try several classes, and catch the exceptions of those that don't fit.
    let was_caught = |child: &HookStep| child.error.is_some() && child.error != step.error;
    children.retain(|child| {
        let is_a_try =
            step.kind == StepKind::Model && child.kind == StepKind::Model && was_caught(child);
        !is_a_try || child.length() >= SHORTEST_TRY
    });
    let is_absorbed = match step.kind {
        StepKind::Import => false,
        // A pipeline of several models keeps a step for each.
        StepKind::Model => {
            children.iter().filter(|child| child.kind == StepKind::Model).count() == 1
        }
        _ => true,
    };
    let mut inner_fetched_bytes = 0;
    for mut child in children {
        if !(is_absorbed && is_alike(step, &child)) {
            step.children.push(child);
            continue;
        }
        let names = child.model.as_ref().zip(step.model.as_ref());
        if names.is_none_or(|(inner, outer)| is_full_name_of(inner, outer)) {
            step.model = child.model.take().or(step.model.take());
        }
        inner_fetched_bytes += std::mem::take(&mut child.facts.fetched_bytes);
        step.children.append(&mut child.children);
        step.facts.merge(child.facts);
    }
    // A snapshot's own figure, if it has one, is of the same files.
    step.facts.fetched_bytes = step.facts.fetched_bytes.max(inner_fetched_bytes);
    step.children.sort_by_key(|child| child.start);
}

fn continues(last: &HookStep, next: &HookStep) -> bool {
    let is_same_model = last.model == next.model || last.model.is_none() || next.model.is_none();
    // The hub's client raises for each optional file that a model lacks.
    let is_unbroken = last.error.is_none() || last.kind.is_of_the_hub();
    is_alike(last, next)
        && last.kind != StepKind::Model
        && last.module == next.module
        && is_same_model
        && is_unbroken
        && next.start <= last.end + MAX_GAP
}

fn extend(last: &mut HookStep, mut next: HookStep) {
    if next.end >= last.end {
        (last.end, last.state, last.error) = (next.end, next.state, next.error);
    }
    if next.kind == StepKind::Download {
        last.kind = StepKind::Download;
    }
    last.model = last.model.take().or(next.model);
    last.children.append(&mut next.children);
    last.facts.cpu_seconds += next.facts.cpu_seconds;
    let shards = last.facts.bytes.zip(next.facts.bytes).map(|(first, second)| first + second);
    last.facts.merge(next.facts);
    if last.kind == StepKind::Weights {
        last.facts.bytes = shards.or(last.facts.bytes);
    }
}

/// Numbers the processes that one parent ran side by side.
fn rank(steps: &mut [HookStep], record: &StepRecord) {
    let mut busy: BTreeMap<u32, Range<Instant>> = BTreeMap::new();
    for step in steps.iter().flat_map(HookStep::all) {
        let during = busy.entry(step.process).or_insert(step.start..step.end);
        *during = during.start.min(step.start)..during.end.max(step.end);
    }
    let mut ranks = HashMap::new();
    for (&process, during) in &busy {
        let has_company = busy.iter().any(|(&other, theirs)| {
            other != process
                && record.parent_of(other) == record.parent_of(process)
                && theirs.start < during.end
                && during.start < theirs.end
        });
        if has_company {
            ranks.insert(process, ranks.len());
        }
    }
    for step in steps {
        step.for_each(&mut |step| step.rank = ranks.get(&step.process).copied());
    }
}
