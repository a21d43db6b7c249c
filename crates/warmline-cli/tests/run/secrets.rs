//! A planted secret reaches none of our outputs, by any route and in any encoding.

use end_to_end::{Collector, Running, eventually, free_address, get, tools};
use serde_json::json;

use crate::{Scene, until_it_says};

/// How a program may print a value. Each keeps letters and digits as they are.
const ENCODINGS: [fn(&str) -> String; 5] = [
    |text| text.into(),
    |text| json!(text).to_string(),
    |text| json!(text).to_string().replace('&', "\\u0026"),
    |text| text.replace('&', "&amp;").replace('"', "&quot;"),
    |text| {
        let escape = |byte: u8| match byte.is_ascii_alphanumeric() {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        text.bytes().map(escape).collect()
    },
];

/// Every secret begins and ends with this, so that either half of one is noticed.
const TRACER: &str = "qzq";

/// The secret that the process is given, and one that only its place gives away.
fn secrets(seed: usize) -> (String, String) {
    let punctuation = ["/", "&", "\"", " ", "#", "\\", "%41"];
    let given =
        format!("{TRACER}{}word{}{TRACER}", punctuation[seed % 7], punctuation[seed * 3 % 7]);
    (given, format!("https://b/m?Expires={seed}&X-Amz-Signature={TRACER}{seed}{TRACER}"))
}

/// A server's output that has `text` in each place that we read.
fn output_with(text: &str, seed: usize) -> String {
    // Puts the secret across one of the lengths at which texts are cut.
    let padded = |length: usize| format!("{} {text}", "x".repeat(length - 4 - seed * 7 % 50));
    let mut lines = Vec::new();
    for text in [text.into(), padded(200), padded(1024), padded(2000), padded(4096)] {
        let phases = [
            json!({"begin": text, "name": text, "model": text, "attributes": {&text: text}}),
            json!({"end": text, "model": text, "error": text}),
            json!({"error": text, "model": text}),
            json!({"end": text}),
            json!({"begin": "download", "outcome": text}),
        ];
        lines.extend(phases.map(|phase| format!("[PHASE]{phase}")));
        lines.push(format!("[METRICS]{text}"));
    }
    lines.push(r#"[PHASE]{"begin":"download","model":"last"}"#.into());
    lines.push(format!("OSError: {}", padded(1990)));
    lines.join("\n") + "\n"
}

/// Everything that warmline itself has put out.
fn outputs(seed: usize, collector: Option<&Collector>) -> Vec<String> {
    let (given, unknown) = secrets(seed);
    let text =
        ENCODINGS[seed % ENCODINGS.len()](if seed.is_multiple_of(2) { &given } else { &unknown });
    let (scene, address) = (Scene::new().with("output", &output_with(&text, seed)), free_address());
    let script = "cat output; echo said; wait_for [ -e stop ]; exit 1";
    let mut warmline = scene.around(&["--listen", &address], script);
    warmline.env("SPLUNK_TOKEN", given).env("OTEL_LOGS_EXPORTER", "none");
    if let Some(collector) = collector {
        collector.receive(&mut warmline, "grpc").env("OTEL_LOGS_EXPORTER", "otlp");
    }
    let mut running = Running::start(&mut warmline);
    until_it_says(&mut running, "said");
    let page = |route| get(&format!("http://{address}{route}")).unwrap().1;
    eventually("the last load", || page("/startup.json").contains("\"last\"").then_some(()));
    let mut outputs = Vec::from(["/metrics", "/startup", "/startup.json"].map(page));

    let scene = scene.with("stop", "");
    let finished = scene.finish(running);
    assert!(finished.loads.len() > 1, "{}", finished.process.stderr());
    outputs.extend([finished.process.stderr(), scene.read("report"), scene.read("scrape")]);
    outputs
}

fn assert_none_in(outputs: &[String]) {
    for line in outputs.iter().flat_map(|output| output.lines()) {
        assert!(!line.contains(TRACER), "{line}");
    }
}

#[test]
fn no_route_takes_a_secret_to_a_page_a_file_or_a_message() {
    (0..2 * ENCODINGS.len()).for_each(|seed| assert_none_in(&outputs(seed, None)));
}

#[test]
#[ignore = "needs tools"]
fn no_route_takes_a_secret_to_a_collector() {
    let Some(tools) = tools() else { return };
    let collector = Collector::start_recording(&tools);
    (10..14).for_each(|seed| assert_none_in(&outputs(seed, Some(&collector))));
    let spans = eventually("spans", || Some(collector.spans()).filter(|all| !all.is_empty()));
    assert_none_in(&[format!("{spans:?}")]);
    for signal in ["Metrics", "Logs"] {
        let received = || Some(collector.received(signal)).filter(|all| !all.is_empty());
        assert_none_in(&[format!("{:?}", eventually(signal, received))]);
    }
}
