//! Python: its version, its environments, and the modules in them.

use std::path::{Path, PathBuf};

use crate::{
    config::spelling::squash,
    discovery::diagnose::setup::{
        case::Case,
        command_line::{Launcher, package_name},
        facts::{Fact, Kind, find_all},
        machine::{self, numbers},
        verdict::{Verdict, owned, quoted},
    },
    report::{Edit, Field, Finding, Remedy},
};

/// Errors that an older Python gives, and the first version that does not.
const TOO_OLD: &[(&str, &str)] = &[
    ("unsupported operand type(s) for |: 'type", "3.10"),
    ("No module named 'tomllib'", "3.11"),
    ("'UTC' from 'datetime'", "3.11"),
    ("'StrEnum' from 'enum'", "3.11"),
    ("'Self' from 'typing'", "3.11"),
    ("'NotRequired' from 'typing'", "3.11"),
    ("'asyncio' has no attribute 'TaskGroup'", "3.11"),
    ("'override' from 'typing'", "3.12"),
    ("'batched' from 'itertools'", "3.12"),
];
/// Modules that have left the standard library, and the last version that has them.
const REMOVED: &[(&str, &str)] = &[
    ("distutils", "3.11"),
    ("imp", "3.11"),
    ("asyncore", "3.11"),
    ("cgi", "3.12"),
    ("imghdr", "3.12"),
    ("audioop", "3.12"),
    ("telnetlib", "3.12"),
];
/// The version that most compiled packages have wheels for.
const WIDELY_BUILT: &str = "3.12";
/// Modules whose package is beyond doubt. No other is fetched on the strength of its name.
const PACKAGES: &[(&str, &str)] = &[
    ("mcp", "mcp"),
    ("fastmcp", "fastmcp"),
    ("httpx", "httpx"),
    ("requests", "requests"),
    ("aiohttp", "aiohttp"),
    ("pydantic", "pydantic"),
    ("pydantic_settings", "pydantic-settings"),
    ("click", "click"),
    ("typer", "typer"),
    ("packaging", "packaging"),
    ("pytz", "pytz"),
    ("dotenv", "python-dotenv"),
    ("yaml", "pyyaml"),
    ("bs4", "beautifulsoup4"),
    ("PIL", "pillow"),
    ("pkg_resources", "setuptools<81"),
];

/// The server does not run on the Python that it was given.
pub fn version(case: &Case) -> Option<Verdict> {
    let running = find_all(r"current python version \((3\.\d+)|[/\\]python(3\.\d+)[/\\]", &case.text).pop();
    let ran_on = running.as_ref().map(|running| format!(", and ran on {running}")).unwrap_or_default();
    if let Some(fact) = case.fact(Kind::NoPython) {
        let hint = format!(
            "run `uv python install` for Python {}, or ask for an installed version with \"--python\"",
            fact.subject
        );
        return Some(Verdict::of(fact, Finding::RuntimeMissing, hint));
    }
    let removed = case
        .fact(Kind::NoPythonModule)
        .and_then(|fact| REMOVED.iter().find(|(module, _)| *module == fact.subject));
    let last_that_works =
        removed.map(|(_, version)| *version).or(case.fact(Kind::PythonTooNew).map(|_| WIDELY_BUILT));
    if let Some(version) = last_that_works
        .filter(|version| running.as_deref().is_none_or(|running| numbers(running) > numbers(version)))
    {
        return Some(
            choose_version(case, Finding::RuntimeTooNew, version)
                .headed(format!("it needs Python {version} or older{ran_on}")),
        );
    }
    // A resolver names the needs of many releases, of which the least is the one to meet.
    let stated = case.fact(Kind::NeedsPython).map(|fact| {
        let all = find_all(r"does not satisfy python>=(3\.\d+)", &case.text);
        all.into_iter().min_by_key(|version| numbers(version)).unwrap_or_else(|| fact.subject.clone())
    });
    let needed = stated.or_else(|| {
        TOO_OLD.iter().find(|(error, _)| case.text.contains(error)).map(|(_, version)| (*version).to_owned())
    })?;
    Some(
        choose_version(case, Finding::RuntimeTooOld, &needed)
            .headed(format!("it needs Python {needed} or newer{ran_on}")),
    )
}

