//! The closed list of what can lie behind a cause.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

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
