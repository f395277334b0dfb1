//! `artifact_table`: a cell, a column or the rows of a workbook or a CSV.

use super::values::{self, Unmet, same, shown};
use super::{Finding, Miss, Subject, content, files, holds, none_of};
use cowork_types::assertions::arguments::{Comparisons, TableQuery};
use cowork_types::document::{self, Cell, Document, Row, Sheet};
use cowork_types::text::{listing, nfc};
use serde_json::Value;

/// How far down a header is looked for.
const HEAD_ROWS: usize = 50;

pub(super) fn check(query: &TableQuery, run: &Subject) -> Finding {
    files::sees_delivery(run)?;
    content::each(&files::deliverables(&query.artifact, query.authored, run)?, |path| {
        let finding = content::with_document(path, run, |document| of_document(query, document));
        match finding.unwrap_or_else(|| Err(Miss::Unavailable("it is no .xlsx, .ods, .csv or .tsv".into()))) {
            Ok(seen) => Ok(format!("in {path}, {seen}")),
            Err(Miss::Failed(why)) if !why.starts_with(path) => Err(Miss::Failed(format!("in {path}, {why}"))),
            Err(Miss::Differs { why, expected, actual }) if !why.starts_with(path) => {
                Err(Miss::Differs { why: format!("in {path}, {why}"), expected, actual })
            }
            Err(Miss::Unavailable(why)) if !why.starts_with(path) => Err(Miss::Unavailable(format!("{path}: {why}"))),
            miss => miss,
        }
    })
}

fn is_named(name: &str, wanted: &str) -> bool {
    nfc(name.trim()).to_lowercase() == nfc(wanted.trim()).to_lowercase()
}

fn of_document(query: &TableQuery, document: &Document) -> Finding {
    let is_wanted = |sheet: &&Sheet| query.sheet.as_ref().is_none_or(|wanted| is_named(&sheet.name, wanted));
    let (sheets, mut seen) = (Vec::from_iter(document.sheets.iter().filter(is_wanted)), Vec::new());
    let Some(sheet) = sheets.first() else {
        let names = listing(document.sheets.iter().map(|sheet| &sheet.name).filter(|name| !name.is_empty()));
        return Err(Miss::Failed(format!("there is no such sheet; the sheets are: {names}")));
    };
    if let Some((row, column)) = query.cell.as_deref().and_then(document::position) {
        let cell = sheet.rows.iter().find(|found| found.0 == row).and_then(|found| found.cell(column));
        seen.push(compare(query.comparisons(), sheet, (row, column), cell)?);
    }
    let header = query.column.as_deref().map(|name| header_named(name, sheet)).transpose()?;
    let body = sheet.rows.get(header.map_or_else(|| header_row(sheet), |(index, _)| index) + 1..).unwrap_or_default();
    seen.extend(header.map(|(_, column)| of_column(query, sheet, body, column)).transpose()?);
    if query.rows.is_some() || query.min_rows.is_some() {
        let count = body.len() as u64;
        let fits = query.rows.is_none_or(|rows| rows == count) && query.min_rows.is_none_or(|min| min.get() <= count);
        let first = body.first().map(|row| format!(", from row {} on", row.0)).unwrap_or_default();
        seen.push(holds(fits, format!("{count} row(s) are below the header{first}"))?);
    }
    seen.extend(query.no_errors.map(|_| no_errors(&sheets)).transpose()?);
    Ok(seen.join(", "))
}

fn no_errors(sheets: &[&Sheet]) -> Finding {
    let errors = sheets.iter().flat_map(|sheet| {
        let errors = sheet.cells().filter(|(.., cell)| matches!(cell, Cell::Error { .. }));
        errors.map(|(row, column, cell)| format!("{} is {cell}", sheet.name_cell(row, column)))
    });
    let seen = none_of(errors, "errors")?;
    sheets.iter().find_map(|sheet| sheet.uncalculated()).map_or(Ok(seen), |why| Err(uncalculated(&why)))
}

fn uncalculated(why: &str) -> Miss {
    Miss::Unavailable(format!("{why}; have the skill recalculate the workbook, as LibreOffice does"))
}

/// The index of the first row that is no title. A title is narrow, or is set apart and not as wide as the table.
fn header_row(sheet: &Sheet) -> usize {
    let head = &sheet.rows[..sheet.rows.len().min(HEAD_ROWS)];
    let width = head.iter().map(|row| row.1.len()).max().unwrap_or_default();
    let is_title = |(index, Row(number, cells)): &(usize, &Row)| {
        let is_set_apart = head.get(index + 1).is_some_and(|next| next.0 > number + 1);
        cells.len() * 2 <= width || (is_set_apart && (cells.len() < width || width == 1))
    };
    let header = head.iter().enumerate().find(|row| !is_title(row)).map(|(index, _)| index);
    header.filter(|index| width > 1 || index + 1 < head.len()).unwrap_or_default()
}

