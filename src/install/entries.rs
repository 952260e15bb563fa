//! Where the entries stand in a client's file.

use std::path::Path;

use crate::{
    agents::Dialect,
    config::edit::{Document, Part, join},
};

/// A server's entry in a document.
pub struct Place {
    pub keys: Vec<String>,
    pub name: String,
    /// The folder that `~/.claude.json` keeps it for.
    pub project: Option<String>,
}

impl Place {
    /// Tells it from the file's other entries.
    pub fn label(&self) -> String {
        self.project.as_ref().map_or_else(|| self.name.clone(), |it| format!("{} (in {it})", self.name))
    }
}

/// The entries that the client reads from the file at `path`, for whichever project.
pub fn places(document: &Document, path: &Path, dialect: &Dialect) -> Vec<Place> {
    let keys = |keys: &[&str]| keys.iter().map(|&key| key.to_owned()).collect::<Vec<_>>();
    // A file whose servers stand at the top is a plugin's, and not the user's to change.
    let mut tables: Vec<_> =
        dialect.tables.iter().filter(|it| !it.is_empty()).map(|it| (keys(it), None)).collect();
    if path.ends_with(".claude.json") {
        let projects = document.children(&keys(&["projects"]));
        let table = |folder| (keys(&["projects", folder, "mcpServers"]), Some(folder));
        tables.extend(projects.iter().filter_map(Part::name).map(table));
    }
    let mut places = Vec::new();
    for (keys, project) in tables {
        let Some(table) = document.get(&keys) else { continue };
        for (index, entry) in table.children().iter().enumerate() {
            let step = entry.name().map_or_else(|| index.to_string(), str::to_owned);
            let counts = table.get(&step).is_some_and(|last| std::ptr::eq(last, entry));
            if let Some(name) = entry.name().or_else(|| entry.get("name")?.scalar()).filter(|_| counts) {
                places.push(Place {
                    keys: join(&keys, step),
                    name: name.into(),
                    project: project.map(Into::into),
                });
            }
        }
    }
    places
}
