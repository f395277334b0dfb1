//! OpenDocument files, built from their XML.

use crate::read;
use crate::testing::{cells, zip};
use cowork_types::document::Unreadable::{Corrupt, Encrypted, Unknown};

const NAMES: &str = "xmlns='t' xmlns:o='o' xmlns:c='c' xmlns:d='urn:oasis:names:tc:opendocument:xmlns:drawing:1.0'";

fn file(kind: &str, body: &str, master_pages: &str) -> Vec<u8> {
    let content =
        format!("<o:document-content {NAMES}><o:body><o:{kind}>{body}</o:{kind}></o:body></o:document-content>");
    let styles =
        format!("<o:document-styles {NAMES}><o:master-styles>{master_pages}</o:master-styles></o:document-styles>");
    zip(&[("META-INF/manifest.xml", "<manifest/>"), ("content.xml", &content), ("styles.xml", &styles)])
}

fn sheet(rows: &str) -> Vec<u8> {
    file("spreadsheet", &format!("<table name='One'>{rows}</table>"), "")
}

#[test]
fn a_text_has_its_notes_tables_and_headers() {
    let body = "<tracked-changes><deletion><p>gone</p></deletion></tracked-changes>
        <h> A <span>ti</span>tle\n  <s c='2'/>x<tab/>y<line-break/>z</h>
        <p>Be<note><note-citation>1</note-citation><note-body><p>Note</p></note-body></note>fore<o:annotation>
        <creator>Ann</creator><p>Comment</p></o:annotation><d:frame><desc>Alt</desc><p>Box</p></d:frame>.</p>
        <table><table-row><table-cell><p>a</p><p>b</p></table-cell><table-cell number-columns-repeated='2'/>
        <table-cell><p>c</p></table-cell></table-row></table>";
    let master = "<master-page><header><p>Head</p></header><footer display='false'><p>Off</p></footer></master-page>";
    let prose = read("a.odt", &file("text", body, master)).unwrap().prose;
    assert_eq!(prose, "A title   x\ty\nz\nBefore.\nNote\nComment\nBox\na b\t\t\tc\nHead");
}

#[test]
fn a_master_page_shows_only_its_own_shapes() {
    let masters = "<master-page name='Used'><d:frame class='title'><p>Click</p></d:frame><d:frame><p>Logo</p></d:frame>
        </master-page><master-page name='Other'><d:frame><p>Unused</p></d:frame></master-page>";
    let body = "<d:page master-page-name='Used'><d:frame class='title'><p>Slide</p></d:frame></d:page>";
    assert_eq!(read("a.odp", &file("presentation", body, masters)).unwrap().prose, "Slide\nLogo");
}

#[test]
fn cells_have_their_types() {
    let rows = "<table-row number-rows-repeated='2'><table-cell number-columns-repeated='1024'/></table-row>
        <table-row><table-cell o:value-type='percentage' o:value='0.5'><p>50%</p></table-cell><covered-table-cell/>
        <table-cell o:value-type='date' o:date-value='2026-12-24'/><table-cell value-type='time' time-value='PT09H30M00S'/>
        <table-cell value-type='boolean' boolean-value='true'/>
        <table-cell formula='of:=1/0' o:value-type='string' o:string-value='' c:value-type='error'><p>#DIV/0!</p></table-cell>
        <table-cell formula='of:=1+1'/><table-cell formula='of:=\"\"'><p/></table-cell>
        <table-cell><o:annotation><p>Why</p></o:annotation><p>a</p><p>b</p></table-cell></table-row>
        <table-row number-rows-repeated='2'><table-cell number-columns-repeated='2' value-type='float' value='7'/></table-row>";
    let document = read("a.ods", &sheet(rows)).unwrap();
    let expected =
        r#"A3 0.5, C3 "2026-12-24", D3 "09:30:00", E3 true, F3 #DIV/0!, G3 =1+1, I3 "a\nb", A4 7, B4 7, A5 7, B5 7"#;
    assert_eq!(cells(&document.sheets[0]), expected);
    assert_eq!((document.sheets[0].name.as_str(), document.prose.as_str()), ("One", "Why"));
}

#[test]
fn repeats_meet_the_limits() {
    let cases = [
        (
            "<table-row number-rows-repeated='99999999999'><table-cell><p>x</p></table-cell></table-row>",
            "million cells",
        ),
        (
            "<table-row><table-cell number-columns-repeated='4000000000'><p>x</p></table-cell></table-row>",
            "million cells",
        ),
        (
            "<table-row number-rows-repeated='999999'><table-cell><p><s c='999'/></p></table-cell></table-row>",
            "of text",
        ),
        ("<table-row><table-cell><p><s c='4000000000'/></p></table-cell></table-row>", "of text"),
    ];
    for (rows, limit) in cases {
        assert!(matches!(read("a.ods", &sheet(rows)), Err(Unknown(why)) if why.contains(limit)), "{rows}");
    }
}

#[test]
fn encryption_is_not_corruption() {
    let manifest = "<manifest><file-entry><encryption-data/></file-entry></manifest>";
    assert_eq!(read("a.odt", &zip(&[("META-INF/manifest.xml", manifest), ("content.xml", "\x01")])), Err(Encrypted));
    assert!(matches!(read("a.odt", &sheet("")), Err(Corrupt(why)) if why.contains("spreadsheet")));
}
