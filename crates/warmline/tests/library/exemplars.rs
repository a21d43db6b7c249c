//! Exemplars on `/metrics`. The fleet's test follows them through Prometheus to their traces.

use std::process::Command;

use end_to_end::{Running, free_address, program};
use warmline::metrics::{self, Declaration};

use crate::export::load;

#[warmline::instrument]
fn embed() {}

fn serve() {
    let _telemetry = warmline::init("t").unwrap();
    metrics::declare(Declaration::counter("rows.read", "{row}").description("\"Rows\"")).unwrap();
    metrics::counter("rows.read", []).unwrap().add([], 1);
    embed();
    load();
    crate::until_killed();
}

struct Answer {
    content_type: String,
    text: String,
}

impl Answer {
    /// The histograms that have an exemplar.
    fn traced(&self) -> Vec<&str> {
        let lines = self.text.lines().filter(|line| line.contains(" # {trace_id=\""));
        let mut names: Vec<_> = lines.map(|line| line.split("_bucket{").next().unwrap()).collect();
        names.dedup();
        names
    }
}

fn ask(program: &mut Command, accept: &str) -> Answer {
    let address = free_address();
    let mut server = Running::start(program.env("WARMLINE_LISTEN", &address));
    server.until("a load", |_| {
        let request = ureq::get(format!("http://{address}/metrics")).header("accept", accept);
        let mut reply = request.config().proxy(None).build().call().ok()?;
        let content_type = reply.headers()["content-type"].to_str().unwrap().into();
        let text = reply.body_mut().read_to_string().unwrap();
        text.contains("model_ready{model=\"m\"} 1").then_some(Answer { content_type, text })
    })
}

const OPEN_METRICS: &str = "application/openmetrics-text;version=1.0.0,text/plain;q=0.5";

#[test]
fn open_metrics_has_an_exemplar_for_each_sampled_span_and_the_text_format_has_none() {
    let mut program = program(serve);
    let of_loads = ["model_load_time_seconds", "model_load_phase_time_seconds"];

    let answer = ask(&mut program, OPEN_METRICS);
    assert!(answer.content_type.starts_with("application/openmetrics-text"));
    assert_eq!(answer.traced(), [&of_loads[..], &["function_duration_seconds"]].concat());
    let counter = "# HELP rows_read \\\"Rows\\\"\n# TYPE rows_read counter\nrows_read_total 1\n";
    assert!(answer.text.contains(counter) && answer.text.ends_with("# EOF\n"), "{}", answer.text);

    assert_eq!(ask(&mut program, "*/*").traced(), [""; 0]);
    assert_eq!(
        ask(program.env("OTEL_TRACES_SAMPLER", "always_off"), OPEN_METRICS).traced(),
        of_loads
    );
    program.env("OTEL_METRICS_EXEMPLAR_FILTER", "always_off");
    assert_eq!(ask(&mut program, OPEN_METRICS).traced(), [""; 0]);
}

#[test]
fn a_counter_that_open_metrics_would_rename_keeps_the_scrape_in_the_text_format() {
    let mut program = program(serve);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "views: [{match: rows.read, rename: RowsRead}]").unwrap();
    let answer = ask(program.env("WARMLINE_METRICS_CONFIG", file.path()), OPEN_METRICS);
    assert!(answer.content_type.starts_with("text/plain"));
    assert!(answer.text.contains("# TYPE RowsRead counter\nRowsRead 1\n"));
}
