//! The terminal waterfall: 80 columns, and no colour.

use std::fmt::Write;
use std::time::Duration;

use crate::text::one_line;
use crate::timeline::{Timeline, Times, UNATTRIBUTED};

use super::explain::activity;
use super::hints::hints;
use super::lanes::lanes;
use super::outline::{
    Digits, OutcomeWords, is_reload, outcome_words, percent, server, unexplained,
};
use super::rows::{self, ListedRow, Row};
use super::whereabouts;

const WIDTH: usize = 80;
/// A longer name gets a line of its own.
const WIDEST_NAME: usize = 32;
/// The most columns for a name and its bar together. The bar shrinks to fit.
const NAME_AND_BAR: usize = 40;
const WIDEST_BAR: usize = 16;
const ASIDE: char = '▒';
const MAX_ROWS: usize = 40;
const DEEPEST: usize = 6;
const MAX_LANES: usize = 8;
/// A gap between phases is explained if it takes at least `total / GAP_PART`.
const GAP_PART: u32 = 20;

/// Draws `load` as it stands `now`, which is the time since it started.
pub fn waterfall(load: &Timeline, now: Duration) -> String {
    dated_waterfall(load, now, None)
}

/// As [`waterfall`], with the date of a load that was read from a log. This crate has no calendar.
pub fn dated_waterfall(load: &Timeline, now: Duration, date: Option<String>) -> String {
    let mut text = String::new();
    push_wrapped(&mut text, "", &headline(load, now), 2);
    for reason in &load.doubtful {
        push_remark(&mut text, "doubtful", reason);
    }

    let (steps, gaps) = (rows::steps(load, now), [large_gaps(load, now)]);
    let (mut lines, left_out) = rows::lines(&steps, MAX_ROWS);
    if load.times != Times::OrderOnly {
        lines.extend(rows::lines(&gaps, MAX_ROWS).0);
    }
    let lanes = lanes(load, now);
    let (lanes, lanes_left_out) = rows::lines(&lanes, MAX_LANES);
    let columns = Columns::new(load, now, lines.iter().chain(&lanes));
    for line in &lines {
        columns.push_row(&mut text, line);
    }
    if left_out > 0 {
        let _ = writeln!(text, "  and {left_out} shorter steps, which the report lists");
    }
    if !lanes.is_empty() {
        text.push_str("  by process:\n");
    }
    for lane in &lanes {
        columns.push_row(&mut text, lane);
    }
    if lanes_left_out > 0 {
        let _ = writeln!(text, "  and {lanes_left_out} shorter lanes, which the page shows");
    }
    let is_drawn_aside = |line: &ListedRow<'_>| columns.bar(line.row).contains(ASIDE);
    if lines.iter().chain(&lanes).any(is_drawn_aside) {
        let _ =
            writeln!(text, "  {ASIDE} is off the critical path: readiness was not waiting for it");
    }
    push_remarks(&mut text, load, now, date);
    if let Some(id) = load.exported_trace_id() {
        let _ = writeln!(text, "  trace {id}");
    }
    text
}

fn headline(load: &Timeline, now: Duration) -> String {
    let OutcomeWords { word, link, bound } = outcome_words(load);
    let mut line = format!("{} {word}", load.model);
    if load.times != Times::OrderOnly {
        let _ = write!(line, " {link} {}{bound}", Digits::of_total(load).seconds(load.total(now)));
    }
    if let Some(phase) = load.failure().and_then(|failure| failure.phase) {
        let _ = write!(line, "{} in {phase}", if bound.is_empty() { "" } else { "," });
    }
    let mut marks = Vec::new();
    if !load.doubtful.is_empty() {
        marks.push("DOUBTFUL".into());
    }
    if is_reload(load) {
        marks.push("a reload".into());
    }
    if load.cache() != "unknown" {
        marks.push(format!("cache {}", load.cache()));
    }
    if !marks.is_empty() {
        let _ = write!(line, " ({})", marks.join(", "));
    }
    one_line(&line).into()
}

