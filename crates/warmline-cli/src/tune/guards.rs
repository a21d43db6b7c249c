//! What a fix may not do to a server that is ready.

use super::answers::UsualAnswer;
use super::findings::TimedStart;
use crate::diff::median;

const REQUEST_SHARE: f64 = 0.2;
const REQUEST_SECONDS: f64 = 0.005;
const MEMORY_SHARE: f64 = 0.1;
const MEMORY_BYTES: f64 = 20e6;

/// What the answers to `--request` are like in these starts.
pub(super) fn usual_answers<'a>(
    starts: impl IntoIterator<Item = &'a TimedStart>,
) -> Option<UsualAnswer> {
    UsualAnswer::of(starts.into_iter().flat_map(|start| &start.inspection.answers))
}

pub(super) fn changed_answer(usual: &UsualAnswer, with: &[TimedStart]) -> Option<String> {
    let answers = Vec::from_iter(with.iter().flat_map(|start| &start.inspection.answers));
    usual.change_in(&answers).map(|place| format!("the answer to --request changed, at {place}"))
}

pub(super) fn slower_requests(without: &[TimedStart], with: &[TimedStart]) -> Option<String> {
    let (usual, now) = (request_seconds(without)?, request_seconds(with)?);
    (now > usual * (1.0 + REQUEST_SHARE) + REQUEST_SECONDS).then(|| {
        format!(
            "later requests took {:.0} ms, up from {:.0} ms; the margin is {:.0}% and {:.0} ms",
            now * 1e3,
            usual * 1e3,
            REQUEST_SHARE * 100.0,
            REQUEST_SECONDS * 1e3
        )
    })
}

pub(super) fn more_memory(without: &[TimedStart], with: &[TimedStart]) -> Option<String> {
    let (usual, now) = (memory_bytes(without)?, memory_bytes(with)?);
    (now > usual * (1.0 + MEMORY_SHARE) + MEMORY_BYTES).then(|| {
        format!(
            "memory grew from {:.0} MB to {:.0} MB; the margin is {:.0}% and {:.0} MB",
            usual / 1e6,
            now / 1e6,
            MEMORY_SHARE * 100.0,
            MEMORY_BYTES / 1e6
        )
    })
}

/// The median request of the start that did best, as a busy machine only ever adds time.
pub(super) fn request_seconds(starts: &[TimedStart]) -> Option<f64> {
    let times = starts.iter().map(|start| &start.inspection.request_seconds);
    times.filter(|times| !times.is_empty()).map(|times| median(times)).reduce(f64::min)
}

fn memory_bytes(starts: &[TimedStart]) -> Option<f64> {
    let sizes = starts.iter().filter_map(|start| start.inspection.memory_bytes);
    let sizes = Vec::from_iter(sizes.map(|bytes| bytes as f64));
    (!sizes.is_empty()).then(|| median(&sizes))
}
