use std::time::Duration;

use opentelemetry::{Array, Value};

use super::*;
use crate::settings::otel::Protocol;
use crate::settings::{Choices, Listen, Settings};

fn resolve_as(
    choices: Choices,
    yaml: &str,
    variables: &[(&str, &str)],
) -> Result<Settings, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, yaml).unwrap();
    let path = file.path().to_str().unwrap();
    let env = variables.iter().copied().chain([(VARIABLE, path)]).collect();
    Settings::resolve(choices, &env).map_err(|error| error.to_string().replace(path, "f"))
}

fn resolve(yaml: &str, variables: &[(&str, &str)]) -> Settings {
    resolve_as(Choices::default(), &format!("file_format: '1.0'\n{yaml}"), variables).unwrap()
}

fn problems(yaml: &str) -> Vec<String> {
    let (_, problems) = Configuration::parse(yaml.as_bytes(), "f", &Env::default());
    problems.iter().map(|problem| problem.on_one_line("f")).collect()
}

#[test]
fn variables_are_substituted_as_the_specification_says() {
    let env = [("A", "a"), ("REFERS", "${A}"), ("DOLLARS", "$$")].into_iter().collect();
    for (text, result) in [
        ("${A}/${env:A}/${UNSET}", Some("a/a/")),
        ("${A:-x} ${UNSET:-http://b:1}", Some("a http://b:1")),
        ("${REFERS} ${DOLLARS}", Some("${A} $$")),
        ("${UNSET:-${A}}", Some("${A}")),
        ("$${A} $$${A} a $ b", Some("${A} $a a $ b")),
        ("$${A:-${A}}", Some("${A:-a}")),
        ("${UNSET:-$${UNSET}}", Some("${UNSET:-${UNSET}}")),
        ("${A:?error}", None),
        ("${1A}", None),
        ("${}", None),
    ] {
        assert_eq!(substitution::substitute(text, &env).as_deref(), result, "{text}");
    }
}

#[test]
fn the_file_replaces_the_variables_except_where_it_names_them() {
    let yaml = "
resource:
  attributes: [{name: ports, type: int_array, value: [1, 0x10]}, {name: team, value: '${TEAM}'}]
  attributes_list: team=other,zone=b
tracer_provider:
  processors:
    - batch:
        schedule_delay: ${DELAY}
        export_timeout: ${UNSET}
        exporter:
          otlp_grpc:
            endpoint: c:4317
            tls: {insecure: true}
            headers_list: a=1,b=2
            headers: [{name: a, value: 'x,y=z'}]
meter_provider:
  readers:
    - periodic: {exporter: {otlp_http: {temporality_preference: low_memory}}}
    - pull: {exporter: {prometheus/development: {host: '::', port: 9000}}}";
    let variables = [
        ("DELAY", "7"),
        ("TEAM", "a\nkey: b"),
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_SERVICE_NAME", "ignored"),
        ("OTEL_LOGS_EXPORTER", "otlp"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://ignored"),
    ];
    let Settings { otel, listen, .. } = resolve(yaml, &variables);
    let (traces, metrics) = (otel.traces.unwrap(), otel.metrics.unwrap());
    assert_eq!((traces.protocol, &*traces.url.to_string()), (Protocol::Grpc, "http://c:4317/"));
    let headers = Vec::from_iter(traces.headers.values().map(|value| value.to_str().unwrap()));
    assert_eq!(headers, ["x,y=z", "2"]);
    assert_eq!(metrics.url, "http://localhost:4318/v1/metrics");
    assert!(otel.logs.is_none() && otel.sends_deltas && !otel.propagate_trace_context);
    assert_eq!(
        [otel.batching.delay, otel.batching.timeout],
        [7, 30_000].map(Duration::from_millis)
    );
    assert_eq!(listen, Listen::Wanted("[::]:9000".into()));
    let value = |key| &otel.resource.iter().rfind(|pair| pair.key.as_str() == key).unwrap().value;
    assert_eq!(*value("ports"), Value::Array(Array::I64(vec![1, 16])));
    assert_eq!([value("team").as_str(), value("zone").as_str()], ["a\nkey: b", "b"]);
    assert_ne!(value("service.name").as_str(), "ignored");
}

#[test]
fn each_problem_has_its_line_and_what_is_only_unsupported_is_a_warning() {
    let yaml = "\
file_format: '1.0'
log_level: debug
tracer_provider:
  procesors: []
  sampler: {trace_id_ratio_based: {ratio: 2}}
logger_provider:
  processors:
    - simple: {exporter: {console: }}
    - batch: {schedule_delay: 5s, exporter: {otlp_http: {endpoint: '${1}'}}}
";
    let starts = [
        "f:2:12: warning: warmline doesn't support `log_level`",
        "f:4:3: error: `processors` is missing",
        "f:4:3: error: unknown key `procesors`; the nearest is `processors`",
        "f:5:43: error: `2` is not a ratio",
        "f:8:27: warning: warmline doesn't support `console`",
        "f:9:31: error: `5s` is not a whole number",
        "f:9:68: error: this is not a reference to a variable",
    ];
    let found = problems(yaml);
    assert_eq!(found.len(), starts.len(), "{found:#?}");
    assert!(found.iter().zip(starts).all(|(found, start)| found.starts_with(start)), "{found:#?}");
    assert!(problems("file_format: '0.3'")[0].contains("error: `0.3` is not version 1"));
    assert!(problems("")[0].contains("error: this has 0 documents"));
    assert!(problems("file_format: '1.9'\nresource: {new: 1}")[0].contains("warning: unknown key"));
}

#[test]
fn a_broken_file_is_an_error_but_stops_no_supervised_server() {
    let (yaml, variables) = ("a: [", [("OTEL_EXPORTER_OTLP_ENDPOINT", "http://c")]);
    let error = resolve_as(Choices::default(), yaml, &variables).unwrap_err();
    assert!(error.contains("OTEL_CONFIG_FILE: f:2:1: error"), "{error}");
    let supervisor = Choices { is_supervisor: true, ..Choices::default() };
    assert!(resolve_as(supervisor, yaml, &variables).unwrap().otel.traces.is_none());
}

#[test]
fn a_supervisor_leaves_the_files_prometheus_port_to_its_child() {
    let listen = |port: &str| {
        let exporter = format!("{{prometheus/development: {{port: {port}}}}}");
        let yaml = format!(
            "file_format: '1.0'\nmeter_provider: {{readers: [pull: {{exporter: {exporter}}}]}}"
        );
        resolve_as(Choices { is_supervisor: true, ..Choices::default() }, &yaml, &[])
            .unwrap()
            .listen
    };
    for port in ["9464", "9000"] {
        assert_eq!(listen(port), Listen::Default("127.0.0.1:24964"));
    }
}

#[test]
#[ignore = "needs outside"]
fn the_specifications_own_examples_open() {
    let Some(outside) = end_to_end::outside() else { return };
    let mut opened = 0;
    for entry in outside.join("otel-config").read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "yaml") {
            continue;
        }
        let yaml = std::fs::read_to_string(&path).unwrap();
        let settings = resolve_as(Choices::default(), &yaml, &[("OTEL_SERVICE_NAME", "named")]);
        let otel = settings.unwrap_or_else(|error| panic!("{path:?}: {error}")).otel;
        let warnings = problems(&yaml);
        assert!(warnings.iter().all(|line| line.contains("doesn't support")), "{warnings:#?}");
        // These three are whole configurations, and the rest are snippets.
        if path.file_name().unwrap().to_string_lossy().starts_with("otel-") {
            let urls = [otel.traces, otel.metrics, otel.logs].map(|to| to.unwrap().url.to_string());
            assert_eq!(
                urls,
                ["traces", "metrics", "logs"].map(|s| format!("http://localhost:4318/v1/{s}"))
            );
            assert!(otel.propagate_trace_context && otel.propagate_baggage);
            let is_named = otel.resource.contains(&KeyValue::new("service.name", "named"));
            assert_eq!(is_named, !path.ends_with("otel-sdk-config.yaml"), "{path:?}");
        }
        opened += 1;
    }
    assert!(opened >= 12);
}

