#!/bin/sh
# Starts a daemon of its own, and shows a memory outliving the task that wrote it.
set -eu

scratch=$(mktemp -d)
export MEMORYD_CONFIG=/dev/null MEMORYD_STATE_DIR="$scratch/state" MEMORYD_SOCKET="$scratch/socket"
memoryd serve 2>"$scratch/log" &
daemon=$!
trap 'kill $daemon; wait $daemon; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
until [ -S "$MEMORYD_SOCKET" ]; do
    kill -0 $daemon || { cat "$scratch/log"; exit 1; }
    sleep 0.1
done

step() {
    printf '\n# %s\n$ %s\n' "$1" "$2"
    sh -c "$2"
}

step "A task learns something. Its home is deleted when it ends." \
    "memoryd run coder -- sh -c 'echo \"Deploys freeze on Fridays\" > \$MEMORYD_MEMORY_DIR/MEMORY.md'"
step "The next task gets a new home, and remembers." \
    "memoryd run coder -- sh -c 'cat \$MEMORYD_MEMORY_DIR/MEMORY.md'"
step "Another agent sees none of it." \
    "memoryd run reviewer -- sh -c 'ls \$MEMORYD_MEMORY_DIR/ | wc -l'"
step "Both stores are kept." \
    "memoryd ls"
