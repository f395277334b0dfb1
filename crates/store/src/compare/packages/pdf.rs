//! A PDF without its times and ids, and without the offsets and lengths that move with them.

use super::{Part, Unpacker};
use regex::bytes::Regex;
use std::sync::LazyLock;

const STREAM: &str = r"(?s-u)>>\s*stream\r?\n(.*?)endstream";
const IN_OBJECTS: &str = concat!(
    r"(?s-u)/(?:CreationDate|ModDate|LastModified|M|NM)\s*(?:\((?:\\.|[^\\)])*\)|<[[:xdigit:]\s]*>)",
    r"|\(D(?::|\\072)\d{8}(?:\\.|[^\\)])*\)",
    r"|/ID\s*\[(?:\s*(?:\((?:\\.|[^\\)])*\)|<[[:xdigit:]\s]*>)){2}\s*\]",
    r"|/DocChecksum\s*/\w+|/(?:Length1?|First|Prev|XRefStm)\s+\d+|startxref\s+\d+|\d{10} \d{5} [nf]",
    r"|/[A-Z]{6}\+|\d+\s+endobj"
);

const IN_METADATA: &str = concat!(
    r"(?-u)(?:(?:xmp|xap|pdf):(?:Create|Creation|Modify|Mod|Metadata)Date|(?:xmp|xap)MM:\w*ID|stEvt:(?:when|instanceID))",
    r#"(?:>[^<]*|\s*=\s*["'][^"']*)|uuid:[[:xdigit:]-]+|<dc:date>\s*<rdf:Seq>\s*<rdf:li>[^<]*"#
);

/// What a stream holds, by its dictionary.
const KIND: &str = r"(?-u)/Type\s*/(XRef|ObjStm|Metadata)\b";
/// An object stream starts with the offset of each object.
const OFFSETS: &str = r"(?-u)^[\d\s]+";

static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [STREAM, IN_OBJECTS, IN_METADATA, KIND, OFFSETS]
        .map(|source| Regex::new(source).expect("a built-in pattern compiles"))
});

/// The objects, and then each stream. What a page draws is never altered.
pub(super) fn parts(bytes: &[u8], unpacker: &mut Unpacker) -> Vec<Part> {
    let [stream, in_objects, in_metadata, kind, offsets] = &*PATTERNS;
    let without = |noise: &Regex, text: &[u8]| noise.replace_all(text, &b""[..]).into_owned();
    let (mut objects, mut streams, mut end) = (Vec::new(), Vec::new(), 0);
    for data in stream.captures_iter(bytes).filter_map(|found| found.get(1)) {
        let (before, raw) = (&bytes[end..data.start()], data.as_bytes());
        objects.extend(without(in_objects, before));
        end = data.end();
        let dictionary = &before[before.windows(6).rposition(|word| word == b"endobj").unwrap_or(0)..];
        let content = unpacker.read(flate2::read::ZlibDecoder::new(raw)).unwrap_or_else(|| raw.to_vec());
        let content = match kind.captures(dictionary).and_then(|found| found.get(1)).map(|name| name.as_bytes()) {
            Some(b"XRef") => continue,
            Some(b"ObjStm") => without(in_objects, &without(offsets, &content)),
            Some(_) => without(in_metadata, &content),
            None => content,
        };
        streams.push((format!("stream {}", streams.len() + 1), content));
    }
    objects.extend(without(in_objects, &bytes[end..]));
    streams.push(("objects".into(), objects));
    streams
}

#[cfg(test)]
mod tests {

    use crate::compare::packages::parts;
    use std::io::Write;

    fn pdf(stamp: &str, words: &str) -> Vec<u8> {
        let stream = |dictionary: &str, content: String| {
            let mut packer = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
            packer.write_all(content.as_bytes()).unwrap();
            let packed = packer.finish().unwrap();
            let head = format!("1 0 obj\n<<{dictionary}/Length {}>>\nstream\n", packed.len());
            [head.as_bytes(), &packed, b"\nendstream\nendobj\n"].concat()
        };
        let objects = [
            b"%PDF-1.5\n".to_vec(),
            stream("", format!("BT ({words}) Tj ET")),
            stream("/Type/ObjStm", format!("4 {} <</CreationDate (D:{stamp})>>", stamp.len())),
            stream("/Type /Metadata", format!("<xmp:CreateDate>{stamp}</xmp:CreateDate>")),
        ]
        .concat();
        let size = objects.len();
        let tail = format!("xref\n{size:010} 00000 n\ntrailer<</ID [<{stamp}><{stamp}>]>>\nstartxref\n{size}\n%%EOF");
        [objects, tail.into_bytes()].concat()
    }

    #[test]
    fn a_pdf_is_what_its_pages_draw() {
        assert_eq!(parts(&pdf("20200101", "547")), parts(&pdf("20211231235959", "547")));
        assert_ne!(parts(&pdf("20200101", "547")), parts(&pdf("20200101", "548")));
        assert_ne!(parts(&pdf("20200101", "D:20200101")), parts(&pdf("20200101", "D:20200102")));
    }
}
