//! Not asking the Hugging Face hub about files that are there already.

use super::{ConfigChange, Fix, ServingEffect, StartEvidence, caches, variables};

const VARIABLE: &str = "HF_HUB_OFFLINE";
/// The share of a start that an offline client saves on imports and set-up, which no step shows.
const UNSEEN_SHARE: f64 = 0.05;

pub(crate) const FIX: Fix = Fix {
    name: "offline",
    risk: "a file that is not in the cache can't be fetched, at the start or later",
    propose,
};

fn propose(evidence: &StartEvidence<'_>) -> Result<ConfigChange, String> {
    if is_set() {
        return Err(format!("{VARIABLE} is set already"));
    }
    let mut filled = evidence.filled_caches.iter().flat_map(|cache| &cache.variables);
    let downloads = filled.any(|(name, _)| *name == "HF_HOME");
    let asking = evidence.seconds_in(|span| {
        span.attributes.text("source") == Some("hub") || span.name.ends_with(" the hub")
    });
    if asking == 0.0 && !downloads {
        return Err("the server did not use the Hugging Face hub".into());
    }
    let needs_cache_of = downloads.then_some(caches::DOWNLOADS.name);
    Ok(ConfigChange {
        evidence: "the server asks the Hugging Face hub about its files".into(),
        could_save: asking + evidence.total() * UNSEEN_SHARE,
        variables: variables([VARIABLE], "1"),
        effect: ServingEffect::OnLateLoads,
        requires: needs_cache_of.filter(|_| evidence.load.cache != "hit"),
        needs_cache_of,
        to_keep: format!("set {VARIABLE}=1 wherever the model is in the cache"),
        ..ConfigChange::default()
    })
}

pub(crate) fn hint() -> String {
    FIX.hint(&format!(
        "the model was in the cache, yet the hub was asked about its files; set {VARIABLE}=1"
    ))
}

pub(crate) fn is_set() -> bool {
    [VARIABLE, "TRANSFORMERS_OFFLINE"].iter().any(|name| {
        let value = std::env::var(name).unwrap_or_default().to_lowercase();
        ["1", "on", "yes", "true"].contains(&value.as_str())
    })
}
