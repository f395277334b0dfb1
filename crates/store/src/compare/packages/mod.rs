//! Opens archives, Office files and PDFs, and takes out the times and ids that their writers put in every file.

mod pdf;

use cowork_types::pattern;
use std::collections::BTreeMap;
use std::io::{Cursor, Read};

/// A slide deck holds workbooks, and may itself lie in a zip.
const MAX_DEPTH: usize = 4;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
const MAX_PARTS: usize = 100_000;

/// A name inside the file, and the content.
pub type Part = (String, Vec<u8>);

enum Format {
    Zip,
    Gzip,
    Tar,
    Pdf,
}

fn format(bytes: &[u8]) -> Option<Format> {
    match bytes {
        [b'P', b'K', 3, 4, ..] => Some(Format::Zip),
        [0x1f, 0x8b, ..] => Some(Format::Gzip),
        [b'%', b'P', b'D', b'F', b'-', ..] => Some(Format::Pdf),
        _ => (bytes.get(257..262)? == b"ustar").then_some(Format::Tar),
    }
}

pub fn is_package(bytes: &[u8]) -> bool {
    format(bytes).is_some()
}

/// What the file says, in a fixed order. A file that cannot be opened is its own one part, so nothing in it is overlooked.
pub fn parts(bytes: &[u8]) -> Vec<Part> {
    Unpacker { room: MAX_UNPACKED_BYTES }.open(bytes, 0).unwrap_or_else(|| vec![(String::new(), bytes.to_vec())])
}

pub(super) struct Unpacker {
    room: u64,
}

impl Unpacker {
    /// `None` for damaged data, and once too much has been unpacked.
    pub(super) fn read(&mut self, source: impl Read) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = source.take(self.room).read_to_end(&mut bytes);
        self.room -= bytes.len() as u64;
        (read.is_ok() && self.room > 0).then_some(bytes)
    }

    fn open(&mut self, bytes: &[u8], depth: usize) -> Option<Vec<Part>> {
        let mut members = match format(bytes).filter(|_| depth < MAX_DEPTH)? {
            Format::Pdf => return Some(pdf::parts(bytes, self)),
            Format::Gzip => vec![(String::new(), self.read(flate2::read::MultiGzDecoder::new(bytes))?)],
            Format::Tar => self.tar(bytes)?,
            Format::Zip => self.zip(bytes)?,
        };
        members.sort();
        if members.iter().any(|(name, _)| ["[Content_Types].xml", "mimetype"].contains(&name.as_str())) {
            steady_document(&mut members);
        }
        let mut parts = Vec::new();
        for (name, content) in members {
            match self.open(&content, depth + 1) {
                Some(inner) => parts.extend(
                    inner
                        .into_iter()
                        .map(|(part, content)| (format!("{name}/{part}").trim_matches('/').into(), content)),
                ),
                None => parts.push((name, content)),
            }
        }
        Some(parts)
    }

    fn zip(&mut self, bytes: &[u8]) -> Option<Vec<Part>> {
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).ok().filter(|all| all.len() <= MAX_PARTS)?;
        let count = archive.len();
        let member = |index| {
            let file = archive.by_index(index).ok()?;
            Some((file.name().to_owned(), self.read(file)?))
        };

        (0..count).map(member).collect()
    }

    fn tar(&mut self, bytes: &[u8]) -> Option<Vec<Part>> {
        let mut members = Vec::new();
        for entry in tar::Archive::new(bytes).entries().ok()? {
            let entry = entry.ok().filter(|_| members.len() < MAX_PARTS)?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let target = entry.link_name_bytes().map(|target| target.into_owned());
            members.push((name, target.or_else(|| self.read(entry))?));
        }
        Some(members)
    }
}

