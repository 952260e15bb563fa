//! The ways in which runtimes, launchers and argument parsers word their errors, and the facts that they state.
//!
//! To teach rollcall another wording, add a row to [`WORDINGS`].

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use self::Kind::*;
use crate::report::lines::{Line, Role};

/// What an error states. The comment names the fact's subject.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The flag.
    UnknownFlag,
    /// The word.
    UnknownWord,
    /// The argument, if it is named.
    MissingArgument,
    /// The flag.
    FlagWithoutValue,
    /// The flag.
    SwitchWithValue,
    MissingSubcommand,
    /// The values that would do.
    Choices,
    InvalidUrl,
    InvalidJson,
    /// The command.
    NoCommand,
    /// Windows' `python` that only offers to install Python.
    StoreAlias,
    /// The `python3`, `git` or `make` of a Mac that lacks Apple's developer tools.
    NoDeveloperTools,
    NoWsl,
    NoSuchFile,
    PermissionDenied,
    /// The module.
    NoNodeModule,
    NativeModule,
    /// What is lacking.
    NoNodeFeature,
    /// The version.
    NeedsNode,
    /// The package, if it is named.
    NoExport,
    UnknownSyntax,
    UnknownExtension,
    /// The module.
    NoPythonModule,
    /// The module or class that lacks it.
    NoPythonName,
    /// The version.
    NeedsPython,
    PythonTooNew,
    /// Python has read or written text in a code page of Windows.
    CodePage,
    /// The version.
    NoPython,
    /// What is needed.
    NeedsOtherRuntime,
    /// The library.
    NoSharedLibrary,
    BuildFailed,
    /// The package.
    UnknownPackage,
    /// The package.
    UnknownVersion,
    Conflict,
    /// The executable.
    UnknownExecutable,
    DamagedCache,
    /// The folder.
    NoNpmFolder,
    RegistryLogin,
    NotCached,
    DaemonDown,
    DaemonForbidden,
    /// The name.
    ContainerNameTaken,
    /// The name.
    NoContainer,
    /// The image.
    UnknownImage,
    NoImageForPlatform,
    BadImageName,
    NotATerminal,
    UntrustedCertificate,
    /// The host.
    UnknownHost,
    /// The address.
    Refused,
    /// The address.
    Unreachable,
    LoginRefused,
    NoEndpoint,
    /// The command.
    WantsLogin,
    /// The requirement.
    WantsPackage,
    /// The port.
    PortTaken,
    OutOfMemory,
    DiskFull,
}

