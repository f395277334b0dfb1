"""Where a user's daemon listens. `proto/src/address.rs` has the daemon's side of these rules."""

from __future__ import annotations

import hashlib
import os
import stat
from pathlib import PurePath

from . import v1
from ._errors import unavailable

# `sun_path` holds 104 bytes on macOS and 108 on Linux, with the terminator.
MAX_SOCKET_PATH = 103


def state_dir(caller: v1.Caller) -> str:
    base = caller.env.get("XDG_STATE_HOME", "")
    if os.path.isabs(base):
        return os.path.join(base, "cowork")
    if not caller.env.get("HOME"):
        raise unavailable("cannot find coworkd: HOME is not set", "Set HOME to a folder that cowork may write in.")
    return os.path.join(caller.cwd, caller.env["HOME"], ".local/state/cowork")


def socket_path(caller: v1.Caller) -> str:
    """It is in the state folder, unless that path is too long for a socket."""
    state = state_dir(caller)
    socket = os.path.join(state, "coworkd.sock")
    is_in_tmp = len(os.fsencode(socket)) > MAX_SOCKET_PATH
    if is_in_tmp:
        digest = hashlib.sha256(os.fsencode(PurePath(state))).hexdigest()
        socket = f"/tmp/cowork-{os.geteuid()}/{digest[:16]}.sock"
    check_owner(os.path.dirname(socket), may_be_link=not is_in_tmp)
    return socket


def check_owner(folder: str, *, may_be_link: bool) -> None:
    """Anyone can make a folder in /tmp, and a socket of theirs would be handed the caller's token."""
    try:
        found = os.stat(folder, follow_symlinks=may_be_link)
    except OSError:
        # Nothing listens there either, and starting the daemon makes the folder or says why it cannot.
        return
    if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode):
        raise unavailable(f"{folder} is not a folder of this user's", "Remove it, or set XDG_STATE_HOME.")
