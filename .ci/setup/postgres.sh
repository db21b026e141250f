# shellcheck shell=bash
# PostgreSQL's programs. The tests start clusters of their own, on free ports.
if ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
  apt_install postgresql
fi
command -v pgrep >/dev/null || apt_install procps
