//! A load's steps as rows, with copies and small steps folded.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;
use std::time::Duration;

use crate::timeline::evidence::{
    BOUND_BY, GAP_SECONDS, GAP_START, GAPS, MAX_GAPS, SHARED_COUNTERS, gap_prefix,
};
use crate::timeline::{
    Attribute, Attributes, CODE_FILE, CRITICAL, Intervals, Outcome, PROCESS_PID, RANK, ROOT, Span,
    SpanIndex, Timeline, Times, UNATTRIBUTED, WAITS_ON, is_installed,
};

use super::explain::{activity, limit, what};
use super::lanes;
use super::outline::{Digits, duration};

const IMPORT: &str = "import ";
const CALLS: &str = " › ";
/// A step is small if it takes less than `total / SMALL_PART`.
const SMALL_PART: u32 = 50;
/// Only this many imports, the longest, are listed. The rest count as small.
const MAX_IMPORTS: usize = 6;
/// A step of at least `total / LARGE_PART` that has no verdict shows what the process was doing.
const LARGE_PART: u32 = 10;

#[derive(Default, Debug)]
pub struct Row<'a> {
    pub name: String,
    pub phase: &'a str,
    /// The row's step or, for several ranks' copies of a step, the one that represents them.
    pub span: Option<&'a Span>,
    pub ranges: Vec<Range<Duration>>,
    /// The part of `ranges` that readiness was not waiting for.
    pub off_the_path: Vec<Range<Duration>>,
    pub length: Duration,
    pub what: Vec<String>,
    /// What limited the step, such as `CPU-bound (0.7 cores)`.
    pub cause: Option<String>,
    /// The rows that are nested under this one.
    pub children: Vec<Row<'a>>,
    /// The rows that were folded into this one. The page shows them when the row is opened.
    pub folded: Vec<Row<'a>>,
    /// Whether the row's name begins with a function of the program's, and not of a library's.
    pub is_the_programs: bool,
}

/// A row at its place in a list.
#[derive(Debug)]
pub struct ListedRow<'a> {
    pub row: &'a Row<'a>,
    pub parent: Option<&'a Row<'a>>,
    pub depth: usize,
}

impl Row<'_> {
    pub fn outcome(&self) -> Outcome {
        self.span.map_or(Outcome::Ok, |span| span.ending.outcome)
    }

    /// Whether both rows have the same `bound_by`.
    pub fn is_bound_like(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|row| row.span?.attributes.text(BOUND_BY));
        ours.is_some() && ours == theirs
    }

    fn is_import(&self) -> bool {
        self.name.starts_with(IMPORT)
    }

    fn is_sampled(&self) -> bool {
        self.span.is_some_and(Span::is_sampled)
    }

    /// Whether folding this row would hide only imports and sampled steps that ended well.
    fn is_plain(&self) -> bool {
        let is_detail = |row: &Self| (row.is_import() || row.is_sampled()) && row.is_plain();
        self.outcome() == Outcome::Ok && self.children.iter().all(is_detail)
    }

    /// Makes one row of a sampled call and the callee that had all its time. The name begins at the
    /// program's own function, if there is one.
    fn join_its_callee(&mut self) {
        let has_it_all = |callee: &Self| callee.is_sampled() && callee.length == self.length;
        if !self.is_sampled() || !matches!(&self.children[..], [only] if has_it_all(only)) {
            return;
        }
        let Some((callee, caller)) = self.children.pop().zip(self.span) else { return };
        let innermost = callee.name.rsplit(CALLS).next().unwrap_or_default();
        let is_the_programs = self.is_the_programs || callee.is_the_programs;
        let name = if callee.is_the_programs && !self.is_the_programs {
            callee.name.clone()
        } else {
            format!("{}{CALLS}{innermost}", caller.name)
        };
        *self = Self { name, is_the_programs, ..callee };
    }
}

/// Whether a load's critical path is marked, and this step is not on it.
pub fn is_off_the_path(span: &Span) -> bool {
    span.attributes.get(CRITICAL) == Some(&Attribute::Flag(false))
}

