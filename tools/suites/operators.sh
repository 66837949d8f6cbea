# operators.sh TEST-BACKEND-OPS CASE...
# Runs each of llama.cpp's operator tests, and prints googletest's marks. The program names a test only when that has
# ended, and has an order of its own, so each gets a process.
program=$1; shift
for case in "$@"; do
  echo "[ RUN      ] $case"
  output=$("$program" -b ROCm0 -o "$case" 2>&1); status=$?
  if [ $status != 0 ]; then echo "$output"; exit $status; fi
  if grep -Eq '^ +[1-9][0-9]*/[0-9]+ tests passed' <<< "$output"; then echo "[       OK ] $case"; else echo "[  SKIPPED ] $case"; fi
done