fn choose_version(case: &Case, finding: Finding, version: &str) -> Verdict {
    if matches!(case.launcher(), Launcher::Uvx | Launcher::UvRun | Launcher::Pipx) {
        let edit = match case.option_value(&["--python", "-p"]) {
            Some(chosen) => chosen.replacing(chosen.text, version),
            None => Edit::Insert(case.command_line.options_start, owned(&["--python", version])),
        };
        return Verdict::new(
            finding,
            format!("ask for it with \"--python\", \"{version}\" before the package in \"args\""),
        )
        .trying([edit]);
    }
    let name = format!("python{version}");
    let installed = case
        .machine
        .on_path(&name)
        .or_else(|| case.machine.elsewhere(&name).next())
        .filter(|_| case.launcher() == Launcher::Python);
    let verdict =
        Verdict::new(finding, format!("run it with Python {version}, and install its packages for that one"));
    verdict.trying_each(installed.map(|python| vec![Edit::Set(Field::Word(0), python.display().to_string())]))
}

/// The server uses something that the installed version of a library does not have.
pub fn incompatible_dependency(case: &Case) -> Option<Verdict> {
    let in_a_package = || case.fact(Kind::NoPythonModule).filter(|fact| fact.subject.contains('.'));
    let fact = case.fact(Kind::NoPythonName).or_else(in_a_package)?;
    let frames = find_all(r"(?m)File ([^\n,]+\.py), line", &case.text);
    let is_the_server = |library: &String| {
        case.package().is_some_and(|package| squash(package_name(package)) == squash(library))
    };
    let library = library_of(fact, &frames).filter(|library| !is_the_server(library))?;
    let site = frames
        .iter()
        .rev()
        .find_map(|frame| Path::new(frame).ancestors().find(|folder| folder.ends_with("site-packages")));
    let installed = site.and_then(|site| distribution(site, &library)).map(|(_, version)| version);
    let user = frames.iter().rev().filter_map(|frame| top_module(frame)).find(|module| *module != library);
    // The SDK's second version dropped much of the first, which nearly every server was written for.
    let major = installed
        .as_deref()
        .map_or((library == "mcp").then_some(2), |version| numbers(version).first().copied())?;

    let least = site.zip(user).and_then(|(site, user)| least_required(site, &user, &library));
    let is_new_major =
        least.as_deref().is_none_or(|least| numbers(least).first() < Some(&major)) && major > 1;
    let mut pins = Vec::from_iter(is_new_major.then(|| format!("{library}<{major}")));
    pins.extend(
        least.filter(|least| Some(least) != installed.as_ref()).map(|least| format!("{library}=={least}")),
    );
    pins.extend((is_new_major && major > 2).then(|| format!("{library}<{}", major - 1)));
    // Before version 1, any minor version may break what came before.
    pins.extend(
        installed
            .as_deref()
            .and_then(|version| numbers(version).get(1).copied())
            .filter(|_| major == 0)
            .map(|minor| format!("{library}<0.{minor}")),
    );
    let version = installed.unwrap_or_else(|| major.to_string());
    let own_pins =
        || case.values().filter(|value| value.name == Some("--with") && package_name(value.text) == library);
    let own_pin = own_pins().find(|value| value.text != library);
    if let Some(pin) = own_pin.filter(|pin| !pin.text.contains('>') && !is_new_major) {
        let verdict = Verdict::of(
            fact,
            Finding::DependencyIncompatible,
            format!("remove or raise the pin {:?} in \"args\"", pin.text),
        );
        let loosened = pin.replacing(pin.text, &format!("{library}<{}", major + 1));
        return Some(
            verdict
                .because(format!("it does not fit {library} {version}, which the entry asks for"))
                .trying([loosened]),
        );
    }
    let pin = pins.first()?;
    let why = format!("it was written for an older {library} than {version}, which was installed for it");
    let hint = match case.launcher() {
        Launcher::Uvx | Launcher::UvRun => {
            format!("put {} before the package in \"args\"", quoted(["--with", pin]))
        }
        _ => format!("run `pip install '{pin}'` in the server's environment, or update the server"),
    };
    let repin = |pin: &String| match own_pins().next() {
        Some(old) => Some(vec![old.replacing(old.text, pin)]),
        None => with(case, pin),
    };
    Some(
        Verdict::of(fact, Finding::DependencyIncompatible, hint)
            .because(why)
            .trying_each(pins.iter().filter_map(repin)),
    )
}