/// The load's outermost steps.
pub fn steps(load: &Timeline, now: Duration) -> Vec<Row<'_>> {
    let total = load.total(now);
    let folding = Folding {
        load,
        now,
        children: load.children(),
        ranks: ranks_of_processes(load, now),
        names_models: load.spans().iter().filter_map(model).any(|name| name != load.model),
        digits: Digits::of_steps(load, now),
        small: total / SMALL_PART,
        small_import: shortest_listed_import(load, now).max(total / SMALL_PART),
    };
    let mut rows = folding.rows(&folding.children[ROOT]);
    folding.fold_small(&mut rows);
    rows
}

fn model(span: &Span) -> Option<&str> {
    span.attributes.text("model").filter(|_| span.attributes.get(PROCESS_PID).is_some())
}

/// What each process is called among its peers: the rank that any of its steps has, or else its pid.
fn ranks_of_processes(load: &Timeline, now: Duration) -> HashMap<i64, String> {
    let peers = lanes::groups(load, now).into_iter().filter(|group| group.len() > 1).flatten();
    let mut ranks = HashMap::from_iter(peers.map(|peer| (peer.pid, format!("pid {}", peer.pid))));
    for span in load.spans() {
        if let Some((pid, rank)) =
            span.attributes.number(PROCESS_PID).zip(span.attributes.get(RANK))
        {
            ranks.insert(pid as i64, rank.to_string());
        }
    }
    ranks
}

fn shortest_listed_import(load: &Timeline, now: Duration) -> Duration {
    let mut imports = Vec::from_iter(load.spans().iter().filter(|s| s.name.starts_with(IMPORT)));
    imports.sort_by_key(|span| Reverse(span.length(now)));
    let mut names = HashSet::new();
    imports.retain(|span| names.insert(&span.name));
    imports.get(MAX_IMPORTS - 1).map_or(Duration::ZERO, |span| span.length(now))
}

struct Folding<'a> {
    load: &'a Timeline,
    now: Duration,
    children: Vec<Vec<SpanIndex>>,
    ranks: HashMap<i64, String>,
    /// Whether any step belongs to another model than the load's. Each row then names its model.
    names_models: bool,
    digits: Digits,
    small: Duration,
    small_import: Duration,
}

/// What the copies of a step have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct StepKey<'a> {
    name: &'a str,
    phase: &'a str,
    detail: Option<&'a str>,
}

