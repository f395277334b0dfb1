//! Streams an XML part to a visitor, and checks that all of it is well-formed.

mod source;
mod tag;

pub use source::unpack;
pub use tag::{Tag, count};

use crate::limits::{self, Budget, Result};
use cowork_types::document::Unreadable;
use quick_xml::Error;
use quick_xml::errors::IllFormedError;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use source::{Source, malformed};
use std::io::Read;
use tag::{Fault, MAX_ATTRIBUTES, MAX_NAME_BYTES, Tags, is_legal, show, split_name};

const MAX_DEPTH: usize = 1000;

#[derive(PartialEq)]
pub enum Step {
    Enter,
    /// The visitor sees nothing more of this element, not even its end.
    Skip,
}

/// Names come without their prefixes.
pub trait Visitor {
    fn open(&mut self, tag: &Tag) -> Result<Step>;

    /// One text may come in several pieces.
    fn text(&mut self, _text: &str) -> Result<()> {
        Ok(())
    }

    fn close(&mut self, _name: &[u8], _depth: usize) -> Result<()> {
        Ok(())
    }
}

/// A visitor of nothing but opening tags.
pub struct EachTag<F: FnMut(&Tag) -> Result<()>>(pub F);

impl<F: FnMut(&Tag) -> Result<()>> Visitor for EachTag<F> {
    fn open(&mut self, tag: &Tag) -> Result<Step> {
        self.0(tag).map(|()| Step::Enter)
    }
}

struct Walk<'a> {
    name: &'a str,
    visitor: &'a mut dyn Visitor,
    tags: Tags,
    depth: usize,
    /// The depth of the element that is being skipped.
    skipped: Option<usize>,
    has_root: bool,
    has_doctype: bool,
}

pub fn walk(part: &mut dyn Read, name: &str, budget: &Budget, visitor: &mut dyn Visitor) -> Result<()> {
    let mut reader = quick_xml::Reader::from_reader(Source::new(part, name, budget));
    let mut walk =
        Walk { name, visitor, tags: Tags::default(), depth: 0, skipped: None, has_root: false, has_doctype: false };
    let (mut buffer, mut is_first) = (Vec::new(), true);
    loop {
        buffer.clear();
        reader.get_mut().event_bytes = 0;
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(start)) => walk.open(&start)?,
            Ok(Event::End(end)) => walk.close(end.name().into_inner())?,
            Ok(Event::Empty(start)) => walk.open(&start).and_then(|()| walk.close(start.name().into_inner()))?,
            Ok(Event::Text(text)) => walk.text(&text)?,
            Ok(Event::CData(text)) => walk.text(&text)?,
            Ok(Event::GeneralRef(reference)) => walk.reference(&reference)?,
            Ok(Event::Decl(_)) if !is_first => return Err(malformed(name, "its declaration is not at its start")),
            Ok(Event::DocType(_)) => walk.has_doctype = true,
            Ok(Event::Decl(_) | Event::Comment(_) | Event::PI(_)) => {}
            Ok(Event::Eof) if !walk.has_root => return Err(malformed(name, "it is empty")),
            Ok(Event::Eof) if walk.depth > 0 => return Err(malformed(name, "it is cut off")),
            Ok(Event::Eof) => return Ok(()),
            Err(error) => return Err(reader.get_mut().failure.take().unwrap_or_else(|| walk.explain(fault_of(error)))),
        }
        is_first = false;
    }
}

fn fault_of(error: Error) -> Fault {
    match error {
        Error::IllFormed(IllFormedError::UnclosedReference) => Fault::Reference,
        Error::IllFormed(IllFormedError::MismatchedEndTag { expected, found }) => {
            Fault::Malformed(format!("<{}> is closed by </{}>", show(expected.as_bytes()), show(found.as_bytes())))
        }
        Error::IllFormed(IllFormedError::UnmatchedEndTag(found)) => {
            Fault::Malformed(format!("</{}> closes nothing", show(found.as_bytes())))
        }
        _ => Fault::Malformed("a tag is broken or cut off".into()),
    }
}