/// The index of its row, and its column. A title of the same words does not count if the header has them.
fn header_named(name: &str, sheet: &Sheet) -> Result<(usize, u32), Miss> {
    let usual = header_row(sheet);
    let in_row = |index: usize| {
        let cells = sheet.rows.get(index)?.1.iter().filter(|(_, cell)| is_named(&cell.to_string(), name));
        Some((index, Vec::from_iter(cells.map(|(column, _)| *column)))).filter(|(_, columns)| !columns.is_empty())
    };
    // Below the header the words are data.
    match (0..=usual).rev().find_map(in_row) {
        Some((index, columns)) if columns.len() == 1 => Ok((index, columns[0])),
        Some(_) => Err(Miss::Unavailable(format!("several columns are headed {name:?}; use `cell`"))),
        None => {
            let headers = sheet.rows.get(usual).into_iter().flat_map(|row| &row.1).map(|(_, cell)| cell.to_string());
            Err(Miss::Failed(format!("no column is headed {name:?}; the headers are: {}", listing(headers))))
        }
    }
}

/// What a cell can be taken for. A CSV's `12` is a number and a text.
fn readings(sheet: &Sheet, (row, column): (u32, u32), cell: Option<&Cell>) -> Result<Vec<Value>, Miss> {
    Ok(match cell {
        None => Vec::new(),
        Some(Cell::Text(text) | Cell::Error { error: text }) => vec![text.as_str().into()],
        Some(Cell::Number(number)) => vec![whole_if_so(document::as_shown(*number)), whole_if_so(*number)],
        Some(Cell::Numeral { text, number }) => vec![text.as_str().into(), whole_if_so(*number)],
        Some(Cell::Bool(flag)) => vec![(*flag).into()],
        Some(Cell::Uncalculated { .. }) => {
            return Err(uncalculated(&format!("{} is a formula with no stored value", sheet.name_cell(row, column))));
        }
    })
}

fn whole_if_so(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 9e15 { (number as i64).into() } else { number.into() }
}

/// The comparison that fails, if one does. With none given, the cell must hold something.
fn unmet(wanted: Comparisons, readings: &[Value]) -> Option<Unmet> {
    let is_null =
        wanted.is_null.filter(|is_null| *is_null != readings.is_empty()).map(|it| Unmet("is_null", it.into()));
    let exists = if wanted.are_given() { wanted.exists } else { Some(true) };
    is_null.or_else(|| values::unmet(Comparisons { is_null: None, exists, ..wanted }, &Vec::from_iter(readings)))
}

fn compare(wanted: Comparisons, sheet: &Sheet, (row, column): (u32, u32), cell: Option<&Cell>) -> Finding {
    let readings = readings(sheet, (row, column), cell)?;
    let seen = format!("{} is {}", sheet.name_cell(row, column), readings.first().map_or("empty".into(), shown));
    unmet(wanted, &readings).map_or(Ok(seen.clone()), |unmet| unmet.failure(&seen, readings.first()))
}

fn of_column(query: &TableQuery, sheet: &Sheet, body: &[Row], column: u32) -> Finding {
    let (wanted, name) = (query.comparisons(), query.column.as_deref().unwrap_or_default());
    let too_few = || Miss::Failed(format!("the column {name:?} has {} row(s)", body.len()));
    let rows = match query.row {
        Some(number) => std::slice::from_ref(body.get(number.get() as usize - 1).ok_or_else(too_few)?),
        None => body,
    };
    let read = |row: &Row| readings(sheet, (row.0, column), row.cell(column));
    for value in query.contains.iter().flat_map(|values| values.iter()) {
        let has_it = |row: &Row| read(row).is_ok_and(|readings| readings.iter().any(|it| same(it, value)));
        if !rows.iter().any(has_it) {
            rows.iter().try_for_each(|row| read(row).map(drop))?;
            return Err(Miss::Failed(format!("the column {name:?} has no {}", shown(value))));
        }
    }
    let list = wanted.equals.and_then(Value::as_array);
    if list.map_or(wanted.are_given() && rows.is_empty(), |list| list.len() != rows.len()) {
        return Err(too_few());
    }
    for (index, row) in rows.iter().enumerate().filter(|_| wanted.are_given() || query.row.is_some()) {
        let wanted = match list.map(|list| &list[index]) {
            Some(Value::Null) => Comparisons { equals: None, is_null: Some(true), ..wanted },
            listed => Comparisons { equals: listed.or(wanted.equals), ..wanted },
        };
        if query.row.is_some() || unmet(wanted, &read(row)?).is_some() {
            return compare(wanted, sheet, (row.0, column), row.cell(column));
        }
    }
    Ok(format!("the column {name:?} fits in {} row(s)", rows.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_not_taken_for_the_header() {
        for (widths, header) in [
            (&[3, 3, 3][..], 0),
            (&[1, 3, 3], 1),
            (&[1, 0, 2, 2], 1),
            (&[2, 0, 3, 3], 1),
            (&[2, 3, 3], 0),
            (&[3, 0, 3, 0, 3], 0),
            (&[1, 1, 1], 0),
            (&[1, 0, 1, 1], 1),
            (&[1, 0, 1, 0, 1], 0),
        ] {
            let row = |(number, width)| Row(number, (1..=width).map(|column| (column, Cell::Bool(true))).collect());
            let rows = (1..).zip(widths.iter().copied()).filter(|(_, width)| *width > 0).map(row).collect();
            assert_eq!(header_row(&Sheet { name: String::new(), rows }), header, "{widths:?}");
        }
    }
}
