//! Times the readers on generated files of two sizes. Given paths, it prints what it reads in each instead.
//!
//! `cargo run --release -p cowork-documents --example bench`

use cowork_documents::{READER_NAME, read, reader_main};
use flate2::{Compression, write::ZlibEncoder};
use rustix::time::{ClockId, clock_gettime};
use std::io::{BufWriter, Cursor, Write};
use std::process::ExitCode;
use zip::{ZipWriter, write::SimpleFileOptions};

type Pieces<'a> = Box<dyn Iterator<Item = String> + 'a>;
type Generator = fn(usize) -> Vec<u8>;

const LINES_A_PAGE: usize = 50;
const LINE: &str = "The quarterly figures show that revenue grew in every region but one";
const OFFICE: &str = "http://schemas.openxmlformats.org";

fn main() -> ExitCode {
    if std::env::args_os().next().is_some_and(|name| name == READER_NAME) {
        return reader_main();
    }
    let paths = Vec::from_iter(std::env::args().skip(1));
    for path in &paths {
        let result = read(path, &std::fs::read(path).expect("a file"));
        println!("{}", serde_json::to_string(&result).expect("JSON"));
    }
    let cases: [(&str, usize, Generator); 5] =
        [("docx", 200, docx), ("pdf", 200, pdf), ("xlsx", 100_000, xlsx), ("ods", 100_000, ods), ("csv", 100_000, csv)];
    for (extension, size, generate) in cases.into_iter().filter(|_| paths.is_empty()) {
        let [small, large] = [size, size * 10].map(|size| time(extension, size, &generate(size)));
        println!("{extension:4} {size:6}: {small:.3} s   ten times that: {large:.3} s   ratio {:.1}", large / small);
    }
    ExitCode::SUCCESS
}

/// Of this process and, on Linux, of its finished children. Theirs is counted in hundredths of a second.
fn cpu_seconds() -> f64 {
    let own = clock_gettime(ClockId::ProcessCPUTime);
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let ticks: f64 = stat.split(' ').skip(15).take(2).filter_map(|field| field.parse::<f64>().ok()).sum();
    own.tv_sec as f64 + own.tv_nsec as f64 / 1e9 + ticks / 100.0
}

/// The mean of as many reads as fill a second.
fn time(extension: &str, size: usize, bytes: &[u8]) -> f64 {
    let (mut total, mut count) = (0.0, 0.0);
    while total < 1.0 {
        let start = cpu_seconds();
        let document = read(&format!("a.{extension}"), bytes).expect("a document");
        (total, count) = (total + cpu_seconds() - start, count + 1.0);
        match document.sheets.first() {
            Some(sheet) => assert_eq!(sheet.rows.iter().map(|row| row.1.len()).sum::<usize>(), size * 10),
            None => assert_eq!(document.prose.matches(LINE).count(), size * LINES_A_PAGE),
        }
    }
    total / count
}

fn part<'a>(start: String, middle: impl Iterator<Item = String> + 'a, end: &str) -> Pieces<'a> {
    Box::new([start].into_iter().chain(middle).chain([end.to_owned()]))
}

fn whole(text: String) -> Pieces<'static> {
    Box::new([text].into_iter())
}

fn zip(parts: Vec<(&str, Pieces)>) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, mut pieces) in parts {
        zip.start_file(name, SimpleFileOptions::default().compression_level(Some(2))).expect("a part");
        let mut writer = BufWriter::with_capacity(1 << 16, &mut zip);
        pieces.try_for_each(|piece| writer.write_all(piece.as_bytes())).and_then(|()| writer.flush()).expect("room");
    }
    zip.finish().expect("an archive").into_inner()
}

fn relationships(kinds: &[&str]) -> Pieces<'static> {
    let one = |kind| format!("<Relationship Id='{kind}' Type='{OFFICE}/{kind}' Target='{kind}.xml'/>");
    whole(format!("<Relationships>{}</Relationships>", String::from_iter(kinds.iter().map(one))))
}

fn office<'a>(main: Pieces<'a>, mut parts: Vec<(&str, Pieces<'a>)>) -> Vec<u8> {
    let types = whole("<Types><Default Extension='xml' ContentType='application/xml'/></Types>".into());
    let root = relationships(&["officeDocument"]);
    parts.extend([("[Content_Types].xml", types), ("_rels/.rels", root), ("officeDocument.xml", main)]);
    zip(parts)
}

/// Each word is a run of its own.
fn docx(pages: usize) -> Vec<u8> {
    let run = |word| format!("<w:r><w:rPr><w:sz w:val='22'/></w:rPr><w:t xml:space='preserve'>{word} </w:t></w:r>");
    let runs = String::from_iter(LINE.split(' ').map(run));
    let body = (0..pages * LINES_A_PAGE).map(|line| format!("<w:p>{runs}<w:r><w:t>{line}</w:t></w:r></w:p>"));
    office(part(format!("<w:document xmlns:w='{OFFICE}'><w:body>"), body, "</w:body></w:document>"), Vec::new())
}

