//! The manual's pages are the one source of what each cause and finding means, and of how it is fixed.

/// A cause's or a finding's section of the manual.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Explanation {
    /// The name of the cause, or empty for a finding.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub cause: &'static str,
    /// The name of the finding, or empty for a cause.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub finding: &'static str,
    /// What happened.
    pub meaning: String,
    /// What to try, the likeliest first.
    pub fixes: Vec<String>,
}

impl Explanation {
    /// The name of the cause or the finding.
    pub fn name(&self) -> &'static str {
        if self.cause.is_empty() { self.finding } else { self.cause }
    }

    /// Fills in the meaning and the fixes from the section of `page` that has this name.
    pub(super) fn read_from(mut self, page: &str) -> Self {
        let heading = format!("### {}", self.name());
        let section = page.lines().skip_while(|line| *line != heading).skip(1);
        for line in section.take_while(|line| !line.starts_with('#')).filter(|line| !line.is_empty()) {
            if let Some(fix) = line.strip_prefix("- ") {
                self.fixes.push(fix.to_owned());
                continue;
            }
            let text = self.fixes.last_mut().unwrap_or(&mut self.meaning);
            if !text.is_empty() {
                text.push(' ');
            }
            text.push_str(line.trim());
        }
        self
    }
}
