//! Reading and receiving.

use end_to_end::{Running, command, free_address};

use crate::namespaces::unshare;
use crate::{Scene, number};

const WRITE_WEIGHTS: &str = r#"
with open("model.safetensors", "wb") as file:
    file.write(os.urandom(1 << 20) * 40); file.flush(); os.fsync(file.fileno())
"#;

#[test]
fn a_short_read_and_a_long_sleep_is_not_disk_bound() {
    let program = r#"
file = open("model.safetensors", "rb")
os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
with phase("device_load", bytes=40 << 20):
    # The counters are read when the line arrives, which a busy machine delays.
    time.sleep(1); file.read(); time.sleep(4)"#;
    let seen = Scene::new(&format!("{WRITE_WEIGHTS}{program}")).run();
    assert!(number(&seen.facts("device_load")["disk_read_bytes"]) > 2e7);
    assert_eq!(seen.facts("device_load")["bound_by"], "waiting");
    assert!(seen.text.contains("from disk") && !seen.text.contains("page cache"));
}

#[test]
fn mapped_weights_give_their_size_and_file_system() {
    let program = r#"
import ctypes
libc = ctypes.CDLL(None)
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t] + [ctypes.c_int] * 3 + [ctypes.c_long]
os.makedirs("blobs"); os.rename("model.safetensors", "blobs/5e1f")
with phase("device_load"):
    # Python's own mmap would keep the file open.
    time.sleep(0.5)
    with open("blobs/5e1f", "rb") as file:
        libc.mmap(None, 40 << 20, mmap.PROT_READ, mmap.MAP_SHARED | mmap.MAP_POPULATE, file.fileno(), 0)
    time.sleep(4)"#;
    let scene = Scene::new(&format!("{WRITE_WEIGHTS}{program}"));
    let seen = scene.run();
    let mut df = command("df");
    let df = Running::start(df.arg("--output=fstype").arg(scene.0.path())).succeeds().stdout();
    for facts in [seen.facts("device_load"), seen.root()] {
        assert_eq!(facts["weight_bytes"], 40 << 20);
        assert_eq!(facts["filesystem"], df.lines().last().unwrap().trim());
    }
    assert!(!seen.text.contains("local disk"));
}

#[test]
#[ignore = "needs namespaces"]
fn a_first_read_from_a_slow_fuse_mount_is_blamed_on_it_and_a_second_is_not() {
    let Some(mut over_fuse) = unshare(&["--mount"]) else { return };
    over_fuse.args(["python3", "-I", "-c", include_str!("../common/slow_mount.py")]);
    over_fuse.args(["--mebibytes=80", "--async-read"]);
    let scene = Scene::new(
        r#"
with phase("device_load", bytes=80 << 20):
    file = open("mount/model.gguf", "rb"); file.read()
with phase("warmup"):
    file.seek(0); file.read(); time.sleep(1)"#,
    );
    let seen = scene.run_under(over_fuse, &[]);
    let facts = seen.facts("device_load");
    assert_eq!([&facts["bound_by"], &facts["filesystem"]], ["disk", "fuse.slow"]);
    assert_ne!(seen.facts("warmup")["bound_by"], "disk");
    assert!(number(&facts["hint_saves_seconds"]) > 2.0);
    assert!(seen.text.contains("on fuse.slow, waiting for the mount"));
    assert!(seen.text.contains("/mount; keep a copy") && !seen.text.contains("page cache"));
}

/// Serves `/ready`, with a page of some size, and `/weights` at 10 MB/s.
const SERVE: &str = r#"
import http.server, threading, urllib.request, shutil
ready = False
class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_): pass
    def do_GET(self):
        self.send_response(200 if ready or self.path == "/weights" else 503); self.end_headers()
        if self.path != "/weights": return self.wfile.write(bytes(8000))
        for _ in range(300): self.wfile.write(bytes(100_000)); time.sleep(0.01)
server = http.server.ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
server.handle_error = lambda *_: None
threading.Thread(target=server.serve_forever, daemon=True).start()
"#;

/// Runs `steps` beside that server, in a network where nobody else talks.
fn serving(steps: &str) -> Option<crate::Seen> {
    let mut alone = unshare(&["--mount", "--net"])?;
    let bring_up = "import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sh22x', b'lo', 1))
os.execv(sys.argv[1], sys.argv[1:])";
    alone.args(["python3", "-I", "-c", bring_up]);
    let address = free_address();
    let port = address.rsplit(':').next().unwrap();
    let program =
        format!("{SERVE}{steps}\nready = True; wait_for_the_report()").replace("PORT", port);
    Some(Scene::new(&program).run_under(alone, &["--ready", &format!("http://{address}/ready")]))
}

#[test]
#[ignore = "needs namespaces"]
fn a_download_that_sleeps_while_the_probe_is_answered_is_not_network_bound() {
    let Some(seen) = serving("with phase('download'): time.sleep(5)") else { return };
    assert!(number(&seen.facts("download")["received_bytes"]) > 0.0);
    assert_ne!(seen.facts("download")["bound_by"], "network");
    assert!(!seen.text.contains("from the network"));
}

#[test]
#[ignore = "needs namespaces"]
fn a_real_download_is_receiving_whenever_it_is_asleep() {
    let steps = r#"
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
with phase("download"), open("weights", "wb") as file:
    shutil.copyfileobj(direct.open("http://127.0.0.1:PORT/weights"), file)"#;
    let Some(seen) = serving(steps) else { return };
    let facts = seen.facts("download");
    assert!(number(&facts["receiving_seconds"]) > 3.0 * number(&facts["idle_seconds"]));
    assert!(seen.text.contains("MB from the network at"));
}
