//! Reading the weights ahead, in parallel, while the server imports.

use warmline::__private::timeline::evidence::READING_SECONDS;

use super::{ConfigChange, Fix, ServingEffect, StartEvidence, WeightsLocation};

/// The share of a start that is put down to a remote mount, whose waits don't always show.
const UNSEEN_SHARE: f64 = 0.2;

pub(super) const FIX: Fix =
    Fix { name: "prefetch", risk: "many readers at once add to the storage's load", propose };

fn propose(evidence: &StartEvidence<'_>) -> Result<ConfigChange, String> {
    evidence.lacks("--prefetch")?;
    let weights = WeightsLocation::of(evidence.load).ok_or("no file of weights was seen")?;
    if !weights.path.exists() {
        return Err("the weights are not there before the start".into());
    }
    let reading = evidence.counted(READING_SECONDS);
    if reading == 0.0 && !weights.is_remote() {
        return Err("the start did not wait for its weights".into());
    }
    let unseen = if weights.is_remote() { evidence.total() * UNSEEN_SHARE } else { 0.0 };
    Ok(ConfigChange {
        evidence: format!("the server waits for weights on {}", weights.filesystem),
        could_save: reading.max(unseen),
        run_flags: vec!["--prefetch".into(), weights.path.display().to_string()],
        effect: ServingEffect::Unlikely,
        to_keep: "start the server with `warmline run --prefetch`".into(),
        ..ConfigChange::default()
    })
}
