//! The closed list of reasons for which a server can be missing.

use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// Why a stage failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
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
    Timeout,
    BackingOff,
    Unresponsive,
    LimitReached,
}
