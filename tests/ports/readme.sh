#!/usr/bin/env bash
# The README's two commands, as typed on a fresh machine. scripts/ports.sh runs this in one.
set -euo pipefail

fail() { printf 'readme: %s\n' "$*" >&2; exit 1; }

# ask PORT QUESTION: prints the whole response. The machine has no client but this shell.
ask() {
  local body="{\"messages\": [{\"role\": \"user\", \"content\": \"$2\"}], \"temperature\": 0}"
  {
    printf '%s\r\n' "POST /v1/chat/completions HTTP/1.1" "Host: 127.0.0.1:$1" "Connection: close" \
      "Content-Type: application/json" "Content-Length: ${#body}" "" >&3
    printf '%s' "$body" >&3
    timeout 600 cat <&3
  } 3<>"/dev/tcp/127.0.0.1/$1"
}

mkdir ~/reprise
tar -C "$(dirname "$0")/../.." --anchored --exclude='./build*' --exclude=./.git -c . |
  tar -C ~/reprise -x
cd ~/reprise

# Any free port, since the network is that of the machine outside.
: >~/serve.log
./run serve --port 0 > >(tee ~/serve.log) 2>&1 &
server=$!
until port=$(sed -n 's|.*ready: .*:\([0-9]*\)/v1$|\1|p' ~/serve.log) && [[ -n $port ]]; do
  kill -0 "$server" 2>/dev/null || fail "./run serve ended before it was ready"
  sleep 1
done
response=$(ask "$port" "What is the capital of France?")
echo "$response"
[[ $response == "HTTP/1.1 200"*Paris* ]] || fail "./run serve did not give the answer"
kill "$server"
wait "$server" || fail "./run serve did not stop cleanly"

# Python's clients bring their own list of authorities, which lacks a proxy's.
SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt ./run test
