//! Watches the child and all its descendants while they load: their counters, and their weights.

#[cfg(target_os = "linux")]
mod tree;
#[cfg(target_os = "linux")]
mod weights;

#[cfg(not(target_os = "linux"))]
pub(crate) use elsewhere::{descendants, exclude, of_descendants, start};
#[cfg(target_os = "linux")]
pub(crate) use linux::start;
#[cfg(target_os = "linux")]
pub(crate) use tree::{descendants, exclude, of_descendants, recent_descendants};

#[cfg(target_os = "linux")]
mod linux {
    use std::sync::{Arc, Weak};
    use std::time::Duration;

    use rustix::process::{getpid, set_child_subreaper};
    use warmline::__private::console::warn;
    use warmline::__private::tracker::Tracker;

    use super::weights::WeightScanner;

    /// How soon a later load is noticed.
    const IDLE_POLL: Duration = Duration::from_millis(250);

    /// Starts watching, before the child is spawned. The caller must then reap orphans too.
    pub(crate) fn start(tracker: &Arc<Tracker>) {
        let ours = std::process::id().to_string();
        if std::fs::read_link("/proc/self").is_ok_and(|seen| seen.as_os_str() != &*ours) {
            warn(
                "cannot see the server's processes, as /proc is another PID namespace's; mount \
                  its own, as `unshare --mount-proc` does",
            );
        }
        tracker.expect_a_load();
        adopt_orphans(true);
        let tracker = Arc::downgrade(tracker);
        let thread = std::thread::Builder::new().name("weights".into());
        if let Err(error) = thread.spawn(move || scan_for_weights(&tracker)) {
            warn(format!("cannot watch for weight files: {error}"));
        }
    }

    /// An orphan would go to init, and take its counters out of the tree.
    fn adopt_orphans(adopts: bool) {
        let _ = set_child_subreaper(adopts.then(getpid));
    }

    /// Runs on a thread of its own, as asking a stuck mount for a file's size can hang.
    fn scan_for_weights(tracker: &Weak<Tracker>) {
        let mut scanner = WeightScanner::new();
        let mut was_watching = true;
        while let Some(tracker) = tracker.upgrade() {
            let is_watching = tracker.is_watching();
            if is_watching != was_watching {
                adopt_orphans(is_watching);
                was_watching = is_watching;
            }
            let pause = if is_watching { scanner.scan(&tracker) } else { IDLE_POLL };
            drop(tracker);
            std::thread::sleep(pause);
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use std::sync::Arc;

    use warmline::__private::timeline::evidence::Usage;
    use warmline::__private::tracker::Tracker;

    pub(crate) fn start(_: &Arc<Tracker>) {}

    pub(crate) fn of_descendants() -> Usage {
        Usage::default()
    }

    pub(crate) fn exclude(_: i32) {}

    pub(crate) fn descendants(_: i32) -> Vec<i32> {
        Vec::new()
    }
}
