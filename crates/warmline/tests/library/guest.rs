//! In a program that has a subscriber, a logger or globals of its own, nothing of those changes.

use std::sync::mpsc;

use end_to_end::{Collector, Running, eventually, program, repository, tools};
use serde_json::Value;
use tracing::level_filters::LevelFilter;
use tracing_log::log;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{fmt, registry, reload};
use warmline::otel::opentelemetry::trace::{Tracer, TracerProvider};
use warmline::otel::opentelemetry::{Context, global};
use warmline::otel::opentelemetry_sdk::propagation::BaggagePropagator;
use warmline::otel::tracing_opentelemetry;
use warmline::{InitError, instrument};

use crate::export::load;
use crate::init::outputs;
use crate::providers::Kept;

fn phases(report: &Value) -> Vec<&str> {
    let spans = report["loads"][0]["spans"].as_array().unwrap();
    spans.iter().filter_map(|span| span["phase"].as_str()).collect()
}

fn case() -> String {
    std::env::var("CASE").unwrap()
}

#[test]
fn our_layer_leaves_the_log_level_as_it_was() {
    let mut program = program(|| {
        let logs = |level| fmt::layer().with_filter(level);
        let builder = warmline::builder().export_spans(case() == "exporting");
        let (telemetry, core) = (builder.build().unwrap(), warmline_core::layer(|_| {}));
        let ours = if case() == "core" { core } else { telemetry.layer() };
        registry().with(logs(LevelFilter::WARN)).with(ours).init();
        load();
        assert_eq!(log::max_level(), log::LevelFilter::Warn);
        assert_eq!(tracing::info_span!("request").is_disabled(), case() != "exporting");
    });
    for case in ["exporting", "tracking", "core"] {
        Running::start(program.env("CASE", case)).succeeds();
    }
}

#[test]
fn loads_are_tracked_on_the_fmt_subscriber_and_inside_a_reload_layer() {
    let mut program = program(|| {
        let telemetry = warmline::builder().build().unwrap();
        match &*case() {
            "fmt" => fmt().finish().with(telemetry.layer()).init(),
            _ => registry().with(reload::Layer::new(telemetry.layer()).0).init(),
        }
        load();
    });
    for case in ["fmt", "reload"] {
        let (report, scrape) = outputs(program.env("CASE", case));
        assert_eq!(phases(&report), ["boot", "download"], "{case}");
        assert_eq!(scrape.sum("model_ready", &[]), Some(1.0));
    }
}

#[test]
fn beside_another_otel_layer_each_span_leaves_once_and_through_that() {
    let mut program = program(|| {
        let (ours, theirs) = (Kept::default(), Kept::default());
        let telemetry = warmline::builder().span_processor(ours.clone()).build().unwrap();
        let tracer = theirs.provider().tracer("theirs");
        macro_rules! otel {
            () => {
                tracing_opentelemetry::layer().with_tracer(tracer)
            };
        }
        match &*case() {
            "before" => registry().with(otel!()).with(fmt::layer()).with(telemetry.layer()).init(),
            "after" => registry().with(telemetry.layer()).with(otel!()).init(),
            "boxed" => {
                let between = fmt::layer();
                registry().with(telemetry.layer()).with(between).with(otel!().boxed()).init();
            }
            "filtered" => {
                let no_probe = filter_fn(|site| site.name() != "probe");
                let theirs = otel!().with_filter(no_probe).boxed();
                registry().with(telemetry.layer()).with(fmt::layer()).with(theirs).init();
            }
            "optional" => registry().with(Some(otel!())).with(telemetry.layer()).init(),
            "on fmt" => fmt().finish().with(telemetry.layer()).with(otel!().boxed()).init(),
            _ => registry().with(vec![otel!().boxed(), telemetry.layer()]).init(),
        }
        load();
        assert_eq!(theirs.names(), ["download", "fetch", "model.load"]);
        assert_eq!(theirs.attribute("download", "outcome").unwrap(), "ok");
        assert!(ours.names().is_empty());
    });
    for case in ["before", "after", "listed", "boxed", "filtered", "optional", "on fmt"] {
        let stderr = Running::start(program.env("CASE", case)).succeeds().stderr();
        assert_eq!(stderr.matches("has an OpenTelemetry layer already").count(), 1, "{stderr}");
    }
}