/// The time under no phase, with a row below it for each large stretch if there are several.
fn large_gaps(load: &Timeline, now: Duration) -> Row<'static> {
    let least = load.total(now) / GAP_PART;
    let mut row = rows::unattributed(load, now);
    row.folded.retain(|stretch| stretch.length >= least);
    if row.folded.len() > 1 {
        row.children = std::mem::take(&mut row.folded);
    }
    if row.length < least || !row.children.is_empty() {
        row.cause = None;
    }
    row
}

struct Columns {
    name: usize,
    bar: usize,
    time: usize,
    total: Duration,
    digits: Digits,
    is_timed: bool,
}

impl Columns {
    fn new<'a>(
        load: &Timeline,
        now: Duration,
        lines: impl Iterator<Item = &'a ListedRow<'a>>,
    ) -> Self {
        let (total, digits) = (load.total(now), Digits::of_steps(load, now));
        let names = lines.map(|line| indented_name(line).chars().count());
        let widest = names.filter(|&width| width <= WIDEST_NAME).max();
        let name = widest.unwrap_or(0).max(UNATTRIBUTED.len());
        Self {
            name,
            bar: WIDEST_BAR.min(NAME_AND_BAR - name),
            time: digits.seconds(total).len().max(digits.seconds(Duration::ZERO).len()),
            total,
            digits,
            is_timed: load.times != Times::OrderOnly,
        }
    }

    fn push_row(&self, text: &mut String, line: &ListedRow<'_>) {
        let mut name = indented_name(line);
        if name.chars().count() > self.name {
            let _ = writeln!(text, "  {}", fit(&name, WIDTH - 2));
            name.clear();
        }
        let lead = format!("  {name:0$} {1}  ", self.name, self.figures(line.row));

        let mut why = line.row.what.clone();
        if !line.parent.is_some_and(|parent| parent.is_bound_like(line.row)) {
            why.extend(line.row.cause.clone());
        }
        let why = one_line(&why.join(", ")).into_owned();
        let indent = lead.chars().count();
        let room = WIDTH.saturating_sub(indent);
        let has_a_long_path = why.split(' ').any(|word| word.chars().count() > room);
        if why.chars().count() <= 2 * room && !has_a_long_path {
            push_wrapped(text, &lead, &why, indent);
        } else {
            // A long explanation gets the full width, as the narrow column would wrap it many
            // times.
            let _ = writeln!(text, "{}", lead.trim_end());
            let indent = 6 + 2 * line.depth.min(DEEPEST);
            push_wrapped(text, &" ".repeat(indent), &why, indent);
        }
    }

    fn figures(&self, row: &Row<'_>) -> String {
        let time = self.digits.seconds(row.length);
        if self.is_timed {
            let share = percent(row.length, self.total);
            format!("{} {time:>1$} {share:3.0}%", self.bar(row), self.time)
        } else if row.length.is_zero() {
            String::new()
        } else {
            time
        }
    }

    fn bar(&self, row: &Row<'_>) -> String {
        let mut cells = vec!['·'; self.bar];
        if self.total.is_zero() {
            return String::from_iter(cells);
        }
        let is_gap = row.phase == UNATTRIBUTED;
        let position = |time: Duration| {
            (time.div_duration_f64(self.total).min(1.0) * self.bar as f64).round() as usize
        };
        for range in &row.ranges {
            let (start, end) = (position(range.start), position(range.end));
            let cell = start.min(self.bar - 1);
            if end > start {
                cells[start..end].fill(if is_gap { '░' } else { '█' });
            } else if !is_gap && cells[cell] == '·' {
                // A step that is too short for a cell still gets a mark, to show when it ran.
                cells[cell] = '▏';
            }
        }
        for range in &row.off_the_path {
            cells[position(range.start)..position(range.end)].fill(ASIDE);
        }
        String::from_iter(cells)
    }
}