/// Each line is kerned.
fn pdf(pages: usize) -> Vec<u8> {
    let kids = String::from_iter((0..pages).map(|page| format!("{} 0 R ", 4 + 2 * page)));
    let mut objects = vec![
        b"<</Type/Catalog/Pages 2 0 R>>".to_vec(),
        format!("<</Type/Pages/Count {pages}/Kids[{kids}]/MediaBox[0 0 612 792]>>").into_bytes(),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>".to_vec(),
    ];
    let kerned = LINE.replace('r', "r)15(");
    for page in 0..pages {
        let lines = String::from_iter((0..LINES_A_PAGE).map(|line| format!("[({kerned} {page}.{line})]TJ T*\n")));
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        write!(encoder, "BT /F 11 Tf 14 TL 72 750 Td {lines} ET").expect("room");
        let (stream, contents) = (encoder.finish().expect("room"), 5 + 2 * page);
        let head = format!("<</Filter/FlateDecode/Length {}>>stream\n", stream.len());
        objects
            .push(format!("<</Type/Page/Parent 2 0 R/Resources<</Font<</F 3 0 R>>>>/Contents {contents} 0 R>>").into());
        objects.push([head.as_bytes(), &stream, b"\nendstream"].concat());
    }
    let size = objects.len() + 1;
    let (mut file, mut table) = (b"%PDF-1.4\n".to_vec(), format!("xref\n0 {size}\n0000000000 65535 f \n"));
    for (index, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{} 0 obj\n", index + 1).as_bytes(), object, b"\nendobj\n"].concat());
    }
    file.extend(format!("{table}trailer<</Size {size}/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", file.len()).bytes());
    file
}

/// Every kind of sheet has three columns of text, one of dates and six of numbers.
fn numbers(row: usize) -> impl Iterator<Item = String> {
    (1..=6).map(move |column| format!("{}.{}", row * column * 7919 % 10_000, row % 90 + 10))
}

fn xlsx(rows: usize) -> Vec<u8> {
    let row = |row: usize| {
        let text = |column| format!("<c r='{column}{row}' t='s'><v>{}</v></c>", row - 1);
        let number = |(column, number)| format!("<c r='{column}{row}'><v>{number}</v></c>");
        let cells = String::from_iter(('A'..='C').map(text).chain(('D'..).zip(numbers(row)).map(number)));
        format!("<row r='{row}'>{cells}<c r='J{row}' s='1'><v>{}</v></c></row>", 45_000 + row % 1000)
    };
    let strings = (0..rows).map(|row| format!("<si><t>Item {row}</t></si>"));
    let styles = "<styleSheet><cellXfs><xf numFmtId='0'/><xf numFmtId='14'/></cellXfs></styleSheet>";
    let sheet = format!("<worksheet xmlns='{OFFICE}'><sheetData>");
    let parts = vec![
        ("_rels/officeDocument.xml.rels", relationships(&["worksheet", "sharedStrings", "styles"])),
        ("worksheet.xml", part(sheet, (1..=rows).map(row), "</sheetData></worksheet>")),
        ("sharedStrings.xml", part("<sst>".into(), strings, "</sst>")),
        ("styles.xml", whole(styles.into())),
    ];
    office(whole("<workbook xmlns:r='r'><sheets><sheet name='A' r:id='worksheet'/></sheets></workbook>".into()), parts)
}

/// As wordy as LibreOffice writes it.
fn ods(rows: usize) -> Vec<u8> {
    let cell = |kind: &str, value: &str, text: &str| {
        let types = format!("office:value-type='{kind}'{value} calcext:value-type='{kind}'");
        format!("<table:table-cell {types}><text:p>{text}</text:p></table:table-cell>")
    };
    let row = |row| {
        let texts = cell("string", "", &format!("Item {row}")).repeat(3);
        let numbers = String::from_iter(numbers(row).map(|it| cell("float", &format!(" office:value='{it}'"), &it)));
        let date = cell("date", " office:date-value='2026-12-24'", "12/24/26");
        format!("<table:table-row table:style-name='ro1'>{texts}{numbers}{date}</table:table-row>")
    };
    let names = ["office", "table", "text", "calcext"].map(|name| format!(" xmlns:{name}='urn:{name}:1.0'")).concat();
    let start = format!("<office:document-content{names}><office:body><office:spreadsheet><table:table>");
    let end = "</table:table></office:spreadsheet></office:body></office:document-content>";
    zip(vec![
        ("META-INF/manifest.xml", whole("<manifest/>".into())),
        ("content.xml", part(start, (0..rows).map(row), end)),
    ])
}

fn csv(rows: usize) -> Vec<u8> {
    let row = |row| format!("Item {row},\"Doe, J\",North,{},2026-12-24\r\n", Vec::from_iter(numbers(row)).join(","));
    String::from_iter((0..rows).map(row)).into_bytes()
}
