//! Starts that stay in one place are named on standard error and in `/startup.json`.

use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};

use end_to_end::{Scrape, skip, tools};

use super::*;

/// Waits for a stall in `function`, and checks all that is said of it. Returns the load.
fn stalls(
    start: &Start,
    server: &mut Server,
    verdict: &str,
    function: &str,
    waits_on: &str,
) -> Value {
    // On a busy machine, the imports before it can be a stall too.
    let is_it = |stall: &Value| {
        let is_there = stall["process"].to_string().contains(function) && stall["is_over"] == false;
        is_there && stall["verdict"] == verdict
    };
    let last = |load: &Value| load["stalls"].as_array().and_then(|all| all.last().cloned());
    let load =
        start.live(server, "the stall", |load| last(load).is_some_and(|stall| is_it(&stall)));
    let wait = last(&load).unwrap()["process"]["waits_on"].take();
    assert!(wait.as_str().unwrap_or_default().contains(waits_on), "{wait}");
    server.0.until("the block", |server| {
        let stderr = server.stderr();
        let mut blocks = stderr.split("warmline: m is ").skip(1);
        let has_all = |block: &str| block.contains(function) && block.contains(waits_on);
        blocks.any(|block| block.starts_with(verdict) && has_all(block)).then_some(())
    });
    load
}

fn hang(arguments: &[&str], verdict: &str, function: &str, waits_on: &str) -> Value {
    let start = Start::new();
    stalls(&start, &mut run(&mut start.python("hangs.py", arguments)), verdict, function, waits_on)
}

#[test]
fn a_silent_peer_is_named_on_the_span_and_the_gauge_and_after_a_stop() {
    let (start, peer) = (Start::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = peer.local_addr().unwrap().to_string();
    let mut server =
        run(&mut start.python("hangs.py", &["fetch_weights", &format!("http://{address}/")]));
    stalls(&start, &mut server, "blocked", "fetch_weights", &format!("the peer {address}"));
    let scrape = Scrape::of(&format!("http://{}/metrics", start.listener)).unwrap();
    let labels = [("model", "m"), ("verdict", "blocked")];
    assert!(scrape.sum("model_load_stalled_seconds", &labels) >= Some(2.0));

    drop(server);
    let load = start.report();
    assert_eq!(load["outcome"], "cancelled");
    assert!(load["processes"][0]["stack"].to_string().contains("fetch_weights"), "{load:#}");
    let step = spans(&load).find(|span| span["name"] == "fetch_weights").unwrap();
    assert_eq!(step["attributes"]["stall.verdict"], "blocked");
    assert_eq!(load["spans"][0]["attributes"]["stall.verdict"], "blocked");
    assert!(spans(&load).all(|span| span["name"] != "heartbeat"));
}

#[test]
fn a_slow_download_is_progressing() {
    let peer = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", peer.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut client, _) = peer.accept().unwrap();
        client.write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
        while client.write_all(&[0; 20]).is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    });
    let load = hang(&["fetch_weights", &url], "progressing", "fetch_weights", "");
    assert!(number(&load["stalls"].as_array().unwrap().last().unwrap()["bytes_per_second"]) > 0.0);
}

/// The URL of a peer that takes half a second to answer, and then closes the connection.
fn slow_peer(answer: Vec<u8>) -> String {
    let peer = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", peer.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in peer.incoming().flatten() {
            let _ = client.read(&mut [0; 1000]);
            std::thread::sleep(std::time::Duration::from_millis(500));
            let _ = client.write_all(&answer);
        }
    });
    url
}

#[test]
fn a_download_of_many_files_is_progressing_though_each_arrives_as_its_connection_closes() {
    let url = slow_peer([&b"HTTP/1.0 200 OK\r\n\r\n"[..], &[0; 20_000]].concat());
    let load = hang(&["fetch_each_shard", &url, "60"], "progressing", "fetch_each_shard", "");
    assert!(number(&load["stalls"].as_array().unwrap().last().unwrap()["bytes_per_second"]) > 1e4);
}

