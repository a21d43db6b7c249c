//! `--prefetch`: reads files into the page cache, in parallel, while the server does other work.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use warmline::__private::console::warn;

/// Network storage is slow for one reader, and fast for many.
const READERS: usize = 16;
/// Each reader takes this much of a file in a row, so that the kernel reads ahead for it.
const CHUNK_BYTES: u64 = 4 << 20;
const BUFFER_BYTES: usize = 256 << 10;
/// One part in this many of the free memory is used, as the server needs its own copy too.
const MEMORY_PART: u64 = 2;
const MAX_FILES: usize = 512;

/// The first `bytes` of a file.
struct PrefetchRange {
    path: PathBuf,
    file: File,
    bytes: u64,
}

/// Returns at once, as even a look at a stuck mount can hang.
pub(super) fn start(paths: Vec<PathBuf>) {
    if paths.is_empty() {
        return;
    }
    let prefetch = move || {
        let wanted = open_within(&paths, free_memory() / MEMORY_PART);
        let reopened = reopening::watch(&wanted);
        for wanted in &wanted {
            wanted.read();
        }
        for index in reopened {
            wanted[index].read();
        }
    };
    if let Err(error) = std::thread::Builder::new().name("prefetch".into()).spawn(prefetch) {
        warn(format!("cannot prefetch: {error}"));
    }
}

/// The files at or under `paths`, each once: the shallowest first, and then by name.
pub(crate) fn files(paths: &[PathBuf], on_error: impl Fn(&Path, io::Error)) -> Vec<PathBuf> {
    let mut pending = VecDeque::from(paths.to_vec());
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    while let Some(path) = pending.pop_front() {
        let mut visit = || {
            let metadata = path.metadata()?;
            if !seen.insert((metadata.dev(), metadata.ino())) {
                return Ok(());
            }
            if metadata.is_dir() {
                let mut inside = Vec::from_iter(path.read_dir()?.flatten().map(|item| item.path()));
                inside.sort();
                pending.extend(inside);
            } else if metadata.is_file() {
                files.push(path.clone());
            }
            Ok(())
        };
        if let Err(error) = visit() {
            on_error(&path, error);
        }
        if files.len() > MAX_FILES {
            break;
        }
    }
    files
}

fn open_within(paths: &[PathBuf], limit: u64) -> Vec<PrefetchRange> {
    let cannot = |path: &Path, error| warn(format!("cannot prefetch {}: {error}", path.display()));
    let mut files = files(paths, cannot);
    if files.len() > MAX_FILES {
        warn(format!("--prefetch reads only the first {MAX_FILES} files"));
        files.truncate(MAX_FILES);
    }
    let (mut wanted, mut room) = (Vec::new(), limit);
    for path in files {
        let opened = File::open(&path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let Ok((length, file)) = opened.map_err(|error| cannot(&path, error)) else { continue };
        wanted.push(PrefetchRange { path, file, bytes: length.min(room) });
        if length > room {
            let megabytes = limit / 1_000_000;
            warn(format!("--prefetch reads only {megabytes} MB, which is half of the free memory"));
            break;
        }
        room -= length;
    }
    wanted
}

impl PrefetchRange {
    fn read(&self) {
        let next = AtomicU64::new(0);
        let reader = || {
            let mut buffer = vec![0; BUFFER_BYTES];
            loop {
                let start = next.fetch_add(CHUNK_BYTES, Ordering::Relaxed);
                if start >= self.bytes {
                    return;
                }
                for offset in (start..self.bytes.min(start + CHUNK_BYTES)).step_by(BUFFER_BYTES) {
                    // The server will meet the same error, and can say what it means.
                    if self.file.read_at(&mut buffer, offset).is_err() {
                        return;
                    }
                }
            }
        };
        std::thread::scope(|scope| {
            for _ in (0..self.bytes).step_by(CHUNK_BYTES as usize).take(READERS) {
                let _ = std::thread::Builder::new().spawn_scoped(scope, reader);
            }
        });
    }
}

#[cfg(target_os = "linux")]
fn free_memory() -> u64 {
    use procfs::Current;

    let machine = procfs::Meminfo::current().ok().and_then(|memory| memory.mem_available);
    let limit = warmline::__private::usage::Cgroup::of_process().memory();
    let group = limit.map(|limit| limit.bytes.saturating_sub(limit.used));
    machine.into_iter().chain(group).min().unwrap_or(0)
}

#[cfg(not(target_os = "linux"))]
fn free_memory() -> u64 {
    u64::MAX
}

/// FUSE drops a file's cached pages whenever it is opened, unless it is mounted to keep them. Read
/// again from that moment, the file still arrives faster than the server's one reader would get it.
#[cfg(target_os = "linux")]
mod reopening {
    use std::collections::HashMap;
    use std::mem::MaybeUninit;

    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

    use super::PrefetchRange;

    const FUSE_SUPER_MAGIC: u64 = 0x6573_5546;
    /// A loader may open a file for its header, and again for each of its parts.
    const MAX_REPEATS: usize = 4;

    /// Only a FUSE server can leave the question unanswered.
    fn is_on_fuse(file: &std::fs::File) -> bool {
        rustix::fs::fstatfs(file).map_or(true, |kind| kind.f_type as u64 == FUSE_SUPER_MAGIC)
    }

    /// The index of a file each time that it is opened from now on. Blocks until then.
    pub(super) fn watch(wanted: &[PrefetchRange]) -> impl Iterator<Item = usize> + use<> {
        let events = inotify::init(CreateFlags::CLOEXEC).ok();
        let mut watched = HashMap::new();
        for (index, PrefetchRange { path, file, .. }) in wanted.iter().enumerate() {
            if let Some(events) = &events
                && is_on_fuse(file)
                && let Ok(watch) = inotify::add_watch(events, path, WatchFlags::OPEN)
            {
                watched.insert(watch, vec![index; MAX_REPEATS]);
            }
        }
        std::iter::from_fn(move || {
            // Room for one event with no name, so that none is read and then forgotten.
            let mut room = [MaybeUninit::uninit(); 24];
            let mut reader = inotify::Reader::new(events.as_ref()?, &mut room);
            while watched.values().any(|repeats| !repeats.is_empty()) {
                if let Some(index) = watched.get_mut(&reader.next().ok()?.wd()).and_then(Vec::pop) {
                    return Some(index);
                }
            }
            None
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod reopening {
    pub(super) fn watch(_: &[super::PrefetchRange]) -> impl Iterator<Item = usize> + use<> {
        std::iter::empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_is_read_once_and_no_more_than_the_limit_in_all() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("a")).unwrap();
        for name in ["a/deep", "b", "c", "z"] {
            std::fs::write(folder.path().join(name), [0; 100]).unwrap();
        }
        std::os::unix::fs::symlink("b", folder.path().join("b-again")).unwrap();
        std::os::unix::fs::symlink("..", folder.path().join("a/loop")).unwrap();
        let within = |limit| {
            let wanted = open_within(&[folder.path().into()], limit).into_iter();
            let name = |path: &Path| path.file_name().unwrap().display().to_string();
            Vec::from_iter(wanted.map(|wanted| format!("{} {}", name(&wanted.path), wanted.bytes)))
        };
        assert_eq!(within(1000), ["b 100", "c 100", "z 100", "deep 100"]);
        assert_eq!(within(150), ["b 100", "c 50"]);
    }
}
