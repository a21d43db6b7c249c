//! The hints that follow from the counters, whatever the server's language.

use std::time::Duration;

use super::verdict::settled;
use super::{Used, WeightFile, is_remote};
use crate::timeline::{Attribute, Attributes, HINT, HINT_SAVES};

/// What a modest local disk gives.
const LOCAL_BYTES_PER_SECOND: f64 = 5e8;

const LIMITED: &str = "the CPU limit of";
const CROWDED: &str = "other work on the machine kept the start queued for a CPU; reserve cores \
                       for it, as with a higher CPU request in Kubernetes. Risk: they \
                       cost money while they are idle";

#[derive(Debug)]
pub(crate) struct Fix {
    text: String,
    saves: f64,
}

impl Fix {
    /// Returns the fix if it saves at least a second, and a tenth of the load.
    fn if_worthwhile(text: String, saves: f64, total: Duration) -> Option<Self> {
        if saves < (total.as_secs_f64() / 10.0).max(1.0) {
            return None;
        }
        Some(Self { text, saves })
    }

    /// Whether `hint` came from [`for_cpu`].
    pub(crate) fn is_for_cpu(hint: &str) -> bool {
        hint.starts_with(LIMITED) || hint == CROWDED
    }

    /// A wait for a CPU is spread over the whole start, so other fixes take their share of it away.
    pub(crate) fn after_others(self, their_saving: f64, total: Duration) -> Self {
        let remaining_share = (1.0 - their_saving / total.as_secs_f64()).max(0.0);
        Self { saves: self.saves * remaining_share, ..self }
    }

    pub(crate) fn into_attributes(self) -> Attributes {
        let mut facts = Attributes::default();
        facts.set(HINT, Attribute::Text(self.text));
        facts.set(HINT_SAVES, Attribute::Float((self.saves * 10.0).round() / 10.0));
        facts
    }
}

/// The fix for a load of length `total` that was short of CPU. `cores` is how many it may run on.
pub(crate) fn for_cpu(used: Used, total: Duration, cores: impl FnOnce() -> usize) -> Option<Fix> {
    let used = settled(used, total.as_secs_f64(), &Attributes::default());
    if let Some(quota) = used.quota {
        if used.throttled > used.queued / 2.0 {
            let quota = (quota * 1000.0).round() / 1000.0;
            let unit = if quota == 1.0 { "core" } else { "cores" };
            let text = format!(
                "{LIMITED} {quota} {unit} throttled the start; raise it, at least until the \
                 server is ready. Risk: its neighbours get less"
            );
            return Fix::if_worthwhile(text, used.throttled, total);
        }
    }
    let fix = Fix::if_worthwhile(CROWDED.into(), used.queued, total)?;
    // A process that fills the machine queues behind itself.
    let had = used.cpu / (used.computing + used.queued);
    if had < 0.75 * cores() as f64 { Some(fix) } else { None }
}

/// The fix for a load that waited for weights on a remote mount, given what it `used` since it
/// opened the first file.
pub(crate) fn for_mount(used: Used, files: &[WeightFile], total: Duration) -> Option<Fix> {
    let WeightFile { filesystem, mount, .. } = files.iter().max_by_key(|file| file.bytes)?;
    if !is_remote(filesystem) {
        return None;
    }
    let bytes: f64 = files.iter().map(|file| file.bytes as f64).sum();
    let text = format!(
        "the start waited for weights on the {filesystem} mount at {mount}; keep a copy on a \
         local disk, or read them ahead with `warmline run --prefetch`. Risk: a copy goes stale, \
         and many readers add to the storage's load"
    );
    Fix::if_worthwhile(text, used.reading - bytes / LOCAL_BYTES_PER_SECOND, total)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::fixtures::ms;

    #[test]
    fn a_shortage_of_cpu_is_blamed_on_the_limit_or_the_neighbours_only_if_it_is_theirs() {
        let advice = |used| for_cpu(used, ms(10_000), || 2).map(|fix| fix.text).unwrap_or_default();
        let short = Used { cpu: 2.0, computing: 2.0, queued: 8.0, ..Used::default() };
        assert!(
            advice(Used { quota: Some(0.2), throttled: 8.0, ..short }).contains("of 0.2 cores")
        );
        assert!(advice(Used { quota: Some(4.0), ..short }).starts_with("other work"));
        assert_eq!(advice(Used { cpu: 20.0, ..short }), "");
        assert_eq!(advice(Used { queued: 0.5, ..short }), "");
    }
}
