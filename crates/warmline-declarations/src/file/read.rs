//! From a YAML tree to declarations, collecting every problem on the way.

use wildmatch::WildMatch;

use super::check::{self, Fault, Part};
use super::problem::Place;
use super::walk::Walk;
use super::yaml::{Node, Value};
use super::{Aggregation, Declaration, Kind, Section, View};

const FILE_KEYS: &[&str] =
    &["dimensions", "ts_metrics", "model_metrics", "metrics", "views", "mode"];
const METRIC_KEYS: &[&str] =
    &["name", "unit", "description", "dimensions", "buckets", "max_series"];
const VIEW_KEYS: &[&str] =
    &["match", "rename", "buckets", "aggregation", "keep_dimensions", "max_series", "drop"];

#[derive(Default)]
pub(super) struct FileReader {
    pub(super) metrics: Vec<(Place, Declaration)>,
    pub(super) views: Vec<(Place, View)>,
    pub(super) has_frontend_section: bool,
    pub(super) walk: Walk,
}

impl FileReader {
    pub(super) fn document(&mut self, document: &Node) {
        for (key, node) in self.walk.fields(document, FILE_KEYS).0 {
            if let Some(section) = Section::IN_FILES.into_iter().find(|s| s.key() == key) {
                self.has_frontend_section |= section == Section::Frontend;
                self.section(section, &node);
            } else if key == "views" {
                self.walk.list(&node).iter().for_each(|view| self.view(view));
            } else if key == "dimensions" {
                // `dimensions` only holds YAML anchors, but a slip here spreads to every metric.
                let (names, places) = self.names(&node);
                for (index, Fault { what, fix }) in check::repeated_or_empty(&names) {
                    self.walk.error(places[index], what, fix);
                }
            }
        }
    }

    fn section(&mut self, section: Section, node: &Node) {
        for (key, metrics) in self.walk.fields(node, &Kind::ALL.map(Kind::key)).0 {
            for kind in Kind::ALL.into_iter().filter(|kind| kind.key() == key) {
                for metric in self.walk.list(&metrics) {
                    self.metric(section, kind, metric);
                }
            }
        }
    }

    fn metric(&mut self, section: Section, kind: Kind, node: &Node) {
        let fields = self.walk.fields(node, METRIC_KEYS);
        if matches!(*node.value, Value::Text(_) | Value::List(_)) {
            return;
        }
        let mut text = |key| fields.get(key).and_then(|node| self.walk.text(node));
        let (name, unit, description) = (text("name"), text("unit"), text("description"));
        let dimensions = fields.get("dimensions").map(|node| self.names(node));
        let (dimensions, dimension_places) = dimensions.unwrap_or_default();
        let declaration = Declaration {
            section,
            kind,
            name: name.unwrap_or_default(),
            unit: unit.unwrap_or_default(),
            description,
            dimensions,
            buckets: fields.get("buckets").and_then(|node| self.numbers(node)),
            max_series: fields.get("max_series").and_then(|node| self.count(node)),
        };
        let place_of = |key| fields.get(key).map_or(node.place, |node| node.place);
        for (part, Fault { what, fix }) in check::faults(&declaration) {
            let place = match part {
                // The value's wrong type has been reported, so don't also report it as missing.
                Part::Key(key @ ("name" | "unit")) if !fields.is_text_or_absent(key) => continue,
                Part::Key(key) => place_of(key),
                Part::Dimension(index) => dimension_places[index],
            };
            self.walk.error(place, what, fix);
        }
        if !declaration.name.is_empty() {
            self.metrics.push((place_of("name"), declaration));
        }
    }

    fn view(&mut self, node: &Node) {
        let fields = self.walk.fields(node, VIEW_KEYS);
        let pattern = fields.get("match").and_then(|node| self.walk.text(node));
        let view = View {
            pattern: WildMatch::new(pattern.as_deref().unwrap_or_default()),
            rename: fields.get("rename").and_then(|node| self.walk.text(node)),
            buckets: fields.get("buckets").and_then(|node| self.numbers(node)),
            aggregation: fields.get("aggregation").and_then(|node| self.aggregation(node)),
            keep_dimensions: fields.get("keep_dimensions").map(|node| self.names(node).0),
            max_series: fields.get("max_series").and_then(|node| self.count(node)),
            drop: fields.get("drop").and_then(|node| self.walk.flag(node)),
            ..View::default()
        };
        let place_of = |key| fields.get(key).map_or(node.place, |node| node.place);
        for (key, Fault { what, fix }) in check::view_faults(&view) {
            self.walk.error(place_of(key), what, fix);
        }
        if pattern.is_some() {
            self.views.push((place_of("match"), view));
        }
    }

    fn names(&mut self, node: &Node) -> (Vec<String>, Vec<Place>) {
        let items = self.walk.list(node).iter();
        items.filter_map(|item| Some((self.walk.text(item)?, item.place))).unzip()
    }

    fn numbers(&mut self, node: &Node) -> Option<Vec<f64>> {
        let number = |text: &str| text.replace('_', "").parse().ok();
        let fix = "write it as 0.25 or 1e3, in the metric's unit; +Inf is always added";
        let items = self.walk.list(node).iter();
        let numbers: Vec<_> =
            items.map(|item| self.walk.parsed(item, "a number", fix, number)).collect();
        match *node.value {
            Value::List(_) => numbers.into_iter().collect(),
            _ => None,
        }
    }

    fn aggregation(&mut self, node: &Node) -> Option<Aggregation> {
        let fix = "write `exponential` or `explicit`";
        self.walk.parsed(node, "an aggregation", fix, Aggregation::parse)
    }

    fn count(&mut self, node: &Node) -> Option<usize> {
        let count = |text: &str| text.replace('_', "").parse().ok();
        self.walk.parsed(node, "a whole number", "write digits only, as in 500", count)
    }
}
