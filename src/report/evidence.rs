//! Evidence as text: cleaned, and laid out in labelled rows.

use super::{
    Evidence,
    lines::gist,
    redact::{clean, clean_lines},
};

/// How many lines of each stream a brief report shows.
const FEW_LINES: usize = 5;

impl Evidence {
    /// The same facts with no secret and no control character.
    pub(super) fn cleaned(self) -> Self {
        let text = |field: Option<String>| field.as_deref().map(clean);
        // Every field is spelled out, so that a new one does not compile until it is cleaned.
        Self {
            exit_code: self.exit_code,
            signal: text(self.signal),
            stderr: clean_lines(self.stderr),
            stdout: clean_lines(self.stdout),
            os_error: text(self.os_error),
            url: text(self.url),
            status: self.status,
            challenge: text(self.challenge),
            body: text(self.body),
            retry_after_ms: self.retry_after_ms,
            rpc_code: self.rpc_code,
            limit: text(self.limit),
            content_type: text(self.content_type),
            location: text(self.location),
            proxy: text(self.proxy),
            certificate_names: clean_lines(self.certificate_names),
            certificate_issuer: text(self.certificate_issuer),
            not_before: text(self.not_before),
            not_after: text(self.not_after),
            path: text(self.path),
        }
    }

    /// A label and a line of text for each fact that `message` does not state already. Of what a process
    /// wrote it has the few lines that matter, without stack frames or usage text.
    pub fn rows(&self, message: &str) -> Vec<(&'static str, String)> {
        self.rows_with(message, |lines| gist(lines, message, FEW_LINES))
    }

    /// [`rows`](Self::rows), with every line that was kept of what a process wrote.
    pub fn all_rows(&self, message: &str) -> Vec<(&'static str, String)> {
        self.rows_with(message, <[String]>::to_vec)
    }

    fn rows_with(
        &self,
        message: &str,
        choose: impl Fn(&[String]) -> Vec<String>,
    ) -> Vec<(&'static str, String)> {
        let validity = self.not_before.as_ref().zip(self.not_after.as_ref());
        let facts = [
            ("exit", self.exit_code.map(|code| format!("code {code}"))),
            ("signal", self.signal.clone()),
            ("error", self.os_error.clone()),
            ("path", self.path.clone()),
            ("url", self.url.clone()),
            ("proxy", self.proxy.clone()),
            ("status", self.status.map(|status| status.to_string())),
            ("to", self.location.clone()),
            ("auth", self.challenge.clone()),
            ("body", self.body.clone()),
            ("names", Some(self.certificate_names.join(", ")).filter(|names| !names.is_empty())),
            ("issuer", self.certificate_issuer.clone()),
            ("valid", validity.map(|(from, to)| format!("{from} to {to}"))),
            ("limit", self.limit.clone()),
        ];
        let unsaid = facts.into_iter().filter_map(|(label, fact)| Some((label, fact?)));
        unsaid
            .filter(|(_, fact)| !message.contains(fact.as_str()))
            .chain(choose(&self.stdout).into_iter().map(|line| ("stdout", line)))
            .chain(choose(&self.stderr).into_iter().map(|line| ("stderr", line)))
            .collect()
    }
}
