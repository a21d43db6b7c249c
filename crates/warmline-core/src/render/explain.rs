//! A span's evidence in a few words.

use std::time::Duration;

use crate::timeline::evidence::{
    self, BOUND_BY, COMPUTING_SECONDS, CPU_SECONDS, DISK_READ_BYTES, FILESYSTEM, GPU_OPEN,
    IDLE_SECONDS, PAGE_CACHE, QUEUED_SECONDS, READING_SECONDS, RECEIVED_BYTES, RECEIVING_SECONDS,
    SHARED_COUNTERS, THROTTLED_SECONDS, WEIGHT_BYTES,
};
use crate::timeline::{
    Attributes, BOOT, CODE_FILE, CODE_LINE, MOSTLY_IN, Outcome, Span, WAITS_ON, short_path,
};

/// An activity is named if it takes this share of the time.
const NAMED_SHARE: f64 = 0.05;
const STALLED_SECONDS: f64 = 5.0;

/// How `span` ended and what it worked on, as far as its attributes tell.
pub fn what(span: &Span, length: Duration) -> Vec<String> {
    let facts = &span.attributes;
    let mut words = Vec::new();
    if span.ending.outcome != Outcome::Ok {
        words.push(span.ending.outcome.as_str().to_uppercase());
    }
    words.extend(facts.text("detail").map(String::from));
    words.extend(
        facts
            .text("caught")
            .map(|error| format!("caught {}", error.split(':').next().unwrap_or(error))),
    );
    if span.is_sampled() {
        words.extend(source_line(span));
        words.extend(facts.text(MOSTLY_IN).map(|callee| format!("mostly in {callee}")));
        words.extend(facts.text(WAITS_ON).map(|wait| format!("waiting on {wait}")));
    }
    if span.phase.as_deref() == Some(BOOT) && span.name == BOOT {
        words.push("process start".into());
    }
    words.extend(progress(span, length).or_else(|| data(span, length)));
    words.extend(one_off_work(facts, length));
    words.extend(facts.text(FILESYSTEM).map(|filesystem| format!("on {filesystem}")));
    words.extend(facts.text("device").map(|device| format!("on {device}")));
    words
}

/// Where a sampled step was, unless its name says so.
fn source_line(span: &Span) -> Option<String> {
    let file = short_path(span.attributes.text(CODE_FILE)?);
    let line = span.attributes.number(CODE_LINE)?;
    (!span.name.starts_with(file)).then(|| format!("{file}:{line}"))
}

/// How far an unfinished transfer has got.
fn progress(span: &Span, length: Duration) -> Option<String> {
    if span.ending.outcome == Outcome::Ok {
        return None;
    }
    let facts = &span.attributes;
    let mut words = size(facts.number("bytes_done")?);
    match facts.number("bytes_expected") {
        Some(expected) => words += &format!(" of {}", size(expected)),
        None => words += " so far",
    }
    if let Some(moved_at) = facts.number("last_progress_seconds") {
        let still = (span.start + length).as_secs_f64() - moved_at;
        if still >= STALLED_SECONDS {
            words += &format!(", stalled for {still:.0} s");
        }
    }
    Some(words)
}

/// What a first request cost beyond the next one.
fn one_off_work(facts: &Attributes, length: Duration) -> Option<String> {
    let next = facts.number("second_request_seconds")?;
    let extra = length.as_secs_f64() - next;
    // Two requests alone can't show a smaller difference.
    if extra < next.max(0.01) {
        return Some(format!("the next request took {next:.2} s"));
    }
    Some(format!("the next request took {next:.2} s, so {extra:.2} s was one-off work"))
}

