//! An opening tag: its checks, its namespace and its attributes.

use quick_xml::escape::unescape;
use quick_xml::events::BytesStart;
use std::borrow::Cow;
use std::ops::Range;

pub const MAX_ATTRIBUTES: usize = 1000;
pub const MAX_NAME_BYTES: usize = 1000;

/// What is wrong with a piece of XML.
pub enum Fault {
    Malformed(String),
    /// A bare `&`, or an entity that XML itself does not define.
    Reference,
    TooLarge,
}

/// Where its parts lie in the tag.
struct Attribute {
    name: Range<usize>,
    local_start: usize,
    value: Range<usize>,
}

struct Binding {
    prefix: Vec<u8>,
    namespace: Vec<u8>,
    depth: usize,
}

pub struct Tag<'a> {
    /// Without its prefix.
    pub name: &'a [u8],
    pub namespace: &'a [u8],
    /// The root's is 1.
    pub depth: usize,
    bytes: &'a [u8],
    attributes: &'a [Attribute],
    has_references: bool,
}

impl<'a> Tag<'a> {
    /// Each attribute's name without its prefix, and its value as written.
    pub fn attributes(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let bytes = self.bytes;
        self.attributes.iter().map(move |it| (&bytes[it.local_start..it.name.end], &bytes[it.value.clone()]))
    }

    /// As written, which is enough to compare it with a keyword.
    pub fn raw(&self, name: &str) -> Option<&'a [u8]> {
        self.attributes().find(|(found, _)| *found == name.as_bytes()).map(|(_, value)| value)
    }

    pub fn get(&self, name: &str) -> Option<Cow<'a, str>> {
        self.unescape(self.raw(name)?)
    }

    /// As for `r:id` beside `id`.
    pub fn get_prefixed(&self, name: &str) -> Option<Cow<'a, str>> {
        let is_wanted = |it: &&Attribute| {
            it.local_start > it.name.start && self.bytes[it.local_start..it.name.end] == *name.as_bytes()
        };
        self.unescape(&self.bytes[self.attributes.iter().find(is_wanted)?.value.clone()])
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.raw(name).map(|value| matches!(value, b"1" | b"true" | b"on"))
    }

    pub fn count(&self, name: &str) -> Option<u32> {
        count(self.raw(name)?)
    }

    pub fn unescape(&self, value: &'a [u8]) -> Option<Cow<'a, str>> {
        let value = str::from_utf8(value).ok()?;
        if self.has_references { unescape(value).ok() } else { Some(value.into()) }
    }
}

/// A whole number. One that is too large becomes the largest, so that it meets a limit.
pub fn count(digits: &[u8]) -> Option<u32> {
    let digits = Some(digits.trim_ascii()).filter(|digits| !digits.is_empty())?;
    let add = |sum: u32, digit: &u8| Some(sum.saturating_mul(10).saturating_add(char::from(*digit).to_digit(10)?));
    digits.iter().try_fold(0, add)
}

/// The prefix, which may be empty, and the rest.
pub fn split_name(name: &[u8]) -> (&[u8], &[u8]) {
    match name.iter().position(|byte| *byte == b':') {
        Some(colon) => (&name[..colon], &name[colon + 1..]),
        None => (&[], name),
    }
}

pub fn is_legal(character: char) -> bool {
    !matches!(character, '\0'..='\x08' | '\x0B' | '\x0C' | '\x0E'..='\x1F' | '\u{FFFE}' | '\u{FFFF}')
}

/// Cut short, since it goes into a message.
pub fn show(name: &[u8]) -> String {
    String::from_utf8_lossy(&name[..name.len().min(60)]).into_owned()
}

/// Reads opening tags, and follows the namespaces that they declare.
#[derive(Default)]
pub struct Tags {
    attributes: Vec<Attribute>,
    bindings: Vec<Binding>,
    /// Which binding a prefix had last time, by a hash of the prefix. A part may declare dozens.
    recent: [Option<u16>; 32],
}

