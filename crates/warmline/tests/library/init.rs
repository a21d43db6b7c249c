//! Set-up and shutdown, each in a process of its own.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use end_to_end::{Running, Scrape, eventually, free_address, get, program};
use serde_json::Value;
use tracing_subscriber::prelude::*;
use warmline::{InitError, instrument};

use crate::{block_on, panics};

#[instrument(load = "m")]
fn start() -> u8 {
    warmup()
}

#[instrument(phase = "warmup", level = "trace")]
fn warmup() -> u8 {
    helper()
}

#[instrument]
fn helper() -> u8 {
    7
}

/// Runs a program to its end, and returns its report and its last scrape.
pub(crate) fn outputs(command: &mut std::process::Command) -> (Value, Scrape) {
    let folder = tempfile::tempdir().unwrap();
    let (report, scrape) = (folder.path().join("new/report.json"), folder.path().join("metrics"));
    Running::start(
        command.env("WARMLINE_REPORT_OUT", &report).env("WARMLINE_METRICS_OUT", &scrape),
    )
    .succeeds();
    (serde_json::from_slice(&std::fs::read(report).unwrap()).unwrap(), Scrape::read(scrape))
}

#[test]
fn init_works_in_any_runtime_or_none_and_functions_work_before_it() {
    let mut program = program(|| {
        let main = || {
            assert_eq!(start(), 7);
            let _telemetry = warmline::init("t").unwrap();
            assert!(matches!(warmline::init("again"), Err(InitError::AlreadyInitialized)));
            assert_eq!(start(), 7);
            assert_ne!(std::env::var("RUNTIME").unwrap(), "panicking");
        };
        match &*std::env::var("RUNTIME").unwrap() {
            "current" => block_on(async { main() }),
            "multi" => tokio::runtime::Runtime::new().unwrap().block_on(async { main() }),
            "panicking" => assert!(panics(main)),
            _ => main(),
        }
    });
    // gRPC is the exporter that can't be built without a runtime. Nothing listens there.
    program
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", free_address()));
    for runtime in ["none", "current", "multi", "panicking"] {
        let (report, scrape) = outputs(program.env("RUNTIME", runtime));
        assert_eq!(report["loads"][0]["outcome"], "ok", "{runtime}");
        assert_eq!(scrape.sum("model_load_time_seconds_count", &[]), Some(1.0));
        assert_eq!(
            scrape.sum("function_duration_seconds_count", &[("function", "helper")]),
            Some(1.0)
        );
        assert_eq!(scrape.sum("target_info", &[("service_name", "t")]), Some(1.0));
    }
}

#[test]
fn boot_belongs_to_the_loads_that_begin_before_any_has_ended() {
    let (report, _) = outputs(&mut program(|| {
        let _telemetry = warmline::init("t").unwrap();
        let (first, second) = (warmline::load("a"), warmline::load("b"));
        first.phase("download").succeed();
        first.succeed();
        second.succeed();
        std::mem::forget(warmline::load("c"));
    }));
    let loads = report["loads"].as_array().unwrap();
    let has_boot: Vec<_> =
        loads.iter().map(|load| load["phase_seconds"]["boot"].is_number()).collect();
    assert_eq!(has_boot, [true, true, false]);
    assert_eq!(loads[0]["spans"][1]["seconds"], loads[0]["spans"][2]["start"]);
    assert_eq!(loads[2]["failure"]["reason"], "the program shut down");
}

#[cfg(target_os = "linux")]
#[test]
fn evidence_is_measured_and_shared_counters_give_no_verdict() {
    let (report, _) = outputs(&mut program(|| {
        let _telemetry = warmline::init("t").unwrap();
        let load = warmline::load("m");
        let filling = load.phase("device_load");
        let weights = std::hint::black_box(vec![1u8; 64 << 20]);
        filling.succeed();
        let waiting = load.phase("readiness");
        std::thread::sleep(crate::ms(500));
        waiting.succeed();
        let side_by_side = [load.phase("compile"), load.phase("warmup")];
        std::thread::sleep(crate::ms(50));
        side_by_side.into_iter().for_each(warmline::Guard::succeed);
        load.succeed();
        drop(weights);
    }));
    let facts = |span: usize| &report["loads"][0]["spans"][span]["attributes"];
    assert!(
        facts(2)["memory_growth_bytes"].as_u64() > Some(60 << 20)
            && facts(2)["cpu_seconds"].as_f64() > Some(0.0)
    );
    assert_eq!(facts(3)["bound_by"], "waiting");
    assert_eq!(
        (&facts(4)["shared_counters"], &facts(5)["bound_by"]),
        (&Value::Bool(true), &Value::Null)
    );
}