#[test]
fn an_otel_layer_that_is_none_leaves_the_spans_to_ours() {
    let mut program = program(|| {
        let ours = Kept::default();
        let telemetry = warmline::builder().span_processor(ours.clone()).build().unwrap();
        let theirs = false.then(tracing_opentelemetry::layer);
        registry().with(theirs).with(telemetry.layer()).init();
        load();
        assert_eq!(ours.names(), ["boot", "download", "fetch", "model.load"]);
    });
    let stderr = Running::start(&mut program).succeeds().stderr();
    assert!(!stderr.contains("has an OpenTelemetry layer already"), "{stderr}");
}

#[test]
fn looking_for_another_otel_layer_shows_the_programs_layers_no_span() {
    let mut program = program(|| {
        let telemetry = warmline::builder().build().unwrap();
        let logs = fmt::layer().with_span_events(FmtSpan::FULL).with_writer(std::io::stderr);
        registry().with(logs).with(telemetry.layer()).init();
        tracing::info_span!("request").in_scope(|| ());
    });
    let stderr = Running::start(&mut program).succeeds().stderr();
    assert!(stderr.contains("request") && !stderr.contains("probe"), "{stderr}");
}

#[test]
fn a_load_that_no_layer_sees_is_counted_with_one_warning() {
    let mut program = program(|| {
        if case() == "early" {
            (0..2).for_each(|_| load());
        }
        let telemetry = warmline::builder().build().unwrap();
        if case() == "forgotten" {
            fmt().init();
            (0..2).for_each(|_| load());
        }
        drop(telemetry);
    });
    for (case, advice) in [("early", "call `init`"), ("forgotten", "add `Telemetry::layer()`")] {
        let (_, scrape) = outputs(program.env("CASE", case));
        assert_eq!(scrape.sum("warmline_dropped_total", &[("reason", "untracked")]), Some(2.0));
        let stderr = Running::start(program.env_remove("WARMLINE_REPORT_OUT")).succeeds().stderr();
        assert_eq!(stderr.matches(advice).count(), 1, "{stderr}");
    }
}

#[test]
fn init_prints_the_log_crates_lines_at_rust_logs_level() {
    let mut program = program(|| {
        let _telemetry = warmline::init("t").unwrap();
        assert_eq!(log::max_level(), log::LevelFilter::Info);
        log::error!("from a dependency");
    });
    assert!(Running::start(&mut program).succeeds().stderr().contains("from a dependency"));
}

#[test]
fn rust_log_does_not_remove_a_requests_span() {
    use tower::{Layer, ServiceExt};
    use tracing_opentelemetry::OpenTelemetrySpanExt;

    let mut program = program(|| {
        let _telemetry = warmline::init("t").unwrap();
        let handler = tower::service_fn(|_: http::Request<String>| async {
            let mut headers = std::collections::HashMap::new();
            let context = tracing::Span::current().context();
            global::get_text_map_propagator(|with| with.inject_context(&context, &mut headers));
            assert!(headers["traceparent"].starts_with("00-4bf92f3577b34da6a3ce929d0e0e4736-"));
            Ok::<_, std::convert::Infallible>(http::Response::new(String::new()))
        });
        let request = http::Request::builder()
            .header("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01");
        let service = warmline::serving::RequestLayer::new().layer(handler);
        crate::block_on(service.oneshot(request.body(String::new()).unwrap())).unwrap();
    });
    for filter in ["warn", "mycrate=info"] {
        Running::start(program.env("RUST_LOG", filter)).succeeds();
    }
}

