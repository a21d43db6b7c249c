//! Real starts, each as a new container would make it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use warmline::__private::report::Load;
use warmline::__private::timeline::{FIRST_REQUEST, Outcome};

use super::Tune;
use super::bytecode::{self, Bytecode};
use super::findings::{Candidate, TimedStart};
use super::inspection::inspect;
use super::out_folder::OutFolder;
use super::search::{StartError, Testbed};
use crate::bench::{
    BenchProgress, Interrupt, IsolatedCaches, Runner, ServerCommand, StartSpec, StopReason,
    written_bytes,
};
use crate::fixes::{self, FilledCache, Proposal, StartEvidence, WeightsLocation};
use crate::profile::ServerFix;
use crate::run::RequestSender;

const DEFAULT_TIME: Duration = Duration::from_secs(20 * 60);
/// Without `--time`, the limit is this many starts, from `LEAST_DEFAULT_TIME` to `DEFAULT_TIME`.
const DEFAULT_STARTS: u32 = 50;
const LEAST_DEFAULT_TIME: Duration = Duration::from_secs(120);
/// A start has hung once it takes this many times as long as usual, plus `HUNG_SLACK`.
const HUNG_FACTOR: u32 = 3;
const HUNG_SLACK: Duration = Duration::from_secs(10);
/// A cache has missed if a start writes one part in this many of what first filled it.
const REFILLED_PART: u64 = 10;

pub(super) struct RealTestbed<'a> {
    tune: &'a Tune,
    out: &'a OutFolder,
    interrupt: &'a Interrupt,
    progress: &'a BenchProgress,
    runner: Runner<'a>,
    sender: Option<RequestSender>,
    server_fixes: Vec<ServerFix>,
    began: Instant,
    time: Duration,
    pub(super) bytecode: Bytecode,
    filled_caches: Vec<FilledCache>,
    /// Weights on a mount, which a new machine would not have in its page cache.
    remote_weights: Vec<PathBuf>,
}

/// Where a start keeps what it compiles and downloads.
#[derive(Clone, Copy, PartialEq)]
enum Storage {
    /// In the folders that the fixes will use.
    Lasting,
    Temporary,
}

impl<'a> RealTestbed<'a> {
    /// Makes the start that fills the caches, and then one with no fix. Returns both.
    pub(super) fn open(
        tune: &'a Tune,
        out: &'a OutFolder,
        interrupt: &'a Interrupt,
        progress: &'a BenchProgress,
    ) -> Result<(Self, TimedStart, TimedStart), StopReason> {
        let server = &tune.start_options.server;
        let mut testbed = Self {
            tune,
            out,
            interrupt,
            progress,
            runner: Runner::new(&tune.start_options, interrupt, progress)?,
            sender: RequestSender::new(server).map_err(StopReason::Unusable)?,
            server_fixes: server.server_fixes(),
            began: Instant::now(),
            time: tune.time.unwrap_or(DEFAULT_TIME),
            bytecode: Bytecode::default(),
            filled_caches: Vec::new(),
            remote_weights: Vec::new(),
        };
        let first = testbed.measure(
            "first start, to fill the caches",
            &[],
            Storage::Lasting,
            testbed.time,
        )?;
        let first = first.map_err(|how| StopReason::Unusable(format!("cannot tune, as {how}")))?;
        testbed.bytecode = Bytecode::survey(&out.bytecode());

        let baseline = testbed.measure("start as it is", &[], Storage::Temporary, testbed.time)?;
        let baseline = baseline.map_err(|how| {
            let took = first.took.as_secs_f64();
            StopReason::Unusable(format!(
                "cannot tune: a first start took {took:.0} s, but then {how}"
            ))
        })?;
        if tune.time.is_none() {
            testbed.time = (baseline.took * DEFAULT_STARTS).clamp(LEAST_DEFAULT_TIME, DEFAULT_TIME);
        }
        Ok((testbed, first, baseline))
    }

    pub(super) fn warmline(&self) -> &Path {
        &self.runner.warmline
    }

