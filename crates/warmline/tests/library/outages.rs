//! A Collector that is away, slow or unwilling.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use end_to_end::{Collector, Running, Scrape, eventually, free_address, program, tools};
use tempfile::TempDir;

use crate::export::{PROTOCOLS, init_and_load, load, wait_for_tree};
use crate::front::{Front, Reply};
use crate::ms;

const START_UP: &str = "model.load\n  boot\n  download\n    fetch\n";
const FLOOD: usize = 50_000;

/// Loads a model, and then makes a span called `request` for each one that the test asks for.
fn serve() {
    let _telemetry = warmline::init("t").unwrap();
    load();
    let mut served = 0;
    loop {
        let is_last_round = Path::new("stop").exists();
        let asked = std::fs::metadata("requests").map_or(0, |file| file.len());
        (std::mem::replace(&mut served, asked)..asked)
            .for_each(|_| drop(tracing::warn_span!("request")));
        if is_last_round {
            return;
        }
        std::thread::sleep(ms(10));
    }
}

struct Server {
    process: Running,
    folder: TempDir,
}

struct Stopped {
    scrape: Scrape,
    stderr: String,
}

impl Server {
    fn start(program: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        program.current_dir(&folder).env("WARMLINE_METRICS_OUT", "scrape");
        Self { process: Running::start(program.env("OTEL_BSP_SCHEDULE_DELAY", "50")), folder }
    }

    fn ask(&self, in_all: usize) {
        let file = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.folder.path().join("requests"));
        file.unwrap().set_len(in_all as u64).unwrap();
    }

    fn until_it_says(&mut self, words: &str) {
        self.process.until(words, |process| process.stderr().contains(words).then_some(()));
    }

    fn stop(self) -> Stopped {
        std::fs::write(self.folder.path().join("stop"), "").unwrap();
        let stderr = self.process.succeeds().stderr();
        Stopped { scrape: Scrape::read(self.folder.path().join("scrape")), stderr }
    }
}

impl Stopped {
    fn dropped(&self, reason: &str) -> usize {
        self.scrape.sum("warmline_dropped_total", &[("reason", reason)]).unwrap_or(0.0) as usize
    }

    fn spans_lost(&self) -> usize {
        self.dropped("span_queue_full") + self.dropped("span_export_failed")
    }
}

/// Runs `test` for each protocol at once, with a Collector of its own.
fn with_each_protocol(main: fn(), test: impl Fn(&mut Command, &str, Collector) + Sync) {
    let programs = PROTOCOLS.map(|protocol| (program(main), protocol));
    let Some(tools) = tools() else { return };
    std::thread::scope(|scope| {
        for (mut program, protocol) in programs {
            let (test, tools) = (&test, &tools);
            scope.spawn(move || test(&mut program, protocol, Collector::start(tools)));
        }
    });
}

fn wait_for_requests(collector: &Collector, count: usize) {
    wait_for_tree(collector, &(START_UP.to_owned() + &"request\n".repeat(count)));
}

#[test]
#[ignore = "needs tools"]
fn a_busy_collector_is_given_the_time_that_it_asks_for_and_loses_nothing() {
    with_each_protocol(serve, |program, protocol, collector| {
        let front = Front::start(&collector, |export| match export.nth {
            0 => Reply::Busy(Some(2)),
            1 | 3 => Reply::Busy(None),
            _ => Reply::Pass,
        });
        let server = Server::start(front.receive(program, protocol));
        server.ask(3);
        wait_for_requests(&collector, 3);
        collector.scrape_with("model_load_time_seconds_count");

        let (tries, stopped) = (front.span_exports(), server.stop());
        assert!(tries[1].at - tries[0].at >= Duration::from_secs(2));
        assert_eq!(
            (stopped.spans_lost(), stopped.stderr.matches("cannot send spans").count()),
            (0, 1)
        );
    });
}

