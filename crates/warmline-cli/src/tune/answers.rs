//! Whether a server's answers have changed, allowing for the parts that differ by themselves.

use std::collections::BTreeMap;
use std::mem::discriminant;

use serde_json::Value;

/// Another number of threads adds floats up in another order.
const RELATIVE_TOLERANCE: f64 = 1e-3;
const ABSOLUTE_TOLERANCE: f64 = 1e-5;
/// One answer in this many must differ to count as a change. Fewer may be sampling's doing.
const CHANGED_PART: usize = 3;

/// An answer's values, each under a path such as `$.label` or `line 1, word 2`.
type Fields = BTreeMap<String, Value>;

/// What a server's answers to one request have in common.
#[derive(Debug)]
pub(super) struct UsualAnswer {
    /// The fields that every answer had.
    fields: BTreeMap<String, Field>,
    /// Whether no answer had any other field.
    is_whole: bool,
}

#[derive(Debug)]
struct Field {
    example: Value,
    varies: bool,
}

impl UsualAnswer {
    pub(super) fn of<'a>(answers: impl IntoIterator<Item = &'a Vec<u8>>) -> Option<Self> {
        let mut answers = answers.into_iter().map(|answer| fields(answer));
        let first = answers.next()?.into_iter();
        let fields = first.map(|(place, example)| (place, Field { example, varies: false }));
        let mut usual = Self { fields: fields.collect(), is_whole: true };
        for answer in answers {
            usual.is_whole &= usual.fields.keys().eq(answer.keys());
            usual.fields.retain(|place, field| {
                let Some(value) = answer.get(place) else { return false };
                field.varies |= !agree(value, &field.example);
                discriminant(value) == discriminant(&field.example)
            });
        }
        Some(usual)
    }

    pub(super) fn always_varies(&self) -> bool {
        self.fields.values().all(|field| field.varies)
    }

    /// Where `answers` differ from the usual, if enough of them do.
    pub(super) fn change_in(&self, answers: &[&Vec<u8>]) -> Option<String> {
        let mut places: Vec<_> =
            answers.iter().filter_map(|answer| self.difference(&fields(answer))).collect();
        if places.len() * CHANGED_PART < answers.len() { None } else { places.pop() }
    }

    fn difference(&self, answer: &Fields) -> Option<String> {
        let is_usual = |field: &Field, value: &Value| {
            agree(value, &field.example)
                || (field.varies && discriminant(value) == discriminant(&field.example))
        };
        let changed = self
            .fields
            .iter()
            .find(|(place, field)| !answer.get(*place).is_some_and(|value| is_usual(field, value)));
        let added = answer.keys().find(|place| self.is_whole && !self.fields.contains_key(*place));
        changed.map(|(place, _)| place).or(added).cloned()
    }
}

fn agree(one: &Value, other: &Value) -> bool {
    match (one.as_f64(), other.as_f64()) {
        (Some(a), Some(b)) if one.is_f64() || other.is_f64() => {
            (a - b).abs() <= ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * a.abs().max(b.abs())
        }
        _ => one == other,
    }
}

/// An answer is JSON, lines of JSON as in a stream of events, or else words.
fn fields(answer: &[u8]) -> Fields {
    let mut fields = Fields::new();
    if let Ok(json) = serde_json::from_slice(answer) {
        add_json(&mut fields, "$".into(), json);
        return fields;
    }
    let Ok(text) = str::from_utf8(answer) else {
        return [("its bytes".into(), answer.escape_ascii().to_string().into())].into();
    };
    for (line, number) in text.lines().zip(1..) {
        if let Ok(json) = serde_json::from_str(line.strip_prefix("data:").unwrap_or(line)) {
            add_json(&mut fields, format!("line {number}, $"), json);
            continue;
        }
        for (word, place) in line.split_whitespace().zip(1..) {
            let value = word.parse::<serde_json::Number>().map_or(word.into(), Value::Number);
            fields.insert(format!("line {number}, word {place}"), value);
        }
    }
    fields
}

fn add_json(fields: &mut Fields, place: String, json: Value) {
    match json {
        Value::Object(members) => {
            for (key, member) in members {
                add_json(fields, format!("{place}.{key}"), member);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.into_iter().enumerate() {
                add_json(fields, format!("{place}[{index}]"), item);
            }
        }
        value => {
            fields.insert(place, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_never_varied_must_stay_the_same() {
        let json: &[&str] = &[
            r#"{"id": "a", "n": 7, "v": [0.5, 0.25]}"#,
            r#"{"id": "b", "n": 7, "v": [0.5, 0.25]}"#,
        ];
        let events: &[&str] =
            &["data: {\"at\": 1, \"text\": \"hi\"}\n\n", "data: {\"at\": 2, \"text\": \"hi\"}\n\n"];
        let sampled: &[&str] = &["one two three", "four five"];
        for (usual, answer, change) in [
            (json, r#"{"v": [0.50001, 0.25], "n": 7, "id": "c"}"#, None),
            (json, r#"{"id": "c", "n": 7, "v": [0.5, 0.26]}"#, Some("$.v[1]")),
            (json, r#"{"id": "c", "n": 8, "v": [0.5, 0.25]}"#, Some("$.n")),
            (json, r#"{"id": null, "n": 7, "v": [0.5, 0.25]}"#, Some("$.id")),
            (json, r#"{"id": "c", "n": 7, "v": [0.5, 0.25, 0]}"#, Some("$.v[2]")),
            (json, "", Some("$.id")),
            (events, "data: {\"at\": 3, \"text\": \"hi\"}\n\n", None),
            (events, "data: {\"at\": 3, \"text\": \"ho\"}\n\n", Some("line 1, $.text")),
            (sampled, "six seven eight nine", None),
            (sampled, "", Some("line 1, word 1")),
            (&["cat 0.91 in 12ms", "cat 0.91 in 9ms"], "dog 0.91 in 9ms", Some("line 1, word 1")),
        ] {
            let usual = Vec::from_iter(usual.iter().map(|text| text.as_bytes().to_vec()));
            let found = UsualAnswer::of(&usual).unwrap().change_in(&[&answer.into()]);
            assert_eq!(found.as_deref(), change, "{answer}");
        }
    }
}
