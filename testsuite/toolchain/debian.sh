# shellcheck shell=bash
# Unpacks packages of any Debian suite into a directory. Needs no root, and leaves
# the system's package database alone: apt runs on a private, empty one.

debian_mirror=${DEBIAN_MIRROR:-http://deb.debian.org/debian}
debian_keyring=${DEBIAN_KEYRING:-/usr/share/keyrings/debian-archive-keyring.gpg}

die() {
    echo "error: $*" >&2
    exit 1
}

# debian_suite_of_gcc VERSION: prints the suite that has this GCC's offload compilers.
debian_suite_of_gcc() {
    case $1 in
    12) echo bookworm ;;
    13 | 14) echo trixie ;;
    15 | 16) echo forky ;;
    17) echo sid ;;
    *) die "there is no recipe for GCC '$1'; choose one from 12 to 17" ;;
    esac
}

# debian_open SUITE WORK_DIR [ARCHITECTURE]: later calls take their packages from SUITE.
debian_open() {
    local suite=$1
    debian_work=$2
    if ! command -v apt-get >/dev/null || [[ ! -r $debian_keyring ]]; then
        die "unpacking Debian's packages needs apt-get and $debian_keyring." \
            "On another distribution, name your own offloading GCC: make CC=gcc CXX=g++ FC=gfortran ..."
    fi
    debian_architecture=${3:-$(dpkg --print-architecture)}
    mkdir -p "$debian_work"/{lists/partial,archives/partial,empty}
    : >"$debian_work/status"
    echo "deb [signed-by=$debian_keyring] $debian_mirror $suite main" >"$debian_work/sources.list"
    debian_apt update
}

debian_apt() {
    apt-get -qq \
        -o Dir::Etc::SourceList="$debian_work/sources.list" \
        -o Dir::Etc::SourceParts="$debian_work/empty" \
        -o Dir::Etc::Preferences="$debian_work/status" \
        -o Dir::Etc::PreferencesParts="$debian_work/empty" \
        -o Dir::State::Lists="$debian_work/lists" \
        -o Dir::State::Status="$debian_work/status" \
        -o Dir::Cache="$debian_work" \
        -o APT::Architecture="$debian_architecture" \
        -o APT::Architectures="$debian_architecture" \
        -o Debug::NoLocking=true \
        -o Acquire::Retries=3 \
        -o APT::Sandbox::User="$(id -un)" \
        "$@"
}

# debian_unpack DIR PACKAGE...: the packages and all that they depend on.
debian_unpack() {
    local root=$1
    shift
    debian_apt install --download-only --no-install-recommends --yes "$@"
    debian_extract "$root"
}

# debian_unpack_only DIR PACKAGE...: the packages without their dependencies.
debian_unpack_only() {
    local root=$1
    shift
    (cd "$debian_work/archives" && debian_apt download "$@")
    debian_extract "$root"
}

debian_extract() {
    local root=$1 dir
    mkdir -p "$root"/usr/{bin,sbin,lib,lib64}
    for dir in bin sbin lib lib64; do
        ln -sfn "usr/$dir" "$root/$dir"
    done
    # shellcheck disable=SC2016 # the inner shell expands its own arguments
    find "$debian_work/archives" -name '*.deb' -print0 |
        xargs -0 -n1 -P"$(nproc)" bash -o pipefail -c \
            'dpkg-deb --fsys-tarfile "$1" | tar -x -C "$0" --keep-directory-symlink --no-same-owner --exclude=./usr/share/{doc,man,locale} && rm "$1"' "$root"
    # An absolute link would leave the tree and land on the host's file. Relative ones also survive a second pass.
    find "$root" -type l -lname '/*' -printf '%l\0%p\0' |
        while IFS= read -r -d '' target && IFS= read -r -d '' link; do
            ln -sfn "$(realpath -ms --relative-to="$(realpath "${link%/*}")" "$root$target")" "$link"
        done
}
