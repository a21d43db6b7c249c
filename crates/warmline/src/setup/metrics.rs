//! One `/metrics`, in a program that has metrics of its own.

use super::Telemetry;

impl Telemetry {
    /// What `/metrics` would say, for a program that keeps its own route. A handler that can't
    /// borrow this can keep [`Routes`](crate::Routes), which has the same method.
    pub fn metrics_text(&self) -> String {
        self.routes().metrics_text()
    }

    /// Serves a `prometheus` 0.14 registry on our `/metrics`, and sends it with our OTLP metrics.
    ///
    /// The registry is gathered at each scrape and push, so metrics that are registered later are
    /// included. They keep their names and buckets: views, the metric logs and
    /// [`unload`](crate::unload) don't apply to them.
    ///
    /// ```
    /// # let telemetry = warmline::builder().build()?;
    /// telemetry.add_prometheus_registry(prometheus::default_registry().clone());
    /// # Ok::<(), warmline::InitError>(())
    /// ```
    pub fn add_prometheus_registry(&self, registry: prometheus::Registry) {
        self.wiring.exports.metrics.pipeline.registries.add(registry);
    }
}