    /// Makes one start with `fixes`. The inner error says how the server failed.
    fn measure(
        &mut self,
        title: &str,
        fixes: &[Candidate],
        storage: Storage,
        hung_after: Duration,
    ) -> Result<Result<TimedStart, String>, StopReason> {
        let began = Instant::now();
        let cannot_prepare = StopReason::cannot("prepare the caches");
        let folder = self.out.empty_scratch().map_err(&cannot_prepare)?;
        let caches =
            if storage == Storage::Lasting { self.out.caches() } else { folder.join("caches") };
        let caches = self.new_caches(&caches, &folder, fixes).map_err(&cannot_prepare)?;
        let variables =
            self.variables(&folder, &caches, fixes, storage).map_err(&cannot_prepare)?;
        self.forget_remote_weights();

        let changes = || fixes.iter().map(|fix| &fix.change);
        let arguments = self.tune.command.iter().chain(changes().flat_map(|it| &it.arguments));
        let timeout = hung_after.min(self.time_left());
        let spec = StartSpec {
            server: &ServerCommand::of(arguments.map(OsString::from).collect()),
            variables,
            run_flags: &Vec::from_iter(changes().flat_map(|change| change.run_flags.clone())),
            folder: &folder,
            timeout,
            is_first: storage == Storage::Lasting,
        };
        let left = humantime::format_duration(Duration::from_secs(self.time_left().as_secs()));
        self.progress.begin(format!("[{left} left] {title}"));
        let (sender, interrupt, since) = (self.sender.as_ref(), self.interrupt, SystemTime::now());
        let deadline = self.began + self.time;
        let started = self.runner.start(&spec, |processes| {
            let deadline = deadline.min(Instant::now() + hung_after);
            inspect(processes, sender, || interrupt.is_received() || Instant::now() > deadline)
        })?;
        self.interrupt.check()?;
        if self.runner.hit_time_wait(&started.loads) {
            return self.measure(title, fixes, storage, hung_after);
        }
        if let Some(failed) = started.loads.iter().find(|load| load.outcome != Outcome::Ok) {
            return Ok(Err(self.how_it_failed(failed, timeout)));
        }
        let inspection = match started.inspection {
            Some(Ok(inspection)) => inspection,
            Some(Err(how)) => return Ok(Err(how)),
            None if sender.is_some() => {
                return Ok(Err("the server ended once it was ready".into()));
            }
            None => Default::default(),
        };
        self.progress.finish(&started.loads);

        let starts = started.loads.into_iter().filter(|load| load.seconds.is_some());
        let Some(load) = starts.reduce(|a, b| if b.seconds > a.seconds { b } else { a }) else {
            return Ok(Err("the start could not be timed".into()));
        };
        if storage == Storage::Lasting {
            let warm = self.taken_for_warm();
            self.filled_caches = caches.filled(since);
            self.filled_caches.retain(|cache| !cache.variables.iter().any(|it| warm.contains(it)));
        }
        if let Some(weights) = WeightsLocation::of(&load).filter(WeightsLocation::is_remote) {
            self.remote_weights = crate::run::prefetched_files(&[weights.path], |_, _| ());
        }
        let is_refilled = |cache: &FilledCache| {
            changes().any(|change| change.caches.contains(&cache.folder))
                && written_bytes(&cache.folder, since) > Some(cache.written_bytes / REFILLED_PART)
        };
        Ok(Ok(TimedStart {
            seconds: load.seconds.unwrap_or_default(),
            load,
            took: began.elapsed(),
            inspection,
            missed_a_cache: self.filled_caches.iter().any(is_refilled),
        }))
    }

    /// One start's caches: empty under `--cold`, and otherwise a mirror of the user's own.
    fn new_caches(
        &self,
        root: &Path,
        scratch: &Path,
        fixes: &[Candidate],
    ) -> io::Result<IsolatedCaches> {
        let mut caches = IsolatedCaches::empty(root, scratch)?;
        if !self.tune.start_options.cold {
            let replaced = fixes.iter().flat_map(|fix| &fix.change.variables);
            caches.mirror_the_users(&Vec::from_iter(replaced.map(|(name, _)| name.as_str())))?;
        }
        Ok(caches)
    }

