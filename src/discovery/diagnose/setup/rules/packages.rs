//! What keeps npm, uv or pip from fetching a package and finding its program.

use crate::{
    config::spelling::nearest,
    discovery::diagnose::setup::{
        case::Case,
        command_line::{Launcher, package_name},
        facts::{Kind, find_all},
        verdict::{Verdict, owned, quoted},
    },
    report::{Edit, Field, Finding},
};

/// The registry, or the cache of a launcher that may not use the network, has no such package or version.
pub fn unknown(case: &Case) -> Option<Verdict> {
    let spec = case.package();
    let version = spec.map(|spec| &spec[package_name(spec).len()..]).unwrap_or_default();
    let is_pinned = version.contains(|c: char| c.is_ascii_digit());
    if let Some(fact) = case.fact(Kind::NotCached) {
        let package = spec.unwrap_or("the package");
        let hint = format!(
            "check the package's name and version, {package}; if they are right, let {} use the network once (it is set to work offline)",
            case.program()
        );
        return Some(
            Verdict::of(fact, Finding::NetworkUnreachable, hint)
                .headed(format!("{package} was not found in the cache, and the launcher is offline")),
        );
    }
    if let Some(fact) = case.fact(Kind::UnknownPackage) {
        let package = Some(package_name(&fact.subject))
            .filter(|name| !name.is_empty())
            .or(spec.map(package_name))
            .unwrap_or("the package");
        let other = if case.launcher() == Launcher::Npx {
            "a Python server needs uvx"
        } else {
            "an npm package needs npx"
        };
        let hint = format!(
            "check the package's name, {package}, against the server's documentation; {other}, and a private package a login"
        );
        return Some(
            Verdict::of(fact, Finding::PackageUnknown, hint)
                .headed(format!("the package {package} was not found in the registry")),
        );
    }
    let fact = case.fact(Kind::UnknownVersion)?;
    let package = package_name(&fact.subject);
    let hint = format!("name a version of {package} that exists in \"args\", or leave the version out");
    let verdict = Verdict::of(fact, Finding::PackageUnknown, hint)
        .headed(format!("the version {} does not exist", fact.subject));
    // A number is the user's choice, and is not changed. A misspelt tag is not.
    let at = case
        .args()
        .find(|(_, word)| Some(*word) == spec && !is_pinned && nearest(version, ["@latest"]).is_some());
    Some(verdict.trying_each(
        at.map(|(at, word)| vec![Edit::Set(Field::Word(at), format!("{}@latest", package_name(word)))]),
    ))
}