fn indented_name(line: &ListedRow<'_>) -> String {
    "  ".repeat(line.depth.min(DEEPEST)) + &one_line(&line.row.name)
}

/// The labelled lines below the rows.
fn push_remarks(text: &mut String, load: &Timeline, now: Duration, date: Option<String>) {
    let (server, total) = (server(load), load.total(now));
    // A log's steps go by the server's own words, so the rows don't show our phases.
    if server.is_some() && !total.is_zero() {
        let digits = Digits::of_steps(load, now);
        let phases = load.phase_times(now).into_iter().filter(|p| p.phase != UNATTRIBUTED);
        let times = phases.map(|p| format!("{} {}", p.phase, digits.seconds(p.time)));
        push_remark(text, "phases", &Vec::from_iter(times).join(", "));
    }
    if let Some(words) = unexplained(load, now) {
        push_remark(text, "unexplained", &words);
    }
    if let Some(activity) = activity(&load.root().attributes, total) {
        push_remark(text, "in all", &activity);
    }
    if let Some(failure) = load.failure() {
        push_remark(text, "reason", failure.reason);
    }
    for (label, words) in whereabouts::remarks(load) {
        push_remark(text, label, &words);
    }
    for hint in hints(load, now) {
        push_remark(text, "hint", &format!("{}: {}", hint.lead, hint.text));
    }
    for note in &load.notes {
        push_remark(text, "note", note);
    }
    if let Some(server) = server {
        let mut words = vec![server];
        words.extend(load.root().attributes.text("source").map(|source| format!("in {source}")));
        words.extend(date.map(|date| format!("started {date}")));
        push_remark(text, "log", &words.join(", "));
    }
}

fn push_remark(text: &mut String, label: &str, words: &str) {
    if !words.is_empty() {
        push_wrapped(text, &format!("  {label}: "), &one_line(words), 4);
    }
}

fn fit(name: &str, width: usize) -> String {
    if name.chars().count() <= width {
        return name.into();
    }
    name.chars().take(width - 1).chain(['…']).collect()
}

/// `lead` and then `words`, wrapped to a terminal, with further lines under the first word.
pub fn wrapped(lead: &str, words: &str) -> String {
    let mut text = String::new();
    push_wrapped(&mut text, lead, &one_line(words), lead.chars().count());
    text
}

/// Writes `lead` and then `words`, wrapped at a late comma or bracket or else at a space, with
/// `indent` on further lines.
fn push_wrapped(text: &mut String, lead: &str, mut words: &str, indent: usize) {
    let mut line = lead.to_owned();
    loop {
        let room = WIDTH.saturating_sub(line.chars().count()).max(1);
        let cut = match words.char_indices().nth(room) {
            None => words.len(),
            Some((limit, _)) if words[limit..].starts_with(' ') => limit,
            Some((limit, _)) => {
                let head = &words[..limit];
                let comma = head.rfind(", ").map(|at| at + 1);
                let late_break = comma.max(head.rfind(" (")).filter(|at| limit - at < 20);
                late_break.or(head.rfind(' ')).filter(|&at| at > 0).unwrap_or(limit)
            }
        };
        line.push_str(&words[..cut]);
        let _ = writeln!(text, "{}", line.trim_end());
        words = words[cut..].trim_start();
        if words.is_empty() {
            return;
        }
        line = " ".repeat(indent);
    }
}