/// The top module of what lacks the name. For a class, that is where the failing file imports it from.
fn library_of(fact: &Fact, frames: &[String]) -> Option<String> {
    let first = fact.subject.split('.').next()?;
    if first == "Pydantic" || first.starts_with(char::is_lowercase) {
        return Some(first.to_ascii_lowercase());
    }
    let imported =
        frames.iter().rev().take(3).filter_map(|frame| machine::read(Path::new(frame))).find_map(|source| {
            let imports = find_all(r"(?m)^\s*from (\w[\w.]* import (?:\([^)]*|[^\n]*))", &source);
            let import = imports
                .iter()
                .find(|import| import.split([' ', ',', '(', '\n']).skip(2).any(|name| name == first))?;
            import.split(['.', ' ']).next().map(str::to_owned)
        });
    imported.or_else(|| ["Server", "FastMCP"].contains(&first).then(|| "mcp".into()))
}

fn top_module(frame: &str) -> Option<String> {
    let (_, inside) = frame.split_once("site-packages")?;
    inside.split(['/', '\\']).nth(1).map(|module| module.trim_end_matches(".py").to_owned())
}

/// The `.dist-info` folder of the package that has `module`, and its version.
fn distribution(site: &Path, module: &str) -> Option<(PathBuf, String)> {
    machine::children(site).into_iter().find_map(|folder| {
        let name = machine::name_of(&folder);
        let (package, version) = name.strip_suffix(".dist-info")?.split_once('-')?;
        (squash(package) == squash(module)).then(|| (folder, version.to_owned()))
    })
}

/// The oldest version of `library` that the package with the module `user` asks for.
fn least_required(site: &Path, user: &str, library: &str) -> Option<String> {
    let has_module = |folder: &PathBuf| {
        machine::read(&folder.join("RECORD"))
            .is_some_and(|files| files.lines().any(|file| file.starts_with(&format!("{user}/"))))
    };
    let folder = distribution(site, user)
        .map(|(folder, _)| folder)
        .or_else(|| machine::children(site).into_iter().find(has_module))?;
    let requirements = find_all(r"Requires-Dist: ([^\n;]+)", &machine::read(&folder.join("METADATA"))?);
    let requirement = requirements
        .iter()
        .find(|requirement| package_name(requirement).trim_end_matches([' ', '(']) == library)?;
    find_all(r"[>~]=\s*([\d.]*\d)", requirement).pop()
}

