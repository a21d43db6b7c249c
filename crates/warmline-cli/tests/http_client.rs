//! What the probe, `--request` and `advise --prometheus` send, and whom they trust.
#![cfg(unix)]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use end_to_end::{Running, command, free_address};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;
use tempfile::NamedTempFile;

const OK: &str = "200 OK";
const NO_SAMPLES: &str = r#"{"status": "success", "data": {"result": []}}"#;
const LOGIN: &str = "me:p%40ss";
const BASIC_LOGIN: &str = "authorization: Basic bWU6cEBzcw==\r\n";

/// A server on loopback that keeps the text of each request.
struct Server {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gives a request's status, and any headers.
    fn start(tls: Option<ServerConfig>, answer: impl Fn(&str) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (requests, tls) = (Arc::new(Mutex::new(Vec::new())), tls.map(Arc::new));
        let seen = requests.clone();
        let answer = move |request: String| {
            let head = answer(&request);
            seen.lock().unwrap().push(request);
            head
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = match tls.clone().map(ServerConnection::new) {
                    Some(tls) => serve(StreamOwned::new(tls.unwrap(), stream), &answer),
                    None => serve(stream, &answer),
                };
            }
        });
        Self { address, requests }
    }

    /// Redirects `/old` to `location`, and accepts any other path.
    fn redirecting(status: u16, location: String) -> Self {
        Self::start(None, move |request| match request.contains(" /old") {
            true => format!("{status} Moved\r\nlocation: {location}"),
            false => OK.into(),
        })
    }

    fn plain() -> Self {
        Self::start(None, |_| OK.into())
    }

    /// Also returns the file of its self-signed certificate.
    fn with_tls() -> (Self, NamedTempFile) {
        let signed = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, signed.cert.pem()).unwrap();
        let key = PrivateKeyDer::Pkcs8(signed.signing_key.serialize_der().into());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let tls =
            tls.unwrap().with_no_client_auth().with_single_cert(vec![signed.cert.into()], key);
        (Self::start(Some(tls.unwrap()), |_| OK.into()), file)
    }

    /// The same server under another host's name.
    fn as_localhost(&self) -> String {
        self.address.replace("127.0.0.1", "localhost")
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: impl Read) -> io::Result<String> {
    let (mut reader, mut request) = (BufReader::new(stream), String::new());
    while !request.ends_with("\r\n\r\n") {
        if reader.read_line(&mut request)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
    let length = length.map_or(0, |length| length.parse().unwrap());
    reader.take(length).read_to_string(&mut request)?;
    Ok(request)
}

fn serve(mut stream: impl Read + Write, answer: impl Fn(String) -> String) -> io::Result<()> {
    let (head, length) = (answer(read_request(&mut stream)?), NO_SAMPLES.len());
    let headers = format!("connection: close\r\ncontent-length: {length}");
    stream.write_all(format!("HTTP/1.1 {head}\r\n{headers}\r\n\r\n{NO_SAMPLES}").as_bytes())?;
    stream.flush()
}

fn warmline(variables: &[(&str, &str)]) -> Command {
    let mut warmline = command(env!("CARGO_BIN_EXE_warmline"));
    for name in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_DIR"] {
        warmline.env_remove(name).env_remove(name.to_lowercase());
    }
    warmline.envs(variables.iter().copied());
    warmline
}

/// Asserts that `advise` says `words` about the Prometheus at `url`.
#[track_caller]
fn assert_advise_says(url: &str, variables: &[(&str, &str)], words: &str) {
    let mut advise = Running::start(warmline(variables).args(["advise", "--prometheus", url]));
    advise.wait();
    assert!(advise.stderr().contains(words), "{}", advise.stderr());
}

/// The load of a `warmline run` with these flags. Its probe fails until the child has started.
fn load_with(flags: &[String], variables: &[(&str, &str)]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let (started, report) = (folder.path().join("started"), folder.path().join("report"));
    let health = Server::start(None, move |_| if started.exists() { OK } else { "503 No" }.into());
    let mut run = warmline(variables);
    run.current_dir(&folder).args(["run", "--report-out=report", "--stacks=off"]);
    run.arg(format!("--ready=http://{}/", health.address)).args(flags);
    let mut run = Running::start(run.args(["--", "sh", "-c", "touch started; exec sleep 200"]));
    let load = run.until("the load to end", |_| {
        let mut report: Value = serde_json::from_slice(&std::fs::read(&report).ok()?).ok()?;
        Some(report["loads"][0].take())
            .filter(|load| load["outcome"].as_str().is_some_and(|it| it != "incomplete"))
    });
    run.signal("TERM");
    run.wait();
    load
}

#[test]
fn the_child_is_asked_with_the_url_s_login_past_any_proxy_and_certificate() {
    let ((server, _), proxy) = (Server::with_tls(), Server::plain());
    let url = format!("https://{LOGIN}@{}/a b?c=d#e", server.address);
    let variables = [("ALL_PROXY", &*format!("http://{}", proxy.address))];
    assert_eq!(load_with(&[format!("--request={url}")], &variables)["outcome"], "ok");
    let request = &server.requests()[0];
    assert!(request.starts_with("GET /a%20b?c=d HTTP/1.1\r\n"), "{request}");
    for header in [BASIC_LOGIN, "accept: */*\r\n", &format!("host: {}\r\n", server.address)] {
        assert!(request.contains(header), "{request}");
    }
    assert_eq!(proxy.requests(), [""; 0]);
}

