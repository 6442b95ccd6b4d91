#!/bin/sh
# Shows one build as impure, and then as hermetic. It needs cagework on PATH, build-essential and zlib1g-dev.
cd "$(dirname "$0")" || exit

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

[ "$(id -u)" != 0 ] || show cagework setup
show cagework check --base build-essential -- make
case $? in
1)
    show cagework check --base build-essential --dep zlib1g-dev -- make
    ;;
4)
    printf '\nNo build can be proved hermetic here, for the reason above. The clean room needs no audit:\n'
    printf 'there, what is not declared is absent.\n'
    show cagework cleanroom --base build-essential -- make && exit 1
    show cagework cleanroom --base build-essential --dep zlib1g-dev -- make
    ;;
*)
    echo "The first build should have been impure." >&2
    exit 1
    ;;
esac