#[test]
fn a_filter_for_the_whole_subscriber_removes_no_load_and_decides_on_requests() {
    use tower::{Layer, ServiceExt};

    let mut program = program(|| {
        let kept = Kept::default();
        let telemetry = warmline::builder().span_processor(kept.clone()).build().unwrap();
        let filter = tracing_subscriber::EnvFilter::new(case());
        registry().with(filter).with(fmt::layer()).with(telemetry.layer()).init();
        warmline::load("m").succeed();
        let answer =
            async |_| Ok::<_, std::convert::Infallible>(http::Response::new(String::new()));
        let service = warmline::serving::RequestLayer::new().layer(tower::service_fn(answer));
        drop(crate::block_on(service.oneshot(http::Request::new(String::new()))));

        let has = |name: &str| kept.names().iter().any(|own| own == name);
        assert!(has("model.load"));
        assert_eq!(has("GET"), case().contains("warmline"));
    });
    for filter in ["server=debug", "server=debug,warmline=info"] {
        Running::start(program.env("CASE", filter)).succeeds();
    }
}

#[test]
fn init_leaves_the_programs_otel_globals_in_place_and_says_so() {
    let mut program = program(|| {
        let theirs = Kept::default();
        global::set_tracer_provider(theirs.provider());
        global::set_text_map_propagator(BaggagePropagator::new());
        let meters = warmline::otel::opentelemetry_sdk::metrics::SdkMeterProvider::default();
        global::set_meter_provider(meters);

        let _telemetry = warmline::init("t").unwrap();
        drop(global::tracer("theirs").start_with_context("own", &Context::new()));
        global::meter("theirs").u64_counter("own").build().add(1, &[]);
        assert_eq!(theirs.names(), ["own"]);
        assert_eq!(global::get_text_map_propagator(|theirs| theirs.fields().count()), 1);
    });
    let stderr = Running::start(&mut program).succeeds().stderr();
    assert!(stderr.contains("`Builder::tracer_provider`"), "{stderr}");
    assert_eq!(outputs(&mut program).1.sum("own_total", &[]), None);
}

#[test]
fn a_failed_init_leaves_the_hand_off_for_the_next_try() {
    let (report, _) = outputs(&mut program(|| {
        if std::env::var_os("CASE").is_none() {
            let _telemetry = warmline::init("launcher").unwrap();
            let load = warmline::load("m");
            load.phase("download").succeed();
            let mut server = std::process::Command::new(std::env::current_exe().unwrap());
            server.args(std::env::args().skip(1)).env("CASE", "server");
            return assert!(warmline::hand_off(&mut server).unwrap().wait().unwrap().success());
        }
        registry().init();
        assert!(matches!(warmline::init("server"), Err(InitError::SubscriberInstalled)));
        let telemetry = warmline::builder().build().unwrap();
        let _layer = registry().with(telemetry.layer()).set_default();
        warmline::load("m").succeed();
    }));
    assert_eq!(report["loads"].as_array().unwrap().len(), 1);
    assert_eq!(report["loads"][0]["outcome"], "ok");
    assert!(phases(&report).contains(&"download"), "{report}");
}

#[test]
fn phases_and_warnings_can_be_events_in_place_of_text() {
    let mut program = program(|| {
        let telemetry = warmline::builder().log_events(true).build().unwrap();
        registry().with(fmt::layer().with_ansi(false)).with(telemetry.layer()).init();
        let load = warmline::load("m");
        load.phase("download").fail("reset");
        load.succeed();
    });
    let finished = Running::start(program.env("OTEL_BSP_SCHEDULE_DELAY", "5s")).succeeds();
    let logs = finished.stdout();
    for words in [
        "WARN warmline: OTEL_BSP_SCHEDULE_DELAY: `5s`",
        r#"WARN warmline: phase ended model="m" phase="download""#,
        r#"outcome="error" reason="reset""#,
        r#"INFO warmline: load ended model="m""#,
    ] {
        assert!(logs.contains(words), "{words} in {logs}");
    }
    assert_eq!(finished.stderr(), "");
}

