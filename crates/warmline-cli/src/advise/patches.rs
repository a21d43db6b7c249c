//! Advice as patches for Kubernetes objects, written as text to keep each reason beside its value.

use std::collections::HashMap;

use super::advice::{Advice, AdvisedSettings};
use super::setting::Setting;
use super::text::headline;
use super::workload::{DEPLOYMENT, UNPATCHABLE, Workload};
use crate::CommandError;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Autoscaler {
    Hpa,
    Keda,
    Knative,
    None,
}

/// What the patches are to be applied to.
#[derive(Debug, clap::Args)]
pub(super) struct PatchTarget {
    /// The autoscaler that the YAML is for.
    #[arg(long, value_enum, default_value = "hpa")]
    autoscaler: Autoscaler,
    /// The objects and the container that the YAML patches [default: those of the pods, else named after the model].
    #[arg(long, value_name = "[KIND/]NAME[:CONTAINER]")]
    workload: Option<Workload>,
    /// The namespace that those objects name in their manifests.
    #[arg(short, long, value_name = "NAME", value_parser = super::workload::label)]
    namespace: Option<String>,
}

impl PatchTarget {
    fn workload_of(&self, advice: &Advice) -> Result<Workload, CommandError> {
        let workload = match (self.workload.clone(), advice.workload.clone()) {
            // With no container given, `given.container` is the workload's name.
            (Some(given), Some(seen))
                if [&seen.container, &given.name].contains(&&given.container) =>
            {
                Some(Workload { kind: given.kind, name: given.name, ..seen })
            }
            (None, Some(seen)) if seen.kind == UNPATCHABLE => {
                return Err(CommandError::Unusable(format!(
                    "the pods of {:?} belong to no Deployment, StatefulSet or DaemonSet; name one \
                     with --workload, or take the values from `-o text`",
                    advice.model
                )));
            }
            (given, seen) => given.or(seen).or_else(|| Workload::named_after(&advice.model)),
        };
        let nameless =
            format!("{:?} gives no Kubernetes name; give one with --workload", advice.model);
        workload.ok_or(CommandError::Unusable(nameless))
    }
}

pub(super) fn render(
    models: &[Advice],
    notes: &[String],
    target: &PatchTarget,
) -> Result<String, CommandError> {
    let mut preface = vec!["Patches for objects that exist, from `warmline advise`.".to_owned()];
    preface.extend_from_slice(notes);
    let mut documents = Vec::new();
    let mut owners = HashMap::new();
    for advice @ Advice { model, .. } in models {
        preface.push(headline(advice));
        preface.extend(advice.notes.iter().map(|note| format!("  {note}")));
        let Some(settings) = &advice.settings else { continue };

        let mut workload = target.workload_of(advice)?;
        if let Some(other) = owners.insert(workload.name.clone(), model) {
            return Err(CommandError::Unusable(format!(
                "{other:?} and {model:?} would both patch {:?}; choose one with --model",
                workload.name
            )));
        }
        if matches!(target.autoscaler, Autoscaler::None) {
            preface.push(format!("  Apply it with: {}", kubectl_patch(&workload, target)));
        }
        // Kustomize matches a patch by the namespace in the manifest, and not in the cluster.
        workload.namespace.clone_from(&target.namespace);
        let pods = pod_template(&workload, settings);
        documents.extend(match target.autoscaler {
            Autoscaler::Hpa => vec![pods, hpa(&workload, settings)],
            Autoscaler::Keda => vec![pods, keda(&workload, settings)],
            Autoscaler::Knative => vec![knative(&workload, settings)],
            Autoscaler::None => vec![pods],
        });
    }
    let preface: String = preface.iter().map(|line| format!("# {line}\n")).collect();
    Ok(preface + &documents.join("---\n"))
}

fn kubectl_patch(workload: &Workload, target: &PatchTarget) -> String {
    let namespace = target.namespace.as_ref().or(workload.namespace.as_ref());
    let namespace = namespace.map(|name| format!(" -n {name}")).unwrap_or_default();
    let kind = workload.kind.to_ascii_lowercase();
    format!("kubectl patch {kind}/{}{namespace} --patch-file FILE", workload.name)
}

