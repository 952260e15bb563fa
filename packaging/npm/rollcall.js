#!/usr/bin/env node
// Runs the binary for this platform, with this process's arguments, streams, signals and exit code.

const { spawn } = require("node:child_process");
const { existsSync, readdirSync } = require("node:fs");
const { constants } = require("node:os");
const { delimiter, join } = require("node:path");
const { isatty } = require("node:tty");

const BINARIES = join(__dirname, "binaries");
const IS_WINDOWS = process.platform === "win32";

function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/** NixOS has glibc, but no loader where other systems' programs look for it. */
function runsGlibcPrograms() {
  process.report.excludeNetwork = true;
  return Boolean(process.report.getReport().header.glibcVersionRuntime) && !existsSync("/etc/NIXOS");
}

function findBinary() {
  const platform = `${process.platform}-${process.arch}`;
  // The musl build is static, so it runs on any Linux.
  const suitable = process.platform === "linux" && !runsGlibcPrograms() ? [] : [platform];
  const packed = readdirSync(BINARIES);
  const folder = [...suitable, `${platform}-musl`].find((name) => packed.includes(name));
  if (!folder) {
    fail(
      `this package has no rollcall for ${platform}${suitable.length ? "" : "-musl"}, only for ` +
        `${packed.join(", ")}; build it from its source with \`cargo install\``,
    );
  }
  return join(BINARIES, folder, IS_WINDOWS ? "rollcall.exe" : "rollcall");
}

/**
 * Takes out what npx or bunx adds, so that servers are tried as their client would start them. With its flags left
 * in, a server's own npx would look in rollcall's package; with its PATH, commands would be found that the
 * client cannot find.
 */
function leaveNpx(env) {
  for (const name of Object.keys(env)) {
    if (/^npm_(config_(package|call|yes|local_prefix)$|command$|lifecycle_|package_)/i.test(name)) {
      delete env[name];
    }
  }
  const folders = (env.PATH ?? "").split(delimiter);
  // The last folder that npx adds is node-gyp's. The user's own PATH may begin with a node_modules/.bin too.
  const other = folders.findIndex((it) => !/node_modules[\\/]\.bin$/.test(it));
  const own = folders[other]?.endsWith("node-gyp-bin") ? other + 1 : Math.max(other, 0);
  env.PATH = folders.slice(own).join(delimiter);
}

/** yarn dlx adds a folder of short-lived commands, and has every Node process load its own package's resolver. */
function leaveYarnDlx(env) {
  const folders = (env.PATH ?? "").split(delimiter);
  env.PATH = folders.filter((it) => it !== env.BERRY_BIN_FOLDER).join(delimiter);
  const resolver = /--(require|experimental-loader) ("[^"]*\.pnp\.[^"]*"|\S*\.pnp\.\S*) ?/g;
  env.NODE_OPTIONS &&= env.NODE_OPTIONS.replace(resolver, "");
}

function runAsChild(binary, args) {
  const child = spawn(binary, args, { stdio: "inherit" });
  // A terminal sends Ctrl-C to both processes, and rollcall takes a second one for "stop at once".
  const isAtTerminal = IS_WINDOWS || [0, 1, 2].some(isatty);
  process.on("SIGINT", () => isAtTerminal || child.kill("SIGINT"));
  for (const signal of IS_WINDOWS ? [] : ["SIGTERM", "SIGHUP"]) {
    process.on(signal, () => child.kill(signal));
  }
  child.on("error", (error) => fail(`${binary} did not start: ${error.code}`));
  child.on("exit", (code, signal) => {
    if (signal) {
      process.removeAllListeners(signal);
      process.kill(process.pid, signal);
    }
    process.exit(code ?? 128 + constants.signals[signal]);
  });
}

const [binary, args] = [findBinary(), process.argv.slice(2)];
if (["npx", "bunx"].includes(process.env.npm_lifecycle_event)) {
  leaveNpx(process.env);
} else if (process.env.BERRY_BIN_FOLDER && /[\\/]dlx-\d+[\\/]/.test(__dirname)) {
  leaveYarnDlx(process.env);
}
// From 22.15 on, Node can leave its process to the binary.
if (process.execve && !IS_WINDOWS) {
  process.execve(binary, [binary, ...args], { ...process.env });
} else {
  runAsChild(binary, args);
}
