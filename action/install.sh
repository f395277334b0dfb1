#!/usr/bin/env bash
# Puts the cowork that INPUT_VERSION names on the PATH of the job's later steps.
set -euo pipefail
# shellcheck source=packaging/platform.sh
source "$(dirname "$0")/../packaging/platform.sh"

fail() {
    echo "::error title=cowork::$1" >&2
    exit 2
}

download() {
    curl --fail --silent --show-error --location --retry 3 --output "$2" --url "$1" ||
        fail "cowork could not be downloaded. Check that the input 'version' names a release with an archive for this runner."
}

# A release's tag is its version, so this also serves a workflow that pins the Action by a commit.
own_version=$(sed -n '/^\[workspace.package]/,/^$/s/^version = "\([^"]*\)".*/\1/p' "$(dirname "$0")/../Cargo.toml")
version=${INPUT_VERSION:-$own_version}
home=$(mktemp -d "$RUNNER_TEMP/cowork.XXXXXX")
archive=$home/$ARCHIVE

if [[ $version == http://* || $version == https://* ]]; then
    download "$version" "$archive"
elif [[ -f $version && $version == *.tar.gz ]]; then
    archive=$version
elif [[ -f $version && -x $version ]]; then
    mkdir "$home/bin"
    ln -s "$(cd "$(dirname "$version")" && pwd)/$(basename "$version")" "$home/bin/cowork"
elif [[ $version == latest || $version =~ ^v?[0-9][0-9A-Za-z.+-]*$ ]]; then
    [[ $version == latest ]] && release=$RELEASES/latest/download || release=$RELEASES/download/v${version#v}
    download "$release/$ARCHIVE" "$archive"
    download "$release/$ARCHIVE.sha256" "$archive.sha256"
    (cd "$home" && shasum -a 256 --check --status "$ARCHIVE.sha256") || fail "The download does not have the release's digest."
else
    fail "The input 'version' must be latest, a tag, the URL or path of a .tar.gz, or the path of the program."
fi
[[ -d $home/bin ]] || tar -xzf "$archive" -C "$home" --strip-components 1
"$home/bin/cowork" --version
echo "$home/bin" >>"$GITHUB_PATH"

# Ubuntu withholds user namespaces, which the native sandbox needs. Only a runner that is thrown away is changed.
restriction=kernel.apparmor_restrict_unprivileged_userns
if [[ ${RUNNER_ENVIRONMENT:-} == github-hosted && $(sysctl -n $restriction 2>/dev/null) == 1 ]]; then
    sudo sysctl -w $restriction=0 || echo "::warning title=cowork::User namespaces are restricted, so only Docker can be the sandbox."
fi