#[test]
fn a_download_of_files_that_are_not_kept_is_progressing() {
    let url = slow_peer([&b"HTTP/1.0 200 OK\r\n\r\n"[..], &[0; 200_000]].concat());
    hang(&["check_each_shard", &url], "progressing", "check_each_shard", "");
}

#[test]
fn retries_after_a_long_error_page_are_blocked() {
    let url = slow_peer([&b"HTTP/1.0 503 Busy\r\n\r\n"[..], &[b' '; 30_000]].concat());
    hang(&["check_each_shard", &url], "blocked", "check_each_shard", "the peer");
}

/// Makes traffic that is not the server's, for a minute.
fn be_a_busy_neighbour() {
    let neighbour = UdpSocket::bind("127.0.0.1:0").unwrap();
    std::thread::spawn(move || {
        for _ in 0..600 {
            neighbour.send_to(&[0; 20_000], neighbour.local_addr().unwrap()).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    });
}

#[test]
fn downloads_by_one_child_after_another_are_progressing_beside_other_programs_traffic() {
    be_a_busy_neighbour();
    let url = slow_peer([&b"HTTP/1.0 200 OK\r\n\r\n"[..], &[0; 20_000]].concat());
    hang(&["run_curl_for_each_shard", &url], "progressing", "curl", "");
}

#[test]
fn retries_after_a_refusal_are_blocked_whatever_other_programs_receive() {
    be_a_busy_neighbour();
    let url = slow_peer(b"HTTP/1.0 503 Service Unavailable\r\n\r\n".into());
    hang(&["fetch_each_shard", &url, "60"], "blocked", "fetch_each_shard", "the peer");
}

#[test]
fn retries_against_a_silent_peer_are_blocked() {
    let peer = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", peer.local_addr().unwrap());
    hang(&["fetch_each_shard", &url, "0.5"], "blocked", "fetch_each_shard", "the peer");
}

#[test]
fn an_event_loops_wait_for_a_peer_is_a_step() {
    let peer = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, name) = (peer.local_addr().unwrap(), "fetch_in_a_loop_of_events");
    let load = hang(&[name, &address.port().to_string()], "blocked", name, &address.to_string());
    assert!(spans(&load).any(|span| span["name"] == name), "{load:#}");
}

#[test]
fn a_slow_shutdown_is_not_put_down_to_the_last_function() {
    let start = Start::new();
    let mut server = run(&mut start.python("hangs.py", &["stop_slowly"]));
    stalls(&start, &mut server, "blocked", "stop_slowly", "a sleep");
    drop(server);
    let load = start.report();
    let step = spans(&load).find(|span| span["name"] == "stop_slowly").unwrap();
    let end = number(&step["start"]) + number(&step["seconds"]);
    assert!(end <= number(&load["seconds"]) - 1.5, "{load:#}");
    assert_eq!([&step["outcome"], &load["outcome"]], ["cancelled"; 2]);
}

#[test]
fn a_file_lock_is_named_with_its_holder() {
    let lock = tempfile::NamedTempFile::new().unwrap();
    lock.as_file().lock().unwrap();
    let path = lock.path().to_str().unwrap();
    let load = hang(
        &["lock_the_cache", path],
        "blocked",
        "lock_the_cache",
        &format!("a lock on the file {path}"),
    );
    assert!(load["stalls"].to_string().contains(&format!("(pid {})", std::process::id())));
}

#[test]
fn a_pipe_is_named_with_its_other_end() {
    hang(&["read_the_helper"], "blocked", "read_the_helper", "a pipe, shared with cat");
}

#[test]
fn a_deadlock_after_a_fork_is_found_in_the_child() {
    let load = hang(&["fork_a_worker"], "blocked", "take_the_lock", "a lock");
    assert!(load["processes"][1].to_string().contains("fork_a_worker"), "{load:#}");
}

