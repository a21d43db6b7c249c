//! A YAML or JSON value that knows where its parts were written.

use std::ops::Range;

/// Two nodes are equal if they mean the same, wherever they were written.
#[derive(Clone, Debug)]
pub(in crate::inject) struct Node {
    pub(super) value: Value,
    pub(super) origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Text(String),
    /// A scalar that may be no text, as written. Kubernetes reads `0644` and `yes` by YAML 1.1.
    Literal(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Origin {
    Written {
        bytes: Range<usize>,
        is_flow: bool,
    },
    /// The node came through an alias or a merge key.
    Inherited,
    Added,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Self::added(Value::Text(text.into()))
    }
}

impl From<u16> for Node {
    fn from(number: u16) -> Self {
        Self::added(Value::Literal(number.to_string()))
    }
}

impl From<bool> for Node {
    fn from(flag: bool) -> Self {
        Self::added(Value::Literal(flag.to_string()))
    }
}

impl Node {
    fn added(value: Value) -> Self {
        Self { value, origin: Origin::Added }
    }

    pub(in crate::inject) fn null() -> Self {
        Self::added(Value::Literal(String::new()))
    }

    pub(in crate::inject) fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::added(Value::List(items.into_iter().map(Into::into).collect()))
    }

    pub(in crate::inject) fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::added(Value::Map(entries.into_iter().map(|(key, it)| (key.into(), it)).collect()))
    }

    /// A copy that can be put elsewhere in the document.
    pub(in crate::inject) fn copied(&self) -> Self {
        self.with_origin(&Origin::Added)
    }

    pub(super) fn with_origin(&self, origin: &Origin) -> Self {
        let copy = |node: &Self| node.with_origin(origin);
        let value = match &self.value {
            Value::List(items) => Value::List(items.iter().map(copy).collect()),
            Value::Map(entries) => {
                Value::Map(entries.iter().map(|(key, value)| (copy(key), copy(value))).collect())
            }
            scalar => scalar.clone(),
        };
        Self { value, origin: origin.clone() }
    }

    pub(super) fn bytes(&self) -> Option<Range<usize>> {
        match &self.origin {
            Origin::Written { bytes, .. } => Some(bytes.clone()),
            _ => None,
        }
    }

    pub(in crate::inject) fn is_null(&self) -> bool {
        matches!(&self.value, Value::Literal(it) if ["", "~", "null", "Null", "NULL"].contains(&&**it))
    }

    pub(in crate::inject) fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    pub(in crate::inject) fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub(in crate::inject) fn is_empty(&self) -> bool {
        match &self.value {
            Value::List(items) => items.is_empty(),
            Value::Map(entries) => entries.is_empty(),
            _ => self.is_null(),
        }
    }

    /// A scalar's text, or a number's digits.
    pub(in crate::inject) fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Literal(text) if !self.is_null() => Some(text),
            _ => None,
        }
    }

    /// Of a key that is written twice, kubectl takes the last.
    fn position(&self, key: &str) -> Option<usize> {
        let Value::Map(entries) = &self.value else { return None };
        entries.iter().rposition(|(name, _)| name.scalar() == Some(key))
    }

    pub(in crate::inject) fn get(&self, key: &str) -> Option<&Self> {
        let Value::Map(entries) = &self.value else { return None };
        Some(&entries[self.position(key)?].1)
    }

    pub(in crate::inject) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let position = self.position(key)?;
        let Value::Map(entries) = &mut self.value else { return None };
        Some(&mut entries[position].1)
    }

    /// What these keys lead to, unless that is null.
    pub(in crate::inject) fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.get(key)).filter(|node| !node.is_null())
    }

    pub(in crate::inject) fn scalar_at(&self, keys: &[&str]) -> Option<&str> {
        self.at(keys)?.scalar()
    }

    /// The items of the list under `key`, or none.
    pub(in crate::inject) fn items(&self, key: &str) -> &[Self] {
        match self.get(key).map(|node| &node.value) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    pub(in crate::inject) fn items_mut(&mut self, key: &str) -> Option<&mut Vec<Self>> {
        match &mut self.get_mut(key)?.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// The keys and values of a map, or the items of a list with an empty key each.
    pub(in crate::inject) fn children_mut(&mut self) -> Vec<(&str, &mut Self)> {
        match &mut self.value {
            Value::List(items) => items.iter_mut().map(|item| ("", item)).collect(),
            Value::Map(entries) => entries
                .iter_mut()
                .map(|(key, value)| (key.scalar().unwrap_or_default(), value))
                .collect(),
            _ => Vec::new(),
        }
    }

    pub(in crate::inject) fn keys(&self) -> Vec<&str> {
        let Value::Map(entries) = &self.value else { return Vec::new() };
        entries.iter().filter_map(|(key, _)| key.scalar()).collect()
    }

    /// Sets a map's key, in its old place or else last.
    pub(in crate::inject) fn set(&mut self, key: &str, value: Self) {
        let position = self.position(key);
        let Value::Map(entries) = &mut self.value else { return };
        match position {
            Some(position) if entries[position].1 == value => {}
            Some(position) => entries[position] = (key.into(), value),
            None => entries.push((key.into(), value)),
        }
    }

    /// The value of `key`, which becomes `empty` if it is missing or null.
    pub(in crate::inject) fn get_or_insert(&mut self, key: &str, empty: Self) -> &mut Self {
        if self.at(&[key]).is_none() {
            self.set(key, empty);
        }
        match self.position(key) {
            Some(position) => self.children_mut().swap_remove(position).1,
            None => self,
        }
    }

    /// The list's items. A node that is no list becomes an empty one.
    pub(in crate::inject) fn as_list(&mut self) -> &mut Vec<Self> {
        match self.value {
            Value::List(ref mut items) => items,
            _ => {
                *self = Self::list::<Self>([]);
                self.as_list()
            }
        }
    }

    pub(in crate::inject) fn remove(&mut self, key: &str) {
        if let Value::Map(entries) = &mut self.value {
            entries.retain(|(name, _)| name.scalar() != Some(key));
        }
    }
}
