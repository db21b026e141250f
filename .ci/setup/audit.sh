# shellcheck shell=bash
# Go's sumdb/note and tlog judge our checkpoints and proofs, and actionlint judges the Action.
apt_install golang-go golang-golang-x-mod-dev shellcheck
if [ ! -x .tools/actionlint/bin/actionlint ]; then
  micromamba create --yes --quiet --prefix "$PWD/.tools/actionlint" --channel conda-forge actionlint
fi
ln -sf ../actionlint/bin/actionlint .tools/bin/actionlint
