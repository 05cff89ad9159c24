#!/usr/bin/env bash
# Builds every libFuzzer target into $OUT. Run it from the repository's root, with the CXX, CXXFLAGS,
# WORK and OUT that ClusterFuzzLite sets.
set -euo pipefail

# The distribution's libraries are built against libstdc++.
export CXXFLAGS=${CXXFLAGS//-stdlib=libc++/}

# The libraries go beside the programs. An RPATH, unlike a RUNPATH, also finds those that they need.
cmake -S . -B "$WORK/build" -G Ninja --log-level=WARNING -DKVCONTRACT_LIBFUZZER=ON \
  -DKVCONTRACT_CUDA=OFF -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
  -DCMAKE_BUILD_RPATH="\$ORIGIN/lib" -DCMAKE_EXE_LINKER_FLAGS=-Wl,--disable-new-dtags
mapfile -t fuzzers < <(ninja -C "$WORK/build" -t targets all | sed -n 's/^\([a-z_]*_fuzzer\): .*EXECUTABLE.*/\1/p')
cmake --build "$WORK/build" --parallel "$(nproc)" --target "${fuzzers[@]}"

mkdir -p "$OUT/lib"
for fuzzer in "${fuzzers[@]}"; do
  cp "$WORK/build/$fuzzer" "$OUT/"
  # The image that runs them has only the C library.
  ldd "$WORK/build/$fuzzer" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|resolv)\.so/ { print $3 }' |
    xargs -r cp -t "$OUT/lib"
  corpus=fuzz/corpus/${fuzzer%_fuzzer}
  if [[ -d $corpus ]]; then
    (cd "$corpus" && cmake -E tar cf "$OUT/${fuzzer}_seed_corpus.zip" --format=zip -- *)
  fi
done
