//! `--report-out` and `--metrics-out`.

use std::fs;
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use warmline_core::clock::Clock;
use warmline_core::console;
use warmline_core::drops::{Drops, Reason};
use warmline_core::tracker::LoadView;

use super::background::{Stop, off_thread};
use super::exposition::Format;
use super::pipeline::MetricView;
use crate::InitError;
use crate::report::{Load, Report};
use crate::wire::outputs::Outputs;

/// How far behind the report can be when a process is killed in a long phase.
const PROGRESS_INTERVAL: std::time::Duration = std::time::Duration::from_secs(1);

/// A file that is replaced whole, so that no reader sees half of it.
#[derive(Clone, Debug)]
pub(super) struct OutputFile {
    pub(super) path: PathBuf,
    /// `None` for a pipe or a device such as `/dev/stdout`, which must not be replaced.
    draft: Option<PathBuf>,
    /// The variable that names the file, by which a child can take it over.
    variable: &'static str,
    outputs: Arc<Outputs>,
    drops: Arc<Drops>,
}

impl OutputFile {
    /// Fails now, rather than at exit, if the file can't be written.
    pub(super) fn prepare(
        path: &Path,
        variable: &'static str,
        outputs: &Arc<Outputs>,
        drops: &Arc<Drops>,
    ) -> Result<Self, InitError> {
        let file = |path, draft| Self {
            path,
            draft,
            variable,
            outputs: outputs.clone(),
            drops: drops.clone(),
        };
        let prepare = || {
            if path.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            if path.starts_with("/dev") && !path.starts_with("/dev/shm")
                || (path.exists() && !path.is_file())
            {
                return Ok(file(path.into(), None));
            }
            // Absolute, as the program may change its folder; and a link is written through.
            let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let folder = path.parent().map(fs::create_dir_all).transpose();
            let mut draft = path.clone();
            draft.as_mut_os_string().push(format!(".{}.tmp", std::process::id()));
            let tried =
                folder.and_then(|_| fs::write(&draft, "")).and_then(|()| fs::remove_file(&draft));
            match tried {
                // A full disk is not a bad setting, and must not keep a server from starting.
                Err(error) if !matches!(error.kind(), StorageFull | QuotaExceeded) => Err(error),
                _ => Ok(file(path, Some(draft))),
            }
        };
        prepare().map_err(InitError::io(format!("write {}", path.display())))
    }

    fn write(&self, text: &str) -> io::Result<()> {
        let Some(draft) = &self.draft else {
            return fs::File::options().append(true).open(&self.path)?.write_all(text.as_bytes());
        };
        draft.parent().map(fs::create_dir_all).transpose()?;
        let replaced = fs::write(draft, text).and_then(|()| fs::rename(draft, &self.path));
        replaced.inspect_err(|_| drop(fs::remove_file(draft)))
    }

    /// Writes nothing once a child has taken the file over.
    async fn replace(&self, text: impl FnOnce() -> String + Send + 'static) {
        if self.outputs.is_lent(self.variable) {
            return;
        }
        let file = self.clone();
        let write = move || {
            if let Err(error) = file.write(&text()) {
                let message = || format!("cannot write {}: {error}", file.path.display());
                file.drops.report(Reason::WriteFailed, 1, message);
            }
        };
        off_thread(write).await;
    }

    /// The loads that an earlier process left in the report. A start that was killed with its
    /// container left nothing else.
    pub(super) fn earlier_loads(&self) -> Vec<Load> {
        let json = self.draft.as_ref().and_then(|_| fs::read_to_string(&self.path).ok());
        let Some(json) = json.filter(|json| !json.trim().is_empty()) else {
            return Vec::new();
        };
        match Report::from_json(&json) {
            Ok(report) => report.loads,
            Err(why) => {
                let path = self.path.display();
                console::warn(format!("replacing {path}, which is not a report: {why}"));
                Vec::new()
            }
        }
    }

    pub(super) async fn keep_report(self, loads: LoadView, changed: Arc<Notify>, stop: Stop) {
        let write = || {
            let loads = loads.clone();
            self.replace(move || Report::of_snapshot(&loads.snapshot()).to_json())
        };
        while self.draft.is_some() {
            tokio::select! {
                biased;
                () = stop.asked() => break,
                () = changed.notified() => {}
                () = sleep(PROGRESS_INTERVAL), if loads.is_loading() => {}
            }
            let began = Clock::System.now();
            write().await;
            // Pausing for four times the write's length keeps writing to a fifth of a core.
            let _ = timeout(Clock::System.since(began) * 4, stop.asked()).await;
        }
        stop.asked().await;
        write().await;
    }

    /// Writes the scrape without waiting for the last exports, and again if they lost something.
    pub(super) async fn write_metrics_at_exit(
        self,
        metrics: Arc<MetricView>,
        stop: Stop,
        exports: impl Future<Output = ()>,
    ) {
        let write = || {
            let metrics = metrics.clone();
            self.replace(move || metrics.scrape(&Default::default(), Format::Text).text)
        };
        stop.asked().await;
        let lost = self.drops.total();
        write().await;
        exports.await;
        if self.draft.is_some() && self.drops.total() > lost {
            write().await;
        }
    }
}
