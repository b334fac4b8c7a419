#!/bin/sh
# Runs a command here, and keeps its record in an errand gateway that may be anywhere.
# It needs curl and jq, and a token with the scope report:
#
#   ERRAND_URL=https://desk.example:7717 ERRAND_TOKEN=... ./report.sh make backup
set -eu
[ $# -gt 0 ] || { echo "usage: $0 COMMAND..." >&2; exit 2; }

# The token goes through a pipe, since other users can read a command's arguments.
post() {
	printf 'Authorization: Bearer %s\n' "$ERRAND_TOKEN" |
		curl --silent --show-error --fail --header @- --data "$2" "$ERRAND_URL/v1/tasks/$1"
}

task=$(post register "$(jq -n --arg task "$*" '{task: $task, leaseMs: 120000}')")
id=$(printf %s "$task" | jq -r .taskId)
echo "task $id" >&2

"$@" &
work=$!
(
	# Each report renews the lease, and its answer tells of a cancel.
	while sleep "${REPORT_EVERY:-30}"; do
		if post "$id/report" '{}' | jq -e .cancelRequestedAt >/dev/null; then
			kill "$work"
			exit
		fi
	done
) >/dev/null 2>&1 &
reporter=$!

code=0
wait "$work" || code=$?
kill "$reporter" 2>/dev/null || true

# After a cancel the task becomes cancelled, whatever is reported here.
end=$(jq -n --argjson code "$code" 'if $code == 0 then {status: "succeeded"} else {status: "failed", error: "exit \($code)"} end + {exitCode: $code}')
post "$id/end" "$end" >/dev/null
exit "$code"
