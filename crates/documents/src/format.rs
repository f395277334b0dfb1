//! Which reader a file's name calls for.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Word,
    Slides,
    Workbook,
    OpenDocument,
    Pdf,
    Csv,
}

impl Format {
    /// By the extension, in any case. None for other files, and for lock and companion files (`~$a.docx`,
    /// `.~lock.a.odt#`, `._a.docx`).
    pub fn of(path: &str) -> Option<Self> {
        match extension(path)?.as_str() {
            "docx" | "docm" | "dotx" | "dotm" => Some(Self::Word),
            "pptx" | "pptm" | "potx" | "ppsx" => Some(Self::Slides),
            "xlsx" | "xlsm" | "xltx" => Some(Self::Workbook),
            "odt" | "ods" | "odp" | "ott" | "ots" | "otp" | "odg" => Some(Self::OpenDocument),
            "pdf" => Some(Self::Pdf),
            "csv" | "tsv" => Some(Self::Csv),
            _ => None,
        }
    }
}

/// In lower case.
pub fn extension(path: &str) -> Option<String> {
    let name = path.rsplit('/').next()?;
    let is_companion = ["~$", ".~lock.", "._"].iter().any(|prefix| name.starts_with(prefix));
    name.rsplit_once('.').filter(|_| !is_companion).map(|(_, extension)| extension.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::Format;

    #[test]
    fn only_documents_have_a_format() {
        assert_eq!(Format::of("out/Q1.final.XLSX"), Some(Format::Workbook));
        for path in ["a.txt", "pdf", "a.pdf/b", "out/~$a.docx", ".~lock.a.odt#", "._a.docx"] {
            assert_eq!(Format::of(path), None, "{path}");
        }
    }
}
