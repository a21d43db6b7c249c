//! What systemd and its like pass down to a service, which they know by our pid.

use std::ffi::OsStr;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::thread::JoinHandle;

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix};
use rustix::process::{Pid, getppid};
use warmline::__private::console::warn;

use super::variables::Variables;
use crate::private_folder::PrivateFolder;
use crate::run::child_ended::ChildEnded;

/// These variables name the process that systemd's sockets, watchdog or credentials are for.
const PID_VARIABLES: [&str; 3] = ["LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"];
const NOTIFY_SOCKET: &str = "NOTIFY_SOCKET";
/// As many descriptors as Linux puts in one message.
const ROOM_FOR_DESCRIPTORS: usize = rustix::cmsg_space!(ScmRights(253));

pub(super) fn is_parent_systemd() -> bool {
    let name = std::fs::read_to_string(format!("/proc/{}/comm", Pid::as_raw(getppid())));
    name.is_ok_and(|name| name == "systemd\n")
}

/// Sets the variables that put `server` in our place.
pub(super) fn pass_down(variables: &mut Variables, server: Pid) -> Option<NotifyProxy> {
    for name in PID_VARIABLES {
        if std::env::var(name) == Ok(std::process::id().to_string()) {
            variables.set(name, server.as_raw_pid().to_string());
        }
    }
    // Only Linux's kinds of socket are passed on; a virtual machine's `vsock:` is not.
    let manager = address(&std::env::var_os(NOTIFY_SOCKET)?)?;
    let proxy = NotifyProxy::start(manager, server);
    let proxy = proxy.inspect_err(|error| warn(format!("cannot pass {NOTIFY_SOCKET} on: {error}")));
    let proxy = proxy.ok()?;
    variables.set(NOTIFY_SOCKET, proxy.folder.entry());
    Some(proxy)
}

fn address(value: &OsStr) -> Option<SocketAddrUnix> {
    match value.as_bytes() {
        #[cfg(target_os = "linux")]
        [b'@', name @ ..] => SocketAddrUnix::new_abstract_name(name).ok(),
        [b'/', ..] => SocketAddrUnix::new(value).ok(),
        _ => None,
    }
}

/// Sends the server's `sd_notify` messages on from our pid. By default systemd takes no other's.
pub(super) struct NotifyProxy {
    folder: PrivateFolder,
    running: Option<(io::PipeWriter, JoinHandle<()>)>,
}

impl NotifyProxy {
    fn start(manager: SocketAddrUnix, server: Pid) -> io::Result<Self> {
        let (folder, socket) = PrivateFolder::with("warmline-", |it| it.bind(UnixDatagram::bind))?;
        let sender = UnixDatagram::unbound()?;
        let (ended, is_running) = ChildEnded::new()?;
        let thread = std::thread::Builder::new().name("notify".into()).spawn(move || {
            loop {
                let has_ended = ended.wait([socket.as_fd()]);
                while let Ok(message) = Notification::receive(&socket) {
                    message.send(&sender, &manager, server);
                }
                if has_ended {
                    return;
                }
            }
        })?;
        Ok(Self { folder, running: Some((is_running, thread)) })
    }
}

impl Drop for NotifyProxy {
    /// Waits until the server's last messages are sent.
    fn drop(&mut self) {
        if let Some((is_running, thread)) = self.running.take() {
            drop(is_running);
            let _ = thread.join();
        }
    }
}

struct Notification {
    text: Vec<u8>,
    descriptors: Vec<OwnedFd>,
}

impl Notification {
    fn receive(socket: &UnixDatagram) -> io::Result<Self> {
        let mut text = vec![0; 64 << 10];
        let mut room = [MaybeUninit::uninit(); ROOM_FOR_DESCRIPTORS];
        let mut extras = RecvAncillaryBuffer::new(&mut room);
        let parts = &mut [IoSliceMut::new(&mut text)];
        let length = recvmsg(socket, parts, &mut extras, RecvFlags::DONTWAIT)?.bytes;
        text.truncate(length);
        let mut descriptors = Vec::new();
        for extra in extras.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = extra {
                descriptors.extend(received);
            }
        }
        Ok(Self { text, descriptors })
    }

    fn send(self, sender: &UnixDatagram, manager: &SocketAddrUnix, server: Pid) {
        // Only its parent learns a process's status, so systemd must go on watching us.
        let servers_claim = format!("MAINPID={}", server.as_raw_pid());
        let ours = format!("MAINPID={}", std::process::id());
        let lines = self.text.split(|&byte| byte == b'\n');
        let lines =
            lines.map(|line| if line == servers_claim.as_bytes() { ours.as_bytes() } else { line });
        let text = lines.collect::<Vec<_>>().join(&b'\n');

        let descriptors: Vec<_> = self.descriptors.iter().map(AsFd::as_fd).collect();
        let mut room = [MaybeUninit::uninit(); ROOM_FOR_DESCRIPTORS];
        let mut extras = SendAncillaryBuffer::new(&mut room);
        if !descriptors.is_empty() {
            extras.push(SendAncillaryMessage::ScmRights(&descriptors));
        }
        let parts = &[IoSlice::new(&text)];
        let _ = rustix::net::sendmsg_addr(sender, manager, parts, &mut extras, SendFlags::empty());
    }
}
