# shellcheck shell=bash
# What every way of installing shares. Source it from the repository's top directory.

umask 022
manifest=lib/gompx/manifest

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# version_of TREE
version_of() {
    "$1/bin/gompx" --version | cut -d' ' -f2
}

# newest_glibc TREE: prints the newest symbol version that a file needs, such as 2.28.
newest_glibc() {
    find "$1/bin" "$1/lib" -type f \( -name gompx -o -name '*.so.*' \) -exec readelf --version-info --wide {} + |
        sed -n 's/.*Name: GLIBC_\([0-9.]*\) .*/\1/p' | sort -V | tail -n 1
}

# stage DIST TREE: copies what "make" has built to the new directory TREE, and adds the rest.
stage() {
    local dist=$1 tree=$2 version
    [[ -x $dist/bin/gompx ]] || die "$dist is not built; run 'make' first"
    version=$(version_of "$dist")
    mkdir -p "$tree"/{lib/{cmake/gompx,pkgconfig},share/{doc/gompx,modulefiles/gompx}}
    cp -RP "$dist"/{bin,include,lib} "$tree"
    cp -R LICENSE-APACHE LICENSE-MIT README.md docs "$tree/share/doc/gompx"
    sed "s/@VERSION@/$version/" packaging/gompx.pc >"$tree/lib/pkgconfig/gompx.pc"
    cp packaging/cmake/gompxConfig.cmake "$tree/lib/cmake/gompx"
    sed "s/@VERSION@/$version/" packaging/cmake/gompxConfigVersion.cmake >"$tree/lib/cmake/gompx/gompxConfigVersion.cmake"
    sed "s/@VERSION@/$version/" packaging/modulefile >"$tree/share/modulefiles/gompx/$version"
    "$dist/bin/gompx" write-manuals "$tree/share"
    chmod -R u=rwX,go=rX "$tree"
}

# add_notices TREE: the licences of the crates that are linked in, for a package that others will get.
add_notices() {
    local name version licence file
    "${CARGO:-cargo}" tree --locked --edges normal,no-proc-macro --prefix none --format '{p} {l}' \
        -p gompx-cli -p gompx-companion -p gompx-gcn -p gompx-nvptx -p gompx-sim-cuda -p gompx-sim-hsa |
        sed 's/ (\*)$//' | grep -v -e '^gompx' -e '^$' | sort -u |
        while read -r name version licence; do
            printf '======== %s %s: %s\n\n' "$name" "$version" "$licence"
            for file in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${version#v}"/LICEN[CS]E*; do
                # The text of Apache's is the same as ours.
                [[ ! -f $file || $file == *APACHE* ]] || { cat "$file" && echo; }
            done
        done >"$1/share/doc/gompx/THIRD-PARTY"
}

# destination: prints DESTDIR and PREFIX as one path.
destination() {
    # Not every shell expands a tilde in an argument such as PREFIX=~/opt.
    local prefix=${PREFIX:-/usr/local}
    prefix=${prefix/#\~\//$HOME/}
    [[ -z ${DESTDIR:-} || $prefix == /* ]] || die "with DESTDIR, PREFIX must be absolute"
    realpath -m -- "${DESTDIR:-}$prefix"
}

# remove_installed TREE: removes the files of its manifest, and those directories that are gompx's alone.
remove_installed() {
    local tree=$1 own
    (cd "$tree" && xargs -d '\n' rm -f -- <"$manifest")
    for own in "$tree"/{lib,lib/cmake,share/doc,share/modulefiles}/gompx; do
        [[ ! -d $own ]] || find "$own" -type d -empty -delete
    done
}
