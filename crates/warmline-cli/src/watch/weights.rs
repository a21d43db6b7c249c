//! Finds the weight files that the tree has open or mapped.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use procfs::process::{FDPermissions, FDTarget, MMapPath, Process};
use warmline::__private::timeline::evidence::WeightFile;
use warmline::__private::tracker::Tracker;
use warmline::__private::usage::thread_cpu;

use super::tree::recent_descendants;

const EXTENSIONS: [&str; 19] = [
    "safetensors",
    "gguf",
    "ggml",
    "bin",
    "pt",
    "pt2",
    "pth",
    "ckpt",
    "onnx",
    "onnx_data",
    "ort",
    "engine",
    "plan",
    "h5",
    "keras",
    "tflite",
    "npz",
    "joblib",
    "tensors",
];
/// A smaller file takes no time worth explaining.
const SMALLEST_BYTES: u64 = 1_000_000;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// Each kind of scan is followed by a pause of this many times its CPU time.
const PAUSE_PER_COST: u32 = 600;

/// One scan of the tree's open files, or of its mappings.
struct Scan {
    at: Instant,
    /// Each file, and a process that has it.
    files: HashMap<PathBuf, i32>,
}

impl Scan {
    fn of(tree: &[i32], files_of: fn(&Process) -> Vec<PathBuf>) -> Self {
        let mut scan = Self { at: Instant::now(), files: HashMap::new() };
        for process in tree.iter().copied().flat_map(Process::new) {
            let weights = files_of(&process).into_iter().filter(|path| holds_weights(path));
            scan.files.extend(weights.map(|path| (path, process.pid)));
        }
        scan
    }
}

pub(super) struct WeightScanner {
    open: Scan,
    mapped: Scan,
    /// A torch process has over a thousand mappings, so they are read less often.
    maps_pause: Duration,
}

impl WeightScanner {
    pub(super) fn new() -> Self {
        let nothing = || Scan { at: Instant::now(), files: HashMap::new() };
        Self { open: nothing(), mapped: nothing(), maps_pause: Duration::ZERO }
    }

    /// Gives the tracker each file that is new since the last scan, and returns how long to pause.
    pub(super) fn scan(&mut self, tracker: &Tracker) -> Duration {
        let began = thread_cpu();
        let tree = recent_descendants();
        let open = Scan::of(&tree, open_files);
        let listed = thread_cpu();
        self.report_new(&open, self.open.at, tracker);
        self.open = open;

        if self.mapped.at.elapsed() >= self.maps_pause {
            let mapped = Scan::of(&tree, mapped_files);
            self.maps_pause = thread_cpu().saturating_sub(listed) * PAUSE_PER_COST;
            self.report_new(&mapped, self.mapped.at, tracker);
            self.mapped = mapped;
        }
        (listed.saturating_sub(began) * PAUSE_PER_COST).max(SHORTEST_PAUSE)
    }

    fn report_new(&self, scan: &Scan, since: Instant, tracker: &Tracker) {
        for (path, &pid) in &scan.files {
            if !self.open.files.contains_key(path)
                && !self.mapped.files.contains_key(path)
                && let Some(file) = describe(path, pid)
            {
                tracker.saw_weights(since..scan.at, file);
            }
        }
    }
}

/// A file that is open for writing is still being downloaded.
fn open_files(process: &Process) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for file in process.fd().into_iter().flatten().flatten() {
        let is_written = file.mode().contains(FDPermissions::WRITE);
        if let (FDTarget::Path(path), false) = (file.target, is_written) {
            paths.push(path);
        }
    }
    paths
}

fn mapped_files(process: &Process) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for mapping in process.maps().into_iter().flatten() {
        if let MMapPath::Path(path) = mapping.pathname {
            paths.push(path);
        }
    }
    paths
}

/// The caches of Hugging Face and Ollama name their files by hash, in a folder `blobs`.
fn holds_weights(path: &Path) -> bool {
    match path.extension() {
        Some(extension) => EXTENSIONS.iter().any(|known| extension == *known),
        None => path.parent().is_some_and(|folder| folder.ends_with("blobs")),
    }
}

fn describe(path: &Path, pid: i32) -> Option<WeightFile> {
    // The process may have mounts of its own.
    let bytes = std::fs::metadata(format!("/proc/{pid}/root{}", path.display())).ok()?.len();
    if bytes < SMALLEST_BYTES {
        return None;
    }
    let mounts = Process::new(pid).ok()?.mountinfo().ok()?.into_iter();
    // Of several mounts at one place, the last hides the others.
    let mount = mounts
        .filter(|mount| path.starts_with(unescaped(&mount.mount_point)))
        .max_by_key(|mount| mount.mount_point.components().count())?;
    Some(WeightFile {
        path: path.display().to_string(),
        bytes,
        filesystem: mount.fs_type,
        mount: unescaped(&mount.mount_point),
    })
}

/// `mountinfo` writes a space in octal.
fn unescaped(mount_point: &Path) -> String {
    mount_point.to_string_lossy().replace(r"\040", " ")
}
