//! PDFs built from their objects. None has a cross-reference table, so each is also one that needs repair.

use crate::limits::{Budget, Result};
use cowork_types::document::Document;
use cowork_types::document::Unreadable::Corrupt;

fn stream(entries: &str, content: &str) -> String {
    format!("<<{entries}/Length {}>>stream\n{content}\nendstream", content.len())
}

/// `more` holds the objects from 5 on. The first is the font `G` and the form `X`.
fn file(content: &str, page_entries: &str, more: &[&str]) -> String {
    let resources = "<</Font<</F<</Subtype/Type1/BaseFont/Helvetica>>/G 5 0 R>>/XObject<</X 5 0 R>>>>";
    let page =
        format!("<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Resources{resources}{page_entries}>>");
    let own = ["<</Type/Catalog/Pages 2 0 R>>", "<</Type/Pages/Count 1/Kids[3 0 R]>>", &page, &stream("", content)];
    let objects = own.iter().chain(more).zip(1..).map(|(object, number)| format!("{number} 0 obj\n{object}\nendobj\n"));
    format!("%PDF-1.4\n{}trailer\n<</Root 1 0 R>>\nstartxref\n7\n%%EOF\n", String::from_iter(objects))
}

fn read(file: &str) -> Result<Document> {
    super::read(file.into(), &Budget::new())
}

#[track_caller]
fn check(text: &str, more: &[&str], expected: &str) {
    let document = read(&file(&format!("BT /F 10 Tf 12 TL {text} ET"), "", more)).unwrap();
    assert_eq!((document.prose.as_str(), document.gap), (expected, None));
}

#[test]
fn gaps_part_words_and_kerning_does_not() {
    check("[(T)80(o)-20(tal)-250(well-known)]TJ (next)' 100 0 Td (cell)Tj", &[], "Total well-known\nnext cell");
    check("(W)Tj 9.44 0 Td (ord)Tj 14.45 4 Td (2)Tj", &[], "Word2");
    check("0 1 -1 0 50 50 Tm [(u)10(p)-300(the)]TJ (side)'", &[], "up the\nside");
}

#[test]
fn spaced_letters_stay_one_word() {
    check("3 Tc (WIDE)Tj 0 Tc T* [(A)-200(L)-200(S)-200(O)-200( )-200(S)-200(O)]TJ", &[], "WIDE\nALSO SO");
}

#[test]
fn ligatures_are_expanded() {
    check("/G 10 Tf (o\\001ce \\002)Tj", &["<</Subtype/Type1/Encoding<</Differences[1/ffi/uni20AC]>>>>"], "office €");
    check("(of)Tj /Span<</ActualText<FEFFFB01>>>BDC (xy)Tj EMC (ce)Tj", &[], "office");
}

#[test]
fn a_composite_font_needs_its_map() {
    let font = "<</Subtype/Type0/Encoding/Identity-H/ToUnicode 6 0 R/DescendantFonts[<</W[1[500]2 3 500]>>]>>";
    let map = stream("", "1 beginbfchar <0001> <00660069> endbfchar 1 beginbfrange <0002> <0003> <0061> endbfrange");
    check("/G 10 Tf <00010002>Tj 10 0 Td <0003>Tj 8 0 Td <0002>Tj", &[font, &map], "fiab a");
    let gap = read(&file("BT /G 10 Tf <0001>Tj ET", "", &[font])).unwrap().gap;
    assert_eq!(gap.unwrap(), "page 1 has a font that does not say which characters it draws");
}

#[test]
fn forms_are_drawn_and_may_not_loop() {
    let form = |content| stream("/Subtype/Form/Matrix[1 0 0 1 0 -50]", content);
    check("(Page)Tj ET /X Do BT", &[&form("BT (Form)Tj ET")], "Page\nForm");
    assert!(read(&file("/X Do", "", &[&form("/X Do")])).unwrap().gap.is_some());
}

#[test]
fn a_scan_is_a_gap() {
    let gap = read(&file("/X Do", "", &[&stream("/Subtype/Image", "x")])).unwrap().gap;
    assert_eq!(gap.unwrap(), "page 1 has an image and no text");
}

#[test]
fn fields_give_their_values() {
    let annotations = "/Annots[<</Subtype/Widget/Parent<</V<FEFF00E9>>>>><</Subtype/Widget/V/Off>><</Subtype/Text/Contents(a\\204b)>>]";
    assert_eq!(read(&file("", annotations, &[])).unwrap().prose, "é\na—b");
}

#[test]
fn only_a_file_without_a_header_or_pages_is_corrupt() {
    assert!(matches!(crate::read("a.pdf", b"<html>"), Err(Corrupt(_))));
    let whole = file("BT (Text)Tj ET", "", &[]);
    for end in [9, 60, whole.find("4 0 obj").unwrap()] {
        assert!(matches!(read(&whole[..end]), Err(Corrupt(_))), "{end}");
    }
    let document = read(&whole[..whole.len() - 10]).unwrap();
    assert_eq!((document.prose.as_str(), document.gap.as_deref()), ("Text", Some("it is cut off")));
}
