//! `views` and `cardinality_limits`, as views of ours.

use warmline_declarations::{
    Aggregation, DimensionFilter, Fault, Fields, Node, Selector, View, view_faults,
};
use wildmatch::WildMatch;

use super::reader::ConfigReader;

const INSTRUMENT_TYPES: [&str; 7] = [
    "counter",
    "up_down_counter",
    "gauge",
    "histogram",
    "observable_counter",
    "observable_up_down_counter",
    "observable_gauge",
];

impl ConfigReader<'_> {
    pub(super) fn view(&mut self, item: &Node) -> Option<View> {
        let fields = self.fields(item, &["selector", "stream"], &[]);
        let (selector, stream) = (fields.present("selector"), fields.present("stream"));
        let (Some(selector), Some(stream)) = (selector, stream) else {
            self.walk.error(item.place, "a view needs `selector` and `stream`", "add both");
            return None;
        };
        let selected = self.selector(selector);
        let keys = ["name", "aggregation", "aggregation_cardinality_limit", "attribute_keys"];
        let stream = self.fields(stream, &keys, &["description"]);
        let mut view = View {
            rename: self.text(&stream, "name"),
            max_series: self.number(&stream, "aggregation_cardinality_limit").map(|n| n as usize),
            // Each view makes a stream of its own, so no other view drops what this one selects.
            drop: Some(false),
            ..selected.clone().unwrap_or_default()
        };
        if let Some(aggregation) = stream.get("aggregation") {
            self.aggregation(aggregation, &mut view);
        }
        if let Some(keys) = stream.get("attribute_keys") {
            self.attribute_keys(keys, &mut view);
        }
        selected.and_then(|_| self.usable(view, item))
    }

    /// A view that changes nothing yet. `None` if we can't tell what it selects.
    fn selector(&mut self, node: &Node) -> Option<View> {
        let unsupported = ["meter_version", "meter_schema_url"];
        let keys = ["instrument_name", "instrument_type", "unit", "meter_name"];
        let fields = self.fields(node, &[&keys[..], &unsupported].concat(), &[]);
        let selector = Selector {
            instrument_type: self.word(&fields, "instrument_type", &INSTRUMENT_TYPES, &[]),
            unit: self.text(&fields, "unit"),
            meter: self.text(&fields, "meter_name"),
        };
        let name = self.text(&fields, "instrument_name");
        if let Some((key, node)) = unsupported.iter().find_map(|key| Some((key, fields.get(key)?)))
        {
            self.unsupported(node, &format!("a view that selects by `{key}`"));
            return None;
        }
        Some(View::selecting(name.as_deref().unwrap_or("*"), selector))
    }

    fn aggregation(&mut self, choice: &Node, view: &mut View) -> Option<()> {
        let kinds =
            ["explicit_bucket_histogram", "base2_exponential_bucket_histogram", "drop", "default"];
        match self.choice(choice, &kinds)? {
            ("explicit_bucket_histogram", node) => {
                let fields = self.fields(node, &["boundaries"], &["record_min_max"]);
                view.aggregation = Some(Aggregation::Explicit);
                view.buckets = self.many(fields.get("boundaries")?, "double", |n| n.parse().ok());
            }
            ("base2_exponential_bucket_histogram", node) => {
                self.fields(node, &[], &["max_scale", "max_size", "record_min_max"]);
                view.aggregation = Some(Aggregation::Exponential);
            }
            (kind, _) => view.drop = Some(kind == "drop"),
        }
        Some(())
    }

    fn attribute_keys(&mut self, node: &Node, view: &mut View) {
        let fields = self.fields(node, &["included", "excluded"], &[]);
        let (included, excluded) =
            (self.names(&fields, "included"), self.names(&fields, "excluded"));
        let globs = |names: &[String]| names.iter().map(|name| WildMatch::new(name)).collect();
        let filter = DimensionFilter {
            included: globs(included.as_deref().unwrap_or(&["*".into()])),
            excluded: globs(&excluded.unwrap_or_default()),
        };
        match included {
            // A plain list also works on instruments whose attributes we don't know beforehand.
            Some(names) if !names.iter().any(|name| name.contains(['*', '?'])) => {
                view.keep_dimensions =
                    Some(names.into_iter().filter(|name| filter.keeps(name)).collect());
            }
            _ => view.dimension_filter = Some(filter),
        }
    }

    fn names(&mut self, fields: &Fields, key: &str) -> Option<Vec<String>> {
        self.many(fields.get(key)?, "string", |name| Some(name.into()))
    }

    pub(super) fn cardinality_limits(&mut self, node: &Node) {
        let keys = [&["default"], &INSTRUMENT_TYPES[..]].concat();
        let fields = self.fields(node, &keys, &[]);
        for key in keys {
            let Some(limit) = self.number(&fields, key) else { continue };
            let instrument_type = (key != "default").then_some(key);
            let all = View::selecting("*", Selector { instrument_type, ..Selector::default() });
            let view = self.usable(View { max_series: Some(limit as usize), ..all }, node);
            self.configuration.views.extend(view);
        }
    }

    /// OpenTelemetry allows more than we do, so a fault is only a warning.
    fn usable(&mut self, mut view: View, node: &Node) -> Option<View> {
        for (key, Fault { what, fix }) in view_faults(&view) {
            match key {
                "rename" => view.rename = None,
                "buckets" => (view.buckets, view.aggregation) = (None, None),
                "max_series" => view.max_series = None,
                _ => {
                    self.walk.warning(node.place, format!("this view is ignored: {what}"), fix);
                    return None;
                }
            }
            // The rest of the view is kept, as it may hide an attribute that must not be exported.
            self.walk.warning(node.place, format!("a part of this is ignored: {what}"), fix);
        }
        Some(view)
    }
}
