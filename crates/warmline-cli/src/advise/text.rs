//! Advice for a terminal.

use warmline::__private::render::wrapped;

use super::advice::{Advice, AdvisedSettings};
use super::evidence::StartCounts;
use super::setting::Setting;

pub(super) fn render(models: &[Advice], notes: &[String]) -> String {
    let notes = notes.iter().map(|note| wrapped("note: ", note));
    models.iter().map(model).chain(notes).collect::<Vec<_>>().join("\n")
}

/// The model, and how its starts ended.
pub(super) fn headline(advice: &Advice) -> String {
    let StartCounts {
        ok,
        cold,
        killed,
        failed,
        untimed,
        doubtful,
        reloads,
        unstarted,
        lower_bounds,
        batch,
    } = advice.starts;
    let others = [
        (killed, "killed"),
        (failed, "failed"),
        (untimed, "without times"),
        (doubtful, "doubtful"),
        (lower_bounds, "with only a lower bound"),
        (batch, "batch"),
        (reloads, "reloaded"),
        (unstarted, "never started"),
    ];
    let others = others.iter().filter(|(count, _)| *count > 0);
    let others: String = others.map(|(count, how)| format!(", {count} {how}")).collect();
    format!("{}: {ok} ok ({cold} cold){others}", advice.model.escape_debug())
}

fn model(advice: &Advice) -> String {
    let mut text = headline(advice) + "\n";
    for (owner, field, setting) in advice.settings.iter().flat_map(rows) {
        text += &format!("  {owner:<10}  {field}: {}\n", setting.value);
        text += &wrapped(&" ".repeat(14), &setting.explanation());
    }
    text.extend(advice.notes.iter().map(|note| wrapped("  note: ", note)));
    text
}

fn rows(settings: &AdvisedSettings) -> [(&str, &str, &Setting); 8] {
    [
        ("Pod", "startupProbe.periodSeconds", &settings.probe_period_seconds),
        ("Pod", "startupProbe.failureThreshold", &settings.probe_failure_threshold),
        ("Deployment", "progressDeadlineSeconds", &settings.progress_deadline_seconds),
        ("HPA, KEDA", "scaleDown.stabilizationWindowSeconds", &settings.scale_down_window_seconds),
        ("KEDA", "cooldownPeriod", &settings.keda_cooldown_seconds),
        ("Knative", "scale-down-delay", &settings.knative_scale_down_delay_seconds),
        ("Knative", "scale-to-zero-pod-retention-period", &settings.knative_retention_seconds),
        ("Knative", "progress-deadline", &settings.progress_deadline_seconds),
    ]
}