#[test]
fn the_routes_and_the_report_follow_a_download_that_hangs() {
    let mut program = program(|| {
        let _telemetry = warmline::init("t").unwrap();
        let load = warmline::load("m");
        let download = load.phase("download");
        eventually("the test", || std::path::Path::new("go on").exists().then_some(()));
        download.succeed();
        load.succeed();
        crate::until_killed();
    });
    let (folder, address) = (tempfile::tempdir().unwrap(), free_address());
    program
        .current_dir(&folder)
        .env("WARMLINE_LISTEN", &address)
        .env("WARMLINE_REPORT_OUT", "report.json");
    let mut server = Running::start(&mut program);
    let url = |path| format!("http://{address}{path}");
    let elapsed = || {
        Scrape::of(&url("/metrics"))?.sum("model_load_elapsed_seconds", &[("phase", "download")])
    };

    let first = server.until("the download", |_| elapsed());
    let _idle: Vec<_> = (0..200).map(|_| TcpStream::connect(&address).unwrap()).collect();
    assert!(elapsed().unwrap() > first);
    assert_eq!((get(&url("/ready")).unwrap().0, get(&url("/nothing")).unwrap().0), (503, 404));
    assert!(get(&url("/startup.json")).unwrap().1.contains("\"incomplete\""));
    let report = || std::fs::read_to_string(folder.path().join("report.json")).ok();
    server.until("the report", |_| report().filter(|report| report.contains("download")));

    std::fs::write(folder.path().join("go on"), "").unwrap();
    server.until("the waterfall", |server| server.stderr().contains("m ready in").then_some(()));
    assert_eq!((get(&url("/ready")).unwrap().0, elapsed()), (200, None));

    let chosen =
        Scrape::of(&url("/metrics?name[]=model_ready&name%5B%5D=model_load_time_seconds_sum"))
            .unwrap();
    let names: Vec<_> = chosen.samples.keys().map(|(name, _)| name).collect();
    assert_eq!(names, ["model_load_time_seconds_sum", "model_ready"]);

    let (mut connection, mut reply) = (TcpStream::connect(&address).unwrap(), Vec::new());
    connection.write_all(b"GET /metrics HTTP/1.1\r\naccept-encoding: br, gzip\r\n\r\n").unwrap();
    connection.read_to_end(&mut reply).unwrap();
    let body = &reply[reply.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4..];
    assert!(
        std::io::read_to_string(flate2::read::GzDecoder::new(body))
            .unwrap()
            .contains("model_ready{model=\"m\"} 1")
    );
}

#[test]
fn a_program_with_its_own_subscriber_keeps_its_start_up_whatever_it_filters() {
    let mut program = program(|| {
        let telemetry = warmline::builder().build().unwrap();
        let off = tracing_subscriber::EnvFilter::new("off");
        tracing_subscriber::registry().with(off).with(telemetry.layer()).init();
        start();
        assert_eq!(telemetry.local_addr(), None);
        assert!(matches!(warmline::init("t"), Err(InitError::AlreadyInitialized)));
    });
    let (report, _) = outputs(program.env_remove("WARMLINE_LISTEN"));
    assert_eq!(report["loads"][0]["spans"][2]["name"], "warmup");
}

#[test]
fn bad_settings_fail_at_once_and_can_be_put_right() {
    Running::start(&mut program(|| {
        let taken = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = taken.local_addr().unwrap().to_string();
        let error = |builder: warmline::Builder| builder.build().unwrap_err().to_string();
        assert!(
            error(warmline::builder().listen(&address))
                .starts_with(&format!("cannot listen on {address}"))
        );
        assert!(
            error(warmline::builder().metrics_config("no.yaml")).starts_with("cannot read no.yaml")
        );
        assert!(
            error(warmline::builder().report_out("Cargo.toml/report"))
                .starts_with("cannot write Cargo.toml/report")
        );
        tracing_subscriber::registry().init();
        assert!(matches!(warmline::init("t"), Err(InitError::SubscriberInstalled)));
        assert!(warmline::builder().listen("127.0.0.1:0").build().unwrap().local_addr().is_some());
    }))
    .succeeds();
}

#[test]
fn a_hot_function_allocates_nothing() {
    #[instrument(no_span)]
    fn bare() {}
    #[instrument(no_span, metric = "detected", labels(model, size))]
    fn labelled(model: &str, size: usize) {}

    let (_, scrape) = outputs(&mut program(|| {
        let _telemetry = warmline::builder().auto_detect(true).init().unwrap();
        let call = || (bare(), labelled("a model with a rather long name", 8));
        call();
        assert_eq!(allocation_counter::measure(|| (0..99).for_each(|_| _ = call())).count_total, 0);
    }));
    assert_eq!(scrape.sum("detected_count", &[("size", "8")]), Some(100.0));
}

#[test]
fn a_load_after_shutdown_and_a_fact_of_the_wrong_type_are_warned_of() {
    let mut running = Running::start(&mut program(|| {
        let _ = warmline::init("t").unwrap();
        let load = warmline::load("m");
        load.phase("download").annotate("cache", true);
        crate::until_killed();
    }));
    for words in ["keep what `init` returns", "`cache` must be"] {
        running.until(words, |running| running.stderr().contains(words).then_some(()));
    }
}
