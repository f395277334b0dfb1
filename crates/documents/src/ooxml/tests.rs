//! Office files, built from their XML.

use crate::limits::{Budget, MAX_TEXT_BYTES, MAX_UNPACKED_BYTES};
use crate::testing::{cells, zip};
use crate::{read, read_within};
use cowork_types::document::Unreadable::{Corrupt, Encrypted, Unknown};

const TYPES: &str = "<Types><Default Extension='xml' ContentType='application/xml'/></Types>";

/// Each is `kind target`, and its id is its target.
fn relationships(list: &[&str]) -> String {
    let one =
        |(kind, target)| format!("<Relationship Id='{target}' Type='http://purl.oclc.org/{kind}' Target='{target}'/>");
    format!(
        "<Relationships>{}</Relationships>",
        String::from_iter(list.iter().flat_map(|it| it.split_once(' ')).map(one))
    )
}

fn package(root: &str, body: &str, related: &[&str], parts: &[(&str, &str)]) -> Vec<u8> {
    let main = format!("<x:{root} xmlns:x='x' xmlns:r='r'>{body}</x:{root}>");
    let (top, related) = (relationships(&["officeDocument /a/Main.xml"]), relationships(related));
    let own = [
        ("[Content_Types].xml", TYPES),
        ("_rels/.rels", &top),
        ("a/main.xml", &main),
        ("a/_rels/main.xml.rels", &related),
    ];
    zip(&[&own, parts].concat())
}

fn word(body: &str) -> Vec<u8> {
    package("document", body, &[], &[])
}

fn paragraph(text: &str) -> String {
    format!("<p><r><t>{text}</t></r></p>")
}

fn workbook(settings: &str, sheet: &str) -> Vec<u8> {
    let strings = "<sst><si><t>a_x000D_b</t></si><si><r><t>ri</t></r><r><t>ch</t></r><rPh><t>no</t></rPh></si></sst>";
    let styles = "<styleSheet><numFmts><numFmt numFmtId='164' formatCode='d.m.yy h:mm'/></numFmts><cellStyleXfs><xf/>
        </cellStyleXfs><cellXfs><xf numFmtId='0'/><xf numFmtId='14'/><xf numFmtId='164'/></cellXfs></styleSheet>";
    let sheet = format!("<worksheet>{sheet}</worksheet>");
    package(
        "workbook",
        &format!("{settings}<sheets><sheet name='R&amp;D' r:id='s.xml'/></sheets>"),
        &["worksheet s.xml", "sharedStrings t.xml", "styles u.xml"],
        &[("a/s.xml", &sheet), ("a/t.xml", strings), ("a/u.xml", styles)],
    )
}

#[track_caller]
fn check_prose(body: &str, expected: &str) {
    assert_eq!(read("a.docx", &word(body)).unwrap().prose, expected);
}

#[track_caller]
fn check_cells(settings: &str, rows: &str, expected: &str) {
    assert_eq!(cells(&read("a.xlsx", &workbook(settings, rows)).unwrap().sheets[0]), expected);
}

#[test]
fn runs_are_joined() {
    check_prose(
        "<x:p><pPr><tabs><tab/></tabs></pPr><r><x:t>a</x:t></r> <r><t>b</t><tab/><t>c</t><br/><t>d</t></r></x:p>",
        "ab\tc\nd",
    );
}

#[test]
fn tracked_changes_are_accepted() {
    let first =
        "<p><pPr><rPr><del/></rPr></pPr><del><r><delText>x</delText><tab/></r></del><ins><r><t>a</t></r></ins></p>";
    check_prose(
        &format!("{first}<p><moveFrom><t>x</t></moveFrom><moveTo><t>b</t></moveTo></p>{}", paragraph("c")),
        "ab\nc",
    );
}

#[test]
fn a_field_shows_only_its_result() {
    let field = |instruction: &str, result: &str| {
        let [begin, separate, end] = ["begin", "separate", "end"].map(|it| format!("<fldChar fldCharType='{it}'/>"));
        format!("{begin}<instrText>IF</instrText>{instruction}{separate}<t>{result}</t>{end}")
    };
    check_prose(&format!("<p>{}<t>!</t></p>", field(&field("", "inner"), "outer")), "outer!");
}

