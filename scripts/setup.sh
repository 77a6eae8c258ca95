# Sourced by the other scripts. `set_up FILE` makes .venv with those pinned packages, and
# `find_java` makes sure of Java 17 or newer. Both are quick when there is nothing to do.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/.venv

fail() {
    echo "cgc: $1" >&2
    exit 1
}

find_python() {
    local name
    for name in python3 python3.13 python3.12 python3.11 python; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    fail "install Python 3.11 or newer."
}

set_up() {
    local pins=$ROOT/scripts/$1 stamp=$VENV/$1.installed wanted python
    wanted="$ROOT $(cat "$pins" "$ROOT/pyproject.toml" | cksum)"
    if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
        echo "Installing packages into $VENV. This takes a minute or two, once." >&2
        python=$(find_python)
        [[ -x $VENV/bin/pip ]] || "$python" -m venv "$VENV" >&2 ||
            fail "install Python's venv module (Debian: python3-venv)."
        "$VENV/bin/python" -m pip install --quiet --requirement "$pins" --editable "$ROOT" >&2
        echo "$wanted" >"$stamp"
    fi
    export PATH=$VENV/bin:$PATH
}

has_java() {
    local major
    major=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.*version "\([0-9]*\).*/\1/p')
    ((${major:-0} >= 17))
}

find_java() {
    local own=$VENV/java manager
    [[ ! -x $own/lib/jvm/bin/java ]] || export JAVA_HOME=$own/lib/jvm
    has_java && return
    unset JAVA_HOME
    has_java && return
    for manager in micromamba mamba conda; do
        command -v "$manager" >/dev/null || continue
        echo "Installing Java into $own." >&2
        "$manager" create --yes --quiet --prefix "$own" --override-channels --channel conda-forge \
            'openjdk>=17,<22' >&2 && export JAVA_HOME=$own/lib/jvm && has_java && return
    done
    if ((EUID == 0)) && command -v apt-get >/dev/null; then
        echo "Installing Java with apt." >&2
        { apt-get update -qq && apt-get install -y -qq default-jre-headless; } >&2 && has_java && return
    fi
    fail "install Java 17 or newer (Debian: default-jre-headless; macOS: brew install openjdk@17)."
}
