//! Names a stretch of one thread's samples: a flame chart, cut down to its wide frames.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::time::Duration;

use warmline::__private::timeline::{is_installed, short_path};

use super::attention::Sample;
use crate::stacks::code::{CallSite, FunctionKind, PythonFunction};
use crate::stacks::sample::Wait;

/// How often a step may divide into several.
const MAX_LEVELS: usize = 3;
/// Of calls that begin and end together, so many become steps.
const MAX_CHAIN: usize = 4;
/// A callee that has all but one part in this many of its caller's time is taken to have all.
const ALL_BUT_PART: u32 = 25;
/// A branch that is taken so often is in a loop, and needs this length to be a step.
const LOOP_TURNS: u32 = 3;
const LONG_IN_A_LOOP: Duration = Duration::from_secs(1);
/// A call that goes on this long outside a gap is around it, and not a step of it.
const FAR: Duration = Duration::from_secs(5);
/// One or two samples of running code may have hit any short call.
const FEWEST_SAMPLES: u32 = 3;
/// A gap of less than this part of the shortest step is left unnamed.
const SLIVER_PART: u32 = 8;

pub(super) struct SampledStep<'a> {
    pub(super) name: String,
    pub(super) time: Range<Duration>,
    pub(super) function: &'a PythonFunction,
    /// The line that the function was on for longest, or 0 if no sample shows it.
    pub(super) line: u32,
    /// A callee that had most of the time, in calls too short or too plain for a step.
    pub(super) mostly_in: Option<String>,
    pub(super) waits_on: Option<String>,
    pub(super) children: Vec<SampledStep<'a>>,
    /// Whether the step is one long call or line, and not part of importing.
    is_work: bool,
}

impl SampledStep<'_> {
    pub(super) fn count(&self) -> usize {
        1 + self.children.iter().map(Self::count).sum::<usize>()
    }

    pub(super) fn time_beside_importing(&self) -> Duration {
        if self.is_work {
            return self.time.end - self.time.start;
        }
        self.children.iter().map(Self::time_beside_importing).sum()
    }
}

pub(super) struct Flame<'a> {
    samples: &'a [Sample<'a>],
    shortest: Duration,
    /// The step that is being divided, if it is of this very thread.
    pub(super) call: Option<TimedCall<'a>>,
}

pub(super) struct TimedCall<'a> {
    pub(super) time: Range<Duration>,
    /// The package that the step imports, if any sample shows that import.
    pub(super) package: Option<&'a str>,
}

impl TimedCall<'_> {
    /// Whether `sample` was taken during the call.
    fn has(&self, sample: &Sample<'_>) -> bool {
        sample.was_taken_in(&self.time)
            && self.package.is_none_or(|package| sample.stack.import_of(package).is_some())
    }
}

/// Samples in a row that agree down to some depth.
#[derive(Clone)]
struct SampleGroup<'a> {
    time: Range<Duration>,
    samples: Vec<Sample<'a>>,
}

/// Where a sample is at some depth: in a callee, or else on a line of the caller's own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Branch<'a> {
    Callee(&'a PythonFunction),
    Line(u32),
}

impl<'a> Branch<'a> {
    fn of(sample: &Sample<'a>, depth: usize) -> Self {
        match sample.stack.own.get(depth) {
            Some(site) => Self::Callee(&site.function),
            None => Self::Line(sample.stack.own.last().map_or(0, |site| site.line)),
        }
    }
}

impl<'a> SampleGroup<'a> {
    fn length(&self) -> Duration {
        self.time.end - self.time.start
    }

    /// Whether the group is long enough for a step, and not only because samples were far apart.
    fn is_surely_as_long_as(&self, shortest: Duration) -> bool {
        let has_stayed = |sample: &Sample<'_>| *sample.wait != Wait::Running && sample.count > 1;
        let count: u32 = self.samples.iter().map(|sample| sample.count).sum();
        self.length() >= shortest
            && (count >= FEWEST_SAMPLES || self.samples.iter().any(has_stayed))
    }