/// Blanks the times and ids in the XML of an Office, OpenDocument or EPUB file.
fn steady_document(members: &mut [Part]) {
    let in_properties = pattern!(concat!(
        r"(<(?:dcterms:(?:created|modified)|cp:(?:lastPrinted|revision)|TotalTime|dc:date|meta:(?:creation-date|print-date",
        r#"|editing-duration|editing-cycles)|meta property="dcterms:modified")(?:\s[^<>]*)?>)[^<]*"#
    ));
    let anywhere = pattern!(concat!(
        r#"\s(?:w:rsid\w*|w1\d\w*:(?:paraId\w*|textId|durableId|dateUtc)|wp14:(?:anchorId|editId)|w:date|xr\d*:uid"#,
        r#"|officeooo:[\w-]*rsid|xml:id)="[^"]*"|\s(?:id|guid|w:fontKey|ds:itemID)="\{[[:xdigit:]-]{36}\}""#,
        r"|<(?:w:(?:rsid|rsidRoot|nsid|tmpl)|w1\d:docId|[ap]1\d:(?:creationId|modId|rowId|colId)|xr:revisionPtr)\s[^<>]*/>",
        r#"|<config:config-item config:name="Rsid\w*"[^<>]*>\d+"#
    ));
    let links = random_relationship_ids(members);
    let finder = aho_corasick::AhoCorasick::new(links.keys()).ok();
    let targets: Vec<_> = links.values().collect();
    for (name, content) in members.iter_mut().filter(|(name, _)| pattern!(r"\.(xml|rels|opf|vml)$").is_match(name)) {
        let Ok(text) = str::from_utf8(content) else { continue };
        let mut text = anywhere.replace_all(text, "").into_owned();
        if pattern!(r"^docProps/(core|app)\.xml$|^meta\.xml$|\.opf$").is_match(name) {
            text = in_properties.replace_all(&text, "$1").into_owned();
        }
        text = finder.as_ref().map_or(text.clone(), |finder| finder.replace_all(&text, &targets));
        // A line for each tag gives a diff that can be read.
        *content = text.replace("><", ">\n<").into_bytes();
    }
}

/// Each relationship id that is not simply counted, with the target that it stands for. Both are in their quotes.
fn random_relationship_ids(members: &[Part]) -> BTreeMap<String, String> {
    let lists = members.iter().filter(|(name, _)| name.ends_with(".rels"));
    let tags = lists
        .filter_map(|(_, content)| str::from_utf8(content).ok())
        .flat_map(|text| pattern!(r"<Relationship\s[^<>]*>").find_iter(text));
    let link = |tag: regex::Match| {
        let id = pattern!(r#"\sId=("[^"]{12,}")"#).captures(tag.as_str())?;
        Some((id[1].to_owned(), pattern!(r#"\sTarget=("[^"]*")"#).captures(tag.as_str())?[1].to_owned()))
    };
    tags.filter_map(link).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    fn zip(year: u16, members: &[(&str, &[u8])]) -> Vec<u8> {
        let time = zip::DateTime::from_date_and_time(year, 1, 1, 0, 0, 0).unwrap();
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, content) in members {
            archive.start_file(*name, zip::write::SimpleFileOptions::default().last_modified_time(time)).unwrap();
            archive.write_all(content).unwrap();
        }
        archive.finish().unwrap().into_inner()
    }

    fn document(year: u16, words: &str) -> Vec<u8> {
        let core = format!(r#"<dcterms:created xsi:type="W3CDTF">{year}-01-01T00:00:00Z</dcterms:created>"#);
        let body = format!(r#"<w:p w:rsidR="00A{year}" w14:paraId="{year}"><a r:id="rIdrandom{year}"/>{words}</w:p>"#);
        let links = format!(r#"<Relationship Id="rIdrandom{year}" Target="https://a.invalid"/>"#);
        let members = [
            ("[Content_Types].xml", &b""[..]),
            ("docProps/core.xml", core.as_bytes()),
            ("word/document.xml", body.as_bytes()),
            ("word/_rels/document.xml.rels", links.as_bytes()),
        ];
        zip(year, &members)
    }

    #[test]
    fn a_document_is_its_words_and_not_its_times_or_ids() {
        assert_eq!(parts(&document(2020, "547")), parts(&document(2021, "547")));
        assert_ne!(parts(&document(2020, "547")), parts(&document(2020, "548")));
        let packed = |year, words| parts(&zip(year, &[("a.docx", &document(year, words))]));
        assert_eq!(packed(2020, "547"), packed(2021, "547"));
        assert_ne!(packed(2020, "547"), packed(2021, "548"));
    }

    #[test]
    fn a_plain_zip_keeps_its_data_and_loses_its_order() {
        assert_eq!(parts(&zip(2020, &[("a", b"1"), ("b", b"2")])), parts(&zip(2021, &[("b", b"2"), ("a", b"1")])));
        let dated = |date: &str| parts(&zip(2020, &[("meta.xml", format!("<dc:date>{date}</dc:date>").as_bytes())]));
        assert_ne!(dated("1"), dated("2"));
    }

    #[test]
    fn a_damaged_archive_is_compared_whole() {
        let whole = document(2020, "547");
        for end in 0..whole.len() - 22 {
            assert_eq!(parts(&whole[..end]), [(String::new(), whole[..end].to_vec())]);
        }
    }
}
