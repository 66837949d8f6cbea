# generation.sh MODEL WORD...
# Generates text with the words that start llama-completion on a virtual GPU, and compares it with the CPU's.
set -eo pipefail
model=$1; shift
options=(-m "$model" -p 'The capital of France is' -n 6 -c 256 -t 1 --temp 0 -no-cnv --no-warmup)
echo "[ RUN      ] the same text as on the CPU"
log=$(mktemp); trap 'rm "$log"' EXIT
expected=$(llama-completion "${options[@]}" --device none 2> "$log")
got=$("$@" "${options[@]}" --device ROCm0 -ngl 99 2> "$log") || { cat "$log"; exit 1; }
printf 'CPU: %s\nGPU: %s\n' "$expected" "$got"
[[ $got == "$expected" && $got == *Paris* ]]
echo "[       OK ] the same text as on the CPU"
