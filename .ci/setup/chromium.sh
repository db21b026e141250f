# shellcheck shell=bash
# The browser in which the HTML report and the wall page are tested.
command -v chromium >/dev/null || apt_install chromium fonts-dejavu-core