#[test]
#[ignore = "needs tools"]
fn a_partial_success_is_counted_and_not_sent_again() {
    with_each_protocol(serve, |program, protocol, collector| {
        let front = Front::start(&collector, |_| Reply::Partial("too old\nfor tenant hunter2"));
        front.receive(program, protocol).env("OTEL_EXPORTER_OTLP_HEADERS", "tenant=hunter2");
        let mut server = Server::start(program);
        // A stop replaces a push that is under way, whose answer is then never read.
        server.until_it_says("rejected 1 of the data points");
        let stopped = server.stop();
        wait_for_requests(&collector, 0);

        let (of_spans, all) = (front.span_exports().len(), front.exports().len());
        assert_eq!(
            ["span_rejected", "metric_rejected"].map(|why| stopped.dropped(why)),
            [of_spans, all - of_spans]
        );
        assert!(
            stopped.stderr.contains("rejected 1 of the spans: too old\\nfor tenant …"),
            "{}",
            stopped.stderr
        );
    });
}

#[test]
#[ignore = "needs tools"]
fn a_batch_that_is_too_large_is_split_and_one_that_is_invalid_holds_up_no_other() {
    with_each_protocol(serve, |program, protocol, collector| {
        let front = Front::start(&collector, |export| match &export.spans {
            Some(names) if names.len() > 3 => Reply::TooLarge,
            Some(names) if names.contains(&"request".into()) && export.nth > 100 => Reply::Invalid,
            _ => Reply::Pass,
        });
        let server = Server::start(front.receive(program, protocol));
        server.ask(20);
        wait_for_requests(&collector, 20);
        server.ask(400);
        // On a busy machine so many exports take longer than a shutdown may.
        let is_final = |names: &Vec<String>| names.len() <= 3;
        eventually("an answer for each span", || {
            let batches = front.span_exports().into_iter().filter_map(|export| export.spans);
            (batches.filter(is_final).flatten().filter(|name| name == "request").count() == 400)
                .then_some(())
        });
        let stopped = server.stop();
        assert!(
            stopped.spans_lost() > 0 && !stopped.stderr.contains("exiting with"),
            "{}",
            stopped.stderr
        );
        wait_for_requests(&collector, 400 - stopped.spans_lost());
    });
}

#[test]
#[ignore = "needs tools"]
fn spans_that_may_have_been_taken_are_counted_and_not_sent_again() {
    with_each_protocol(serve, |program, protocol, collector| {
        let front = Front::start(&collector, |_| Reply::PassAndFail);
        let server = Server::start(front.receive(program, protocol));
        wait_for_requests(&collector, 0);
        let stopped = server.stop();
        let sent = front.span_exports().into_iter().filter_map(|export| export.spans).flatten();
        assert_eq!((sent.count(), stopped.spans_lost()), (4, 4));
        assert!(stopped.stderr.contains(": oops"), "{}", stopped.stderr);
    });
}

#[test]
#[ignore = "needs tools"]
fn a_sign_in_page_is_no_delivery() {
    with_each_protocol(serve, |program, protocol, collector| {
        let front = Front::start(&collector, |_| Reply::SignInPage);
        let mut server = Server::start(front.receive(program, protocol));
        server.until_it_says("cannot send spans");
        assert_eq!(server.stop().spans_lost(), 4);
    });
}

#[test]
#[ignore = "needs tools"]
fn one_signal_that_hangs_keeps_neither_the_other_nor_the_exit_waiting() {
    with_each_protocol(serve, |program, protocol, collector| {
        // Longer than the test would wait, so only the deadline can end the program.
        for name in
            ["OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_BSP_EXPORT_TIMEOUT", "OTEL_METRIC_EXPORT_TIMEOUT"]
        {
            program.env(name, "3600000");
        }
        let mut hanging = |spans_hang| {
            let front = Front::start(&collector, move |export| {
                match export.spans.is_some() == spans_hang {
                    true => Reply::PassAfter(Duration::from_secs(3600)),
                    false => Reply::Pass,
                }
            });
            Server::start(front.receive(program, protocol)).stop()
        };
        assert_eq!(hanging(true).dropped("span_export_failed"), 4);
        collector.scrape_with("model_load_time_seconds_count");
        assert_eq!(hanging(false).dropped("metric_export_failed"), 1);
        wait_for_requests(&collector, 0);
    });
}

