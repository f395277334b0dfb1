#!/usr/bin/env python3
"""Stands in for `limactl`, with only the flags that cowork uses. The "machine" is this one, seen through its shares."""

import argparse
import json
import os
import shlex
import sys
from pathlib import Path

STORE = Path(os.environ["LIMA_HOME"])


def start(args: argparse.Namespace) -> None:
    file = STORE / (args.name or args.target)
    if args.target == "-" and not file.exists():
        config = json.load(sys.stdin)
    else:
        config = json.loads(file.read_text())["config"]
    for mount in config["mounts"]:
        if not Path(mount["location"]).is_dir():
            sys.exit(f"level=fatal msg=cannot share {mount['location']}")
    file.write_text(json.dumps({"name": file.name, "status": "Running", "config": config}))


def shell(args: argparse.Namespace) -> None:
    instance = json.loads((STORE / args.target).read_text())
    if instance["status"] != "Running":
        sys.exit(f"level=fatal msg=instance {args.target} is stopped")

    def on_host(word: str, is_written: bool) -> str:
        for mount in instance["config"]["mounts"]:
            if word.startswith(mount["mountPoint"] + "/") and (mount["writable"] or not is_written):
                return str(mount["location"] + word.removeprefix(mount["mountPoint"]))
        if word.startswith((os.environ["HOME"], "/mnt/")):
            sys.exit(f"the machine has no such path, or cannot write there: {word}")
        return word

    words = [on_host(word, args.words[index - 2] == "rw") for index, word in enumerate(args.words)]
    os.chdir(args.workdir)
    os.execv("/bin/sh", ["sh", "-c", "exec " + shlex.join(words)])


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--version", action="version", version="limactl version 2.2.0")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list").add_argument("--json", action="store_true", required=True)
    starting, deleting, entering = map(commands.add_parser, ["start", "delete", "shell"])
    starting.add_argument("--tty", choices=["false"], required=True)
    starting.add_argument("--timeout")
    starting.add_argument("--name")
    deleting.add_argument("--force", action="store_true", required=True)
    entering.add_argument("--workdir", required=True)
    for command in (starting, deleting, entering):
        command.add_argument("target")
    entering.add_argument("words", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    STORE.mkdir(exist_ok=True)
    if args.command == "list":
        sys.stdout.writelines(file.read_text() + "\n" for file in sorted(STORE.iterdir()))
    elif args.command == "delete":
        (STORE / args.target).unlink(missing_ok=True)
    else:
        {"start": start, "shell": shell}[args.command](args)


main()