#[test]
fn a_row_is_a_line() {
    let [a, b, c] = ["a", "b", "c"].map(paragraph);
    let inner = format!("<tbl><tr><tc>{a}</tc><tc>{b}</tc></tr></tbl>");
    check_prose(&format!("<tbl><tr><tc>{a}{b}</tc><tc><p/></tc><tc>{inner}{c}</tc></tr></tbl>{c}"), "a b\t\ta b c\nc");
}

#[test]
fn alternatives_are_read_once() {
    let either = |a, b| format!("<AlternateContent><Choice>{a}</Choice><Fallback>{b}</Fallback></AlternateContent>");
    let text_box = format!("<txbxContent>{}</txbxContent>", paragraph("Box"));
    let (boxed, emoji) = (either(&*text_box, &*text_box), either("<symEx/>", "<t>☺</t>"));
    check_prose(&format!("<p><t>Be</t>{boxed}<t>fore</t>{emoji}</p>"), "Before☺\nBox");
}

#[test]
fn related_parts_are_followed() {
    let [head, note] = ["Head", "Note"].map(paragraph);
    let chart = "<chartSpace><title><tx><v>Title</v></tx></title><numCache><v>1</v></numCache></chartSpace>";
    let file = package(
        "document",
        "<headerReference r:id='../h%20h.xml'/><chart r:id='c.xml'/><altChunk/>",
        &["header ../h%20h.xml", "header unused.xml", "footnotes n.xml", "chart c.xml"],
        &[
            ("h h.xml", &format!("<hdr>{head}</hdr>")),
            ("a/n.xml", &format!("<footnotes>{note}</footnotes>")),
            ("a/c.xml", chart),
        ],
    );
    let document = read("a.docx", &file).unwrap();
    assert_eq!(document.prose, "Head\nTitle\nNote");
    assert_eq!(document.gap.unwrap(), "a/Main.xml takes in another document");
}

#[test]
fn slides_come_in_their_order_without_prompts() {
    let shape = |placeholder: &str, text| format!("<sp>{placeholder}{}</sp>", paragraph(text));
    let file = package(
        "presentation",
        "<sldIdLst><sldId id='1' r:id='2.xml'/><sldId id='2' r:id='1.xml'/></sldIdLst>",
        &["slide 1.xml", "slide 2.xml"],
        &[
            ("a/1.xml", &format!("<sld>{}</sld>", shape("<ph/>", "Last"))),
            ("a/2.xml", &format!("<sld>{}</sld>", shape("", "First"))),
            ("a/_rels/2.xml.rels", &relationships(&["notesSlide n.xml", "slideLayout l.xml"])),
            ("a/n.xml", &format!("<notes>{}{}</notes>", shape("<ph/>", "Say"), shape("<ph type='sldNum'/>", "1"))),
            ("a/l.xml", &format!("<sldLayout>{}{}</sldLayout>", shape("<ph/>", "Click"), shape("", "Logo"))),
        ],
    );
    assert_eq!(read("a.pptx", &file).unwrap().prose, "First\nSay\nLast\nLogo");
}

