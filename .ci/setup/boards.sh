# shellcheck shell=bash
# Gitea and ntfy, from conda-forge, and git and sshd. The tests start them on free loopback ports.
if [ ! -x .tools/forge/bin/gitea ] || [ ! -x .tools/forge/bin/ntfy ]; then
  if ! command -v micromamba >/dev/null; then
    echo "Gitea and ntfy are installed with micromamba, which is not on PATH." >&2
    exit 1
  fi
  micromamba create --yes --quiet --prefix "$PWD/.tools/forge" --channel conda-forge \
    gitea=1.25.5 ntfy=2.21.0
fi
command -v git >/dev/null || apt_install git
ln -sf ../forge/bin/gitea ../forge/bin/ntfy .tools/bin/
apt_install openssh-server
ln -sf /usr/sbin/sshd .tools/bin/
