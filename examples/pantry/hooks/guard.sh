#!/bin/sh
if grep -q '"file_path": *"[^"]*/stock\.csv"'; then
    echo 'Write a new list, and leave stock.csv as it is.' >&2
    exit 2
fi
