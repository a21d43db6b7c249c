//! Keeping what the server downloads and compiles, for its next start.

use super::{CacheContents, ConfigChange, Fix, StartEvidence};

/// The share of a start that filling a cache is taken for, if no step shows it.
const UNSEEN_SHARE: f64 = 0.2;

pub(crate) const DOWNLOADS: Fix = Fix {
    name: "download-cache",
    risk: "the copy takes disk space",
    propose: |evidence| propose(evidence, CacheContents::Downloads, "download"),
};

pub(crate) const COMPILED: Fix = Fix {
    name: "compile-cache",
    risk: "it misses on another kind of CPU or GPU, or after an upgrade",
    propose: |evidence| propose(evidence, CacheContents::CompiledCode, "compile"),
};

fn propose(
    evidence: &StartEvidence<'_>,
    holds: CacheContents,
    phase: &str,
) -> Result<ConfigChange, String> {
    let filled = Vec::from_iter(evidence.filled_caches.iter().filter(|cache| cache.holds == holds));
    if filled.is_empty() {
        return Err(format!("the server added nothing to a {phase} cache"));
    }
    let names = Vec::from_iter(filled.iter().map(|cache| cache.name)).join(", ");
    let megabytes = filled.iter().map(|cache| cache.written_bytes).sum::<u64>() as f64 / 1e6;
    let variables = filled.iter().flat_map(|cache| &cache.variables);
    let seen = evidence.load.seconds_in(phase).unwrap_or(0.0);
    Ok(ConfigChange {
        evidence: format!("a new container writes {megabytes:.1} MB to its caches ({names})"),
        could_save: seen.max(evidence.total() * UNSEEN_SHARE),
        variables: variables
            .map(|(name, path)| ((*name).into(), path.display().to_string()))
            .collect(),
        caches: filled.iter().map(|cache| cache.folder.clone()).collect(),
        has_users_files: filled.iter().any(|cache| cache.has_users_files),
        to_keep: "copy the filled cache into the image, or onto a volume that outlives the pod"
            .into(),
        ..ConfigChange::default()
    })
}
