//! Confirming a project's file before anything in it runs.

use crate::{
    cli::{dry_run, terminal::confirm},
    config::{ConfigError, ConfigFile, Host, Loader, Standing, trust},
    report::redact::clean,
};

/// Whether the project's `file` counts: the user has confirmed this very text in this place, or does so now.
pub fn standing(file: &ConfigFile, host: &Host, interactive: bool) -> Result<Standing, ConfigError> {
    if trust::is_trusted(file) {
        return Ok(Standing::Project);
    }
    if !interactive {
        return Ok(Standing::Untrusted);
    }
    let mut preview = Loader::new(host);
    if preview.add(file, Standing::Untrusted)? == 0 {
        return Ok(Standing::Untrusted);
    }
    let name = clean(&file.path.to_string_lossy());
    errln!("{name} came with this project. Opening it runs or contacts:");
    for server in preview.finish().servers {
        errln!(
            "  {}  {}",
            console::style(clean(&server.name)).for_stderr().bold(),
            dry_run::summary(&server.written)
        );
    }
    errln!(
        "They get your files and your environment. *** hides what looks like a secret; the file has it all."
    );
    if file.settings().is_some() {
        errln!("It also changes rollcall's own settings.");
    }
    if !confirm(&format!("Trust {name}?")) {
        return Ok(Standing::Untrusted);
    }
    if let Err(error) = trust::remember(file) {
        errln!("Trusted for this once, since the answer cannot be kept: {error}");
    }
    Ok(Standing::Project)
}
