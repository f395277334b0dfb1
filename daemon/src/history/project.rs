//! Which rows of the index belong to the project that a query is about.

use cowork_store::history::project::ProjectFilter;
use cowork_types::settings::Settings;
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use std::path::Path;
use std::sync::Mutex;

/// Defines `is_own(project)`, and returns the condition for the runs that were started in `folder` or below it. With
/// no folder, it is for the caller's runs, or for all.
pub fn condition(
    database: &Connection,
    settings: &Settings,
    folder: Option<&str>,
    all_projects: bool,
) -> rusqlite::Result<&'static str> {
    let folder = folder.map(|folder| settings.absolute(folder.as_ref())).map(|dir| dir.canonicalize().unwrap_or(dir));
    let condition = match folder {
        Some(_) => "is_own(project)",
        None if all_projects => "true",
        None => "(project IS NULL OR is_own(project))",
    };
    let callers = Mutex::new(ProjectFilter::new(settings, all_projects));
    database.create_scalar_function("is_own", 1, FunctionFlags::SQLITE_UTF8, move |call| {
        let project = call.get_raw(0).as_str_or_null()?;
        Ok(match &folder {
            Some(folder) => project.is_some_and(|project| Path::new(project).starts_with(folder)),
            None => crate::lock(&callers).admits(project),
        })
    })?;
    Ok(condition)
}