impl Tags {
    pub fn open<'a>(&'a mut self, start: &'a BytesStart, depth: usize) -> Result<Tag<'a>, Fault> {
        let (bytes, full_name): (&[u8], _) = (start, start.name().into_inner());
        if !full_name.first().is_some_and(|first| first.is_ascii_alphabetic() || *first == b'_' || *first > 127) {
            return Err(Fault::Malformed("it has a bare <".into()));
        }
        if full_name.len() > MAX_NAME_BYTES {
            return Err(Fault::TooLarge);
        }
        self.attributes.clear();
        let has_references = bytes.len() > full_name.len() && self.read_attributes(start, depth)?;
        let (prefix, name) = split_name(full_name);
        let namespace = self.find(prefix)?.map_or(&[][..], |index| &self.bindings[index].namespace);
        Ok(Tag { name, namespace, depth, bytes, attributes: &self.attributes, has_references })
    }

    pub fn close(&mut self, depth: usize) {
        while self.bindings.pop_if(|binding| binding.depth >= depth).is_some() {
            self.recent = Default::default();
        }
    }

    /// Says whether a value holds a reference.
    fn read_attributes(&mut self, start: &BytesStart, depth: usize) -> Result<bool, Fault> {
        let bytes: &[u8] = start;
        let malformed = |cause: &str| Fault::Malformed(format!("<{}> has {cause}", show(start.name().into_inner())));
        let place = |inner: &[u8]| {
            let offset = inner.as_ptr().addr() - bytes.as_ptr().addr();
            offset..offset + inner.len()
        };
        let has_markup = bytes.iter().fold(false, |found, byte| found | (*byte == b'&') | (*byte == b'<'));
        if has_markup && bytes.contains(&b'<') {
            return Err(malformed("a bare <"));
        }
        for attribute in start.attributes().with_checks(false) {
            let attribute = attribute.map_err(|_| malformed("a broken attribute"))?;
            let (name, value) = (attribute.key.into_inner(), &*attribute.value);
            if self.attributes.iter().any(|earlier| bytes[earlier.name.clone()] == *name) {
                return Err(malformed(&format!("{} twice", show(name))));
            }
            if has_markup && !unescape(&String::from_utf8_lossy(value)).is_ok_and(|it| it.chars().all(is_legal)) {
                return Err(Fault::Reference);
            }
            let (prefix, local) = split_name(name);
            let is_binding = prefix == b"xmlns" || name == b"xmlns";
            if is_binding {
                let prefix = if prefix.is_empty() { prefix } else { local };
                self.bindings.push(Binding { prefix: prefix.into(), namespace: value.into(), depth });
                self.recent = Default::default();
            }
            let is_long = name.len() > MAX_NAME_BYTES || is_binding && value.len() > MAX_NAME_BYTES;
            if is_long || self.attributes.len().max(self.bindings.len()) >= MAX_ATTRIBUTES {
                return Err(Fault::TooLarge);
            }
            let name = place(name);
            let local_start = if is_binding { name.start } else { name.end - local.len() };
            self.attributes.push(Attribute { name, local_start, value: place(value) });
        }
        for index in 0..self.attributes.len() {
            let Attribute { ref name, local_start, ref value } = self.attributes[index];
            if local_start > name.start {
                let (local, value) = (&bytes[local_start..name.end], &bytes[value.clone()]);
                self.find(&bytes[name.start..local_start - 1])?;
                // Office refuses a part that names an undeclared prefix here. Python's ElementTree leaves such parts.
                if local == b"Ignorable" && !has_markup {
                    value.split(u8::is_ascii_whitespace).try_for_each(|prefix| self.find(prefix).map(drop))?;
                }
            }
        }
        Ok(has_markup)
    }

    /// The index of the prefix's binding, if it needs one.
    fn find(&mut self, prefix: &[u8]) -> Result<Option<usize>, Fault> {
        let slot = (prefix.len() + prefix.first().map_or(0, |first| usize::from(*first))) % self.recent.len();
        // `==` calls memcmp, which is very slow on the dangling pointer of an empty prefix.
        let is_match = |binding: &Binding| binding.prefix.iter().eq(prefix);
        if let Some(index) = self.recent[slot].map(usize::from).filter(|index| is_match(&self.bindings[*index])) {
            return Ok(Some(index));
        }
        let index = self.bindings.iter().rposition(is_match);
        if index.is_none() && !matches!(prefix, b"" | b"xml") {
            return Err(Fault::Malformed(format!("the prefix {} is not declared", show(prefix))));
        }
        self.recent[slot] = index.and_then(|index| index.try_into().ok());
        Ok(index)
    }
}