#[test]
#[ignore = "needs tools"]
fn behind_a_slow_collector_each_span_is_delivered_or_counted() {
    let main = || {
        let _telemetry = warmline::builder().shutdown_timeout(ms(100_000)).init().unwrap();
        load();
        (0..FLOOD).for_each(|_| drop(tracing::warn_span!("request")));
    };
    with_each_protocol(main, |program, protocol, collector| {
        let front = Front::start(&collector, |_| Reply::PassAfter(ms(500)));
        let stopped = Server::start(front.receive(program, protocol)).stop();
        let delivered =
            front.exports().into_iter().filter_map(|export| export.spans).flatten().count();
        assert!(stopped.dropped("span_queue_full") > 0);
        assert_eq!(delivered + stopped.spans_lost(), FLOOD + 4);
    });
}

#[test]
fn with_no_collector_memory_is_bounded_warnings_are_few_and_each_loss_is_counted() {
    let mut program = program(|| {
        let _telemetry = warmline::init("t").unwrap();
        load();
        let flood = || (0..FLOOD).for_each(|_| drop(tracing::warn_span!("request")));
        // The queue holds 2,048 spans.
        assert!(allocation_counter::measure(flood).bytes_current < 5 << 20);
    });
    program.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", free_address()));
    for protocol in PROTOCOLS {
        let stopped = Server::start(program.env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)).stop();
        assert_eq!(stopped.spans_lost(), FLOOD + 4);
        assert!(stopped.stderr.matches("warmline: ").count() <= 5, "{}", stopped.stderr);
    }
}

#[test]
#[ignore = "needs tools"]
fn a_collector_that_restarts_gets_what_was_made_while_it_was_away() {
    with_each_protocol(serve, |program, protocol, collector| {
        let mut server = Server::start(collector.receive(program, protocol));
        wait_for_requests(&collector, 0);
        let addresses = [collector.grpc.clone(), collector.http.clone()];
        drop(collector);

        server.ask(2);
        server.until_it_says("cannot send spans yet");
        let collector = Collector::start_at(&tools().unwrap(), addresses, "{}");
        wait_for_tree(&collector, "request\nrequest\n");
        assert_eq!(server.stop().spans_lost(), 0);
        collector.scrape_with("model_load_time_seconds_count");
    });
}

#[test]
#[ignore = "needs tools"]
fn the_start_up_trace_waits_for_its_collector_and_arrives_once() {
    with_each_protocol(serve, |program, protocol, collector| {
        collector.receive(program, protocol);
        let addresses = [collector.grpc.clone(), collector.http.clone()];
        drop(collector);

        // Requests fill their own queue meanwhile.
        let mut server = Server::start(program.env("OTEL_BSP_MAX_QUEUE_SIZE", "10"));
        server.ask(1000);
        server.until_it_says("cannot send spans yet");
        server.until_it_says("cannot send metrics");
        server.until_it_says("spans are made faster than they can be sent");
        let collector = Collector::start_at(&tools().unwrap(), addresses, "{}");
        collector.scrape_with("model_load_time_seconds_count");
        eventually("the trace", || collector.spans().pop());
        let lost = server.stop().spans_lost();
        wait_for_requests(&collector, 1000 - lost);
    });
}

