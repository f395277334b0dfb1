#!/bin/sh
# Exit code 2 blocks the call, and the model is told what is on stderr.
if grep -q '"file_path": *"[^"]*\.pem"'; then
    echo 'A key file may not be written.' >&2
    exit 2
fi
