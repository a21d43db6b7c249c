//! `resource`.

use opentelemetry::{Array, KeyValue, StringValue, Value};
use warmline_declarations::Node;

use super::reader::{ConfigReader, integer};

const TYPES: [&str; 8] =
    ["string", "bool", "int", "double", "string_array", "bool_array", "int_array", "double_array"];
/// What OpenTelemetry's templates have where no name was given. The program's own is better.
const NO_SERVICE: &str = "unknown_service";

impl ConfigReader<'_> {
    pub(super) fn resource(&mut self, node: &Node) {
        let supported = ["attributes", "attributes_list", "detection/development"];
        let fields = self.fields(node, &supported, &["schema_url"]);
        self.text_as(&fields, "attributes_list", "OTEL_RESOURCE_ATTRIBUTES");
        if let Some(detection) = fields.get("detection/development") {
            self.detection(detection);
        }
        for item in self.items(&fields, "attributes") {
            let is_named = |pair: &KeyValue| *pair != KeyValue::new("service.name", NO_SERVICE);
            let attribute = self.attribute(item).filter(is_named);
            self.configuration.resource.extend(attribute);
        }
    }

    /// The host, the process and the container are always detected.
    fn detection(&mut self, node: &Node) {
        let fields = self.fields(node, &["detectors"], &["attributes"]);
        for item in self.items(&fields, "detectors") {
            let detector = self.choice(item, &["service", "host", "process", "container"]);
            if let (Some(("service", _)), Some(name)) =
                (detector, self.env.text("OTEL_SERVICE_NAME"))
            {
                self.set("OTEL_SERVICE_NAME", item, name);
            }
        }
    }

    fn attribute(&mut self, item: &Node) -> Option<KeyValue> {
        let fields = self.fields(item, &["name", "value", "type"], &[]);
        let name = self.required(&fields, "name", item).and_then(|name| self.walk.text(name))?;
        let kind = self.word(&fields, "type", &TYPES, &[]).unwrap_or("string");
        let node = fields.get("value")?;
        let text = |text: &str| Some(StringValue::from(text.to_owned()));
        let flag = |text: &str| text.to_ascii_lowercase().parse().ok();
        let double = |text: &str| text.parse().ok();
        let value = match kind {
            "bool" => Value::Bool(self.one(node, kind, flag)?),
            "int" => Value::I64(self.one(node, kind, integer)?),
            "double" => Value::F64(self.one(node, kind, double)?),
            "string_array" => Value::Array(Array::String(self.many(node, kind, text)?)),
            "bool_array" => Value::Array(Array::Bool(self.many(node, kind, flag)?)),
            "int_array" => Value::Array(Array::I64(self.many(node, kind, integer)?)),
            "double_array" => Value::Array(Array::F64(self.many(node, kind, double)?)),
            _ => Value::String(self.one(node, kind, text)?),
        };
        Some(KeyValue::new(name, value))
    }

    fn one<T>(&mut self, node: &Node, kind: &str, parse: fn(&str) -> Option<T>) -> Option<T> {
        self.walk.parsed(node, &format!("fit for the type {kind}"), "change it, or `type`", parse)
    }

    pub(super) fn many<T>(
        &mut self,
        node: &Node,
        kind: &str,
        parse: fn(&str) -> Option<T>,
    ) -> Option<Vec<T>> {
        self.walk.list(node).iter().map(|item| self.one(item, kind, parse)).collect()
    }
}