/// Patterns are matched without regard to case, against text from which the quotes have been taken. A space
/// matches any white space, line ends included. The first group that matches is the subject.
/// Where two rows of a kind match, the earlier one counts.
#[rustfmt::skip]
const WORDINGS: &[(Kind, &str)] = &[
    // Argument parsers: commander, yargs, Node's own, argparse, click, clap, cobra and Go's own.
    (UnknownFlag, r"(?:unknown|unrecognized|unexpected|invalid|bad|no such|unsupported)(?: or unexpected)?(?: shorthand)? (?:option|flag|argument|parameter)(?:s|\(s\))?:? (?:\w in )?(--?[a-z][\w.-]*\w|-\w)"),
    (UnknownFlag, r"flag provided but not defined: (-[\w-]+)"),
    (UnknownFlag, r"unknown (?:arguments?|options?): ([a-z][\w-]*)"),
    (UnknownWord, r"(?:unknown|no such|unrecognized|invalid) (?:sub)?command:? ([^\s,]*[^\s,.])"),
    (UnknownWord, r"(?:unexpected(?: extra)?|unrecognized) arguments?:? \(?([^\s)]+)"),
    (UnknownWord, r"too many arguments()"),
    (FlagWithoutValue, r"(--[\w-]+)[^\n]* (?:argument missing|expected one argument|requires an argument|none was supplied)"),
    (FlagWithoutValue, r"(?:flag needs an argument|not enough arguments following): (\S+)"),
    (SwitchWithValue, r"(--[\w-]+)\S* (?:ignored explicit argument|does not take an? (?:value|argument))"),
    (MissingSubcommand, r"missing (?:sub)?command|no (?:sub)?command (?:was )?(?:supplied|given|provided)|(?:sub)?command is required|requires a subcommand|required: (?:sub)?command|(?:specify|need)[^\n]* one command"),
    (MissingArgument, r"required option (?:-\w, )?(--[\w-]+)"),
    (MissingArgument, r"required flag\(s\) ([^\n]+) not set"),
    (MissingArgument, r"arguments (?:are required|were not provided): ([^\n]+)"),
    (MissingArgument, r"missing (?:required )?(?:argument|option|parameter|flag)s?:? ([^\n]*[^\n.])"),
    (MissingArgument, r"not enough (?:non-option )?arguments()"),
    (Choices, r"(?:choose from|allowed choices are|choices:|possible values:|one of:?|(?:valid|supported|available|allowed) \w+(?: are)?:|must be(?: either)?) ([^\n]+)"),
    (InvalidUrl, r"invalid (?:\w+ )?ur[li]|ERR_INVALID_URL|no scheme supplied|missing an http|invalid protocol(?:[:.\n]|$)|unsupported protocol|must (?:start|begin) with https?|(?:be|not) a valid ur[li]|relative url without|not valid ur[li]|(?:unsupported|invalid|missing) (?:ur[li] )?scheme"),
    (InvalidJson, r"not valid JSON|invalid JSON|JSONDecodeError|in JSON at position|end of JSON input|(?:failed|unable) to parse[^\n]* JSON"),
    // Shells, launchers and the system.
    (NoCommand, r"command not found: (\S+)"),
    (NoCommand, r"(?m)^\S*(?:sh|env): (?:(?:line )?\d+: )?(?:exec: )?([^\s{]+): (?:not found|command not found|no such file)"),
    (NoCommand, r"spawn (\S+) ENOENT"),
    (NoCommand, r"(\S+): executable file not found in"),
    (NoCommand, r"(\S+) is not recognized as (?:an internal or external command|(?:the|a) name of a cmdlet)"),
    (NoCommand, r"unable to locate a (java) runtime"),
    (NoCommand, r"(git) executable (?:not found|must be specified)"),
    (StoreAlias, r"python was not found; run without arguments"),
    (NoDeveloperTools, r"no developer tools were found|invalid active developer path"),
    (NoWsl, r"subsystem for linux (?:has no installed distributions|is not installed)|WSL_E_(?:DEFAULT_)?DISTRO_NOT_FOUND"),
    (NoSuchFile, r"ENOENT|no such file|(?:does not|doesnt) exist|unable to open database|SQLITE_CANTOPEN|cannot find the (?:path|file)|(?:file|directory|folder|path) not found"),
    (PermissionDenied, r"EACCES|EPERM|EROFS|permission denied|operation not permitted|read-only file system|access is denied"),
    (NoSharedLibrary, r"(?:error while loading shared libraries|library not loaded): ([^\s:]+)"),
    (NoSharedLibrary, r"(lib[\w.+-]+): cannot open shared object file"),
    (NeedsOtherRuntime, r"version (GLIBC\w*_[\d.]+) not found"),
    (NeedsOtherRuntime, r"more recent version of the (Java) Runtime"),
    (NeedsOtherRuntime, r"requires (go >= [\d.]+)"),
    (NeedsOtherRuntime, r"you must install (?:or update )?(\.NET)"),
    (OutOfMemory, r"out of memory|MemoryError|ENOMEM|cannot allocate memory"),
    (DiskFull, r"ENOSPC|no space left on device|not enough space on the disk|disk quota exceeded"),
    // Node.
    (NativeModule, r"NODE_MODULE_VERSION|ERR_DLOPEN_FAILED|could not locate the bindings|\.node(?:\n|$|:| is not)|no native build was found|(?:cannot find|failed to load) native (?:binding|module)|could not load the \S+ module using|invalid ELF header"),
    (NoNodeModule, r"cannot find (?:module|package) (\S+)"),
    (NoNodeFeature, r"(?:no such built-in module:|cannot find module|requested module) (node:[\w/]+)"),
    (NoNodeFeature, r"ReferenceError: (\w+) is not defined"),
    (NoNodeFeature, r"\.(\w+) is not a function"),
    (NoNodeFeature, r"(ERR_REQUIRE_ESM|ERR_IMPORT_ASSERTION_TYPE_MISSING)"),
    (NoNodeFeature, r"SyntaxError: (unexpected token with|invalid regular expression flags|invalid flags)"),
    (NeedsNode, r"(?:requires?|needs?|update|upgrade|use|install)(?: to)?(?: at least)? node(?:\.?js)?(?: version)?(?: to)? (?:>= ?|>=|\^|v)?(\d+(?:\.\d+)?)"),
    (NeedsNode, r"node(?:\.?js)?(?: version)? (?:>= |>=|v)?(\d+(?:\.\d+)?)[\d.x]*(?:\+|(?: LTS)? or \w+)? (?:is )?required"),
    (NeedsNode, r"(?:does not support|unsupported) node[^\n]*(?:upgrade|update|requires?|minimum)[^\n\d]*(\d+(?:\.\d+)?)"),
    (NeedsNode, r"required: \{\s*node:\s*\D*(\d+(?:\.\d+)?)"),
    (NoExport, r"requested module (\S+) does not provide an export|ERR_PACKAGE_PATH_NOT_EXPORTED|named export \S+ not found"),
    (UnknownSyntax, r"SyntaxError: "),
    (UnknownExtension, r"ERR_UNKNOWN_FILE_EXTENSION|ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX"),
    // Python.
    (NoPythonModule, r"no module named ([\w.-]*\w)"),
    (NoPythonName, r"cannot import name \w+ from ([\w.]+)"),
    (NoPythonName, r"(?:module|type object) ([\w.]+) has no attribute"),
    (NoPythonName, r"AttributeError: (\w+) object has no attribute"),
    (NoPythonName, r"TypeError: ([\w.]+)\(\) (?:got an unexpected keyword argument|no longer accepts)"),
    (NoPythonName, r"(Pydantic)(?:ImportError|UserError)"),
    (CodePage, r"Unicode(?:En|De)codeError: (?:charmap|gbk|cp9\d\d) codec"),
    (PythonTooNew, r"matching python (?:ABI|implementation|version) tag|newer than PyO3"),
    (NeedsPython, r"(?:does not satisfy|requires-python|requires|python requirement:)(?: python)?\s*(?:>=|==|~=)\s*(3\.\d+)"),
    (NeedsPython, r"requires a different python: \S+ not in [^\n]*>=(3\.\d+)"),
    (NeedsPython, r"(?:requires|needs) python (3\.\d+)|python (3\.\d+)(?:\+| or \w+) (?:is )?required"),
    (NoPython, r"no (?:interpreter|download) found for (?:python |request: )?(\S+)"),
    (WantsPackage, r"(?:required|not installed|install (?:it )?with)[^\n]*pip install ([a-z][\w.-]*\w(?:\[[\w,-]+\])?)"),
    // npm, uv and pip.
    (UnknownPackage, r"(\S+) was not found in the package registry"),
    (UnknownPackage, r"404 (?:the requested resource )?(\S+) (?:is not in (?:this|the npm) registry|could not be found)"),
    (UnknownPackage, r"code (?:E404|ENOVERSIONS)|ERR_PNPM_FETCH_404|error: GET \S+ - 404|from versions: none|there are no versions of"),
    (UnknownVersion, r"no matching (?:version|distribution) found for (\S*[^\s.])"),
    (UnknownVersion, r"there is no version of (\S+)"),
    (Conflict, r"requirements are unsatisfiable|ERESOLVE|ResolutionImpossible"),
    (UnknownExecutable, r"executable (?:named )?(\S+) (?:is not provided by|was not found|script not found)"),
    (UnknownExecutable, r"failed to spawn: (\S+)"),
    (UnknownExecutable, r"could not determine executable to run|does not provide any executables|no executables are provided"),
    (BuildFailed, r"gyp ERR!|failed to (?:download and )?build (\S+)|failed building wheel for (\S+)"),
    (DamagedCache, r"ENOTEMPTY|EINTEGRITY|ECOMPROMISED|cache folder contains root-owned|failed to (?:read from|write to|initialize)[^\n]* cache|failed to deserialize cache"),
    (NoNpmFolder, r"no such file or directory, lstat ([^\n]+\\Roaming\\npm)(?:\n|$)"),
    (RegistryLogin, r"code (?:E401|E403|ENEEDAUTH)|ERR_PNPM_FETCH_40[13]|lack of valid authentication credentials|failed to fetch[\s\S]{0,300}\(40[13] |could not read username for"),
    (NotCached, r"ENOTCACHED|not found in the cache|network (?:connectivity is|was) disabled"),
    // Docker and Podman.
    (DaemonForbidden, r"permission denied while trying to connect to the docker"),
    (DaemonDown, r"(?:cannot|failed to) connect to (?:the docker (?:daemon|api)|podman)|docker daemon is not running|docker desktop is (?:manually paused|unable to start)|error during connect"),
    (ContainerNameTaken, r"container name /?(\S+) is already in use"),
    (NoContainer, r"no such container: (\S+)|container (\S+) is not running"),
    (UnknownImage, r"pull access denied for ([^\s,]+)|manifest for (\S+) not found|manifest unknown|failed to resolve reference (\S+): \S+ not found"),
    (RegistryLogin, r"(?:daemon|registry): [^\n]*(?:unauthorized|denied|no basic auth credentials|authentication required|toomanyrequests)"),
    (NoImageForPlatform, r"no matching manifest for"),
    (BadImageName, r"invalid reference format"),
    (NotATerminal, r"input device is not a tty|stdin is not a terminal"),
    // Networks, as Node, Python, Go, Rust and database drivers see them.
    (UntrustedCertificate, r"SELF_SIGNED_CERT|self.signed certificate|unable.to.(?:get.(?:local.)?issuer|verify.(?:the.first|leaf))|CERTIFICATE_VERIFY_FAILED|UnknownIssuer|signed by unknown authority|PKIX path building"),
    (UnknownHost, r"getaddrinfo E\w+ ([\w.-]*\w)"),
    (UnknownHost, r"(?:failed to resolve|could not resolve host:?|could not translate host name|dial tcp: lookup|UnknownHostException:) (?:host )?([\w-]+\.[\w.-]*\w|[\w-]+ to address)"),
    (UnknownHost, r"(?:querySrv|queryA) E\w+ (\S+)"),
    (UnknownHost, r"name or service not known|nodename nor servname|failure in name resolution|no such host|failed to lookup address|ENOTFOUND|EAI_AGAIN|getaddrinfo failed"),
    (Refused, r"ECONNREFUSED (\S+:\d+)"),
    (Refused, r"(\S+:\d+):? (?:connect: |\[errno \d+\] |\. )?connection refused"),
    (Refused, r"ECONNREFUSED|connection refused|actively refused|connect call failed|all connection attempts failed|(?:cant|could not|couldnt|cannot|unable to|failed to) connect to|ConnectionRefusedError"),
    (Unreachable, r"(?:ETIMEDOUT|ENETUNREACH|EHOSTUNREACH) (\S+:\d+)"),
    (Unreachable, r"ETIMEDOUT|ENETUNREACH|EHOSTUNREACH|network is unreachable|no route to host|connect(?:ion)? ?time(?:d )?out|ConnectTimeout|i/o timeout|fetch failed"),
    (NoEndpoint, r"(?:HTTP|status(?: code)?:?) \(?40[45]\b|\b404 not found|cannot (?:POST|GET) /"),
    (WantsLogin, r"\brun:? ([\w@/.-]+(?: [\w@/.-]+){0,3} (?:auth login|login|auth|authenticate))\b"),
    (PortTaken, r"(?:EADDRINUSE|address already in use|bind on address|listen tcp|bind for)[^\n]*?[:,]\s?(\d{2,5})\b[^\n]*(?:in use|allocated|$|\n)"),
    (PortTaken, r"EADDRINUSE|address already in use|port is already allocated|only one usage of each socket address|port (\d+) is (?:already )?in use"),
    (LoginRefused, r"\b401\b|unauthori[sz]ed|unauthenticated|(?:authentication|authorization|login) (?:failed|error|failure)|failed to authenticate|access denied for user|bad credentials|invalid[_\s](?:auth|grant|client)\b|WRONGPASS|NOAUTH|not_authed|token_(?:revoked|expired)"),
    (LoginRefused, r"(?:invalid|incorrect|expired|revoked|wrong)[\w\s]{0,24}(?:api.?key|token|credentials?|password|secret)|(?:key|token|credentials?|password)(?: provided)? (?:is |are |has |was )?(?:invalid|not valid|incorrect|expired|revoked|rejected)"),
];

