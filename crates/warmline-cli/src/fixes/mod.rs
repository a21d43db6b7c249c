//! The ways to shorten a start, one to a file. `tune` tries them, and hints are worded from them.
//!
//! To add one, write its file and name it in [`FIXES`]. A server's own flags need no code: they
//! are the `fixes` of its profile.

pub(crate) mod bytecode;
pub(crate) mod caches;
mod evidence;
pub(crate) mod offline;
mod pause_gc;
mod prefetch;
pub(crate) mod server_flags;
mod threads;

use std::path::PathBuf;

pub(crate) use self::evidence::{
    CacheContents, FilledCache, StartEvidence, Uncompiled, WeightsLocation,
};

const FIXES: [Fix; 7] = [
    bytecode::FIX,
    caches::DOWNLOADS,
    caches::COMPILED,
    offline::FIX,
    threads::FIX,
    pause_gc::FIX,
    prefetch::FIX,
];

#[derive(Debug)]
pub(crate) struct Fix {
    pub(crate) name: &'static str,
    risk: &'static str,
    /// The change that this start calls for, or why it calls for none.
    propose: fn(&StartEvidence<'_>) -> Result<ConfigChange, String>,
}

/// A fix as it applies to one server.
#[derive(Clone, Debug)]
pub(crate) struct Proposal {
    pub(crate) name: String,
    pub(crate) risk: String,
    pub(crate) change: Result<ConfigChange, String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ConfigChange {
    /// What the start showed that suggests the fix.
    pub(crate) evidence: String,
    /// The most that the fix could save, in seconds.
    pub(crate) could_save: f64,
    pub(crate) variables: Vec<(String, String)>,
    /// Arguments to add after the server's own.
    pub(crate) arguments: Vec<String>,
    /// Flags for `warmline run`, which must then go in front of the server.
    pub(crate) run_flags: Vec<String>,
    pub(crate) effect: ServingEffect,
    /// A fix that must be kept before this one can work here.
    pub(crate) requires: Option<&'static str>,
    /// A fix whose cache the server then reads. An image that lacks that cache can't have this fix.
    pub(crate) needs_cache_of: Option<&'static str>,
    /// Filled caches, which the server should not have to fill again.
    pub(crate) caches: Vec<PathBuf>,
    /// Whether `caches` hold files from the user's own caches, or links to them.
    pub(crate) has_users_files: bool,
    /// How to keep the fix in production.
    pub(crate) to_keep: String,
    /// A command that does in an image's build what `variables` do here.
    pub(crate) build_step: Option<Vec<String>>,
}

/// What a change can do to a server once it is ready.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum ServingEffect {
    /// The fix only does earlier what the start would have done.
    #[default]
    None,
    /// The fix acts on the server, but is tried even with no `--request` to check it by.
    Unlikely,
    /// The fix harms only a server that loads more files on a request.
    OnLateLoads,
    /// Only real requests can show that the fix is harmless.
    Possible,
    /// The fix has a known cost, such as less accuracy, so it is measured and never kept.
    Price(String),
}

/// Every fix, whether or not this start calls for it.
pub(crate) fn proposals(evidence: &StartEvidence<'_>) -> Vec<Proposal> {
    let general = FIXES.iter().map(|fix| Proposal {
        name: fix.name.into(),
        risk: fix.risk.into(),
        change: (fix.propose)(evidence),
    });
    general.chain(server_flags::proposals(evidence)).collect()
}

impl ServingEffect {
    /// Whether the fix is harmless enough to be tried together with others.
    pub(crate) fn is_harmless(&self) -> bool {
        matches!(self, Self::None | Self::Unlikely | Self::OnLateLoads)
    }

    pub(crate) fn needs_a_request(&self) -> bool {
        !matches!(self, Self::None | Self::Unlikely)
    }
}

impl Fix {
    /// `advice` and this fix's risk, as a hint of `warmline run`.
    pub(crate) fn hint(&self, advice: &str) -> String {
        hint(advice, self.risk)
    }
}

fn hint(advice: &str, risk: &str) -> String {
    format!("{advice}. Risk: {risk}")
}

fn variables<const N: usize>(names: [&str; N], value: &str) -> Vec<(String, String)> {
    names.map(|name| (name.into(), value.into())).into()
}
