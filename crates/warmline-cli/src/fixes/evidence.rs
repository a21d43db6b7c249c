//! What is known of a start when fixes are chosen.

use std::path::{Path, PathBuf};
use std::time::Duration;

use warmline::__private::report::{Load, Span};
use warmline::__private::timeline::Intervals;
use warmline::__private::timeline::evidence::{FILESYSTEM, is_remote};

use crate::profile::ServerFix;

#[derive(Debug)]
pub(crate) struct StartEvidence<'a> {
    /// The latest start with the fixes that are kept so far.
    pub(crate) load: &'a Load,
    /// The command line of each of the server's processes, once it was ready.
    pub(crate) processes: &'a [Vec<String>],
    /// The server's command, as the user gave it.
    pub(crate) command: &'a [String],
    pub(crate) uncompiled: &'a Uncompiled,
    pub(crate) filled_caches: &'a [FilledCache],
    pub(crate) server_fixes: &'a [ServerFix],
    /// Whether `warmline run` could tell that the server is ready without sending it a request.
    pub(crate) sees_ready: bool,
}

/// The Python source that the server imports, and that has no valid bytecode.
#[derive(Debug, Default)]
pub(crate) struct Uncompiled {
    pub(crate) files: usize,
    /// Whether the server wrote no bytecode at all, so that none of this could be found out.
    pub(crate) is_unknown: bool,
    pub(crate) bytes: u64,
    /// The folders that the source is in.
    pub(crate) folders: Vec<String>,
    /// The interpreter that the server runs on.
    pub(crate) python: String,
    /// A `PYTHONPYCACHEPREFIX` with the bytecode of all that the server imports.
    pub(crate) prefix: PathBuf,
}

/// A cache that the server added to as it started.
#[derive(Debug)]
pub(crate) struct FilledCache {
    pub(crate) name: &'static str,
    pub(crate) holds: CacheContents,
    pub(crate) folder: PathBuf,
    pub(crate) variables: Vec<(&'static str, PathBuf)>,
    pub(crate) written_bytes: u64,
    /// Whether the cache began as a mirror of the user's own, and was not empty.
    pub(crate) has_users_files: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CacheContents {
    Downloads,
    CompiledCode,
}

/// Where a start read its weights.
#[derive(Debug)]
pub(crate) struct WeightsLocation {
    /// The file, or the folder of several.
    pub(crate) path: PathBuf,
    pub(crate) filesystem: String,
}

impl WeightsLocation {
    pub(crate) fn of(load: &Load) -> Option<Self> {
        let root = load.attributes()?;
        let largest = Path::new(root.text("weight_file")?);
        let path =
            if root.number("weight_files") > Some(1.0) { largest.parent()? } else { largest };
        Some(Self { path: path.into(), filesystem: root.text(FILESYSTEM)?.into() })
    }

    pub(crate) fn is_remote(&self) -> bool {
        is_remote(&self.filesystem)
    }
}

impl StartEvidence<'_> {
    pub(super) fn total(&self) -> f64 {
        self.load.seconds.unwrap_or(0.0)
    }

    /// Fails if the user's command is a `warmline run` that has this flag.
    pub(super) fn lacks(&self, flag: &str) -> Result<(), String> {
        let is_given = self.command.iter().any(|word| word.split('=').next() == Some(flag));
        if is_given { Err(format!("{flag} is given already")) } else { Ok(()) }
    }

    /// One of the counters of the whole start.
    pub(super) fn counted(&self, key: &str) -> f64 {
        self.load.attributes().and_then(|root| root.number(key)).unwrap_or(0.0)
    }

    /// The time for which a step that `is_wanted` was running.
    pub(super) fn seconds_in(&self, is_wanted: impl Fn(&Span) -> bool) -> f64 {
        let time = |seconds| Duration::try_from_secs_f64(seconds).ok();
        let range = |span: &Span| Some(time(span.start?)?..time(span.start? + span.seconds?)?);
        let wanted = self.load.spans.iter().filter(|span| is_wanted(span));
        wanted.filter_map(range).collect::<Intervals>().length().as_secs_f64()
    }
}
