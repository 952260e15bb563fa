//! The closed list of what can lie behind a cause.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use super::manual::Explanation;

const MANUAL: &str = include_str!("../../docs/findings.md");

/// What is wrong with a server's set-up, where its output, its entry or the machine show that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[expect(missing_docs, reason = "docs/findings.md explains each")]
pub enum Finding {
    CredentialMissing,
    CredentialRejected,
    LoginRequired,
    VariableMissing,
    VariableMisnamed,
    VariableInvalid,
    VariableNotPassed,
    Placeholder,
    ArgumentsJoined,
    ArgumentsSplit,
    ArgumentQuoted,
    ArgumentUnexpanded,
    ArgumentUnknown,
    ArgumentMissing,
    ArgumentInvalid,
    OtherSystem,
    StdioNotChosen,
    PathMissing,
    PermissionDenied,
    CommandMisspelt,
    CommandOffPath,
    RuntimeMissing,
    RuntimeTooOld,
    RuntimeTooNew,
    WrongRuntime,
    DependencyMissing,
    DependencyIncompatible,
    NativeModuleUnbuilt,
    ServerUnbuilt,
    PackageUnknown,
    ExecutableUnknown,
    CacheDamaged,
    RegistryLogin,
    NetworkUnreachable,
    CertificateUntrusted,
    DockerStopped,
    DockerForbidden,
    ContainerNameTaken,
    BackendUnreachable,
    PortTaken,
    ResourceExhausted,
    WrongUrl,
}

impl Finding {
    /// What the finding means and how it is fixed.
    pub fn explanation(self) -> Explanation {
        Explanation { finding: self.into(), ..Explanation::default() }.read_from(MANUAL)
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn the_manual_explains_every_finding_and_no_other() {
        for Explanation { finding, meaning, fixes, .. } in Finding::iter().map(Finding::explanation) {
            assert!(!meaning.is_empty() && !fixes.is_empty(), "{finding}");
        }
        assert_eq!(MANUAL.matches("\n### ").count(), Finding::iter().count());
    }
}