/// The package has no program of the name that the entry gives or implies.
pub fn unknown_executable(case: &Case) -> Option<Verdict> {
    let (at, target) = case.command_line.target.zip(case.target())?;
    let from_npx =
        case.fact(Kind::NoCommand).filter(|fact| case.launcher() == Launcher::Npx && fact.subject == target);
    let fact = case.fact(Kind::UnknownExecutable).or(from_npx)?;
    let verdict = |hint: String| Verdict::of(fact, Finding::ExecutableUnknown, hint);
    let Some(spec) = case.package() else {
        let folder = case.folder();
        let is_in_a_project = folder.ancestors().any(|folder| folder.join("pyproject.toml").exists());
        if at == 2 && case.launcher() == Launcher::UvRun && !is_in_a_project {
            let hint = format!(
                "if {target} is a package, put \"tool\" before \"run\" in \"args\", which is what uvx does; else name its project with \"--directory\""
            );
            // Anyone may have published a package under a script's name, so only one that uv has fetched is tried.
            let remedy = case.machine.uv_metadata(target).map(|_| vec![Edit::Insert(1, owned(&["tool"]))]);
            return Some(verdict(hint).trying_each(remedy));
        }
        return Some(verdict(format!(
            "{target} is no script or program of the project in {}: correct it, or name the project with \"--directory\"",
            folder.display()
        )));
    };
    let mut programs = find_all(r"(?m)^- ([\w.-]+)$|use uvx --from \S+ ([\w.-]*\w) instead", &case.text);
    if let Some(manifest) = case.machine.npm_manifest(spec).filter(|_| case.launcher() == Launcher::Npx) {
        programs = manifest["bin"].as_object().map_or_else(Vec::new, |bins| bins.keys().cloned().collect());
        // A lone program has the package's name, without its scope.
        programs.extend(
            package_name(spec).rsplit('/').next().filter(|_| manifest["bin"].is_string()).map(str::to_owned),
        );
    }
    programs.sort_by_key(|name| {
        (!name.contains("mcp"), !name.contains("serve"), strsim::osa_distance(name, target))
    });
    programs.dedup();
    let Some(program) = programs.first() else {
        return Some(verdict(format!(
            "check the package's name: {spec} has no program to run, and may be a library"
        )));
    };
    if spec != target {
        let hint = format!(
            "write {program} in place of {target} in \"args\"; the package has {}",
            programs.join(", ")
        );
        return Some(verdict(hint).trying([Edit::Set(Field::Word(at), program.clone())]));
    }
    let option = match case.launcher() {
        Launcher::Npx => "--package",
        Launcher::Pipx => "--spec",
        _ => "--from",
    };
    let hint =
        format!("name the package and its program apart in \"args\": {}", quoted([option, spec, program]));
    Some(verdict(hint).trying([Edit::Insert(at + 1, owned(&[program])), Edit::Insert(at, owned(&[option]))]))
}

pub fn registry_login(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::RegistryLogin)?;
    let hint = match case.launcher() {
        Launcher::Docker => {
            "run `docker login` for the image's registry; `docker logout` drops a login that has expired"
        }
        _ if case.text.contains("npm") => {
            "run `npm login` for the registry, or renew or remove its token in .npmrc"
        }
        _ => "give the launcher valid credentials for the package's index or repository, as in ~/.netrc",
    };
    Some(
        Verdict::of(fact, Finding::RegistryLogin, hint)
            .headed("the registry refuses the login, or wants one"),
    )
}

pub fn damaged_cache(case: &Case) -> Option<Verdict> {
    let of_npx = find_all(r"(\S*[/\\]_npx[/\\]\w+)", &case.text).into_iter().next();
    let is_from_npm = case.text.contains("npm error") || case.text.contains("npm ERR!");
    let is_forbidden = case.fact(Kind::PermissionDenied).is_some();
    let of_files = || {
        case.fact(Kind::NoSuchFile)
            .or(case.fact(Kind::PermissionDenied))
            .filter(|_| is_from_npm && (of_npx.is_some() || case.text.contains("_cacache")))
    };
    let fact = case.fact(Kind::DamagedCache).or_else(of_files)?;
    let hint = match &of_npx {
        _ if is_forbidden && is_from_npm => {
            "make npm's cache your own again: `sudo chown -R $(id -u):$(id -g) ~/.npm`".into()
        }
        _ if is_forbidden => {
            "make the launcher's cache writable, or set UV_CACHE_DIR in \"env\" to a folder that is".into()
        }
        Some(folder) => format!("delete {folder} from npx's cache, so that the server is installed anew"),
        None if is_from_npm => "run `npm cache verify`, and delete ~/.npm/_npx".into(),
        None => "run `uv cache clean`".into(),
    };
    Some(
        Verdict::of(fact, Finding::CacheDamaged, hint)
            .headed("the launcher's cache is damaged or not writable"),
    )
}

pub fn failed_build(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::BuildFailed)?;
    let package = Some(fact.subject.as_str()).filter(|name| !name.is_empty()).unwrap_or("a native module");
    let hint = format!(
        "install the compiler and libraries that {package} needs, or use a version of the runtime that it is prebuilt for"
    );
    Some(Verdict::new(Finding::NativeModuleUnbuilt, hint).headed(format!("{package} failed to build")))
}