#[test]
fn cells_have_their_types() {
    let rows = "<row><c t='s'><v>0</v></c><c t='s'><v>1</v></c><c r='D1' t='inlineStr'><is><t>in</t></is></c><c><v>1e3</v></c></row>
        <row r='3'><c t='b'><v>1</v></c><c t='e'><f>1/0</f><v>#DIV/0!</v></c><c s='1'/></row>
        <row><c s='1'><v>46380</v></c><c s='2'><v>46380.5</v></c></row>";
    let expected =
        r#"A1 "a\rb", B1 "rich", D1 "in", E1 1000, A3 true, B3 #DIV/0!, A4 "2026-12-24", B4 "2026-12-24T12:00:00""#;
    check_cells("", rows, expected);
    check_cells("<workbookPr date1904='true'/>", "<row><c s='1'><v>0</v></c></row>", r#"A1 "1904-01-01""#);
}

#[test]
fn cells_are_put_in_order() {
    check_cells(
        "",
        "<c r='B2'><v>1</v></c><c r='A1'><v>2</v></c><c r='A2'><v>3</v></c><c r='B2'><v>4</v></c>",
        "A1 2, A2 3, B2 4",
    );
}

#[test]
fn a_formula_without_a_real_value_is_uncalculated() {
    let row = "<row><c><f>X</f><v/></c><c t='str'><f>Y</f><v/></c><c><f t='array' ref='C1:D1'>Z</f><v>0</v></c>
        <c><v>0</v></c><c><v>0</v></c><c><f>W</f><v>2</v></c></row>";
    check_cells("", row, "A1 =X, C1 0, D1 0, E1 0, F1 2");
    check_cells("<calcPr fullCalcOnLoad='1'/>", row, "A1 =X, C1 =Z, D1 =Z, E1 0, F1 2");
}

#[test]
fn a_workbook_has_its_headers_as_prose() {
    let document =
        read("a.xlsx", &workbook("", "<headerFooter><oddHeader>&amp;CDraft</oddHeader></headerFooter>")).unwrap();
    assert_eq!((document.prose.as_str(), document.sheets[0].name.as_str()), ("Draft", "R&D"));
}

#[test]
fn a_corrupt_file_names_its_cause() {
    let good = package("document", &paragraph("Hello"), &[], &[("image.png", "Pixels")]);
    let damaged = |text: &str| {
        let mut bytes = good.clone();
        bytes[memchr::memmem::find(&good, text.as_bytes()).unwrap()] = b'J';
        bytes
    };
    let template = TYPES.replace("application/xml", "spreadsheetml.template.main+xml");
    let top = relationships(&["officeDocument m.xml"]);
    let cases = [
        ("a.docx", Vec::new(), "it is empty"),
        ("a.docx", b"# Report".to_vec(), "it is plain text, not a zip archive"),
        ("a.docx", good[..good.len() - 30].to_vec(), "its zip archive is cut off or damaged"),
        ("a.docx", damaged("Hello"), "a/Main.xml does not unpack: invalid checksum"),
        ("a.docx", damaged("Pixels"), "image.png does not unpack: invalid checksum"),
        ("a.docx", zip(&[("a", "b")]), "it has no [Content_Types].xml"),
        ("a.docx", zip(&[("[Content_Types].xml", TYPES), ("_rels/.rels", &top)]), "it has no m.xml"),
        (
            "a.xlsx",
            zip(&[("[Content_Types].xml", &template), ("_rels/.rels", &top)]),
            "it is a .xltx file under the extension .xlsx",
        ),
        ("a.pptx", good.clone(), "a/Main.xml is not a PowerPoint presentation"),
        ("a.docx", word("<p><t></p>"), "a/Main.xml is not well-formed XML: <t> is closed by </p>"),
        ("a.docx", package("document", "<footerReference r:id='f.xml'/>", &["footer f.xml"], &[]), "it has no a/f.xml"),
        ("a.xlsx", workbook("", "<c t='s'><v>2</v></c>"), "a/s.xml names shared string 2, which does not exist"),
    ];
    for (name, bytes, cause) in cases {
        assert_eq!(read(name, &bytes), Err(Corrupt(cause.into())));
    }
}

#[test]
fn an_ole_container_is_not_corrupt() {
    let mut bytes = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1".to_vec();
    assert!(matches!(read("a.docx", &bytes), Err(Unknown(_))));
    bytes.extend("EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(read("a.docx", &bytes), Err(Encrypted));
}

#[test]
fn unpacked_bytes_and_each_use_of_a_shared_string_are_charged() {
    let file = workbook("", &"<c t='s'><v>1</v></c>".repeat(1000));
    let (unpacked, text) = (Budget::new(), Budget::new());
    unpacked.charge_unpacked(MAX_UNPACKED_BYTES - 10_000).unwrap();
    text.charge_text(MAX_TEXT_BYTES - 3000).unwrap();
    for (budget, limit) in [(unpacked, "3 GiB unpacked"), (text, "256 MiB of text")] {
        assert_eq!(read_within("a.xlsx", &file, &budget), Err(Unknown(format!("it passes our limit of {limit}"))));
    }
}

/// `read_within` does not catch panics, as `read` does.
#[test]
fn no_damaged_byte_causes_a_panic() {
    let file = workbook("", "<row r='1'><c r='A1' s='1'><v>1</v></c></row>");
    for index in 0..file.len() {
        let mut bytes = file.clone();
        bytes[index] ^= 0xA5;
        _ = read_within("a.xlsx", &bytes, &Budget::new());
    }
}