    fn site(&self, depth: usize) -> Option<&'a CallSite> {
        self.samples.first()?.stack.own.get(depth)
    }

    fn extend(&mut self, next: Self) {
        self.time.end = next.time.end;
        self.samples.extend(next.samples);
    }

    /// The value that the samples have for longest, and the share of their time that it has.
    fn commonest<T: Eq + Hash + Clone>(
        &self,
        value: impl Fn(&Sample<'a>) -> T,
    ) -> Option<(T, f64)> {
        let mut times = HashMap::<T, Duration>::new();
        for sample in &self.samples {
            *times.entry(value(sample)).or_default() += sample.length();
        }
        let all: Duration = times.values().sum();
        // By the samples' order, so that a tie always falls the same way.
        let longest = self.samples.iter().map(value).max_by_key(|value| times[value])?;
        let share = times[&longest].div_duration_f64(all);
        Some((longest, share))
    }

    fn most<T: Eq + Hash + Clone>(&self, value: impl Fn(&Sample<'a>) -> Option<T>) -> Option<T> {
        self.commonest(value).filter(|&(_, share)| share > 0.5)?.0
    }

    /// Divides the group by where its samples are at `depth`.
    fn branches(&self, depth: usize, shortest: Duration) -> Vec<(Branch<'a>, Self)> {
        let mut groups: Vec<(Branch<'a>, Self)> = Vec::new();
        for sample in &self.samples {
            let branch = Branch::of(sample, depth);
            let start = groups.last().map_or(self.time.start, |(_, last)| last.time.end);
            let group = Self { time: start..sample.time.end, samples: vec![sample.clone()] };
            // A stack that was read as it changed, or a call to log a line, does not end a step.
            if let [.., (before, long), (_, short)] = &groups[..]
                && *before == branch
                && short.length() < shortest
                && short.length() * 4 <= long.length() + group.length()
            {
                groups.pop();
            }
            match groups.last_mut() {
                Some((last, run)) if *last == branch => run.extend(group),
                _ => groups.push((branch, group)),
            }
        }
        groups.last_mut().into_iter().for_each(|(_, last)| last.time.end = self.time.end);
        groups
    }
}

impl<'a> Flame<'a> {
    pub(super) fn new(samples: &'a [Sample<'a>], shortest: Duration) -> Self {
        Self { samples, shortest, call: None }
    }

    pub(super) fn steps(&self, gap: Range<Duration>) -> Vec<SampledStep<'a>> {
        let first = self.samples.partition_point(|sample| sample.time.end <= gap.start);
        let inside = self.samples[first..].iter().take_while(|sample| sample.time.start < gap.end);
        let mut samples =
            Vec::from_iter(inside.filter(|sample| !sample.stack.own.is_empty()).cloned());
        let (Some(first), Some(last)) = (samples.first(), samples.last()) else {
            return Vec::new();
        };
        let time = first.time.start.max(gap.start)..last.time.end.min(gap.end);
        samples.retain(|sample| sample.was_taken_in(&gap));
        samples.retain(|sample| self.call.as_ref().is_none_or(|call| call.has(sample)));
        for sample in &mut samples {
            sample.time = sample.time.start.max(gap.start)..sample.time.end.min(gap.end);
        }
        let group = SampleGroup { time, samples };
        if group.length() < self.shortest / SLIVER_PART {
            Vec::new()
        } else if group.samples.is_empty() {
            Vec::from_iter(self.own_code_of_the_import(group.time))
        } else {
            self.within(group, 0, 0)
        }
    }

    /// A step for time that no sample fell in, between the imports that an import makes.
    fn own_code_of_the_import(&self, time: Range<Duration>) -> Option<SampledStep<'a>> {
        let call = self.call.as_ref()?;
        let package = call.package?;
        let stack = self.samples.iter().find(|sample| call.has(sample))?.stack;
        Some(SampledStep {
            name: format!("{package}'s own code"),
            time,
            function: &stack.own[stack.import_of(package)?].function,
            line: 0,
            mostly_in: None,
            waits_on: None,
            children: Vec::new(),
            is_work: false,
        })
    }

    /// The steps for a group whose samples agree on their first `known` frames, which have theirs.
    fn within(
        &self,
        mut group: SampleGroup<'a>,
        known: usize,
        level: usize,
    ) -> Vec<SampledStep<'a>> {
        let (time, length) = (group.time.clone(), group.length());
        let is_long = group.is_surely_as_long_as(self.shortest);
        let mut depth = known;
        let mut chain = Vec::new();
        // Only an import's frame is known. In any other call, the innermost frame is surely inside.
        let may_be_in_callers = self.call.as_ref().is_some_and(|call| call.package.is_none());
        let branches = loop {
            let mut branches = group.branches(depth, self.shortest);
            let has_all = |(branch, inner): &(Branch<'_>, SampleGroup<'_>)| {
                matches!(branch, Branch::Callee(_))
                    && inner.length() >= length - length / ALL_BUT_PART
            };
            let Some(place) = branches.iter().position(has_all) else { break branches };
            let (_, inner) = branches.swap_remove(place);
            if level > 0 || !self.encloses(&inner, depth) {
                if is_long {
                    chain.push(depth);
                } else if !may_be_in_callers {
                    break Vec::new();
                }
            }
            group = inner;
            depth += 1;
        };

        let is_top_level = depth == 0
            || group.site(depth - 1).is_some_and(|site| {
                matches!(site.function.kind, FunctionKind::Script | FunctionKind::Import)
            });
        let branches = self.long_branches(branches);
        let divides = |(branch, _): &(Option<Branch<'_>>, SampleGroup<'_>)| {
            branch.is_some_and(|branch| is_top_level || matches!(branch, Branch::Callee(_)))
        };
        group.time = time;
        let mut steps = Vec::new();
        if level < MAX_LEVELS && branches.iter().any(divides) {
            for (branch, inner) in branches {
                steps.extend(self.branch(branch, inner, depth, level));
            }
        } else if chain.is_empty() {
            steps.extend(self.own_time(&group, depth));
        }
        for &depth in telling(&group, &chain).iter().rev() {
            let step = self.call(&group, depth, steps.is_empty());
            steps = Vec::from_iter(step.map(|step| SampledStep { children: steps, ..step }));
        }
        steps
    }

    /// Whether the call at `depth` is around the step that is being divided, or far outlasts this group.
    fn encloses(&self, group: &SampleGroup<'a>, depth: usize) -> bool {
        let reach = group.length().min(FAR).max(self.shortest);
        let is_under_way = |at| self.is_under_way(group, depth, at);
        self.is_around(group, depth)
            || group.time.start.checked_sub(reach).is_some_and(is_under_way)
            || is_under_way(group.time.end + reach)
    }

    /// Whether the call at `depth` is the whole program, or led to the step that is being divided.
    fn is_around(&self, group: &SampleGroup<'a>, depth: usize) -> bool {
        let led_to = |call: &TimedCall<'_>| {
            let import = call.package.and_then(|name| group.samples.first()?.stack.import_of(name));
            let before = call.time.start.checked_sub(self.shortest);
            Some(depth) <= import || before.is_some_and(|at| self.is_under_way(group, depth, at))
        };
        group.site(depth).is_some_and(|site| site.function.kind == FunctionKind::Script)
            || self.call.as_ref().is_some_and(led_to)
    }

    /// Whether the thread was in the group's calls, down to `depth`, at another time too.
    fn is_under_way(&self, group: &SampleGroup<'a>, depth: usize, at: Duration) -> bool {
        let place = self.samples.partition_point(|sample| sample.time.end <= at);
        let then = self.samples.get(place).filter(|sample| sample.time.start <= at);
        let calls = |sample: Option<&Sample<'a>>| {
            Some(sample?.stack.own.get(..=depth)?.iter().map(|site| &site.function))
        };
        calls(then).zip(calls(group.samples.first())).is_some_and(|(theirs, ours)| theirs.eq(ours))
    }

    /// The long branches, and each row of short ones as a group with no branch.
    fn long_branches(
        &self,
        branches: Vec<(Branch<'a>, SampleGroup<'a>)>,
    ) -> Vec<(Option<Branch<'a>>, SampleGroup<'a>)> {
        let mut turns = HashMap::<Branch<'a>, u32>::new();
        for (branch, _) in &branches {
            *turns.entry(*branch).or_default() += 1;
        }
        let mut kept: Vec<(Option<Branch<'a>>, SampleGroup<'a>)> = Vec::new();
        for (branch, group) in branches {
            // In a loop, a few samples in a row hit the same short call by chance.
            let is_long = group.is_surely_as_long_as(self.shortest)
                && (turns[&branch] < LOOP_TURNS || group.length() >= LONG_IN_A_LOOP);
            match kept.last_mut() {
                Some((None, short)) if !is_long => short.extend(group),
                _ => kept.push((is_long.then_some(branch), group)),
            }
        }
        kept
    }

    fn branch(
        &self,
        branch: Option<Branch<'a>>,
        group: SampleGroup<'a>,
        depth: usize,
        level: usize,
    ) -> Vec<SampledStep<'a>> {
        match branch {
            Some(Branch::Callee(function))
                if function.kind == FunctionKind::Script
                    || (level == 0 && self.is_around(&group, depth)) =>
            {
                self.within(group, depth + 1, level)
            }
            Some(Branch::Callee(_)) => self.within(group, depth, level + 1),
            Some(Branch::Line(_)) | None => Vec::from_iter(self.own_time(&group, depth)),
        }
    }

    /// The step of the call at `depth`.
    fn call(
        &self,
        group: &SampleGroup<'a>,
        depth: usize,
        is_innermost: bool,
    ) -> Option<SampledStep<'a>> {
        let function = &*group.site(depth)?.function;
        let (line, _) =
            group.commonest(|sample| sample.stack.own.get(depth).map(|site| site.line))?;
        let callee = |sample: &Sample<'a>| {
            let plumbing = sample.stack.call.as_ref().filter(|_| !sample.stack.is_importing());
            sample.stack.own.get(depth + 1).or(plumbing).map(|site| &*site.function)
        };
        let plain_name = |callee: &PythonFunction| {
            let name = callee.step_name();
            if callee.file == function.file
                || callee.kind != FunctionKind::Call
                || name.contains('.')
            {
                return name;
            }
            let module = short_path(&callee.file).split(['/', '.']).next().unwrap_or_default();
            format!("{module}.{name}")
        };
        let is_importing = group.most(|sample| sample.stack.is_importing().then_some(())).is_some();
        Some(SampledStep {
            name: function.step_name(),
            time: group.time.clone(),
            function,
            line: line.unwrap_or(0),
            mostly_in: group.most(callee).filter(|_| is_innermost).map(plain_name),
            waits_on: group
                .most(|sample| Some(sample.wait))
                .filter(|_| is_innermost)
                .and_then(|wait| wait.words()),
            children: Vec::new(),
            is_work: is_innermost && function.kind == FunctionKind::Call && !is_importing,
        })
    }

    /// A step for time that the innermost of `depth` frames spent in no long call.
    fn own_time(&self, group: &SampleGroup<'a>, depth: usize) -> Option<SampledStep<'a>> {
        let step = self.call(group, depth.checked_sub(1)?, true)?;
        let is_on_one_line = |sample: &Sample<'_>| {
            (sample.stack.own.len() == depth && !sample.stack.is_importing())
                .then(|| sample.stack.own[depth - 1].line)
        };
        let name = match step.function.kind {
            FunctionKind::Process => step.name.clone(),
            FunctionKind::Call => format!("{}, line {}", step.name, step.line),
            FunctionKind::Script | FunctionKind::Import => {
                format!("{}, line {}", short_path(&step.function.file), step.line)
            }
        };
        let is_work =
            group.is_surely_as_long_as(self.shortest) && group.most(is_on_one_line).is_some();
        Some(SampledStep { name, is_work, ..step })
    }
}

/// The calls of a chain that say most: its first, its last two, and each package's last. Of
/// too many, a library's go before the program's own.
fn telling(group: &SampleGroup<'_>, chain: &[usize]) -> Vec<usize> {
    let package = |depth: usize| group.site(depth).map(|site| site.function.package());
    let tells = |&(place, &depth): &(usize, &usize)| {
        place == 0 || place + 2 >= chain.len() || package(depth) != package(depth + 1)
    };
    let all = chain.iter().enumerate();
    let mut kept = Vec::from_iter(
        all.filter(|call| chain.len() <= MAX_CHAIN || tells(call)).map(|(_, &depth)| depth),
    );
    let is_a_librarys =
        |&depth: &usize| group.site(depth).is_some_and(|it| is_installed(&it.function.file));
    while kept.len() > MAX_CHAIN {
        let last = kept.len() - 1;
        kept.remove(
            kept[..last].iter().rposition(is_a_librarys).filter(|&it| it > 0).unwrap_or(last - 1),
        );
    }
    kept
}