#[test]
#[ignore = "needs tools"]
fn a_burst_of_loads_does_not_flood_the_collector() {
    let main = || {
        let _telemetry = warmline::init("t").unwrap();
        for _ in 0..100 {
            load();
            std::thread::sleep(ms(20));
        }
    };
    with_each_protocol(main, |program, protocol, collector| {
        let front = Front::start(&collector, |_| Reply::Pass);
        Server::start(front.receive(program, protocol)).stop();
        let pushes =
            Vec::from_iter(front.exports().into_iter().filter(|export| export.spans.is_none()));
        let lasted = pushes[pushes.len() - 1].at - pushes[0].at;
        assert!(pushes.len() as u64 <= 3 + lasted.as_secs() / 5, "{} in {lasted:?}", pushes.len());
    });
}

#[test]
#[ignore = "needs tools"]
fn exporting_makes_no_spans_of_its_own() {
    with_each_protocol(serve, |program, protocol, collector| {
        let server = Server::start(collector.receive(program, protocol).env("RUST_LOG", "trace"));
        for requests in 1..=3 {
            server.ask(requests);
            wait_for_requests(&collector, requests);
        }
        assert_eq!(server.stop().spans_lost(), 0);
        wait_for_requests(&collector, 3);
    });
}

#[test]
#[ignore = "needs tools"]
fn headers_are_sent_and_a_path_prefix_is_kept_with_or_without_its_slash() {
    with_each_protocol(init_and_load, |program, protocol, collector| {
        program.env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20abc, tenant=a=b");
        let prefixes = if protocol == "grpc" { ["", "/"] } else { ["/otlp", "/otlp/"] };
        for prefix in prefixes {
            let front = Front::start(&collector, |_| Reply::Pass);
            let endpoint = format!("http://{}{prefix}", front.address);
            Running::start(
                front.receive(program, protocol).env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint),
            )
            .succeeds();
            assert!((1..front.exports().len()).contains(&front.span_exports().len()));
            for export in front.exports() {
                assert_eq!(
                    [&export.headers["authorization"], &export.headers["tenant"]],
                    ["Bearer abc", "a=b"]
                );
                let signal = if export.spans.is_some() { "traces" } else { "metrics" };
                assert!(
                    protocol == "grpc" || export.uri == *format!("/otlp/v1/{signal}"),
                    "{export:?}"
                );
            }
        }
    });
}

#[test]
#[ignore = "needs tools"]
fn a_redirect_takes_our_headers_to_no_other_server() {
    let mut program = program(init_and_load);
    let Some(tools) = tools() else { return };
    let collector = Collector::start(&tools);
    let other = Front::start(&collector, |_| Reply::Pass);
    let elsewhere = format!("http://{}/v1/metrics", other.address);
    let front = Front::start(&collector, move |export| match export.uri.path() {
        "/v1/traces" => Reply::Redirect("/moved/traces".into()),
        "/v1/metrics" => Reply::Redirect(elsewhere.clone()),
        _ => Reply::Pass,
    });
    let stderr = Running::start(front.receive(&mut program, "http/protobuf")).succeeds().stderr();
    wait_for_requests(&collector, 1);
    assert!(other.exports().is_empty() && stderr.contains("it answered 307"), "{stderr}");
}

#[test]
#[ignore = "needs tools"]
fn a_callback_that_panics_loses_only_its_own_values() {
    let main = || {
        let _telemetry = warmline::init("t").unwrap();
        let meter = warmline::otel::opentelemetry::global::meter("own");
        meter.u64_observable_gauge("broken").with_callback(|_| panic!("no sensor")).build();
        meter.u64_observable_gauge("sound").with_callback(|to| to.observe(7, &[])).build();
        load();
        eventually("the test", || Path::new("stop").exists().then_some(()));
    };
    with_each_protocol(main, |program, protocol, collector| {
        let mut server = Server::start(collector.receive(program, protocol));
        server.until_it_says("the callback of `broken` panicked");
        let stopped = server.stop();
        for scrape in [&collector.scrape_with("warmline_dropped_total"), &stopped.scrape] {
            assert_eq!(scrape.sum("sound", &[]), Some(7.0));
        }
        assert!(stopped.dropped("callback_panicked") > 0);
        collector.scrape_with("model_load_time_seconds_count");
    });
}