#[test]
#[ignore = "needs tools"]
fn shutdown_from_another_thread_sends_the_trace_of_a_load_that_is_stuck() {
    #[instrument(load = "m")]
    fn start(stuck: mpsc::Sender<()>) {
        let _download = warmline::phase("download");
        stuck.send(()).unwrap();
        crate::until_killed();
    }
    let mut program = program(|| {
        let telemetry = warmline::builder().shutdown_timeout(crate::ms(60_000)).init().unwrap();
        let (stuck, is_stuck) = mpsc::channel();
        std::thread::spawn(|| start(stuck));
        is_stuck.recv().unwrap();
        telemetry.shutdown();
        std::process::exit(0);
    });
    let Some(tools) = tools() else { return };
    let collector = Collector::start(&tools);
    Running::start(collector.receive(&mut program, "grpc")).succeeds();
    let spans = eventually("the trace", || Some(collector.spans()).filter(|all| all.len() == 3));
    let root = spans.iter().find(|span| span.name == "model.load").unwrap();
    assert_eq!(root.error.as_deref(), Some("the program shut down"));
    assert_eq!(root.attributes["failure.phase"], "download");
}

#[test]
fn the_cores_example_prints_the_rows_that_the_manual_shows() {
    let mut program = program(|| {
        crate::core_example::main().unwrap();
        crate::until_killed();
    });
    let mut running = Running::start(program.current_dir(repository("")));
    let is_whole = |printed: &String| printed.contains("unattributed");
    let printed = running.until("the waterfall", |it| Some(it.stderr()).filter(is_whole));
    let page = std::fs::read_to_string(repository("docs/existing-server.md")).unwrap();
    for words in ["vocabulary ready in ", "\n  boot ", "\n  read ", "\n  convert "] {
        assert!(printed.contains(words) && page.contains(words), "{words} in {printed}");
    }
}

#[test]
fn the_core_alone_gives_each_load_as_plain_data() {
    Running::start(&mut program(|| {
        let (send, loads) = mpsc::channel();
        let layer = warmline_core::layer(move |load| send.send(load.clone()).unwrap());
        fmt().finish().with(layer).init();
        let load = warmline::load("m");
        load.phase("download").fail("reset");
        load.fail("reset");

        let [load] = &Vec::from_iter(loads.try_iter())[..] else { panic!("not one load") };
        assert_eq!((&*load.model, load.outcome), ("m", "error"));
        assert_eq!(load.failed_phase.as_deref(), Some("download"));
        let names = Vec::from_iter(load.phases.iter().map(|phase| &*phase.name));
        assert_eq!(names, ["boot", "download", "unattributed"]);
        let total: std::time::Duration = load.phases.iter().map(|phase| phase.duration).sum();
        assert_eq!(load.duration, total);
    }))
    .succeeds();
}

#[test]
fn depending_on_us_chooses_no_transport_no_http_client_and_no_tls_provider_for_the_program() {
    let mut tree = std::process::Command::new(env!("CARGO"));
    tree.args(["tree", "--locked", "--package=warmline", "--edges=normal", "--prefix=none"]);
    let tree = tree.arg("--format={p} {f}").output().unwrap();
    let tree = String::from_utf8(tree.stdout).unwrap();
    let features = |name| tree.lines().find(|line| line.starts_with(&format!("{name} v")));
    let otlp = features("opentelemetry-otlp").unwrap();
    assert_eq!(otlp.split_whitespace().nth(2), None, "{otlp}");
    assert!(!["ring", "aws"].iter().any(|word| features("rustls").unwrap().contains(word)));
    assert!(!features("tonic").unwrap().contains("tls"));
    assert_eq!(features("reqwest"), None);
}