    /// The caches that can't be mirrored, and that the user may have filled. All starts share the
    /// first one's, as empty ones would make up a gain.
    fn taken_for_warm(&self) -> Vec<(&'static str, PathBuf)> {
        if self.tune.start_options.cold {
            return Vec::new();
        }
        IsolatedCaches::unmirrored_under(&self.out.caches())
    }

    /// A later variable overrules an earlier one.
    fn variables(
        &self,
        folder: &Path,
        caches: &IsolatedCaches,
        fixes: &[Candidate],
        storage: Storage,
    ) -> io::Result<Vec<(String, Option<OsString>)>> {
        let of_fixes = Vec::from_iter(fixes.iter().flat_map(|fix| fix.change.variables.clone()));
        let mut variables = caches.variables();
        let warm = self.taken_for_warm().into_iter();
        variables.extend(warm.map(|(name, folder)| (name.into(), Some(folder.into()))));
        if storage == Storage::Lasting {
            fs::create_dir_all(self.out.bytecode())?;
            variables.push((bytecode::PREFIX.into(), Some(self.out.bytecode().into())));
            variables.push((bytecode::DONT_WRITE.into(), None));
        } else if !of_fixes.iter().any(|(name, _)| name == bytecode::PREFIX) {
            let (name, value) = self.bytecode.as_in_a_new_container(&folder.join("bytecode"))?;
            variables.push((name.into(), Some(value)));
        }
        variables.extend(of_fixes.into_iter().map(|(name, value)| (name, Some(value.into()))));
        Ok(variables)
    }

    fn forget_remote_weights(&self) {
        #[cfg(target_os = "linux")]
        for file in self.remote_weights.iter().flat_map(File::open) {
            let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
        }
    }

    fn how_it_failed(&self, load: &Load, timeout: Duration) -> String {
        let failure = load.failure.as_ref();
        let phase = failure.and_then(|failure| failure.phase.as_deref());
        let seconds = timeout.as_secs_f64();
        if load.outcome != Outcome::Cancelled {
            let reason = failure.and_then(|failure| failure.reason.as_deref());
            return format!("the server failed: {}", reason.unwrap_or(load.outcome.as_str()));
        }
        let is_asking = |span: &warmline::__private::report::Span| span.name == FIRST_REQUEST;
        let what = match phase {
            _ if load.spans.iter().any(is_asking) => {
                "was up, but had not answered --request".into()
            }
            Some(phase) => format!("was still in {phase}, and not ready"),
            None => "was not ready".into(),
        };
        if self.time_left().is_zero() {
            format!("the server {what} when --time ran out, after {seconds:.0} s")
        } else {
            format!("the server hung: it {what} after {seconds:.0} s")
        }
    }
}

impl Testbed for RealTestbed<'_> {
    fn proposals(&self, latest: &TimedStart) -> Vec<Proposal> {
        let server = &self.tune.start_options.server;
        fixes::proposals(&StartEvidence {
            load: &latest.load,
            processes: &latest.inspection.command_lines,
            command: &self.tune.command,
            uncompiled: &self.bytecode.uncompiled,
            filled_caches: &self.filled_caches,
            server_fixes: &self.server_fixes,
            sees_ready: server.ready.is_some() || server.request.is_none(),
        })
    }

    fn start(
        &mut self,
        title: &str,
        fixes: &[Candidate],
        usual: Duration,
    ) -> Result<TimedStart, StartError> {
        let out_of_time = || StartError::Stopped("--time ran out".into());
        if self.time_left().is_zero() {
            return Err(out_of_time());
        }
        match self.measure(title, fixes, Storage::Temporary, usual * HUNG_FACTOR + HUNG_SLACK) {
            Ok(Ok(start)) => Ok(start),
            Err(StopReason::Interrupted) => Err(StartError::Stopped("tune was interrupted".into())),
            _ if self.time_left().is_zero() => Err(out_of_time()),
            Ok(Err(how)) => Err(StartError::Failed(how)),
            Err(StopReason::Unusable(why)) => Err(StartError::Stopped(why)),
        }
    }

    fn time_left(&self) -> Duration {
        self.time.saturating_sub(self.began.elapsed())
    }

    fn say(&self, message: &str) {
        self.progress.say(message);
    }
}
