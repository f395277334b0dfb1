//! CSV files in the forms that users save.

use crate::read;
use crate::testing::cells;
use cowork_types::document::Unreadable::Unknown;

#[track_caller]
fn check(bytes: impl AsRef<[u8]>, expected: &str) {
    assert_eq!(cells(&read("a.csv", bytes.as_ref()).unwrap().sheets[0]), expected);
}

#[test]
fn every_encoding_and_line_end_gives_the_same_cells() {
    let expected = r#"A1 "é", B1 "b", A2 1, B2 2"#;
    check("\u{FEFF}é,b\r\n1,2\r\n", expected);
    check(b"\xE9;b\r1;2", expected);
    check(Vec::from_iter("\u{FEFF}é\tb\n1\t2\n".encode_utf16().flat_map(u16::to_le_bytes)), expected);
    check(Vec::from_iter("\u{FEFF}é|b\n1|2\n".encode_utf16().flat_map(u16::to_be_bytes)), expected);
    check("sep=:\r\né:b\r\n1:2", expected);
    check("", "");
}

#[test]
fn rows_are_numbered_as_in_a_spreadsheet() {
    check(
        "Title\n\na,b,c\n\"x\r\n\"\"y\"\"\",,#REF!\n\n5\" nail, \"p,q\"\n",
        r#"A1 "Title", A3 "a", B3 "b", C3 "c", A4 "x\n\"y\"", C4 #REF!, A6 "5\" nail", B6 "p,q""#,
    );
}

#[test]
fn a_title_or_decimal_commas_do_not_mislead() {
    check("Sales, Q1\n\na;b\nx;1,5\n", r#"A1 "Sales, Q1", A3 "a", B3 "b", A4 "x", B4 1.5"#);
    check("Sales, Q1\na;b, EUR\nx;1,5\n", r#"A1 "Sales, Q1", A2 "a", B2 "b, EUR", A3 "x", B3 1.5"#);
    check("Sales; Q1\na,b\nx,y;z\n", r#"A1 "Sales; Q1", A2 "a", B2 "b", A3 "x", B3 "y;z""#);
    check("1,5;2,5\n3,5;4,5\n", "A1 1.5, B1 2.5, A2 3.5, B2 4.5");
    check("Amount\n1,5\n2\n", r#"A1 "Amount", A2 1.5, A3 2"#);
    check("a,b\n1,5\n", r#"A1 "a", B1 "b", A2 1, B2 5"#);
    check("a, b\n1, x;y\n2, z\n", r#"A1 "a", B1 "b", A2 1, B2 "x;y", A3 2, B3 "z""#);
    check("a, b;c\nd, e;f\n", r#"A1 "a, b", B1 "c", A2 "d, e", B2 "f""#);
    check("\"a,b\";c\n\"d,e\";f\n", r#"A1 "a,b", B1 "c", A2 "d,e", B2 "f""#);
}

#[test]
fn thousands_are_read_only_where_they_are_certain() {
    check("a;b\n1.234,50;1.234\n", r#"A1 "a", B1 "b", A2 1234.5, B2 1234"#);
    check("a;b\n1,234;1.234\n", r#"A1 "a", B1 "b", A2 1.234, B2 "1.234""#);
    check("a;b\n0.5;1.234\n", r#"A1 "a", B1 "b", A2 0.5, B2 1.234"#);
    check("a\tb\n1,234\t1.234\n", r#"A1 "a", B1 "b", A2 "1,234", B2 1.234"#);
    check("\"1,234\",1.234,192.168.100.200", r#"A1 1234, B1 1.234, C1 "192.168.100.200""#);
}

#[test]
fn numbers_have_many_forms() {
    check(
        "007,-1e3,+.5,12.3%,($5),−2,1'234.5,1 234",
        "A1 7, B1 -1000, C1 0.5, D1 0.123, E1 -5, F1 -2, G1 1234.5, H1 1234",
    );
    check(
        "NaN,-inf,1e999,-,2026-12-24,1.,1 2",
        r#"A1 "NaN", B1 "-inf", C1 "1e999", D1 "-", E1 "2026-12-24", F1 "1.", G1 "1 2""#,
    );
}

#[test]
fn what_cannot_be_settled_names_its_cause() {
    let cases = [
        ("a,b;c\nd,e;f\n", "by commas or by semicolons"),
        ("a, b\n1, x;y\n2, z;w\n", "by commas or by semicolons"),
        ("a,b\n\"c,d\n", "row 2"),
        ("PK\x03\x04\0", "not text"),
    ];
    for (text, cause) in cases {
        assert!(matches!(read("a.csv", text.as_bytes()), Err(Unknown(why)) if why.contains(cause)), "{text}");
    }
}
