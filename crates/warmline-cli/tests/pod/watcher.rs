//! A running `warmline pod --watch`, and the dashboard that shows what it found.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use end_to_end::{Prometheus, Running, repository};
use serde_json::Value;

use crate::soon;

pub(crate) fn watching(watch: &mut Command) -> Running {
    let mut watcher = Running::start(watch);
    watcher.until("it watches", |it| it.stderr().contains("watching the pods").then_some(()));
    watcher
}

/// The loads that the watcher has printed, once there are `count`.
pub(crate) fn printed(watcher: &mut Running, count: usize) -> Vec<Value> {
    let text = watcher.until(&format!("{count} starts"), |it| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        Some(it.stdout()).filter(|text| text.matches('\n').count() >= count)
    });
    text.lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["loads"][0].take())
        .collect()
}

/// What a panel of the shipped dashboard shows, by the value of `label`.
pub(crate) fn shown(prometheus: &Prometheus, title: &str, label: &str) -> BTreeMap<String, f64> {
    let json = fs::read(repository("otel-collector/grafana/dashboards/pods.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&json).unwrap();
    let mut panels = dashboard["panels"].as_array().unwrap().iter();
    let panel = panels.find(|panel| panel["title"] == title).unwrap();
    let mut answers = panel["targets"].as_array().unwrap().iter().map(|target| {
        let query = target["expr"].as_str().unwrap().replace("$model", ".*");
        prometheus.query(&query.replace("$__range_s", "21600").replace("$__range", "6h"))
    });
    let first = answers.next().unwrap();
    assert!(first.is_empty() || answers.all(|answer| !answer.is_empty()), "{title}");
    let value = |labels: end_to_end::Labels| labels.get(label).cloned().unwrap_or_default();
    first.into_iter().map(|(labels, number)| (value(labels), number)).collect()
}

#[track_caller]
pub(crate) fn assert_shows(
    prometheus: &Prometheus,
    title: &str,
    label: &str,
    truth: &[(&str, f64)],
) {
    let truth: BTreeMap<_, _> = truth.iter().map(|&(key, value)| (key.into(), value)).collect();
    soon(&format!("{title} to show {truth:?}"), || {
        let shown = shown(prometheus, title, label);
        println!("{title} shows {shown:?}");
        (shown == truth).then_some(())
    });
}
