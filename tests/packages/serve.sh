#!/usr/bin/env bash
# serve.sh PROGRAM MODEL [ARGUMENT]...: in a system without curl or Python, asks a server for three
# tokens. It prints the reply, the server's log and the files that it has mapped.
set -euo pipefail

log=$(mktemp)
"$1" serve "$2" --port=0 "${@:3}" >"$log" 2>&1 &
server=$!
trap 'cat "$log"' EXIT
until port=$(sed -n 's|.*ready.*http://127.0.0.1:\([0-9]*\).*|\1|p' "$log") && [[ -n $port ]]; do
  kill -0 "$server"
  sleep 0.2
done

body='{"prompt": "Hi", "max_tokens": 3, "ignore_eos": true, "temperature": 0}'
exec 3<>"/dev/tcp/127.0.0.1/$port"
printf '%s\r\n' "POST /v1/completions HTTP/1.1" "Host: 127.0.0.1:$port" "Connection: close" \
  "Content-Type: application/json" "Content-Length: ${#body}" "" >&3
printf %s "$body" >&3
cat <&3
echo
grep -o '/.*\.so.*' "/proc/$server/maps" | sort -u
kill "$server"
wait "$server"