/// How `model.load.time` comes out under this `meter_provider`.
fn load_time_under(meter_provider: &str) -> warmline_declarations::Shape {
    let declarations = resolve(&format!("meter_provider: {meter_provider}"), &[]).declarations;
    let metric = declarations.built_in().find(|it| it.name == "model.load.time").unwrap();
    warmline_declarations::shape_of(metric, &declarations.views)
}

fn with_these_views(views: &[(&str, &str)]) -> warmline_declarations::Shape {
    let view = |(name, stream): &(&str, &str)| {
        format!("{{selector: {{instrument_name: '{name}'}}, stream: {{{stream}}}}}")
    };
    let views = Vec::from_iter(views.iter().map(view)).join(", ");
    load_time_under(&format!("{{readers: [{{pull: {{{PULL}}}}}], views: [{views}]}}"))
}

const PULL: &str = "exporter: {prometheus/development: {without_scope_info: true}}";

#[test]
fn a_metric_is_dropped_only_if_every_view_of_it_drops_it() {
    let (drop_all, keep) = (("*", "aggregation: {drop: }"), ("Model.Load.Time", "name: took"));
    assert!(with_these_views(&[drop_all]).dropped);
    assert!(!with_these_views(&[drop_all, keep]).dropped);
    assert!(!with_these_views(&[keep, drop_all]).dropped);
}

#[test]
fn two_views_can_swap_names() {
    let (load, phase) = ("model.load.time", "model.load.phase.time");
    let renames = [format!("name: {phase}"), format!("name: {load}")];
    assert_eq!(with_these_views(&[(load, &renames[0]), (phase, &renames[1])]).name, phase);
}

#[test]
fn what_we_cannot_hold_costs_no_other_part_of_the_file() {
    let hide = "attribute_keys: {excluded: [model]}";
    let no_buckets =
        format!("{hide}, aggregation: {{explicit_bucket_histogram: {{boundaries: []}}}}");
    let clash = ("model.load.time", "name: model.load.phase.time");
    for views in [&[("model.load.time", no_buckets.as_str())][..], &[clash, ("*", hide)]] {
        let shape = with_these_views(views);
        assert!(shape.name == "model.load.time" && !shape.dimensions.contains(&"model".into()));
    }
    let limits = "cardinality_limits: {default: 1000000}";
    let shape = load_time_under(&format!("{{readers: [{{pull: {{{limits}, {PULL}}}}}]}}"));
    assert!(shape.max_series < 1_000_000);
}
