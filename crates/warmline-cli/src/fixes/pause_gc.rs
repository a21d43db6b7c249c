//! No garbage collection until the server is ready. Imports make many objects, and free few.

use super::{ConfigChange, Fix, ServingEffect, StartEvidence};

/// The share of the time in imports that garbage collection may take.
const COLLECTING_SHARE: f64 = 0.2;

pub(super) const FIX: Fix =
    Fix { name: "pause-gc", risk: "memory peaks higher during the start", propose };

fn propose(evidence: &StartEvidence<'_>) -> Result<ConfigChange, String> {
    evidence.lacks("--pause-gc")?;
    let importing = evidence.seconds_in(|span| span.name.starts_with("import "));
    if importing == 0.0 {
        return Err("no Python imports were seen".into());
    }
    if !evidence.sees_ready {
        return Err("pass --ready, which tells `warmline run` when to collect again".into());
    }
    Ok(ConfigChange {
        evidence: format!("Python spends {importing:.1} s on imports"),
        could_save: importing * COLLECTING_SHARE,
        run_flags: vec!["--pause-gc".into()],
        effect: ServingEffect::Unlikely,
        to_keep: "start the server with `warmline run --pause-gc`".into(),
        ..ConfigChange::default()
    })
}
