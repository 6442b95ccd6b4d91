#!/bin/sh
# Installs cagework as system services, or upgrades it. See docs/deployment.md.
set -eu

usage='usage: install.sh [--from WHEEL_OR_URL] [ACCOUNT...] | --remove'
here=$(dirname "$(readlink -f "$0")")
program=/opt/cagework
former=$program.former # One of an older Python, which is put back unless the new one is installed.
lib=/usr/local/lib
units=$lib/systemd/system

fail() {
    printf 'install.sh: %s\n' "$1" >&2
    exit 2
}

# False while an image is being built. The units then start at its first boot.
booted() {
    [ -d /run/systemd/system ]
}

will_do() {
    "$1" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 14))' 2>/dev/null
}

# Only the system's: the services cannot see a Python in a home.
find_python() {
    for python in /usr/bin/python3 $(printf '%s\n' /usr/bin/python3.?? /usr/local/bin/python3.?? | sort -t . -k 2 -r); do
        ! will_do "$python" || return 0
    done
    fail 'cagework needs python3.14 or later, with venv, in /usr/bin or /usr/local/bin'
}

clean_up() {
    rm -rf "$scratch"
    ! [ -d $former ] || { rm -rf $program && mv $former $program; }
}

install_program() {
    scratch=$(mktemp -d)
    trap clean_up EXIT
    trap 'exit 1' HUP INT TERM
    if ! [ -x $program/bin/pip ] || ! will_do $program/bin/python; then
        find_python
        ! [ -d $program ] || mv -T $program $former
        "$python" -m venv $program
    fi
    if [ -z "$source" ]; then
        # A build writes into its tree, and must leave no file of root's in the checkout.
        source=$scratch/checkout
        mkdir "$source"
        tar -c -C "$here/.." --exclude './.*' . | tar -x -C "$source"
    fi
    $program/bin/pip wheel --quiet --no-deps --wheel-dir "$scratch" -- "$source"
    # The first brings the dependencies, but keeps an installed cagework that has the same version number.
    $program/bin/pip install --quiet "$scratch"/cagework-*.whl
    $program/bin/pip install --quiet --force-reinstall --no-deps "$scratch"/cagework-*.whl
    ! [ -d $former ] || { mv $former $program/former && rm -rf $program/former; }
    ln -sf $program/bin/cagework /usr/local/bin/cagework
}

install_units() {
    mkdir -p $units
    cp -R --no-preserve=mode "$here"/systemd/. $units
    install -D -m 644 "$here/sysusers.conf" $lib/sysusers.d/cagework.conf
    install -D -m 644 "$here/tmpfiles.conf" $lib/tmpfiles.d/cagework.conf
    systemd-sysusers cagework.conf
    systemctl --quiet enable cagework-setup.service cagework-reader.service
    for account; do
        gpasswd --add "$account" cagework >/dev/null
        systemctl --quiet enable "cagework@$account.target"
    done
}

start() {
    systemd-tmpfiles --create cagework.conf
    systemctl daemon-reload
    systemctl try-restart 'cagework@*.target'
    systemctl restart cagework-reader.service
    for account; do
        # The services by name too: a target starts whether or not they do.
        systemctl start "cagework@$account.target" "cagework-policy@$account" "cagework-cage@$account" \
            "cagework-verdict@$account"
    done
}

remove() {
    if booted; then
        systemctl stop 'cagework@*.target' 'cagework-*@*.service' 'cagework-reader.*'
        ! [ -x $program/bin/cagework ] || $program/bin/cagework setup --undo
    fi
    ! [ -e $units/cagework@.target ] ||
        systemctl --quiet disable cagework@.target cagework-setup.service cagework-reader.service
    for unit in "$here"/systemd/*; do
        rm -rf "${units:?}/${unit##*/}"
    done
    rm -rf $program $former /usr/local/bin/cagework $lib/sysusers.d/cagework.conf $lib/tmpfiles.d/cagework.conf \
        /run/cagework /run/cagework-reader /var/cache/cagework /var/lib/cagework
    ! booted || systemctl daemon-reload
}

case ${1-} in -h | --help) echo "$usage" && exit ;; esac
[ "$(id -u)" = 0 ] || fail 'run it as root'
umask 022 # Every account runs what is installed here.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin

if [ "$*" = --remove ]; then
    remove
    exit
fi
source=
if [ "${1-}" = --from ] && [ -n "${2-}" ]; then
    source=$2
    shift 2
fi
for account; do
    case $account in
    -*) fail "$usage" ;;
    '' | *[!A-Za-z0-9_.-]*) fail 'an account name may hold only letters, digits, "_", "." and "-"' ;;
    esac
    # A number would name the directory otherwise than the account's clients do.
    [ "$(id -un -- "$account" 2>/dev/null)" = "$account" ] || fail "no account is named \"$account\""
done

install_program
install_units "$@"
! booted || start "$@"
echo "cagework is installed. An account that has just joined the group cagework must log in again."
