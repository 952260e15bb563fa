//! Commands that cannot be started.

use crate::{cases::*, support::*};

#[cfg(unix)]
#[test]
fn a_missing_command_is_sought_where_people_keep_them() {
    let world = World::new();
    program(&world, "bin/npx", "#!/bin/sh\n");
    program(&world, "bin/python3", "#!/bin/sh\n");
    program(&world, "home/.nvm/versions/node/v9.11.2/bin/orrery", "#!/bin/sh\n");
    program(&world, "home/.nvm/versions/node/v22.3.0/bin/orrery", "#!/bin/sh\n");
    std::os::unix::fs::symlink("/opt/gone/server", world.path("dangling")).unwrap();
    let entry = |command: &str| json!({"command": command, "env": {"PATH": world.path("bin")}});
    let missing = "failed connect command_not_found";
    expect(
        &world,
        &[
            (
                "unknown",
                entry("astrolabe"),
                missing,
                &["no command named astrolabe", "install astrolabe", "\"path\":"],
            ),
            ("typo", entry("npz"), missing, &["did you mean npx?"]),
            ("managed", entry("orrery"), missing, &["v22.3.0/bin/orrery", "not on this server's PATH"]),
            (
                "one_string",
                entry("npx -y 'a server'"),
                missing,
                &[r#""command": "npx", "args": ["-y", "a server"]"#],
            ),
            ("windows", entry("npx.cmd"), missing, &["did you mean npx?"]),
            ("path_typo", entry("bin/pyhton3"), missing, &["did you mean bin/python3?"]),
            ("relative", entry("./dist/sextant"), missing, &["it was sought in"]),
            ("dangling", entry("./dangling"), missing, &["a link to /opt/gone/server"]),
        ],
    );
}

/// An app that is started from the Dock has launchd's `PATH`, without the folders that a shell's profile adds.
#[cfg(unix)]
#[test]
fn a_launcher_that_the_docks_path_lacks_is_found_and_fixed() {
    let world = World::new().env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin");
    let folder = "home/Library/Application Support/fnm/node-versions/v22.3.0/installation/bin";
    program(&world, &format!("{folder}/orrery"), "#!/usr/bin/env astrolabe\n");
    program(
        &world,
        &format!("{folder}/astrolabe"),
        format!("#!/bin/sh\nexec '{}'\n", mock_binary().display()),
    );
    let entry = json!({"command": "orrery"});
    expect(&world, &[("a", entry, "failed connect command_not_found", &["command_off_path", folder])]);
    world.run(&["fix", CONFIG, "--yes"]).ok();
    world.run(&["open", CONFIG]).ok();
}

#[cfg(unix)]
#[test]
fn a_file_that_cannot_be_run_says_why() {
    let world = World::new();
    let run = |name: &str, contents: &[u8]| json!({"command": program(&world, name, contents)});
    let plain = |name: &str, contents: &str| json!({"command": world.write(name, contents)});
    // An ELF header for the Motorola 68000.
    let mut foreign = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x02\0\x04\0".to_vec();
    foreign.resize(128, 0);
    world.write("venv/pyvenv.cfg", "");
    let (refused, no_interpreter, format) = (
        "failed connect command_not_executable",
        "failed connect interpreter_not_found",
        "failed connect exec_format",
    );
    expect(
        &world,
        &[
            ("no_run_bit", plain("a", "#!/bin/sh\n"), refused, &["chmod +x"]),
            ("source", plain("index.js", "main()"), refused, &[r#""command": "node""#]),
            ("folder", json!({"command": world.path("home")}), refused, &["is a folder"]),
            (
                "interpreter",
                run("b", b"#!/opt/gone/ruby -w\n"),
                no_interpreter,
                &["interpreter /opt/gone/ruby"],
            ),
            (
                "venv",
                run("venv/bin/c", b"#!/old/venv/bin/python\n"),
                no_interpreter,
                &["virtual environment"],
            ),
            ("crlf", run("d", b"#!/bin/sh\r\n"), no_interpreter, &["Windows line ends"]),
            (
                "env",
                run("e", b"#!/usr/bin/env astrolabe\n"),
                "failed handshake interpreter_not_found",
                &["astrolabe"],
            ),
            ("bom", run("f", b"\xef\xbb\xbf#!/bin/sh\n"), format, &["byte order mark"]),
            ("no_shebang", run("g.py", b"import sys\n"), format, &[r#""command": "python3""#]),
            ("foreign", run("h", &foreign), format, &["ELF binary for another processor"]),
            ("windows", run("i", b"MZ\x90\0\x03\0"), format, &["a Windows binary"]),
        ],
    );
}

#[test]
fn a_working_directory_is_told_from_the_command() {
    let world = World::new();
    let inside = |cwd| json!({"command": mock_binary(), "cwd": cwd});
    expect(
        &world,
        &[
            ("gone", inside(world.path("gone")), "failed connect cwd_not_found", &["gone does not exist"]),
            ("file", inside(world.write("file", "")), "failed connect cwd_not_found", &["is not a folder"]),
        ],
    );
}