impl<'a> StepKey<'a> {
    fn of(span: &'a Span) -> Self {
        let phase = span.phase.as_deref().unwrap_or_default();
        Self { name: &span.name, phase, detail: span.attributes.text("detail") }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Group<'a> {
    Alone(usize),
    /// The nth occurrence of one step in each rank.
    Copies(StepKey<'a>, usize),
    SmallImports,
    ShortCalls,
    Small(StepKey<'a>),
}

impl<'a> Folding<'a> {
    fn span(&self, index: SpanIndex) -> &'a Span {
        &self.load.spans()[index]
    }

    /// A step inside a rank's step is that rank's.
    fn rank(&self, index: SpanIndex) -> Option<String> {
        let of_its_process =
            || self.ranks.get(&(self.span(index).attributes.number(PROCESS_PID)? as i64));
        self.load
            .inherited(index, RANK)
            .map(ToString::to_string)
            .or_else(|| of_its_process().cloned())
    }

    fn rows(&self, siblings: &[SpanIndex]) -> Vec<Row<'a>> {
        let mut siblings = siblings.to_vec();
        siblings.sort_by_key(|&index| (self.span(index).start, index));
        let mut seen = HashMap::new();
        let mut groups = Vec::new();
        for index in siblings {
            let kind = StepKey::of(self.span(index));
            let group = match self.rank(index) {
                Some(rank) => {
                    let count = seen.entry((kind.clone(), rank)).or_insert(0);
                    *count += 1;
                    Group::Copies(kind, *count)
                }
                None => Group::Alone(index),
            };
            groups.push((group, index));
        }
        gather(groups).into_iter().map(|(_, copies)| self.row(copies)).collect()
    }

    fn row(&self, mut copies: Vec<SpanIndex>) -> Row<'a> {
        copies.sort_by_key(|&index| Reverse(self.span(index).length(self.now)));
        let mut row = match copies[..] {
            [only] => self.step(only),
            _ => self.copies(&copies),
        };
        // Any rank may have a step that the others lack.
        let inner = copies.iter().flat_map(|&index| &self.children[index]);
        row.children = self.rows(&Vec::from_iter(inner.copied()));
        row.join_its_callee();
        let hides_imports = row.is_import() || row.is_sampled();
        let is_hidden = |inner: &Row<'_>| {
            self.is_short_call(inner) || (hides_imports && self.is_small_import(inner))
        };
        let (hidden, shown): (Vec<_>, _) =
            std::mem::take(&mut row.children).into_iter().partition(is_hidden);
        row.folded.extend(hidden);
        row.children = shown;
        if row.is_sampled() {
            // Two levels of calls are enough for one screen.
            for callee in row.children.iter_mut().filter(|callee| callee.is_plain()) {
                callee.folded.append(&mut callee.children);
            }
        }
        self.fold_small(&mut row.children);
        row
    }

    fn step(&self, index: SpanIndex) -> Row<'a> {
        let span = self.span(index);
        let length = span.length(self.now);
        let mut cause = limit(&span.attributes, length);
        if cause.is_none() && length >= self.load.total(self.now) / LARGE_PART {
            cause = activity(&span.attributes, length);
        }
        let range = span.start..span.start + length;
        let says_enough = span.is_sampled()
            && [WAITS_ON, SHARED_COUNTERS].iter().any(|key| span.attributes.get(key).is_some());
        let mut what = what(span, length);
        if let Some(name) = model(span).filter(|_| self.names_models) {
            what.insert(usize::from(span.ending.outcome != Outcome::Ok), name.into());
        }
        Row {
            name: match span.attributes.get(RANK) {
                Some(rank) => format!("{} [{rank}]", span.name),
                None => span.name.clone(),
            },
            phase: span.phase.as_deref().unwrap_or_default(),
            span: Some(span),
            off_the_path: Vec::from_iter(is_off_the_path(span).then(|| range.clone())),
            ranges: vec![range],
            length,
            what,
            cause: cause.filter(|_| !says_enough),
            is_the_programs: span.attributes.text(CODE_FILE).is_some_and(|it| !is_installed(it)),
            ..Row::default()
        }
    }

    /// One row for the ranks' `copies` of a step, sorted slowest first. The slowest represents
    /// them, unless another failed.
    fn copies(&self, copies: &[SpanIndex]) -> Row<'a> {
        let severity = |&index: &SpanIndex| match self.span(index).ending.outcome {
            Outcome::Error | Outcome::Panic => 0,
            Outcome::Cancelled | Outcome::Incomplete => 1,
            Outcome::Ok => 2,
        };
        let representative = copies.iter().copied().min_by_key(severity).unwrap_or(copies[0]);
        let mut row = self.step(representative);
        row.name = format!("{} ×{}", self.span(representative).name, copies.len());
        // If readiness waited for any copy, it waited for this step.
        if copies.iter().any(|&index| !is_off_the_path(self.span(index))) {
            row.off_the_path.clear();
        }
        for &index in copies {
            let rank = self.rank(index).unwrap_or_default();
            let name = format!("{} [{rank}]", self.span(index).name);
            row.folded.push(Row { name, ..self.step(index) });
        }

        let rank = self.rank(representative).unwrap_or_default();
        let rank = if rank.starts_with(char::is_numeric) { format!("rank {rank}") } else { rank };
        let time = |place: usize| self.digits.seconds(row.folded[place].length);
        let [slowest, second, fastest] = [0, 1, copies.len() - 1].map(time);
        if row.outcome() != Outcome::Ok {
            row.what[0] += &format!(" in {rank}");
        } else if self.load.times == Times::OrderOnly {
            row.what.insert(0, format!("in {} ranks", copies.len()));
        } else if slowest == fastest {
            row.what.insert(0, "all alike".into());
        } else if second == fastest {
            row.what.insert(0, format!("slowest {rank} (others {fastest})"));
        } else {
            let fastest = fastest.trim_end_matches(" s");
            row.what.insert(0, format!("slowest {rank} (others {fastest}–{second})"));
        }
        row
    }

    fn is_small_import(&self, row: &Row<'_>) -> bool {
        row.is_import() && row.is_plain() && row.length < self.small_import
    }

    fn is_short_call(&self, row: &Row<'_>) -> bool {
        row.is_sampled() && row.is_plain() && row.length < self.small
    }

    /// Folds the small imports into one row, and small steps that repeat into one for each name.
    fn fold_small(&self, rows: &mut Vec<Row<'a>>) {
        let mut groups = Vec::new();
        for (place, row) in rows.drain(..).enumerate() {
            let group = match row.span {
                Some(_) if self.is_small_import(&row) => Group::SmallImports,
                Some(_) if self.is_short_call(&row) => Group::ShortCalls,
                Some(span) if row.is_plain() && row.length < self.small => {
                    Group::Small(StepKey::of(span))
                }
                _ => Group::Alone(place),
            };
            groups.push((group, (place, row)));
        }
        let mut placed = Vec::new();
        for (group, members) in gather(groups) {
            let (count, first) = (members.len(), members[0].0);
            let (name, what) = match group {
                Group::SmallImports if count >= 2 => (format!("{count} small imports"), Vec::new()),
                Group::ShortCalls if count >= 2 => (format!("{count} short calls"), Vec::new()),
                Group::Small(kind) if count >= 3 => {
                    (kind.name.into(), vec![format!("{count} short steps")])
                }
                _ => {
                    placed.extend(members);
                    continue;
                }
            };
            placed
                .push((first, sum(name, what, members.into_iter().map(|(_, row)| row).collect())));
        }
        placed.sort_by_key(|(place, _)| *place);
        rows.extend(placed.into_iter().map(|(_, row)| row));
    }
}