#[cfg(test)]
mod tests {
    use crate::timeline::fixtures::{attributes, ms};
    use crate::timeline::{Ending, Event, Outcome, ROOT};
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn each_step_has_its_bar_time_share_and_reason() {
        let mut load = Timeline::of("all-MiniLM-L6-v2");
        for (phase, start, end, facts) in [
            ("boot", 0, 50, json!({})),
            (
                "download",
                50,
                3000,
                json!({"bytes": 91e6, "source": "hub", "cache": "miss", "bound_by": "network"}),
            ),
            ("device_load", 3000, 3500, json!({"bytes": 91e6, "page_cache": true})),
            ("warmup", 3500, 3750, json!({"cpu_seconds": 0.45, "bound_by": "cpu"})),
        ] {
            let span = load.open(ROOT, phase, start);
            load.stated(span, attributes(facts));
            load.ended(span, ms(end), Outcome::Ok.into());
        }
        load.ended(ROOT, ms(4000), Outcome::Ok.into());
        assert_eq!(
            waterfall(&load, ms(4000)),
            "\
all-MiniLM-L6-v2 ready in 4.00 s (cache miss)
  boot         ▏··············· 0.05 s   1%  process start
  download     ████████████···· 2.95 s  74%  91 MB from the hub at 31 MB/s,
                                             network-bound
  device_load  ············██·· 0.50 s  12%  91 MB from the page cache
  warmup       ··············█· 0.25 s   6%  CPU-bound (1.8 cores)
  unattributed ···············░ 0.25 s   6%
  trace 000000000000000000000000000000ab
"
        );
    }

    #[test]
    fn long_and_hostile_text_stays_within_80_plain_columns() {
        let mut load = Timeline::of(&"\x1b[2Jm\n".repeat(40));
        let failed = Ending::because(Outcome::Error, "no such file ".repeat(30));
        let mut parent = ROOT;
        for _ in 0..100 {
            parent = load.ran(parent, &"é".repeat(50), (0, 7_200_000), failed.clone());
        }
        load.ended(ROOT, ms(7_200_000), failed);
        let text = waterfall(&load, ms(0));
        assert!(text.lines().all(|line| line.chars().count() <= WIDTH), "{text}");
        assert!(!text.contains('\x1b') && text.contains("and 60 shorter steps"), "{text}");
    }

    fn step(
        load: &mut Timeline,
        parent: usize,
        name: &str,
        times: (u64, u64),
        facts: Value,
    ) -> usize {
        let mut begin = load.beginning(parent, "boot", ms(times.0));
        if let Event::Begin { name: given, attributes: stated, .. } = &mut begin {
            (*given, *stated) = (name.into(), attributes(facts));
        }
        load.apply(begin).unwrap();
        let index = load.spans().len() - 1;
        load.ended(index, ms(times.1), Outcome::Ok.into());
        index
    }

    #[test]
    fn ranks_fold_into_a_row_that_names_the_slowest_and_keeps_every_inner_step() {
        let mut load = Timeline::of("m");
        for rank in 0..16 {
            let end = if rank == 13 { 550_000 } else { 70_000 + rank * 1000 };
            let copy = step(&mut load, ROOT, "load", (10_000, end), json!({"rank": rank}));
            if rank == 0 {
                step(&mut load, copy, "download", (10_000, 50_000), json!({}));
            }
        }
        load.stated(ROOT, attributes(json!({"resolution_seconds": 1, "reload": true})));
        load.doubtful.push("two clocks disagree".into());
        load.ended(ROOT, ms(550_000), Outcome::Ok.into());
        assert_eq!(
            waterfall(&load, ms(0)),
            "\
m ready in 550 s (DOUBTFUL, a reload)
  doubtful: two clocks disagree
  load ×16     ████████████████ 540 s  98%  slowest rank 13 (others 60–75 s)
    download   █···············  40 s   7%
  unattributed ················  10 s   2%
  trace 000000000000000000000000000000ab
"
        );
    }

    #[test]
    fn a_rank_that_failed_is_named_though_another_was_slower() {
        let mut load = Timeline::of("m");
        for (rank, end, outcome) in [("TP0", 90, Outcome::Cancelled), ("TP1", 20, Outcome::Error)] {
            let copy = load.ran(ROOT, "load", (0, end), outcome);
            load.stated(copy, attributes(json!({"rank": rank})));
        }
        assert!(waterfall(&load, ms(100)).contains("ERROR in TP1"));
    }

