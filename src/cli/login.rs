//! `rollcall login`: OAuth for a remote server, in a browser here or on another machine.

use std::{
    env, io,
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
    thread,
    time::Duration,
};

use http::header;
use serde_json::json;
use tokio::sync::mpsc;
use url::Url;

use super::{
    Error,
    gateways::tell,
    print_json, rosters,
    terminal::{can_ask, warn},
};
use crate::{
    config::{Remote, Roster, Target},
    relay::NoSuchServer,
    report::{
        api::{RefreshRequest, Status},
        redact::clean,
    },
    state::StateDir,
    upstream::{
        LoginError,
        auth::{self, Granted, SignIn},
        dial::Dialer,
    },
};

/// How long the user has to approve the login.
const PATIENCE: Duration = Duration::from_secs(600);

/// Log in to a remote server with OAuth
#[derive(clap::Args)]
#[command(after_help = "Examples:
  rollcall login linear
  rollcall login linear .mcp.json --no-browser
  rollcall login linear --logout")]
pub struct Args {
    /// The server's name in the config
    server: String,
    /// Config files; your clients' own if none is given
    config: Vec<PathBuf>,
    /// Only print the address, to be opened here or on another machine
    #[arg(long)]
    no_browser: bool,
    /// Ask for this scope too
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// Forget the stored login instead
    #[arg(long, conflicts_with_all = ["no_browser", "scopes"])]
    logout: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Logs in and stores the tokens, or checks client credentials, or logs out.
pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let roster = rosters::resolve(&args.config, can_ask())?;
    let (remote, state) = (remote_named(&args.server, &roster)?, StateDir::of_user()?);
    let name = clean(&args.server);
    let (dialer, failed) = (Dialer::default(), |error: LoginError| Error::new(format!("{name}: {error}")));

    let mut granted = Granted::default();
    let outcome = if args.logout {
        match auth::log_out(remote, &state).await.map_err(failed)? {
            true => format!("Logged out of {name}."),
            false => format!("There was no login for {name}."),
        }
    } else if remote.headers.contains_key(header::AUTHORIZATION) {
        return Err(Error::usage(format!(
            "{name} has an Authorization header, which a login would not replace; remove it first"
        )));
    } else if remote.oauth.client_credentials {
        SignIn::check_client(remote, &dialer).await.map_err(failed)?;
        format!("The client credentials of {name} work; it needs no login.")
    } else {
        let sign_in = SignIn::begin(remote, &dialer, &state, &args.scopes).await.map_err(failed)?;
        let address =
            approval(&sign_in, &name, !args.no_browser).await.map_err(|reason| failed(reason.into()))?;
        granted = sign_in.finish(&address).await.map_err(failed)?;
        if let Err(error) = wake_gateways(&state, &args.server).await {
            warn([format!("running gateways find the login at their next attempt, and no sooner: {error}")]);
        }
        match &granted.scopes[..] {
            [] => format!("Logged in to {name}."),
            scopes => format!("Logged in to {name}, with the scopes {}.", scopes.join(", ")),
        }
    };
    if args.json {
        let Granted { issuer, scopes } = granted;
        print_json(&json!({"server": name, "logged_in": !args.logout, "issuer": issuer, "scopes": scopes}));
    } else {
        outln!("{outcome}");
    }
    Ok(ExitCode::SUCCESS)
}

/// Ends the backoff of each running gateway that has the server. Those that do not answer are named.
async fn wake_gateways(state: &StateDir, server: &str) -> io::Result<()> {
    let has_it = |status: &Status| status.servers.iter().any(|known| known.name == server);
    tell(state, has_it, "/v1/refresh", &RefreshRequest { servers: vec![server.into()] }).await
}

fn remote_named<'a>(name: &str, roster: &'a Roster) -> Result<&'a Remote, Error> {
    let Some(server) = roster.servers.iter().find(|server| server.name == name) else {
        let known = roster.servers.iter().map(|server| server.name.as_str());
        return Err(Error::usage(NoSuchServer::among(name, known)));
    };
    match &server.target {
        Ok(Target::Remote(remote)) => Ok(remote),
        Ok(Target::Process(_)) => {
            Err(Error::usage(format!("{name} is a launched process, and takes its credentials from \"env\"")))
        }
        Err(failure) => Err(Error::usage(failure.describe(name))),
    }
}

/// The address at which the browser ends up, by its own visit or pasted by the user.
async fn approval(sign_in: &SignIn, name: &str, opens_browser: bool) -> Result<Url, String> {
    errln!("To log in to {name}, open this address:\n\n  {}\n", sign_in.url());
    errln!("A browser on another machine ends on a page that does not load. Paste that page's address here.");
    if opens_browser && let Err(error) = open_browser(sign_in.url()) {
        errln!("No browser could be started ({error}).");
    }
    let mut pasted = lines_of_stdin();
    let by_paste = async {
        while let Some(line) = pasted.recv().await {
            match line.trim().parse() {
                Ok(address) if sign_in.is_answered_by(&address) => return address,
                _ if line.trim().is_empty() => {}
                _ => errln!(
                    "That is not this login's answer. Paste the whole address, with its code and state."
                ),
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        address = sign_in.browser_returns() => address,
        address = by_paste => Ok(address),
        () = tokio::time::sleep(PATIENCE) => {
            Err(format!("nobody approved the login within {}", humantime::format_duration(PATIENCE)))
        }
    }
}

/// A read from stdin cannot be cancelled, so it has a thread that ends with the process.
fn lines_of_stdin() -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel(1);
    let read =
        move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line));
    if let Err(error) = thread::Builder::new().spawn(read) {
        errln!("A pasted address cannot be read ({error}).");
    }
    lines
}

fn open_browser(url: &Url) -> io::Result<()> {
    let chosen = env::var("BROWSER")
        .ok()
        .and_then(|command| shell_words::split(&command).ok())
        .filter(|words| !words.is_empty());
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some());
    let words = match (chosen, env::consts::OS) {
        (Some(words), _) => words,
        (None, "macos") => vec!["open".into()],
        (None, "windows") => vec!["rundll32".into(), "url.dll,FileProtocolHandler".into()],
        (None, _) if has_display => vec!["xdg-open".into()],
        (None, _) => return Ok(()),
    };
    let mut browser = Command::new(&words[0]);
    browser
        .args(&words[1..])
        .arg(url.as_str())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // The browser is the user's, and outlives this command.
    browser.spawn().map(drop)
}