static PATTERNS: LazyLock<Vec<(Kind, Regex)>> =
    LazyLock::new(|| WORDINGS.iter().map(|&(kind, wording)| (kind, pattern(wording))).collect());

/// Something that a line of output states.
#[derive(Debug)]
pub struct Fact {
    pub kind: Kind,
    /// The line on which it begins.
    pub line: usize,
    /// Empty where the wording names none.
    pub subject: String,
}

/// The last statement that each wording finds in `lines`.
pub fn read(lines: &[Line]) -> Vec<Fact> {
    // A program goes on after a warning, so one counts only where there is no error.
    let has_error = lines.iter().any(|line| line.role >= Role::Vague);
    let counts = |line: &Line| line.role > Role::Usage && !(has_error && line.role == Role::Warning);
    let texts = lines.iter().map(|line| if counts(line) { unquoted(&line.text) } else { String::new() });
    let text = texts.collect::<Vec<_>>().join("\n");
    let facts = PATTERNS.iter().filter_map(|(kind, pattern)| {
        let found = pattern.captures_iter(text.as_bytes()).last()?;
        let mut groups =
            found.iter().skip(1).flatten().map(|group| String::from_utf8_lossy(group.as_bytes()).into());
        Some(Fact {
            kind: *kind,
            line: memchr::memchr_iter(b'\n', &text.as_bytes()[..found.get_match().start()]).count(),
            subject: groups.next().unwrap_or_default(),
        })
    });
    facts.collect()
}

/// The first group of each match of `wording`, which is written as in [`WORDINGS`].
pub fn find_all(wording: &'static str, text: &str) -> Vec<String> {
    let (pattern, text) = (pattern(wording), unquoted(text));
    let groups =
        pattern.captures_iter(text.as_bytes()).filter_map(|found| found.iter().skip(1).flatten().next());
    groups.map(|group| String::from_utf8_lossy(group.as_bytes()).into()).collect()
}

fn pattern(wording: &'static str) -> Regex {
    let mut builder = RegexBuilder::new(&wording.replace(' ', r"(?:\s+)"));
    builder.unicode(false).case_insensitive(true).build().expect("the wordings are constants, and tested")
}

fn unquoted(text: &str) -> String {
    text.replace(['\'', '"', '`', '‘', '’', '“', '”'], "")
}
