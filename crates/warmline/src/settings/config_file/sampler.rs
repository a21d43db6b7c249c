//! `sampler`.

use opentelemetry::trace::{Link, SpanKind, TraceContextExt, TraceId};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{Sampler, SamplingResult, ShouldSample};
use warmline_declarations::Node;

use super::reader::ConfigReader;

impl ConfigReader<'_> {
    pub(super) fn sampler(&mut self, choice: &Node) -> Option<Box<dyn ShouldSample>> {
        let kinds = ["parent_based", "trace_id_ratio_based", "always_on", "always_off"];
        Some(match self.choice(choice, &kinds)? {
            ("always_on", _) => Box::new(Sampler::AlwaysOn),
            ("always_off", _) => Box::new(Sampler::AlwaysOff),
            ("trace_id_ratio_based", node) => {
                Box::new(Sampler::TraceIdRatioBased(self.ratio(node)?))
            }
            (_, node) => Box::new(self.parent_based(node)),
        })
    }

    fn ratio(&mut self, node: &Node) -> Option<f64> {
        let fields = self.fields(node, &["ratio"], &[]);
        let Some(ratio) = fields.get("ratio") else { return Some(1.0) };
        let parse = |text: &str| text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
        self.walk.parsed(ratio, "a ratio", "write a number from 0 to 1", parse)
    }

    fn parent_based(&mut self, node: &Node) -> ParentBased {
        let cases = [
            "root",
            "remote_parent_sampled",
            "remote_parent_not_sampled",
            "local_parent_sampled",
            "local_parent_not_sampled",
        ];
        let fields = self.fields(node, &cases, &[]);
        let [root, remote_sampled, remote_not_sampled, local_sampled, local_not_sampled] = cases
            .map(|case| {
                let default =
                    if case.contains("not") { Sampler::AlwaysOff } else { Sampler::AlwaysOn };
                fields.get(case).and_then(|node| self.sampler(node)).unwrap_or(Box::new(default))
            });
        ParentBased { root, remote_sampled, remote_not_sampled, local_sampled, local_not_sampled }
    }
}

/// A parent-based sampler with a choice for each case. The SDK's takes one only for the root.
#[derive(Clone, Debug)]
struct ParentBased {
    root: Box<dyn ShouldSample>,
    remote_sampled: Box<dyn ShouldSample>,
    remote_not_sampled: Box<dyn ShouldSample>,
    local_sampled: Box<dyn ShouldSample>,
    local_not_sampled: Box<dyn ShouldSample>,
}

impl ShouldSample for ParentBased {
    fn should_sample(
        &self,
        context: Option<&Context>,
        trace_id: TraceId,
        name: &str,
        kind: &SpanKind,
        attributes: &[KeyValue],
        links: &[Link],
    ) -> SamplingResult {
        let span = context.map(Context::span);
        let parent = span.as_ref().map(|span| span.span_context()).filter(|ids| ids.is_valid());
        let sampler = match parent.map(|parent| (parent.is_remote(), parent.is_sampled())) {
            None => &self.root,
            Some((true, true)) => &self.remote_sampled,
            Some((true, false)) => &self.remote_not_sampled,
            Some((false, true)) => &self.local_sampled,
            Some((false, false)) => &self.local_not_sampled,
        };
        sampler.should_sample(context, trace_id, name, kind, attributes, links)
    }
}