    #[test]
    fn rows_that_share_a_name_stay_in_order() {
        let mut load = Timeline::of("m");
        for (name, times) in
            [("download", (0, 10)), ("compile", (10, 900)), ("download", (900, 910))]
        {
            load.ran(ROOT, name, times, Outcome::Ok);
        }
        let text = waterfall(&load, ms(1000));
        let names = text.lines().skip(1).take(3).filter_map(|line| line.split_whitespace().next());
        assert_eq!(Vec::from_iter(names), ["download", "compile", "download"]);
    }

    #[test]
    fn a_chain_of_calls_is_named_from_the_programs_own_function() {
        let (mut load, mut caller) = (Timeline::of("m"), ROOT);
        let library = "/v/site-packages/a/b.py";
        for (name, file) in [("serve", library), ("load", "app.py"), ("fit", library)] {
            let facts = json!({"sampled": true, "code.file.path": file});
            caller = step(&mut load, caller, name, (0, 1000), facts);
        }
        load.ended(ROOT, ms(1000), Outcome::Ok.into());
        assert!(waterfall(&load, ms(0)).contains("\n  load › fit "));
    }

    #[test]
    fn processes_get_lanes_in_which_ranks_fold_and_a_straggler_is_named() {
        let mut load = Timeline::of("m");
        let of = |pid: u64, title: &str| json!({"sampled": true, "process.pid": pid, "process.title": title});
        step(&mut load, ROOT, "launch", (0, 1000), of(1, "server"));
        step(&mut load, ROOT, "prefetch", (500, 5000), of(2, "helper"));
        for rank in 0..4 {
            let (facts, end) =
                (of(10 + rank, &format!("rank{rank}")), if rank == 2 { 10_000 } else { 4000 });
            let call = step(&mut load, ROOT, "load", (1000, end), facts.clone());
            step(&mut load, call, "read", (1000, end), facts);
        }
        load.ended(ROOT, ms(10_000), Outcome::Ok.into());
        load.mark_critical_path(ms(0));
        assert_eq!(
            waterfall(&load, ms(0)),
            "\
m ready in 10.00 s
  launch         ██··············  1.00 s  10%
  prefetch       ·▒▒▒▒▒▒▒········  4.50 s  45%
  load › read ×4 ··██████████████  9.00 s  90%  slowest pid 12 (others 3.00 s)
  unattributed   ················  0.00 s   0%
  by process:
  server         ██··············  1.00 s  10%  pid 1
  helper         ·▒▒▒▒▒▒▒········  4.50 s  45%  pid 2
  rank2 ×4       ··██████████████  9.00 s  90%  straggler: rank2 (pid 12),
                                                by 6.00 s, in load
  ▒ is off the critical path: readiness was not waiting for it
  trace 000000000000000000000000000000ab
"
        );
    }

    #[test]
    fn small_imports_fold_and_no_name_is_cut() {
        let mut load = Timeline::of("m");
        let busy = json!({"cpu_seconds": 9.0, "bound_by": "cpu"});
        for place in 0..40 {
            let times = (place * 25, place * 25 + 25);
            step(&mut load, ROOT, &format!("import m{place}"), times, json!({}));
        }
        let app = step(&mut load, ROOT, "import app", (1000, 10_000), busy.clone());
        step(&mut load, app, "import tiny", (1000, 1100), json!({}));
        let long = "import a_package_with_a_name_that_goes_on.and_on";
        step(&mut load, app, long, (1100, 5000), json!({}));
        step(&mut load, app, "import sentence_transformers", (5000, 10_000), busy);
        load.ended(ROOT, ms(10_000), Outcome::Ok.into());
        assert_eq!(
            waterfall(&load, ms(0)),
            "\
m ready in 10.00 s
  40 small imports               █·········  1.00 s  10%
  import app                     ·█████████  9.00 s  90%  CPU-bound (1.0 cores)
    import a_package_with_a_name_that_goes_on.and_on
                                 ·████·····  3.90 s  39%
    import sentence_transformers ·····█████  5.00 s  50%
  unattributed                   ··········  0.00 s   0%
  trace 000000000000000000000000000000ab
"
        );
    }
}