fn pod_template(workload: &Workload, settings: &AdvisedSettings) -> String {
    let mut patch = Patch::of("apps/v1", workload.kind, workload);
    if workload.kind == DEPLOYMENT {
        patch = patch.number("progressDeadlineSeconds", &settings.progress_deadline_seconds);
    }
    patch = patch.under(&["template", "spec", "containers"]).item_named(&workload.container);
    if workload.probe_action.as_ref().is_some_and(Vec::is_empty) {
        let (period, failures) =
            (&settings.probe_period_seconds, &settings.probe_failure_threshold);
        let advice = format!(
            "# It has no startup probe, and no other that can be copied. Add one with \
             periodSeconds: {} and failureThreshold: {}.",
            period.value, failures.value
        );
        return patch.line(&advice).text;
    }
    patch = patch.under(&["startupProbe"]);
    if let Some(action) = &workload.probe_action {
        patch = patch.line("# it has no startup probe, so this asks what its other probe does");
        patch = action.iter().fold(patch, |patch, line| patch.line(line));
    }
    patch
        .number("periodSeconds", &settings.probe_period_seconds)
        .number("failureThreshold", &settings.probe_failure_threshold)
        .text
}

fn hpa(workload: &Workload, settings: &AdvisedSettings) -> String {
    Patch::of("autoscaling/v2", "HorizontalPodAutoscaler", workload).scale_down(settings).text
}

fn keda(workload: &Workload, settings: &AdvisedSettings) -> String {
    Patch::of("keda.sh/v1alpha1", "ScaledObject", workload)
        .number("cooldownPeriod", &settings.keda_cooldown_seconds)
        .under(&["advanced", "horizontalPodAutoscalerConfig"])
        .scale_down(settings)
        .text
}

fn knative(workload: &Workload, settings: &AdvisedSettings) -> String {
    let delay = &settings.knative_scale_down_delay_seconds;
    let retention = &settings.knative_retention_seconds;
    Patch::of("serving.knative.dev/v1", "Service", workload)
        .under(&["template", "metadata", "annotations"])
        .duration("serving.knative.dev/progress-deadline", &settings.progress_deadline_seconds)
        .duration("autoscaling.knative.dev/scale-down-delay", delay)
        .duration("autoscaling.knative.dev/scale-to-zero-pod-retention-period", retention)
        .text
}

/// A YAML document that is written line by line, each key inside the last.
struct Patch {
    text: String,
    depth: usize,
}

impl Patch {
    fn of(api_version: &str, kind: &str, Workload { name, namespace, .. }: &Workload) -> Self {
        let mut text =
            format!("apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: \"{name}\"\n");
        text.extend(namespace.iter().map(|name| format!("  namespace: \"{name}\"\n")));
        Self { text, depth: 0 }.under(&["spec"])
    }

    fn line(mut self, line: &str) -> Self {
        self.text.extend([&"  ".repeat(self.depth), line, "\n"]);
        self
    }

    fn open(self, line: &str) -> Self {
        Self { depth: self.depth + 1, ..self.line(line) }
    }

    fn under(self, keys: &[&str]) -> Self {
        keys.iter().fold(self, |patch, key| patch.open(&format!("{key}:")))
    }

    fn item_named(self, name: &str) -> Self {
        self.open(&format!("- name: \"{name}\""))
    }

    fn number(self, key: &str, setting: &Setting) -> Self {
        self.because(setting).line(&format!("{key}: {}", setting.value))
    }

    fn duration(self, key: &str, setting: &Setting) -> Self {
        self.because(setting).line(&format!("{key}: {}s", setting.value))
    }

    fn because(self, setting: &Setting) -> Self {
        self.line(&format!("# {}", setting.explanation()))
    }

    fn scale_down(self, settings: &AdvisedSettings) -> Self {
        self.under(&["behavior", "scaleDown"])
            .number("stabilizationWindowSeconds", &settings.scale_down_window_seconds)
    }
}
