//! The parts of an Office file, found through their relationships.

use crate::archive::{self, Archive};
use crate::format::Format;
use crate::limits::{Budget, Result};
use crate::xml::{EachTag, Tag};
use cowork_types::document::Unreadable::{Corrupt, Unknown};
use std::collections::HashMap;

const CONTENT_TYPES: &str = "[Content_Types].xml";

/// The end of a main part's content type, and the extension that goes with it.
const MAIN_TYPES: [(&str, &str); 14] = [
    ("wordprocessingml.document.main+xml", "docx"),
    ("wordprocessingml.template.main+xml", "dotx"),
    ("ms-word.document.macroenabled.main+xml", "docm"),
    ("ms-word.template.macroenabledtemplate.main+xml", "dotm"),
    ("presentationml.presentation.main+xml", "pptx"),
    ("presentationml.template.main+xml", "potx"),
    ("presentationml.slideshow.main+xml", "ppsx"),
    ("ms-powerpoint.presentation.macroenabled.main+xml", "pptm"),
    ("ms-powerpoint.slideshow.macroenabled.main+xml", "ppsm"),
    ("spreadsheetml.sheet.main+xml", "xlsx"),
    ("spreadsheetml.template.main+xml", "xltx"),
    ("ms-excel.sheet.macroenabled.main+xml", "xlsm"),
    ("ms-excel.template.macroenabled.main+xml", "xltm"),
    ("ms-excel.sheet.binary.macroenabled.main", "xlsb"),
];

pub struct Relationship {
    /// The last word of its type, which is the same in Strict files.
    pub kind: String,
    pub part: String,
}

/// Those of one part. Links out of the file are left out.
#[derive(Default)]
pub struct Relationships {
    pub all: Vec<Relationship>,
    indexes: HashMap<String, usize>,
}

impl Relationships {
    pub fn get(&self, id: &str) -> Option<&Relationship> {
        self.indexes.get(id).map(|index| &self.all[*index])
    }

    /// The part that `owner` cannot do without.
    pub fn require(&self, id: &str, owner: &str) -> Result<&str> {
        let missing = || Corrupt(format!("{owner} names the relationship {id}, which does not exist"));
        self.get(id).map(|found| found.part.as_str()).ok_or_else(missing)
    }

    pub fn parts(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.all.iter().filter(move |found| found.kind == kind).map(|found| found.part.as_str())
    }
}

pub struct Package<'a> {
    pub archive: Archive<'a>,
    pub budget: &'a Budget,
}

fn resolve(folder: &str, target: &str) -> String {
    let target = target.replace('\\', "/");
    let mut segments = Vec::new();
    for segment in (if target.starts_with('/') { "" } else { folder }).split('/').chain(target.split('/')) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}

/// Fails unless `tag` lies inside the root, or is the root that `format` calls for.
pub fn check_root(tag: &Tag, part: &str, format: Format) -> Result<()> {
    let (root, kind) = match format {
        Format::Workbook => ("workbook", "an Excel workbook"),
        Format::Slides => ("presentation", "a PowerPoint presentation"),
        _ => ("document", "a Word document"),
    };
    if tag.depth == 1 && tag.name != root.as_bytes() { Err(Corrupt(format!("{part} is not {kind}"))) } else { Ok(()) }
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8], budget: &'a Budget) -> Result<Self> {
        Ok(Self { archive: Archive::open(bytes, budget)?, budget })
    }

    /// The package's own are those of the part `""`.
    pub fn relationships(&mut self, part: &str) -> Result<Relationships> {
        let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
        let (list, budget) = (resolve(folder, &format!("_rels/{name}.rels")), self.budget);
        let mut found = Relationships::default();
        let mut visitor = EachTag(|tag| {
            if let (Some(id), Some(kind), Some(target)) = (tag.get("Id"), tag.get("Type"), tag.get("Target"))
                && tag.raw("TargetMode") != Some(b"External")
            {
                let kind = budget.keep(kind.rsplit('/').next().unwrap_or_default())?;
                found.indexes.insert(budget.keep(&id)?, found.all.len());
                budget.charge_text((folder.len() + target.len()) as u64)?;
                found.all.push(Relationship { kind, part: resolve(folder, &target) });
            }
            Ok(())
        });
        if part.is_empty() || self.archive.has(&list) {
            self.archive.walk(&list, &mut visitor)?;
        }
        Ok(found)
    }

    /// Checks that a part is well-formed, if it exists.
    pub fn check(&mut self, part: &str) -> Result<()> {
        let is_new = self.archive.has(part) && !self.archive.was_read(part);
        if is_new { self.archive.walk(part, &mut EachTag(|_| Ok(()))) } else { Ok(()) }
    }

    pub fn main_part(&mut self, format: Format, extension: &str) -> Result<String> {
        if !self.archive.has(CONTENT_TYPES) {
            return Err(match self.archive.has("META-INF/manifest.xml") {
                true => Corrupt(format!("it is an OpenDocument file under the extension .{extension}")),
                false => Corrupt(format!("it has no {CONTENT_TYPES}")),
            });
        }
        let main = self.relationships("")?.parts("officeDocument").next().map(str::to_owned);
        let main = main.ok_or_else(|| Corrupt("_rels/.rels names no main part".into()))?;
        let content_type = self.content_type(&main)?;
        let Some((_, actual)) = MAIN_TYPES.into_iter().find(|(end, _)| content_type.ends_with(end)) else {
            return Ok(main);
        };
        if actual == "xlsb" && format == Format::Workbook {
            return Err(Unknown("it is a binary workbook, which our reader lacks".into()));
        }
        // Excel wants the very extension. Word and PowerPoint are only known to refuse macros under one without them.
        let is_refused = match format {
            Format::Workbook => actual != extension,
            _ => actual[..1] != extension[..1] || actual.ends_with('m') && extension.ends_with('x'),
        };
        if is_refused {
            return Err(Corrupt(format!("it is a .{actual} file under the extension .{extension}")));
        }
        Ok(main)
    }

    /// In lower case.
    fn content_type(&mut self, part: &str) -> Result<String> {
        let (key, mut by_name, mut by_extension) = (archive::key(part), None, None);
        let mut visitor = EachTag(|tag| {
            let content_type = || tag.get("ContentType").map(|it| it.to_lowercase());
            if tag.get("PartName").is_some_and(|name| archive::key(&name) == key) {
                by_name = content_type();
            } else if tag.get("Extension").is_some_and(|end| key.ends_with(&format!(".{}", end.to_lowercase()))) {
                by_extension = content_type();
            }
            Ok(())
        });
        self.archive.walk(CONTENT_TYPES, &mut visitor)?;
        by_name.or(by_extension).ok_or_else(|| Corrupt(format!("{CONTENT_TYPES} gives {part} no type")))
    }
}