/// One row for the time in which any of `folded` ran.
fn sum<'a>(name: String, what: Vec<String>, folded: Vec<Row<'a>>) -> Row<'a> {
    let time: Intervals = folded.iter().flat_map(|row| row.ranges.iter().cloned()).collect();
    let phase = folded.first().map(|row| row.phase).unwrap_or_default();
    let (ranges, length) = (time.ranges().to_vec(), time.length());
    let is_all_aside = folded.iter().all(|row| !row.off_the_path.is_empty());
    let off_the_path = if is_all_aside { ranges.clone() } else { Vec::new() };
    Row { name, phase, ranges, off_the_path, length, what, folded, ..Row::default() }
}

/// The row for the time under no phase. Gaps that have evidence of their own are folded into it.
pub fn unattributed(load: &Timeline, now: Duration) -> Row<'static> {
    let gap = |name: String, time: Intervals, facts: &Attributes| Row {
        name,
        phase: UNATTRIBUTED,
        ranges: time.ranges().to_vec(),
        length: time.length(),
        cause: activity(facts, time.length()),
        ..Row::default()
    };
    let facts = &load.root().attributes;
    let mut row = gap(UNATTRIBUTED.into(), load.unattributed(now), &facts.under(GAPS));
    for number in 1..=MAX_GAPS {
        let facts = facts.under(&gap_prefix(number));
        if let (Some(start), Some(length)) = (facts.number(GAP_START), facts.number(GAP_SECONDS)) {
            let range = duration(start)..duration(start) + duration(length);
            let name = format!("from {}", Digits::of_steps(load, now).seconds(range.start));
            row.folded.push(gap(name, Intervals::from_iter([range]), &facts));
        }
    }
    row
}

/// The `most` longest of these rows and those below them, in tree order, and how many others
/// there are. A row that went wrong is kept before any other.
pub fn lines<'a>(rows: &'a [Row<'a>], most: usize) -> (Vec<ListedRow<'a>>, usize) {
    let mut lines = Vec::new();
    let mut pending =
        Vec::from_iter(rows.iter().rev().map(|row| ListedRow { row, parent: None, depth: 0 }));
    while let Some(line) = pending.pop() {
        let (parent, depth) = (Some(line.row), line.depth + 1);
        pending.extend(line.row.children.iter().rev().map(|row| ListedRow { row, parent, depth }));
        lines.push(line);
    }
    let mut lines = Vec::from_iter(lines.into_iter().enumerate());
    lines.sort_by_key(|(_, line)| Reverse((line.row.outcome().failed(), line.row.length)));
    let left_out = lines.len().saturating_sub(most);
    lines.truncate(most);
    lines.sort_by_key(|(place, _)| *place);
    (lines.into_iter().map(|(_, line)| line).collect(), left_out)
}

/// The items of each group, with the groups in the order of their first items.
fn gather<G: Clone + Eq + Hash, T>(items: Vec<(G, T)>) -> Vec<(G, Vec<T>)> {
    let (mut places, mut groups) = (HashMap::new(), Vec::new());
    for (group, item) in items {
        let place = *places.entry(group.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push((group, Vec::new()));
        }
        groups[place].1.push(item);
    }
    groups
}
