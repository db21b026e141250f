# shellcheck shell=bash
# The Durable Streams reference server and conformance suite, from the protocol's makers.
command -v npm >/dev/null || apt_install nodejs npm
mkdir -p .tools/durable-streams
npm install --prefix .tools/durable-streams --save-exact --no-package-lock --ignore-scripts \
  --no-audit --no-fund --loglevel=error \
  @durable-streams/server@0.3.7 @durable-streams/server-conformance-tests@0.3.6