#[test]
fn a_request_s_own_headers_win_and_a_307_keeps_them_and_the_body() {
    let server = Server::redirecting(307, "new".into());
    let flags = [
        format!("--request=http://{LOGIN}@{}/old", server.address),
        "--request-body=hello".into(),
        "--request-header=Authorization: Bearer it".into(),
        "--request-header=Host: chat.example".into(),
    ];
    assert_eq!(load_with(&flags, &[])["outcome"], "ok");
    let request = &server.requests()[1];
    assert!(request.starts_with("POST /new ") && request.ends_with("\r\n\r\nhello"), "{request}");
    assert!(request.contains("Bearer it") && !request.contains("Basic"), "{request}");
    assert!(request.contains("host: chat.example\r\n"), "{request}");
}

#[test]
fn the_child_s_redirect_to_another_host_or_in_a_circle_is_not_followed() {
    let other = Server::plain();
    for (location, reason, requests) in [
        (format!("http://{}/", other.as_localhost()), "--request was answered with 302 Found", 1),
        ("/old".into(), "--request got no whole answer: too many redirects", 11),
    ] {
        let server = Server::redirecting(302, location);
        let load = load_with(&[format!("--request=http://{}/old", server.address)], &[]);
        assert_eq!(load["failure"]["reason"], reason);
        assert_eq!(server.requests().len(), requests);
    }
    assert_eq!(other.requests(), [""; 0]);
}

#[test]
fn prometheus_may_redirect_to_another_host_which_gets_no_login() {
    let other = Server::plain();
    let server = Server::redirecting(302, format!("http://{}/new", other.as_localhost()));
    assert_advise_says(&format!("http://{LOGIN}@{}/old", server.address), &[], "has no start");
    assert!(server.requests()[0].contains(BASIC_LOGIN));
    let request = &other.requests()[0];
    assert!(request.contains(&format!("host: {}\r\n", other.as_localhost())), "{request}");
    assert!(!request.contains("authorization"), "{request}");
}

#[test]
fn plain_http_to_prometheus_goes_through_the_proxy_unless_it_is_exempt() {
    let (proxy, closed) = (Server::plain(), free_address());
    let url = format!("http://you:it@{closed}");
    let through = ("HTTP_PROXY", &*format!("http://{LOGIN}@{}", proxy.address));
    assert_advise_says(&url, &[through], "has no start");
    for exempt in ["127.0.0.1", "*", "example.com, *"] {
        assert_advise_says(&url, &[through, ("NO_PROXY", exempt)], "Connection refused");
    }
    let [request] = &proxy.requests()[..] else { panic!("{:?}", proxy.requests()) };
    assert!(request.starts_with(&format!("GET http://{closed}/api/v1/query?")), "{request}");
    assert!(request.contains(&format!("proxy-{BASIC_LOGIN}")), "{request}");
}

#[test]
fn plain_http_to_prometheus_needs_no_certificate_authorities() {
    let (server, empty) = (Server::plain(), tempfile::tempdir().unwrap());
    let none = [("SSL_CERT_FILE", "/dev/null"), ("SSL_CERT_DIR", empty.path().to_str().unwrap())];
    assert_advise_says(&format!("http://{}", server.address), &none, "has no start");
}

#[test]
#[cfg(target_os = "linux")]
fn prometheus_s_certificate_must_be_trusted_by_the_system_even_through_a_tunnel() {
    let ((server, own), (_, others)) = (Server::with_tls(), Server::with_tls());
    let url = format!("https://{}", server.address);
    let [own, others] = [&own, &others].map(|it| ("SSL_CERT_FILE", it.path().to_str().unwrap()));
    assert_advise_says(&url, &[others], "invalid peer certificate");
    assert_advise_says(&url, &[own], "has no start");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://{LOGIN}@{}", listener.local_addr().unwrap());
    let target = server.address.clone();
    let tunnel = std::thread::spawn(move || {
        let (client, _) = listener.accept().unwrap();
        let (request, server) = (read_request(&client), TcpStream::connect(target).unwrap());
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        std::thread::scope(|threads| {
            threads.spawn(|| io::copy(&mut &client, &mut &server));
            threads.spawn(|| io::copy(&mut &server, &mut &client));
        });
        request.unwrap()
    });
    // Only the tunnel leads from this address to the server.
    let closed = free_address();
    assert_advise_says(
        &format!("https://{closed}"),
        &[own, ("HTTPS_PROXY", &proxy)],
        "has no start",
    );
    let request = tunnel.join().unwrap();
    assert!(request.starts_with(&format!("CONNECT {closed} ")), "{request}");
    assert!(request.contains("Basic bWU6cEBzcw=="), "{request}");
}
