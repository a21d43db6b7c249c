//! warmline beside its peers, in one run. `docs/performance.md` has the method.
//!
//! A process can set warmline up once, so each section runs in a child of its own.
//! `cargo bench --bench peers -- recording` runs one.
#![allow(clippy::disallowed_methods)]

mod calls;
mod facade;
mod http;
mod labels;
mod race;
mod recording;
mod scraping;
mod stalls;
mod statics;
mod tokenizer;
mod tracing_peer;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use http_body_util::BodyExt;
use tower::ServiceExt;

const SECTION: &str = "PEERS_SECTION";
const SECTIONS: [&str; 12] = [
    "recording",
    "statics",
    "facade",
    "tokenizer",
    "scrape counter 10000",
    "scrape counter 100000",
    "scrape histogram 10000",
    "scrape histogram 100000",
    "calls",
    "http metrics",
    "http traced",
    "stalls",
];

fn main() {
    match std::env::var(SECTION) {
        Ok(section) => run_section(&section),
        Err(_) => run_children(),
    }
}

fn run_section(section: &str) {
    if let Some(part) = section.strip_prefix("tokenizer") {
        return tokenizer::run(part.trim());
    }
    let telemetry = warmline::builder().host_metrics(false).build().unwrap();
    match section.split(' ').collect::<Vec<_>>()[..] {
        ["recording"] => recording::run(&telemetry),
        ["scrape", kind, series] => scraping::run(&telemetry, kind, series.parse().unwrap()),
        ["statics"] => statics::run(&telemetry),
        ["facade"] => facade::run(&telemetry),
        ["calls"] => calls::run(&telemetry),
        ["http", mode] => http::run(&telemetry, mode),
        ["stalls"] => stalls::run(&telemetry),
        _ => unreachable!(),
    }
}

fn run_children() {
    let runtime = runtime();
    let sink = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let endpoint = format!("http://{}", sink.local_addr().unwrap());
    let accept_all =
        axum::Router::new().fallback(async |body: axum::body::Body| drop(body.collect().await));
    std::thread::spawn(move || runtime.block_on(axum::serve(sink, accept_all).into_future()));

    let wanted =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let mut ratios = Vec::new();
    for section in SECTIONS.into_iter().filter(|section| section.starts_with(&wanted)) {
        println!("\n== {section}");
        let mut child = end_to_end::command(std::env::current_exe().unwrap());
        if section == "stalls" {
            let interval = stalls::PUSH_INTERVAL.as_millis().to_string();
            child
                .env("OTEL_METRIC_EXPORT_INTERVAL", interval)
                .env("WARMLINE_LISTEN", "127.0.0.1:0");
            // The waterfalls are drawn, as that is part of the work, but need not be seen.
            child.stderr(Stdio::null());
        }
        let mut child = child
            .env(SECTION, section)
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)
            .env("OTEL_TRACES_EXPORTER", if section == "http metrics" { "none" } else { "otlp" })
            // Dropping a span is cheaper than exporting it, so a drop would flatter our time.
            .env("OTEL_BSP_MAX_QUEUE_SIZE", "1000000")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
            if line.starts_with("ratio ") { ratios.push(line) } else { println!("{line}") }
        }
        assert!(child.wait().unwrap().success(), "{section} failed");
    }
    println!("\n{}", ratios.join("\n"));
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// `/metrics`, as a client would get it but for the socket.
fn scrape(routes: &warmline::Routes) -> String {
    let request = ::http::Request::get("/metrics").body(()).unwrap();
    let body = runtime()
        .block_on(async { routes.clone().oneshot(request).await?.into_body().collect().await });
    String::from_utf8(body.unwrap().to_bytes().into()).unwrap()
}
