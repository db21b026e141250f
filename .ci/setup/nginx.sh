# shellcheck shell=bash
# The manual's TLS proxy is run for real.
apt_install nginx-light openssl
ln -sf /usr/sbin/nginx .tools/bin/nginx