impl Walk<'_> {
    fn explain(&self, fault: Fault) -> Unreadable {
        match fault {
            Fault::Malformed(cause) => malformed(self.name, &cause),
            Fault::Reference if self.has_doctype => {
                Unreadable::Unknown(format!("{} uses entities of its own, which our reader lacks", self.name))
            }
            Fault::Reference => malformed(self.name, "it has a bare & or an undeclared entity"),
            Fault::TooLarge => limits::passed(format_args!(
                "{MAX_DEPTH} levels, {MAX_ATTRIBUTES} attributes or {MAX_NAME_BYTES} bytes for a name in XML"
            )),
        }
    }

    fn open(&mut self, start: &BytesStart) -> Result<()> {
        if self.depth == 0 && self.has_root {
            return Err(malformed(self.name, "it has a second root element"));
        }
        self.has_root = true;
        self.depth += 1;
        let tag = if self.depth > MAX_DEPTH { Err(Fault::TooLarge) } else { self.tags.open(start, self.depth) };
        match tag {
            Ok(tag) if self.skipped.is_none() => {
                self.skipped = (self.visitor.open(&tag)? == Step::Skip).then_some(self.depth);
                Ok(())
            }
            Ok(_) => Ok(()),
            Err(fault) => Err(self.explain(fault)),
        }
    }

    fn close(&mut self, name: &[u8]) -> Result<()> {
        match self.skipped {
            None => self.visitor.close(split_name(name).1, self.depth)?,
            Some(depth) if depth == self.depth => self.skipped = None,
            Some(_) => {}
        }
        self.tags.close(self.depth);
        self.depth = self.depth.saturating_sub(1);
        Ok(())
    }

    fn text(&mut self, bytes: &[u8]) -> Result<()> {
        if self.depth == 0 && !bytes.trim_ascii().is_empty() {
            return Err(malformed(self.name, "it has text outside its root element"));
        }
        if self.depth == 0 || self.skipped.is_some() {
            return Ok(());
        }
        match str::from_utf8(bytes).unwrap_or_default() {
            text if bytes.contains(&b'\r') => self.visitor.text(&text.replace("\r\n", "\n").replace('\r', "\n")),
            text => self.visitor.text(text),
        }
    }

    fn reference(&mut self, reference: &BytesRef) -> Result<()> {
        let mut buffer = [0; 4];
        let text = match reference.resolve_char_ref() {
            Ok(Some(character)) if is_legal(character) => Some(&*character.encode_utf8(&mut buffer)),
            Ok(None) => str::from_utf8(reference).ok().and_then(resolve_xml_entity),
            _ => return Err(malformed(self.name, &format!("&{}; is not a legal character", show(reference)))),
        };
        let text = text.ok_or_else(|| self.explain(Fault::Reference))?;
        if self.skipped.is_none() { self.visitor.text(text) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Texts(String);

    impl Visitor for Texts {
        fn open(&mut self, tag: &Tag) -> Result<Step> {
            self.0.extend(tag.get("v"));
            Ok(if tag.name == b"skip" { Step::Skip } else { Step::Enter })
        }

        fn text(&mut self, text: &str) -> Result<()> {
            limits::append(&mut self.0, text)
        }
    }

    fn read(xml: impl AsRef<[u8]>) -> Result<String> {
        let mut texts = Texts(String::new());
        walk(&mut xml.as_ref(), "a.xml", &Budget::new(), &mut texts).map(|()| texts.0)
    }

    #[test]
    fn references_are_resolved() {
        assert_eq!(read("<a v='&lt;'>&amp;&#233;&#x20AC;<![CDATA[&]]>\r\n<skip>x</skip></a>").unwrap(), "<&é€&\n");
    }

    #[test]
    fn other_encodings_are_read() {
        assert_eq!(read(b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xE9</a>").unwrap(), "é");
        assert_eq!(read(Vec::from_iter("\u{FEFF}<a>é</a>".encode_utf16().flat_map(u16::to_le_bytes))).unwrap(), "é");
        assert_eq!(read("\u{FEFF}<?xml version='1.0'?><a>é</a>").unwrap(), "é");
    }

    #[test]
    fn a_character_may_lie_across_two_pieces() {
        let text = "€".repeat(50_000);
        assert_eq!(read(format!("<a>{text}</a>")).unwrap(), text);
    }

    #[test]
    fn malformed_xml_is_corrupt_even_where_it_is_skipped() {
        let inner = [
            "<b></c>",
            "R&D",
            "R & D; more",
            "&nbsp;",
            "&#1;",
            "\x0B",
            "1 < 2",
            "<b v='&'/>",
            "<b v='<'/>",
            "<b v=1/>",
            "<b v='1' v='2'/>",
            "<x:b/>",
            "<b x:v='1'/>",
            "<b xmlns:x='x'/><x:b/>",
            "<b xmlns:mc='mc' mc:Ignorable='w14'/>",
        ];
        let whole = ["", "<a>", "<a><b", "<a/><a/>", "<a/>text", " <?xml version='1.0'?><a/>"].map(String::from);
        for xml in inner.map(|xml| format!("<skip>{xml}</skip>")).into_iter().chain(whole) {
            assert!(matches!(read(&xml), Err(Unreadable::Corrupt(_))), "{xml}");
        }
        assert!(matches!(read(b"<a>\xE9</a>"), Err(Unreadable::Corrupt(_))));
    }

    #[test]
    fn what_only_we_cannot_read_is_unknown() {
        for xml in ["<a>".repeat(MAX_DEPTH + 1), "<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>".into()] {
            assert!(matches!(read(xml), Err(Unreadable::Unknown(_))));
        }
    }
}
