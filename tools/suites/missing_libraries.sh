# Supplies, within a ROCm 7 root, what CuPy's and JAX's wheels link to and Debian lacks.
# The two profiling libraries become stand-ins whose every function fails. Nothing here profiles.
set -eu
libraries=/usr/lib/x86_64-linux-gnu

stand_in() {
  local soname=$1 prefix=$2 version=$3 client=$4
  [ -e "$libraries/$soname" ] && return
  local script=$(mktemp)
  echo "$version { global: *; };" > "$script"
  nm -Du --without-symbol-versions $client | grep -o "${prefix}_.*" | sed 's/.*/int &(void) { return 1; }/' |
    gcc -shared -fPIC -xc - -o "$libraries/$soname" -Wl,-soname,"$soname" -Wl,--version-script="$script"
  rm "$script"
}

stand_in libroctracer64.so.4 roctracer ROCTRACER_4.0 "$PYTHONPATH/cupy_backends/cuda/api/runtime.*.so"
stand_in librocprofiler-sdk.so.1 rocprofiler "" "$PYTHONPATH/jax_plugins/*/xla_rocm_plugin.so"
# Debian gives ROCm SMI another soname than AMD does.
ln -sf librocm_smi64.so.7 "$libraries/librocm_smi64.so.1"
