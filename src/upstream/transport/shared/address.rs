//! Which hub a wrapper belongs to: the one whose server sees what the wrapper's own would.

use std::{env, ffi::OsStr, fs, io, path::PathBuf};

use super::event::{Charter, VERSION};
use crate::{
    config::Launch,
    os::{process, system},
    state::{StateDir, fingerprint},
};

/// The variables that agents, editors, terminals and shells set anew for each window or session. A `*` at
/// the end stands for any rest. One that is missing here only keeps windows from sharing, while one too
/// many could break a server, so none is matched by a word such as `SESSION`.
const OF_ONE_WINDOW: &str = "\
    CLAUDECODE CLAUDE_PID CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_EXECPATH CLAUDE_CODE_SESSION* CLAUDE_CODE_SSE_PORT \
    CLAUDE_CODE_MESSAGING_* CLAUDE_CODE_CHILD_* CLAUDE_CODE_LAUNCHED_BY_* CLAUDE_SESSION_ID AI_AGENT \
    CODEX_THREAD_ID CODEX_SESSION_ID GEMINI_CLI GEMINI_CLI_IDE_* GEMINI_CLI_NO_RELAUNCH GEMINI_SESSION_ID \
    OPENCODE_PID AGENT_SESSION_ID CURSOR_TRACE_ID VSCODE_PID VSCODE_IPC_HOOK* \
    TERM_SESSION_ID ITERM_SESSION_ID WT_SESSION WINDOWID WINDOW TMUX_PANE ZELLIJ_PANE_ID WEZTERM_PANE \
    KITTY_WINDOW_ID KITTY_PID ALACRITTY_WINDOW_ID ALACRITTY_LOG ALACRITTY_SOCKET GNOME_TERMINAL_SCREEN \
    KONSOLE_DBUS_* SHELL_SESSION_ID TERMINATOR_UUID TILIX_ID XDG_SESSION_ID XDG_ACTIVATION_TOKEN \
    DESKTOP_STARTUP_ID INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID SSH_CLIENT SSH_CONNECTION SSH_TTY GPG_TTY \
    _ SHLVL OLDPWD COLUMNS LINES STARSHIP_SESSION_KEY ATUIN_SESSION ATUIN_HISTORY_ID POSH_SESSION_ID \
    P9K_TTY _P9K_TTY _P9K_SSH_TTY FNM_MULTISHELL_PATH __MISE_SESSION";

/// Where the hubs have their sockets and locks.
fn folder(state: &StateDir) -> PathBuf {
    state.join("shared")
}

/// The charter of the hub for `launch`. `terms` has all else that the server is told. It may block.
pub fn charter(launch: &Launch, terms: &str, state: &StateDir, message_bytes: usize) -> io::Result<Charter> {
    let is_kept = |name: &OsStr| launch.own_env.iter().any(|own| name == &**own) || !is_of_one_window(name);
    let mut env: Vec<_> = launch.env.clone().into_iter().filter(|(name, _)| is_kept(name)).collect();
    for (_, path) in env.iter_mut().filter(|(name, _)| name.eq_ignore_ascii_case("PATH")) {
        if env::split_paths(path).any(|folder| for_all_windows(folder.clone()) != Some(folder)) {
            *path = env::join_paths(env::split_paths(path).filter_map(for_all_windows))
                .map_err(io::Error::other)?;
        }
    }
    let cwd = fs::canonicalize(env::current_dir()?.join(launch.cwd.as_deref().unwrap_or("".as_ref())))?;
    let program = process::resolve(launch).and_then(fs::canonicalize).ok();
    let seen = (program, &launch.command, &launch.args, &env, cwd, system::sandbox(), terms);
    // Windows has one space of names for all state folders.
    let name = fingerprint(format!("{:?}", (VERSION, folder(state), message_bytes, seen)));
    let path = folder(state).join(name);
    Ok(Charter {
        version: VERSION.into(),
        socket: path.with_extension("sock"),
        asks: path.with_extension("asks"),
        command: launch.command.clone(),
        args: launch.args.clone(),
        env,
        cwd: launch.cwd.as_deref().map(std::path::absolute).transpose()?,
        message_bytes,
    })
}

/// What stands for a folder of `PATH` in every window. Codex makes one with its own commands for each run, and
/// fnm makes a link to its Node for each shell.
fn for_all_windows(folder: PathBuf) -> Option<PathBuf> {
    match folder.to_string_lossy() {
        path if path.contains("codex-arg0") => None,
        path if path.contains("fnm_multishells") => fs::canonicalize(&folder).ok(),
        _ => Some(folder.clone()),
    }
}

fn is_of_one_window(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    OF_ONE_WINDOW
        .split_ascii_whitespace()
        .any(|known| known.strip_suffix('*').map_or(name == known, |start| name.starts_with(start)))
}