#[test]
fn a_busy_loop_is_busy_in_one_place() {
    hang(&["spin_for_ever"], "busy", "spin_for_ever", "");
}

#[test]
fn a_loop_that_logs_between_its_sleeps_is_not_blocked() {
    hang(&["load_shards"], "busy", "load_shards", "");
}

#[test]
fn a_sleep_in_c_is_blocked() {
    hang(&["sleep_in_c"], "blocked", "sleep_in_c", "a sleep");
}

#[test]
#[ignore = "needs tools"]
fn a_rank_whose_peer_never_joins_is_blocked() {
    let Some(tools) = tools() else { return };
    let start = Start::new();
    let mut warmline =
        start.warmline(&[tools.join("conda-python-servers/bin/python"), program("hangs.py")]);
    warmline.args(["join_the_ranks", &free_address()]).env("GLOO_SOCKET_IFNAME", "lo");
    let load = stalls(&start, &mut run(&mut warmline), "blocked", "init_process_group", "");
    assert!(load["processes"][0].to_string().contains("join_the_ranks"));
}

#[test]
#[ignore = "needs tools"]
fn llama_cpp_is_blocked_on_a_model_that_gives_no_bytes() {
    let Some(tools) = tools() else { return };
    let start = Start::new();
    let model = start.folder.path().join("stalled.gguf");
    assert!(command("mkfifo").arg(&model).status().unwrap().success());

    let mut warmline = start.warmline(&[tools.join("bin/llama-server")]);
    warmline.args(["--host", "127.0.0.1", "--port", start.port(), "-m"]).arg(&model);
    stalls(&start, &mut run(&mut warmline), "blocked", "llama-server", model.to_str().unwrap());
}

/// `warmline` as another program starts it.
fn under(mut outer: Command, warmline: &Command) -> Command {
    outer.arg(warmline.get_program()).args(warmline.get_args());
    outer.envs(warmline.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer.current_dir(warmline.get_current_dir().unwrap());
    outer
}

#[test]
#[ignore = "needs namespaces"]
fn stacks_are_read_as_the_first_process_and_with_no_capabilities() {
    let unshare = || {
        let mut unshare = command("unshare");
        // The capabilities of a new namespace are lost as a user other than root runs a program.
        unshare.args([
            "--user",
            "--map-user=1000",
            "--pid",
            "--fork",
            "--mount-proc",
            "--kill-child",
        ]);
        unshare
    };
    let Ok(status) = unshare().args(["grep", "CapEff", "/proc/self/status"]).output() else {
        return skip("there is no unshare");
    };
    if !status.status.success() {
        return skip("no namespace can be made");
    }
    assert!(status.stdout.ends_with(b"0000000000000000\n"));
    let start = Start::new();
    let mut server = run(&mut under(unshare(), &start.python("hangs.py", &["fork_a_worker"])));
    let load = stalls(&start, &mut server, "blocked", "take_the_lock", "a lock");
    assert!(number(&load["processes"][0]["pid"]) < 100.0);
    // unshare passes no signal on, and the namespace ends with it.
    server.0.signal("KILL");
}

#[test]
fn a_refusal_is_said_once_and_the_stall_is_still_found() {
    let (start, mut outer) = (Start::new(), command("setpriv"));
    if std::os::unix::fs::MetadataExt::uid(&std::fs::metadata("/proc/self").unwrap()) == 0 {
        outer.arg("--bounding-set=-sys_ptrace");
    }
    let mut server = run(&mut under(outer, &start.python("hangs.py", &["refuse_to_be_read"])));
    stalls(&start, &mut server, "blocked", "hangs.py", "");
    let said = |server: &Running| server.stderr().matches("CAP_SYS_PTRACE").count();
    assert_eq!(server.0.until("the remedy", |server| Some(said(server)).filter(|&n| n > 0)), 1);
}