/// What the span moved, and from where.
fn data(span: &Span, length: Duration) -> Option<String> {
    let facts = &span.attributes;
    let phase = span.phase.as_deref().unwrap_or_default();
    let bytes = facts.number("bytes");
    let cache = facts.text("cache");
    if cache == Some("hit") {
        return Some(bytes.map_or("cache hit".into(), |n| format!("cache hit, {}", size(n))));
    }
    let source = facts.text("source").map(|source| match source {
        "hub" | "folder" => format!("the {source}"),
        other => other.into(),
    });
    if span.ending.outcome != Outcome::Ok {
        // A failed transfer may have stopped anywhere, so it has no rate.
        return source.map(|source| format!("from {source}"));
    }
    let rate = |bytes: f64| match length.as_secs_f64() {
        0.001.. => format!(" at {}/s", size(bytes / length.as_secs_f64())),
        _ => String::new(),
    };
    let own_counters = !facts.flag(SHARED_COUNTERS);
    let fetched = own_counters && evidence::fetched(phase, facts);
    if let (Some(n), Some(source)) = (bytes, &source) {
        let rate = if fetched || cache == Some("miss") { rate(n) } else { String::new() };
        return Some(format!("{} from {source}{rate}", size(n)));
    }
    if fetched {
        let n = bytes.or(facts.number(RECEIVED_BYTES))?;
        let source = source.as_deref().unwrap_or("the network");
        return Some(format!("{} from {source}{}", size(n), rate(n)));
    }
    // Any program pages its own code in, so disk reads are shown only for data, or if the step
    // waited for them.
    let disk_matters = bytes.or(facts.number(WEIGHT_BYTES)).is_some()
        || facts.text(BOUND_BY) == Some("disk")
        || facts.number(READING_SECONDS) >= Some(length.as_secs_f64() * NAMED_SHARE);
    if own_counters && disk_matters && evidence::read_from_disk(facts) {
        return Some(format!("{} from disk", size(facts.number(DISK_READ_BYTES)?)));
    }
    Some(match (bytes.or(facts.number(WEIGHT_BYTES)), source) {
        (Some(n), _) if own_counters && facts.flag(PAGE_CACHE) => {
            format!("{} from the page cache", size(n))
        }
        (Some(n), _) if bytes.is_none() => format!("{} of weights", size(n)),
        (Some(n), _) => size(n),
        (None, Some(source)) => format!("from {source}"),
        (None, None) if cache == Some("miss") => "cache miss".into(),
        (None, None) => return None,
    })
}

/// The verdict, if one cause accounts for most of the time.
pub fn limit(facts: &Attributes, length: Duration) -> Option<String> {
    let cores = match facts.number(CPU_SECONDS).map(|cpu| cpu / length.as_secs_f64()) {
        Some(cores @ ..0.095) => format!(" ({cores:.2} cores)"),
        Some(cores) if cores.is_finite() => format!(" ({cores:.1} cores)"),
        _ => String::new(),
    };
    Some(match facts.text(BOUND_BY)? {
        "cpu" => format!("CPU-bound{cores}"),
        "cpu_limit" if is_throttled(facts) => format!("throttled{cores}"),
        "cpu_limit" => format!("queued for a CPU{cores}"),
        "disk" if facts.text(FILESYSTEM).is_some_and(evidence::is_remote) => {
            "waiting for the mount".into()
        }
        "waiting" => "mostly waiting".into(),
        other => format!("{other}-bound"),
    })
}

fn is_throttled(facts: &Attributes) -> bool {
    let seconds = |key| facts.number(key).unwrap_or(0.0);
    seconds(THROTTLED_SECONDS) > seconds(QUEUED_SECONDS) / 2.0
}

/// What the process was doing, the largest share first.
pub fn activity(facts: &Attributes, length: Duration) -> Option<String> {
    if length.is_zero() {
        return None;
    }
    let computing =
        if facts.flag(GPU_OPEN) { "computing or waiting for the GPU" } else { "computing" };
    let queued = if is_throttled(facts) { "throttled" } else { "queued for a CPU" };
    let share = |key| facts.number(key).unwrap_or(0.0) / length.as_secs_f64();
    let mut shares = [
        (computing, share(COMPUTING_SECONDS)),
        (queued, share(QUEUED_SECONDS)),
        ("reading", share(READING_SECONDS)),
        ("receiving", share(RECEIVING_SECONDS)),
        ("idle", share(IDLE_SECONDS)),
    ];
    shares.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let named = shares.iter().filter(|(_, share)| *share >= NAMED_SHARE);
    let named: Vec<_> =
        named.map(|(name, share)| format!("{name} {:.0}%", share.min(1.0) * 100.0)).collect();
    if named.is_empty() {
        return None;
    }
    let whose = if facts.flag(SHARED_COUNTERS) { "with what ran beside it, " } else { "" };
    Some(format!("{whose}{}", named.join(", ")))
}

pub(super) fn size(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|(scale, _)| bytes >= scale * 0.9995) {
        Some((scale, unit)) if bytes < scale * 9.95 => format!("{:.1} {unit}", bytes / scale),
        Some((scale, unit)) => format!("{:.0} {unit}", bytes / scale),
        None => format!("{bytes:.0} B"),
    }
}
