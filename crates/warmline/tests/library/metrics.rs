use end_to_end::Scrape;
use warmline::metrics::{self, Declaration, Error};
use warmline::testing::Recorder;

use crate::ms;

const DECLARED: &str = "
metrics:
  counter:
    - {name: tokens.read, unit: '{token}', dimensions: [model, lang], max_series: 3}
  up_down_counter:
    - {name: slots.busy, unit: '{slot}', dimensions: [model_name]}
  gauge:
    - {name: 'cache:fill', unit: '1', dimensions: [ModelName]}
  histogram:
    - {name: decode.duration, unit: s, dimensions: [model, size], buckets: [0.01, 0.07, 1]}
    - {name: Latency, unit: Milliseconds, buckets: [1, 70]}
";

fn recorder(views: &str) -> Recorder {
    Recorder::with_declarations(&format!("{DECLARED}views: [{views}]")).unwrap()
}

fn dropped(recorder: &Recorder, reason: &str) -> Option<f64> {
    recorder.value("warmline.dropped", &[("reason", reason)])
}

#[test]
fn each_kind_comes_out_under_its_prometheus_name() {
    let recorder = recorder("");
    metrics::counter("tokens.read", ["LANG", "model"]).unwrap().add(["e\"n\\\n", "m"], 2.5);
    let busy = metrics::up_down_counter("slots.busy", ["model_name"]).unwrap().with(["m"]);
    [3, -5].into_iter().for_each(|step| busy.add(step));
    metrics::gauge("cache:fill", ["ModelName"]).unwrap().set(["m"], f64::INFINITY);
    metrics::histogram("Latency", []).unwrap().record([], ms(70));

    let scrape = recorder.scrape();
    let ours: Vec<_> = scrape.lines().filter(|line| !line.contains("target_info")).collect();
    assert_eq!(
        ours.join("\n"),
        r#"# HELP tokens_read_total tokens.read ({token})
# TYPE tokens_read_total counter
tokens_read_total{model="m",lang="e\"n\\\n"} 2.5
# HELP slots_busy slots.busy ({slot})
# TYPE slots_busy gauge
slots_busy{model_name="m"} -2
# HELP cache:fill cache:fill (1)
# TYPE cache:fill gauge
cache:fill{ModelName="m"} +Inf
# HELP Latency Latency (Milliseconds)
# TYPE Latency histogram
Latency_bucket{le="1.0"} 0
Latency_bucket{le="70.0"} 1
Latency_bucket{le="+Inf"} 1
Latency_sum 70
Latency_count 1"#
    );
}

#[test]
fn a_mistake_is_an_error_where_the_handle_is_made() {
    assert_eq!(metrics::counter("tokens.read", []).unwrap_err(), Error::NotInitialized);
    let _recorder = recorder("");
    let errors = [
        metrics::counter("token.read", ["model", "lang"]).unwrap_err(),
        metrics::gauge("tokens.read", ["model", "lang"]).unwrap_err(),
        metrics::counter("tokens.read", ["model"]).unwrap_err(),
        metrics::counter("tokens.read", ["model", "lang", "lang"]).unwrap_err(),
        metrics::declare(Declaration::gauge("tokens_read_total", "1")).unwrap_err(),
        metrics::declare(Declaration::histogram("h", "s").buckets([2.0, 1.0])).unwrap_err(),
    ];
    assert_eq!(
        errors.map(|error| error.to_string()),
        [
            "metric `token.read` is not declared; did you mean `tokens.read`?",
            "metric `tokens.read` is declared under `counter`, not `gauge`",
            r#"metric `tokens.read` has the dimensions ["model", "lang"], not ["model"]"#,
            r#"metric `tokens.read` has the dimensions ["model", "lang"], not ["model", "lang", "lang"]"#,
            "cannot declare metric `tokens_read_total`: `tokens_read_total` and `tokens.read` are both `tokens_read_total` on Prometheus; rename one of them",
            "cannot declare metric `h`: bucket 1 follows 2; list each bound once, in rising order",
        ]
    );
}

#[test]
fn the_file_wins_over_a_declaration_in_code() {
    let recorder = recorder("");
    metrics::declare(Declaration::histogram("Latency", "s")).unwrap();
    let timer = metrics::histogram("Latency", []).unwrap().with([]).start_timer();
    recorder.advance(ms(1500));
    assert_eq!(timer.stop(), ms(1500));
    metrics::histogram("Latency", []).unwrap().with([]).start_timer().discard();
    let latency = recorder.histogram("Latency", &[]).unwrap();
    assert_eq!((latency.count, latency.sum), (1, 1500.0));
    assert!(matches!(
        metrics::declare(Declaration::counter("Latency", "s")),
        Err(Error::WrongKind { .. })
    ));
}

#[test]
fn bad_values_are_refused_and_counted() {
    let recorder = recorder("");
    let tokens = metrics::counter("tokens.read", ["model", "lang"]).unwrap().with(["m", "en"]);
    [-1.0, f64::NAN, f64::INFINITY, 4.0].into_iter().for_each(|step| tokens.add(step));
    tokens.add(ms(1));
    let fill = metrics::gauge("cache:fill", ["ModelName"]).unwrap().with(["m"]);
    [0.5, f64::NAN].into_iter().for_each(|value| fill.set(value));
    metrics::histogram("Latency", []).unwrap().record([], f64::NAN);

    assert_eq!(
        (recorder.value("tokens.read", &[]), recorder.value("cache:fill", &[])),
        (Some(4.0), Some(0.5))
    );
    assert_eq!(
        (dropped(&recorder, "bad_value"), dropped(&recorder, "wrong_unit")),
        (Some(5.0), Some(1.0))
    );
}

