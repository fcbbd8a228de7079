# For the other scripts: moves into a copy of the source, with an empty environment active. Both go at exit.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/source"
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$work/source"
cd "$work/source"
python3 -m venv "$work/venv"
source "$work/venv/bin/activate"
