// Where a user's daemon listens. `proto/src/address.rs` has the daemon's side of these rules.

import { createHash } from "node:crypto";
import { lstat, stat } from "node:fs/promises";
import { dirname, isAbsolute } from "node:path";
import { unavailable } from "./error.js";
import type { Caller } from "./generated/cowork/v1/common.js";

/** `sun_path` holds 104 bytes on macOS and 108 on Linux, with the terminator. */
const MAX_SOCKET_PATH = 103;

/** It is in the state folder, unless that path is too long for a socket. */
export async function socketPath(caller: Caller): Promise<string> {
  const state = stateDir(caller);
  const isInTmp = Buffer.byteLength(`${state}/coworkd.sock`) > MAX_SOCKET_PATH;
  const user = process.geteuid?.() ?? 0;
  const socket = isInTmp ? `/tmp/cowork-${user}/${digest(state)}.sock` : `${state}/coworkd.sock`;

  // Anyone can make a folder in /tmp, and a socket of theirs would be handed the caller's token. If there is no folder,
  // nothing listens there either, and starting the daemon makes it or says why it cannot.
  const found = await (isInTmp ? lstat : stat)(dirname(socket)).catch(() => undefined);
  if (found !== undefined && (found.uid !== user || !found.isDirectory())) {
    throw unavailable(`${dirname(socket)} is not a folder of this user's`, "remove it, or set XDG_STATE_HOME");
  }
  return socket;
}

function stateDir({ cwd, env: { HOME, XDG_STATE_HOME } }: Caller): string {
  if (XDG_STATE_HOME !== undefined && isAbsolute(XDG_STATE_HOME)) return below(XDG_STATE_HOME, "cowork");
  if (!HOME) throw unavailable("cannot find coworkd: HOME is not set", "set HOME to a folder that cowork may write in");
  return below(isAbsolute(HOME) ? HOME : below(cwd, HOME), ".local/state/cowork");
}

/** `path.join` would drop a `..`, which the daemon keeps. */
function below(folder: string, name: string): string {
  return folder.endsWith("/") ? folder + name : `${folder}/${name}`;
}

function digest(folder: string): string {
  const parts = folder.split("/").filter((part) => part !== "" && part !== ".");
  const hash = createHash("sha256").update(`/${parts.join("/")}`);
  return hash.digest("hex").slice(0, 16);
}