#[test]
fn views_merge_in_order_and_reach_built_in_metrics() {
    let recorder = recorder(
        "{match: '*', buckets: [5]}, {match: model.load.*, buckets: [10, 30]},
         {match: decode.duration, rename: decode.time, keep_dimensions: [size]},
         {match: decode.*, keep_dimensions: [model]}, {match: Latency, drop: true}, {match: tokens.read, drop: true}",
    );
    let decode = metrics::histogram("decode.duration", ["model", "size"]).unwrap();
    decode.record(["m", "1"], 1);
    decode.record(["m", "2"], 10);
    metrics::histogram("Latency", []).unwrap().record([], 1);
    metrics::counter("tokens.read", ["model", "lang"]).unwrap().add(["m", "en"], 1);
    warmline::load("m").succeed();

    let scrape = recorder.scrape();
    assert!(scrape.contains("decode_time_seconds_bucket{model=\"m\",le=\"5\"} 1\n"), "{scrape}");
    assert!(!scrape.contains("Latency") && !scrape.contains("tokens"));
    assert_eq!(
        (recorder.histogram("Latency", &[]), recorder.value("tokens.read", &[])),
        (None, None)
    );
    assert_eq!(
        recorder.histogram("model.load.time", &[]).unwrap().buckets,
        [(10.0, 1), (30.0, 1), (f64::INFINITY, 1)]
    );
}

#[test]
fn past_a_limit_values_fold_and_totals_hold() {
    let recorder = recorder("");
    let tokens = metrics::counter("tokens.read", ["model", "lang"]).unwrap();
    tokens.add(["m", &"x".repeat(1025)], 100);
    (0..10).for_each(|lang| tokens.add(["m", &lang.to_string()], 1));

    let scrape = Scrape::parse(&recorder.scrape());
    assert_eq!(scrape.sum("tokens_read_total", &[("otel_metric_overflow", "true")]), Some(107.0));
    assert_eq!(
        (scrape.sum("tokens_read_total", &[]), recorder.value("tokens.read", &[])),
        (Some(110.0), Some(110.0))
    );
    assert_eq!(
        (dropped(&recorder, "series_limit"), dropped(&recorder, "label_too_long")),
        (Some(7.0), Some(1.0))
    );

    warmline::unload("m");
    tokens.add(["n", "en"], 1);
    assert_eq!(recorder.value("tokens.read", &[("model", "n")]), Some(1.0), "unloading made room");
}

#[test]
fn unload_ends_a_models_series_until_a_handle_records_again() {
    let recorder = recorder("");
    let tokens = metrics::counter("tokens.read", ["model", "lang"]).unwrap();
    let fill = metrics::gauge("cache:fill", ["ModelName"]).unwrap();
    let held = tokens.with(["gone", "en"]);
    for model in ["gone", "kept"] {
        tokens.add([model, "en"], 5);
        fill.set([model], 1);
        metrics::up_down_counter("slots.busy", ["model_name"]).unwrap().add([model], 1);
    }
    warmline::unload("gone");
    assert!(!recorder.scrape().contains("gone"));
    assert_eq!(
        ["tokens.read", "cache:fill", "slots.busy"].map(|name| recorder.value(name, &[])),
        [5.0, 1.0, 1.0].map(Some)
    );

    metrics::up_down_counter("slots.busy", ["model_name"]).unwrap().add(["gone"], -1);
    assert_eq!(
        recorder.value("slots.busy", &[("model_name", "gone")]),
        Some(0.0),
        "a slot that was busy is freed"
    );
    held.inc();
    assert_eq!(recorder.value("tokens.read", &[("model", "gone")]), Some(6.0));
}

#[test]
fn recording_on_an_existing_series_allocates_nothing() {
    let _recorder = recorder("");
    let tokens = metrics::counter("tokens.read", ["lang", "model"]).unwrap();
    let fill = metrics::gauge("cache:fill", ["ModelName"]).unwrap();
    let decode = metrics::histogram("decode.duration", ["model", "size"]).unwrap();
    let record = || {
        tokens.add(["en", "m"], 1);
        fill.with(["m"]).set(0.5);
        decode.record(["m", "8"], ms(3));
        drop(decode.with(["m", "8"]).start_timer());
    };
    record();
    assert_eq!(allocation_counter::measure(|| (0..1000).for_each(|_| record())).count_total, 0);
}

#[test]
fn a_scrape_lists_each_series_once_and_in_order_as_they_come_and_go() {
    let recorder = Recorder::new();
    metrics::declare(Declaration::gauge("depth", "1").dimensions(["queue"])).unwrap();
    let depth = metrics::gauge("depth", ["queue"]).unwrap();
    let scraped = || {
        let text = recorder.scrape();
        let samples = text.lines().filter_map(|line| line.strip_prefix("depth{queue=\""));
        Vec::from_iter(samples.map(|sample| sample.replace("\"} ", "="))).join(" ")
    };
    for queue in ["d", "b", "f"] {
        depth.set([queue], 1);
    }
    assert_eq!([scraped(), scraped()], ["b=1 d=1 f=1"; 2]);

    depth.remove(["d"]);
    assert_eq!(scraped(), "b=1 f=1");

    depth.remove(["b"]);
    for queue in ["e", "b", "a", "gone"] {
        depth.set([queue], 2);
    }
    depth.remove(["gone"]);
    assert_eq!(scraped(), "a=2 b=2 e=2 f=1");
}
