#!/usr/bin/env bash
# environment.sh LIST FOLDER: brings the folder in line with the list of packages, and returns at once if it is already.
set -euo pipefail
cd "$(dirname "$0")/.."

list=$1
prefix=$(pwd -P)/$2
# Written last, so an environment without it was interrupted. It starts with the prefix, because packages have that
# path written into them and stop working when the folder moves.
receipt=$prefix/.created-from

# The packages go on the command line: given the file, conda would add the user's own channels to its list.
mapfile -t specs < <(sed -n '/^dependencies:/,$ { s/#.*//; s/[[:space:]]*$//; s/^ *- *//p }' "$list")
wanted=$(printf '%s\n' "$prefix" "${specs[@]}")

action=create
if [[ -f $receipt ]]; then
  [[ $(<"$receipt") == "$wanted" ]] && exit 0
  [[ $(head -n 1 "$receipt") == "$prefix" ]] && action=install
fi

manager=$(type -P micromamba mamba conda | head -n 1) || true
if [[ -n $manager ]]; then
  command=("$manager" "$action" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge)
elif type -P python3 >/dev/null; then
  command=(python3 scripts/install_with_rattler.py "$prefix")
else
  echo "The build environment needs micromamba, mamba, conda or python3. Install one of them and run make again." >&2
  exit 1
fi

echo "Installing the packages of $list from conda-forge into $2/ with ${command[0]##*/}" >&2
rm -f "$receipt"
if [[ $action == create ]]; then rm -rf "$prefix"; fi
"${command[@]}" "${specs[@]}"
echo "$wanted" >"$receipt"
