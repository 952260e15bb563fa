//! The pinned servers, installed once under `target/`.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use crate::support::World;

const NPM: &[&str] = &[
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-postgres@0.6.2",
    "@modelcontextprotocol/server-slack@2025.4.25",
];
const UV: &str = "uv==0.12.21";
/// Each package with an SDK that uv is to have in its cache.
const PYPI: &[(&str, &str)] = &[
    ("mcp-server-sqlite==2025.4.25", "mcp==2.4.1"),
    ("mcp-server-sqlite==2025.4.25", "mcp==1.30.0"),
    ("mcp-server-time==2026.10.19", "mcp==2.4.1"),
];

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("field");
    let (record, wanted) = (folder.join("installed"), format!("{NPM:?} {UV} {PYPI:?}"));
    if fs::read_to_string(&record).ok().as_ref() != Some(&wanted) {
        fs::create_dir_all(&folder).unwrap();
        run(Command::new("npm")
            .args(["install", "--silent", "--ignore-scripts", "--prefix"])
            .arg(&folder)
            .args(NPM));
        run(Command::new(python())
            .args(["-m", "pip", "install", "--quiet", "--upgrade", UV, "--target"])
            .arg(&folder));
        for (package, sdk) in PYPI {
            let mut uvx = Command::new(folder.join("bin/uvx"));
            uvx.env("UV_CACHE_DIR", folder.join("cache"))
                .env("UV_PYTHON", python())
                .env("UV_SYSTEM_CERTS", "1");
            run(uvx.args(["--quiet", "--with", sdk, "--from", package, "python", "-c", ""]));
        }
        fs::write(record, wanted).unwrap();
    }
    folder
});

/// A world in which `npx` and `uvx` find the servers, and may not use the network.
pub fn world() -> World {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut world = World::new()
        .env(
            "PATH",
            env::join_paths([FOLDER.join("bin")].into_iter().chain(env::split_paths(&path))).unwrap(),
        )
        .env("npm_config_offline", "true")
        .env("npm_config_update_notifier", "false")
        .env("UV_OFFLINE", "1")
        .env("UV_CACHE_DIR", FOLDER.join("cache"))
        .env("UV_PYTHON", python());
    // The cache keeps packages by the index that they came from.
    for name in ["UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL"] {
        if let Some(index) = env::var_os(name) {
            world = world.env(name, index);
        }
    }
    std::os::unix::fs::symlink(FOLDER.join("node_modules"), world.path("node_modules")).unwrap();
    world
}

fn python() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/.venv/bin/python")
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{:?} failed", command.get_program());
}