/// A module that the Python which ran does not have.
pub fn missing_module(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::NoPythonModule)?;
    let module = fact.subject.split('.').next()?;
    let verdict = |hint: String| Verdict::of(fact, Finding::DependencyMissing, hint);
    let is_the_server = case.target().is_some_and(|target| target.split('.').next() == Some(module))
        && case.option(&["-m"]).is_some();
    if let Some(at) = case.command_line.target.filter(|_| is_the_server && module.contains('-')) {
        let meant = module.replace('-', "_");
        let verdict = Verdict::of(
            fact,
            Finding::ArgumentInvalid,
            format!("write {meant} in \"args\": a module's name has no hyphens"),
        );
        return Some(verdict.trying([Edit::Replace(Field::Word(at), module.into(), meant)]));
    }

    let script = case.script().or_else(|| {
        case.values()
            .map(|value| case.folder().join(value.text))
            .find(|file| file.extension().is_some_and(|ending| ending == "py") && file.exists())
    });
    let near = script
        .iter()
        .flat_map(|script| script.ancestors().skip(1).take(3))
        .map(Path::to_owned)
        .chain([case.folder()])
        .collect::<Vec<_>>();
    let pythons = near.iter().flat_map(|folder| [".venv", "venv", "env"].map(|name| folder.join(name)));
    let mut pythons = pythons.flat_map(|venv| {
        ["bin/python", "Scripts/python.exe"].map(|python| venv.join(python).components().collect::<PathBuf>())
    });
    let own_python = pythons.find(|python| {
        python.exists() && python.parent() != case.folder().join(&case.launch.command).parent()
    });
    let project = near
        .iter()
        .find(|folder| folder.join("pyproject.toml").exists())
        .map(|folder| folder.display().to_string());
    match (case.launcher(), own_python, project) {
        (Launcher::Python, Some(python), _) => {
            let python = python.display().to_string();
            let verdict = verdict(format!("use \"command\": {}", quoted([&python])));
            return Some(
                verdict
                    .because("it ran outside its virtual environment")
                    .trying([Edit::Set(Field::Word(0), python)]),
            );
        }
        (Launcher::Python, None, Some(project)) if case.machine.on_path("uv").is_some() => {
            let hint = format!(
                "install the project in {project} for this Python, or start it with `uv run --project` and that folder"
            );
            let in_project = [
                Edit::Set(Field::Word(0), "python".into()),
                Edit::Insert(0, owned(&["uv", "run", "--project", &project])),
            ];
            return Some(
                verdict(hint).because("it ran outside its project's environment").trying(in_project),
            );
        }
        (Launcher::UvRun, _, Some(project))
            if case.option(&["--project", "--directory"]).is_none()
                && Path::new(&project) != case.folder() =>
        {
            let verdict =
                verdict(format!("put {} after \"run\" in \"args\"", quoted(["--project", &project])));
            let edit = Edit::Insert(case.command_line.options_start, owned(&["--project", &project]));
            return Some(
                verdict
                    .because("uv looks for the project where it starts, and not beside the script")
                    .trying([edit]),
            );
        }
        _ => {}
    }

    let known = PACKAGES.iter().find(|(name, _)| *name == module).map(|(_, package)| *package);
    let package = known.map_or_else(|| module.replace('_', "-"), str::to_owned);
    let doubt = if known.is_some() { "" } else { ", if that is its package's name" };
    Some(match case.launcher() {
        Launcher::Uvx | Launcher::UvRun => verdict(format!(
            "put {} before the package or script in \"args\"{doubt}",
            quoted(["--with", &package])
        ))
        .because(format!("it imports {module}, and does not declare that"))
        .trying_each(known.and_then(|package| with(case, package))),
        Launcher::Python => verdict(format!(
            "run `{} -m pip install {package}`{doubt}, or name the Python of the environment that has it as \"command\"",
            case.launch.command
        )),
        _ => verdict(format!("install {package} for the Python that runs the server{doubt}")),
    })
}

/// The server names an extra or a package that it wants installed.
pub fn wanted_package(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::WantsPackage)?;
    let remedy = with(case, &fact.subject);
    let hint = match remedy {
        Some(_) => {
            format!("put {} before the package or script in \"args\"", quoted(["--with", &fact.subject]))
        }
        None => format!("run `pip install '{}'` in the server's environment", fact.subject),
    };
    Some(Verdict::of(fact, Finding::DependencyMissing, hint).trying_each(remedy))
}

/// Makes uv install `requirement` as well.
fn with(case: &Case, requirement: &str) -> Option<Remedy> {
    case.is_uv().then(|| vec![Edit::Insert(case.command_line.options_start, owned(&["--with", requirement]))])
}

/// Before 3.15, Python on Windows takes files and pipes to be in a code page, which lacks most characters.
pub fn code_page(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::CodePage).filter(|_| case.machine.variable("PYTHONUTF8").is_none())?;
    let verdict = Verdict::of(fact, Finding::VariableMissing, "set PYTHONUTF8 to 1 in this server's \"env\"");
    Some(
        verdict
            .because("Python uses a code page of Windows where the server expects UTF-8")
            .trying([Edit::Set(Field::Variable("PYTHONUTF8".into()), "1".into())]),
    )
}
