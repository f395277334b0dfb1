//! Word, PowerPoint and Excel files, in both their Transitional and Strict forms.

mod dates;
mod package;
mod sheet;
mod slides;
mod strings;
mod text;
mod workbook;

#[cfg(test)]
mod tests;

use crate::format::Format;
use crate::limits::{Budget, Result};
use crate::prose::Prose;
use cowork_types::document::Document;
use package::Package;
use text::Role;

pub fn read(bytes: &[u8], format: Format, extension: &str, budget: &Budget) -> Result<Document> {
    let mut package = Package::open(bytes, budget)?;
    let main = package.main_part(format, extension)?;
    let (mut prose, mut sheets) = (Prose::new(budget), Vec::new());
    match format {
        Format::Workbook => sheets = workbook::read(&mut package, &main, &mut prose)?,
        Format::Slides => slides::read(&mut package, &main, &mut prose)?,
        _ => text::read(&mut package, &main, Role::Content, &mut prose)?,
    }
    package.archive.check_the_rest()?;
    Ok(prose.into_document(sheets))
}
