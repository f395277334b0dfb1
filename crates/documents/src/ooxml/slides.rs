//! A presentation's slides, in the order in which they are shown.

use super::package::{Package, check_root};
use super::text::{self, Role};
use crate::format::Format;
use crate::limits::Result;
use crate::prose::Prose;
use crate::xml::EachTag;

pub fn read(package: &mut Package, main: &str, prose: &mut Prose) -> Result<()> {
    let (mut ids, budget) = (Vec::new(), package.budget);
    let mut visitor = EachTag(|tag| {
        if let Some(id) = tag.get_prefixed("id").filter(|_| tag.name == b"sldId" && tag.depth == 3) {
            ids.push(budget.keep(&id)?);
        }
        check_root(tag, main, Format::Slides)
    });
    package.archive.walk(main, &mut visitor)?;
    let relationships = package.relationships(main)?;
    let slides: Vec<_> = ids.iter().map(|id| relationships.require(id, main)).collect::<Result<_>>()?;
    let layouts = read_each(package, slides, Role::Part, "slideLayout", prose)?;
    // What a layout or a master holds outside its placeholders shows on the slides that use it.
    let masters = read_each(package, layouts.iter().map(String::as_str), Role::Template, "slideMaster", prose)?;
    masters.iter().try_for_each(|master| text::read(package, master, Role::Template, prose))
}

/// Returns the templates that show behind these parts.
fn read_each<'a>(
    package: &mut Package,
    parts: impl IntoIterator<Item = &'a str>,
    role: Role,
    template_kind: &str,
    prose: &mut Prose,
) -> Result<Vec<String>> {
    let mut templates = Vec::new();
    for part in parts {
        package.budget.check_time()?;
        if !package.archive.was_read(part) && !text::read_with_links(package, part, role, prose)?.hides_template {
            let relationships = package.relationships(part)?;
            templates.extend(relationships.parts(template_kind).find(|it| package.archive.has(it)).map(str::to_owned));
        }
    }
    Ok(templates)
}
