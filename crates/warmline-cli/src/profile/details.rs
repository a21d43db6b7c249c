//! What lines say of a step, before it becomes attributes.
//!
//! Searching a text for secrets costs more than reading its line did, and most loads of a long log
//! are never shown. So that waits for [`Details::into_attributes`], which is the only way out.

use std::borrow::Cow;

use warmline::__private::text::shorten;
use warmline::__private::timeline::{Attribute, Attributes};

use super::units::parse_size;

#[derive(Debug, Default)]
pub(crate) struct Details(Vec<StepDetail>);

#[derive(Debug)]
struct StepDetail {
    key: Cow<'static, str>,
    text: String,
    /// A pattern's group captured the text, so it may be a number or a size.
    is_group: bool,
}

impl Details {
    pub(crate) fn set(&mut self, key: &'static str, text: String) {
        self.insert(StepDetail { key: key.into(), text, is_group: false });
    }

    pub(super) fn set_group(&mut self, name: &str, text: String) {
        self.insert(StepDetail { key: name.to_owned().into(), text, is_group: true });
    }

    fn insert(&mut self, detail: StepDetail) {
        self.0.retain(|known| known.key != detail.key);
        self.0.push(detail);
    }

    pub(crate) fn is(&self, key: &str, text: &str) -> bool {
        self.0.iter().any(|detail| detail.key == key && detail.text == text)
    }

    pub(crate) fn into_attributes(self) -> Attributes {
        let mut attributes = Attributes::default();
        for StepDetail { key, text, is_group } in self.0 {
            // A secret may be all digits.
            let text = if is_group { shorten(text, usize::MAX) } else { text };
            let size = |text: &str| parse_size(text).map(|bytes| Attribute::Integer(bytes as i64));
            let (key, number) = match &*key {
                key if !is_group => (key, None),
                "bytes" => ("bytes", size(&text)),
                "gib" => ("bytes", size(&format!("{text} GiB"))),
                key => (key, number(&text)),
            };
            attributes.set(key, number.unwrap_or(Attribute::Text(text)));
        }
        attributes
    }
}

fn number(text: &str) -> Option<Attribute> {
    let float = || text.parse().ok().filter(|n: &f64| n.is_finite()).map(Attribute::Float);
    text.parse().ok().map(Attribute::Integer).or_else(float)
}
