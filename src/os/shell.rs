//! Command lines that a shell reads.

use super::IS_WINDOWS;

/// What reads a client's hook commands on Windows.
#[derive(Clone, Copy, PartialEq)]
pub enum WindowsShell {
    /// Git Bash, or PowerShell where that is not installed.
    Either,
    PowerShell,
}

/// The start of a line that runs the program at `path`.
pub fn invoking(path: &str, shell: WindowsShell) -> String {
    if IS_WINDOWS { shell.invoking(path) } else { shell_words::quote(path).into_owned() }
}

/// The words of a line that a user wrote, or that [`invoking`] began. On Windows a backslash escapes nothing.
pub fn split(line: &str) -> Result<Vec<String>, shell_words::ParseError> {
    if IS_WINDOWS { split_for_windows(line) } else { shell_words::split(line) }
}

pub(crate) fn split_for_windows(line: &str) -> Result<Vec<String>, shell_words::ParseError> {
    // No path has a NUL, so one can stand for what the splitter must leave alone.
    let (line, kept) = match line.strip_prefix("& '") {
        Some(rest) => (format!("'{}", rest.replace("''", "\0").replace('\\', "/")), "'"),
        None => (line.replace('\\', "\0"), "\\"),
    };
    Ok(shell_words::split(&line)?.iter().map(|word| word.replace('\0', kept)).collect())
}

impl WindowsShell {
    /// To PowerShell a line that begins with a quote is a text, and no command, unless `&` stands before it.
    /// Bash refuses that `&`, so for both only the parts of the path after its drive are quoted.
    pub(crate) fn invoking(self, path: &str) -> String {
        let path = path.replace('\\', "/");
        let is_plain = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "/:._-~".contains(c));
        let quoted = |part: &str| match part {
            _ if is_plain(part) => part.to_owned(),
            _ if part.contains('\'') => format!("\"{part}\""),
            _ => format!("'{part}'"),
        };
        match self {
            Self::PowerShell if !is_plain(&path) => format!("& '{}'", path.replace('\'', "''")),
            _ => path.split('/').map(quoted).collect::<Vec<_>>().join("/"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{WindowsShell::*, *};

    #[test]
    fn a_windows_path_is_written_for_its_shell_and_read_back() {
        for (path, shell, line) in [
            (r"C:\bin\rollcall.exe", PowerShell, "C:/bin/rollcall.exe"),
            (r"C:\Ann O'Day\rollcall.exe", PowerShell, "& 'C:/Ann O''Day/rollcall.exe'"),
            (r"C:\R&D\rollcall.exe", PowerShell, "& 'C:/R&D/rollcall.exe'"),
            (r"C:\Ann O'Day\$x (1)\rollcall.exe", Either, r#"C:/"Ann O'Day"/'$x (1)'/rollcall.exe"#),
        ] {
            assert_eq!(shell.invoking(path), line);
            assert_eq!(
                split_for_windows(&format!("{line} hook")).unwrap(),
                [&path.replace('\\', "/"), "hook"]
            );
        }
        assert_eq!(split_for_windows(r#"C:\op.exe "a\b c""#).unwrap(), [r"C:\op.exe", r"a\b c"]);
    }
}
