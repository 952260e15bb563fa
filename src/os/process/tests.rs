use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::Path,
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tokio::io::AsyncReadExt;

use super::*;

fn launch_of(command: &str, args: &[&str], path: &str, cwd: Option<&Path>) -> Launch {
    Launch {
        command: command.into(),
        args: args.iter().map(|&arg| arg.into()).collect(),
        env: [("PATH".into(), path.into())].into(),
        own_env: Vec::new(),
        cwd: cwd.map(Path::to_owned),
    }
}

/// Runs a script up to its first byte of output.
async fn shell(script: &str) -> (Process, Pipes) {
    let (process, mut pipes) =
        Process::launch(&launch_of("sh", &["-c", script], "/usr/bin:/bin", None)).await.unwrap();
    pipes.stdout.read_u8().await.unwrap();
    (process, pipes)
}

/// The rest of the output, which ends only when every process that inherited the pipe is gone.
async fn last_words(mut stdout: ChildStdout) -> String {
    let mut text = String::new();
    timeout(Duration::from_secs(30), stdout.read_to_string(&mut text))
        .await
        .expect("a process is left")
        .unwrap();
    text
}

#[tokio::test]
async fn the_command_is_found_in_the_childs_own_path_and_folder() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("bin/tool")).unwrap();
    for command in ["tool", "./bin/tool"] {
        let launch = launch_of(command, &["-c", "exit 7"], "/nowhere:bin", Some(folder.path()));
        let (mut process, _pipes) = Process::launch(&launch).await.unwrap();
        assert_eq!(process.wait().await.unwrap().code(), Some(7));
    }
    let error = Process::launch(&launch_of("sh", &[], "/nowhere", None)).await.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::NotFound);
}

#[tokio::test]
async fn a_file_that_may_not_be_run_is_the_last_resort() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("sh");
    fs::write(&file, "").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    let error = Process::launch(&launch_of("sh", &[], ".", Some(folder.path()))).await.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::PermissionDenied);
    assert_eq!(resolve(&launch_of("sh", &[], ".:/bin", Some(folder.path()))).unwrap(), Path::new("/bin/sh"));
}

#[tokio::test]
async fn a_server_that_exits_at_end_of_input_gets_no_signal() {
    let (process, Pipes { stdin, stdout, .. }) = shell("echo; cat; echo saved").await;
    drop(stdin);
    process.end(Duration::from_secs(30)).await;
    assert_eq!(last_words(stdout).await, "saved\n");
}

#[tokio::test]
async fn a_stubborn_grandchild_is_ended_after_its_leader_has_gone() {
    let (mut process, pipes) = shell("trap '' TERM; sleep 100 & echo").await;
    assert!(process.wait().await.unwrap().success());
    process.end(Duration::ZERO).await;
    assert_eq!(last_words(pipes.stdout).await, "");
}

#[tokio::test]
async fn dropping_kills_the_group() {
    let (process, pipes) = shell("trap '' TERM; sleep 100 & echo; wait").await;
    drop(process);
    assert_eq!(last_words(pipes.stdout).await, "");
}

#[tokio::test]
async fn a_stopped_process_is_noticed_and_can_be_ended() {
    let (mut process, _pipes) = shell("echo; read line").await;
    assert!(!is_stopped(process.id()));
    let pid = Pid::from_raw(process.id().cast_signed()).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT).unwrap();
    assert!(is_stopped(process.id()));
    process.group.terminate();
    assert_eq!(process.wait().await.unwrap().signal(), Some(Signal::TERM.as_raw()));
}
