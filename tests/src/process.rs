//! Programs that a test starts.

use std::ffi::OsStr;
use std::fs::File;
use std::net::{TcpListener, UdpSocket};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use crate::eventually;

/// A program of this workspace, which `cargo test --workspace` has built.
pub fn binary(name: &str) -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let path =
        test.ancestors().nth(2).unwrap().join(name).with_extension(std::env::consts::EXE_EXTENSION);
    assert!(path.exists(), "{name} is not built; run `cargo test --workspace`");
    path
}

/// A command that no setting of the person who runs the tests can reach, and that takes no port.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let prefixes = ["OTEL_", "WARMLINE_", "TS_", "RUST_LOG", "TRACEPARENT", "CARGO_MANIFEST_DIR"];
    for (name, _) in std::env::vars_os() {
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env("WARMLINE_LISTEN", "off").stdin(Stdio::null());
    command
}

/// A loopback address that is free. It is below the ports that the system hands out by itself, so
/// that it stays free until the program that it is meant for binds it.
pub fn free_address() -> String {
    static ASKED: AtomicU32 = AtomicU32::new(0);
    let next = || {
        10_000 + (std::process::id() % 1100 * 20 + ASKED.fetch_add(1, Ordering::Relaxed)) % 22_000
    };
    let candidates = std::iter::repeat_with(|| format!("127.0.0.1:{}", next()));
    candidates.take(1000).find(|address| reserve(address)).unwrap()
}

/// Tests in other processes ask at the same time. Holding the UDP port of the same number until
/// this process ends keeps them from being given this TCP port too.
fn reserve(address: &str) -> bool {
    let claim = UdpSocket::bind(address).ok().filter(|_| TcpListener::bind(address).is_ok());
    claim.map(std::mem::forget).is_some()
}

/// A child with its output in files. It is killed when this is dropped.
#[derive(Debug)]
pub struct Running {
    child: Child,
    output: TempDir,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let output = tempfile::tempdir().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child = command.stdout(file("stdout")).stderr(file("stderr")).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), output }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.path().join(name)).unwrap()).into()
    }

    /// Waits for `ask` to answer, and fails with the child's messages if it exits first.
    #[track_caller]
    pub fn until<T>(&mut self, what: &str, mut ask: impl FnMut(&Self) -> Option<T>) -> T {
        eventually(what, || {
            let exited = self.child.try_wait().unwrap();
            let answer = ask(self);
            assert!(
                answer.is_some() || exited.is_none(),
                "exited before {what}: {}",
                self.stderr()
            );
            answer
        })
    }

    /// Sends a signal such as `TERM`.
    pub fn signal(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the program to exit", || self.child.try_wait().unwrap())
    }

    /// Waits, and fails with the child's messages unless it exits with 0.
    #[track_caller]
    pub fn succeeds(mut self) -> Self {
        assert!(self.wait().success(), "{}", self.stderr());
        self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A command that runs `main` in a process of its own, for what can be done only once in one.
///
/// The command runs the calling test again, so call `program` before the test does anything else.
pub fn program(main: impl FnOnce()) -> Command {
    const MARKER: &str = "END_TO_END_PROGRAM";
    if std::env::var_os(MARKER).is_some() {
        main();
        std::process::exit(0);
    }
    let mut command = command(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        std::thread::current().name().unwrap(),
        "--nocapture",
        "--include-ignored",
    ]);
    command.env(MARKER, "1");
    command
}
