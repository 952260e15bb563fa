//! The closed list of reasons for which a server can be missing.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use super::manual::Explanation;

const MANUAL: &str = include_str!("../../docs/causes.md");

/// Why a stage failed. [`Cause::explanation`] says what each one means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "docs/causes.md explains each, and `Cause::explanation` gives that text")]
pub enum Cause {
    ConfigInvalid,
    VariableUnset,
    NotTrusted,
    CommandNotFound,
    CommandNotExecutable,
    InterpreterNotFound,
    ExecFormat,
    CwdNotFound,
    ProcessExited,
    ProcessKilled,
    WaitingForInput,
    DnsFailed,
    ConnectionRefused,
    ConnectionClosed,
    TlsUntrusted,
    TlsExpired,
    TlsNameMismatch,
    TlsNotSpoken,
    AuthRequired,
    AuthRejected,
    Forbidden,
    HostRejected,
    EndpointNotFound,
    RedirectRefused,
    RateLimited,
    HttpError,
    SessionLost,
    NotMcp,
    WrongTransport,
    WrongFraming,
    VersionUnsupported,
    RpcError,
    InvalidResponse,
    MessageTooLarge,
    PaginationLoop,
    NothingOffered,
    Timeout,
    BackingOff,
    Unresponsive,
    LimitReached,
}

impl Cause {
    /// What the cause means and how it is fixed.
    pub fn explanation(self) -> Explanation {
        Explanation { cause: self.into(), ..Explanation::default() }.read_from(MANUAL)
    }

    /// Whether a credential was missing, or was turned down.
    pub(crate) fn is_about_credentials(self) -> bool {
        matches!(self, Self::AuthRequired | Self::AuthRejected | Self::Forbidden)
    }

    /// The next thing to do when nothing more is known: the manual's first fix.
    pub fn hint(self) -> String {
        let mut hint = self.explanation().fixes.into_iter().next().unwrap_or_default();
        if let Some(initial) = hint.get_mut(..1) {
            initial.make_ascii_lowercase();
        }
        hint.trim_end_matches('.').to_owned()
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn the_manual_explains_every_cause_and_no_other() {
        for cause in Cause::iter() {
            assert!(!cause.explanation().meaning.is_empty() && !cause.hint().is_empty(), "{cause}");
        }
        assert_eq!(MANUAL.matches("\n### ").count(), Cause::iter().count());
    }
}
