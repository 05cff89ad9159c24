#include <gtest/gtest.h>

#include "core/process.h"
#include "core/text.h"
#include "launch/test_launches.h"

namespace kvcontract {
namespace {

// With a function in the server's place, which prints its words.
std::string as_bash_runs(const std::string& script) {
  const std::string stand_in =
      "exec 9>&1 &>/dev/null; "
      "vllm() { { printf 'vllm: [vllm]'; printf '[%s]' \"$@\"; echo; } >&9; }; export -f vllm\n";
  Process bash({"env", "-i", "bash", "-c", stand_in + script});
  EXPECT_EQ(bash.receive(60).kind, Received::Kind::ended);
  const std::string printed = bash.take_printed();
  return printed.substr(0, printed.size() - 1);
}

std::string followed(const std::string& script) { return lines_of("serve.sh", script); }

TEST(Shell, GivesTheWordsThatBashDoes) {
  for (
      const char* script : {
          R"(vllm serve 'a "b' "c \"d\" \e" f\ g '' h#i '$j' \$k "l"'m'n)",
          "vllm serve m \\\n  --a 1\\\n2 \\\n  `# why` \\\n  --b \"x\\\ny\" # --c",
          R"(A="1  2"; B=; vllm serve $A "$A" $B "$B" x$B ${A}3 "$A $A" " $A" $A-$A/c "$A"/$B)",
          R"(B=; vllm serve ${A:-x y} "${A:-x y}" ${B-u} ${B:-"v w"} ${A:+z} ${C:=5} $C ${C:+-c "$C"})",
          R"(A=org/Model-7B.gguf; vllm serve ${A##*/} ${A%.*} ${A#o} ${A%%/*} ${A/7B/8B} ${A,,} ${A:4:5} ${#A})",
          R"(A=0,1,2; vllm serve ${A//,/ } $((${#A} / 2 + 1)) $((2 ** 4)) $(( 3 > 2 ? 8 * 1024 : 1 )))",
          R"sh(a=(x "y z"
 # w
); a+=(--b="$((1+1))"); e=(); vllm serve "${a[@]}" ${a[@]} "${a[*]}" "${e[@]}" ${#a[@]} "${a[1]}" "${a[@]:1}" ${e[@]+"${e[@]}"} "${a[-1]}")sh",
          R"(declare -A t=([a]=1 ["b"]=2); t[c]=3; k=b; vllm serve ${t[$k]} ${t[c]} ${t[d]:-4})",
          R"(s="--a 1"; s+=" --b 2"; s="$s --c"; n=s; vllm serve $s "${!n}")",
          R"(f() { local m=$1 p; shift; vllm serve "$m" "$@" $#; }; m=o; f a "b c" d; f e; vllm serve $m)",
          R"(for n in 1 2; do for m in a {3..4}; do [ $n$m = 23 ] && continue; vllm serve $m $n; done; done)",
          R"(for ((i = 0; i < 2; i++)); do vllm serve $((8000 + i)); done; for i in $(seq 1 2); do vllm serve $i; done)",
          R"(i=0; while [ $i -lt 2 ]; do vllm serve $i; i=$((i+1)); done; until true; do vllm serve x; done)",
          R"(n=4; if [[ $n -gt 4 || $n == 3* ]]; then t=a; elif [ "$n" = 4 -a -n "$n" ]; then t=b; else t=c; fi; vllm serve $t)",
          R"(s=70b; case $s in 8b|9b) t=1;; 7*) t=4;; *) t=8;; esac; [[ $s =~ ^[0-9]+b$ ]] && t=$t$t; vllm serve $t)",
          R"(set -- -t 2 --x; while (($#)); do case "$1" in -t) t=$2; shift 2;; *) r+=("$1"); shift;; esac; done; vllm serve $t "${r[@]}")",
          R"(t=1; (t=2); t=3 true; echo | t=4; vllm serve $t; t=5 vllm serve $t)",
          R"(c="vllm serve 'a b'"; eval "$c --x"; $c; bash -ec "$c; vllm serve \$1" sh y)",
          "j=$(cat <<EOF\n  {\"a\": ${N:-2}, \"b\": \"\\$x\"}\nEOF\n)\nvllm serve \"$j\"",
          "n=1; bash <<'A'\nvllm serve ${n:-2}\nA\nbash <<-B\n\tvllm serve $n\n\tB",
          "cd /tmp; f=$(echo a && echo b >/dev/null); vllm serve $f",
          "echo c >/dev/null && bash <<E && vllm serve e\nvllm serve d\nE",
          "cat <<C\nvllm serve no\nC\nvllm serve yes",
          R"x(cat <<C>/dev/null
no
C
cat <<'D'|bash
vllm serve a
D
cat <<E|bash
vllm serve b
E)x",
          R"(vllm serve a > /dev/null --b 2>&1 c | cat & wait; true && vllm serve d 2>&1)",
          "export A=\"${A:-$((32 << 30))}\"\nvllm serve $A $((1<<4)) ${B:-$((A / 1024))}",
          R"x(bash -s -- a b <<'X'
vllm serve $2 $(echo k=3 | cut -d= -f2)
X
bash -n <<X
vllm serve no
X
bash -c 'bash -c "$(cat)"' <<X
vllm serve c
X)x",
          R"x(bash -c 'T=1 bash -s' <<'X'
vllm serve $T
X
set -o pipefail; vllm serve $(echo a | grep b | cut -d= -f2 || echo c))x",
          "a=x; b=$a-$a/c; export d=$a-$a/c; vllm serve $b $d",
          "vllm serve d \\\n\nvllm serve e\n\\\n vllm serve f",
          R"x(vllm serve "$(basename a/b)" $(dirname a/b) "$(printf '%s-%d' a 1)" `echo c  d`)x",
          R"(IFS=, read -ra g <<< "0,1,2"; vllm serve ${#g[@]} '{"a":'${g[1]}'}' {\"b\":1})",
          R"x(d=0,1,2; vllm serve $(echo $d | tr ',' '\n' | wc -l) $(tr , ' ' <<< $d | wc -w) $(echo $d | cut -d, -f2) $(echo $d | tr -d ,))x",
          R"x(vllm serve $(printf 'a=1\n#b\n\nc=2\n' | grep -v '^#' | xargs) $(echo aXbX | sed -e 's/X/1/g' -e 's|^a\(b\)*|c|') $(echo 'a+' | sed -E 's/a+/b/'))x",
          R"x(source <(printf '#a\nT=2\n' | grep -Ev '^(#|$)'); vllm serve $T $(echo a | grep b || echo none))x",
          R"x(IFS=: read -r m t rest <<< 'a::c:d'; read x y <<< ' 1  2 3 '; vllm serve $m "$t" $rest $x "$y")x",
          R"x(while IFS='=' read -r k v; do export "$k=$v"; done <<E
A=1
A=1
B=x=y
E
vllm serve $A $B)x",
          R"x(read -r -d '' c <<E
vllm serve m
E
bash -c "$c"; printf 'a\nb\n' | while read n; do vllm serve $n; done)x",
          R"(f() { vllm serve "$1"; exit; }; : "${M:=m}"; export A=1 B="$M"; unset A; f "${A:-$B}"; vllm serve no)",
      }) {
    const std::string real = as_bash_runs(script);
    EXPECT_TRUE(real.starts_with("vllm: ")) << script;
    EXPECT_EQ(followed(script), real) << script;
  }
}

TEST(Shell, DoubtsAHereDocumentThatNeverEnds) {
  for (const std::string last : {"  EOF", "\tEOF", "EOF ", "EOF.", "END"}) {
    EXPECT_TRUE(followed("cat <<EOF\na\n" + last + "\nvllm serve m\n").ends_with("!serve.sh"))
        << last;
  }
}

TEST(Shell, FindsTheServerBehindOtherPrograms) {
  for (const char* script :
       {"V=$(which vllm); $V serve m", "$VLLM_BIN serve m", "ssh host <<E\nvllm serve m\nE",
        "docker exec -i a bash <<E\nvllm serve m\nE", "sbatch <<E\n#!/bin/sh\nvllm serve m\nE",
        "export VLLM_A=1; sudo vllm serve m", "sudo -iu me <<E\nvllm serve m\nE",
        "echo M=a > x.env; cp x.env .env; sed -i s/a/m/ .env; . ./.env; vllm serve $M",
        "echo M=a > .env; echo M=m | tee -a .env; . ./.env; vllm serve $M",
        "log_info vllm serve is starting; vllm serve m", "cat > a.sh <<E\nvllm serve m\nE",
        "cat > a.sh <<'E'\nvllm serve $1\nE\nsh a.sh m",
        "sudo tee a.service <<X\n[Service]\nExecStart=vllm serve m\nX"})
    EXPECT_EQ(followed(script), "vllm: [vllm][serve][m]") << script;
  EXPECT_EQ(followed("cat > j <<'E'\n#!/bin/sh\n#SBATCH --gres=gpu:1\nvllm serve $1 $T\nE\n"
                     "sbatch --gres=gpu:4 --export=ALL,T=2 j m"),
            "vllm gpu_count=4: [vllm][serve][m][2]");
  EXPECT_EQ(followed("seq 2 | xargs -I{} vllm serve m --port 800{}"),
            "vllm: [vllm][serve][m][--port][800${{}}]");
}

TEST(Shell, DeclinesWhatMayHideAServer) {
  EXPECT_EQ(followed("pm2 start 'A=1 vllm serve org/m'"), ":  !pm2");
  EXPECT_EQ(followed("B=$(find . -name llama-server); $B -m m"), ":  !B");
  EXPECT_EQ(followed("python3 -m dynamo.vllm --model m"), ":  !python -m dynamo.vllm");
  EXPECT_EQ(followed("docker run $IMAGE org/m -tp 2"), ":  !IMAGE");
  EXPECT_EQ(followed("sh -c vllm serve m"), ":  !serve.sh");
  EXPECT_EQ(followed("git commit -m 'try vllm serve again'; docker run router --model m"), "");
  EXPECT_EQ(followed("$PYTHON train.py --tensor-parallel-size 2"), "");
}

TEST(Shell, NamesWhatCannotBeKnown) {
  EXPECT_EQ(followed("N=$(nvidia-smi -L | wc -l); vllm serve $M -tp $N --a=$((N / 2)) $1"),
            "vllm: [vllm][serve][${M}][-tp][${N}][--a=${N}][${$1}]");
  EXPECT_EQ(followed("read T; vllm serve m -tp \"$T\" \"$@\""),
            "vllm: [vllm][serve][m][-tp][${T}][${$@}$@]");
}

TEST(Shell, GoesEachWayWhereItCannotJudge) {
  EXPECT_EQ(followed("t=1; if nvidia-smi | grep -q H100; then t=2; fi; vllm serve m -tp $t"),
            "vllm: [vllm][serve][m][-tp][2]\nvllm: [vllm][serve][m][-tp][1]");
  EXPECT_EQ(followed("case $1 in a) t=1;; b) t=2;; *) exit 1;; esac; vllm serve $t"),
            "vllm: [vllm][serve][1]\nvllm: [vllm][serve][2]");
  EXPECT_EQ(followed("if [ -d x ]; then k=a; else k=b; fi; [ $k = a ] && t=1; [ $k = b ] && t=2\n"
                     "vllm serve $k$t"),
            "vllm: [vllm][serve][a1]\nvllm: [vllm][serve][b2]");
  EXPECT_EQ(followed("t=1; while curl x; do t=$((t+1)); done; vllm serve $t"),
            "vllm: [vllm][serve][${t}]");
}

TEST(Shell, TakesDefaultsAndPassesGuards) {
  EXPECT_EQ(followed("[ -z \"$KEY\" ] && exit 1; a=; [ -n \"$FAST\" ] && a=--fast\n"
                     "cd /srv || exit; source venv/bin/activate && t=2 && vllm serve m $a $t"),
            "vllm: [vllm][serve][m][2]");
  EXPECT_EQ(followed("case ${1:-help} in start) vllm serve m;; *) echo no;; esac"),
            "vllm: [vllm][serve][m]");
  EXPECT_EQ(followed("eval set -- \"$(getopt -o t: -- \"$@\")\"\n"
                     "while :; do case $1 in -t) t=$2; shift 2;; --) break;; esac; done\n"
                     "f() { for c in $(pgrep -P $1); do f $c; done; }; f 1; vllm serve ${t:-1}"),
            "vllm: [vllm][serve][1]");
  EXPECT_EQ(
      followed("M=; while (($#)); do M=$1; shift; done; [ -z \"$M\" ] && exit; vllm serve $M"),
      "vllm: [vllm][serve][${M}]");
  EXPECT_EQ(followed("start() { vllm serve m; }"), "vllm: [vllm][serve][m]");
}

TEST(Shell, DeclinesFlagsThatWouldBeDropped) {
  for (const char* end : {"\n", " \\ \n", " \\\n  # why\n", " \\\n\n"}) {
    EXPECT_TRUE(followed(std::string("vllm serve m") + end + "  -tp 3").ends_with(" !serve.sh"))
        << end;
  }
  EXPECT_EQ(followed("sh -c 'vllm serve m' --max-model-len 1"), "vllm: [vllm][serve][m] !serve.sh");
  EXPECT_TRUE(followed("if [ a ; then\nvllm serve \"m").ends_with(" !serve.sh"));
}

TEST(Shell, FollowsWrappers) {
  for (const char* start :
       {"exec", "nohup", "sudo -E env A=1", "timeout -s 9 60", "uv run --no-sync", "srun -N 1",
        "conda run -n vllm", "numactl -N 0 nice", "my-profiler --all", "docker exec -it box"})
    EXPECT_EQ(followed(std::string(start) + " vllm serve m"), "vllm: [vllm][serve][m]") << start;
  EXPECT_EQ(followed("tmux new -d -s a \"vllm serve m\"; ssh a 'vllm serve n'"),
            "vllm: [vllm][serve][m]\nvllm: [vllm][serve][n]");
  EXPECT_EQ(
      followed("echo vllm serve m; pkill -f 'vllm serve'; vllm serve --help; vllm bench serve\n"
               "cmake --build . --target llama-server"),
      "");
}

TEST(Shell, PassesOnTheVariablesThatTheRuntimeMayRead) {
  EXPECT_EQ(followed("VLLM_A=1; export VLLM_B=2 VLLM_MODEL=m OTHER=3 HF_TOKEN=x\n"
                     "CUDA_VISIBLE_DEVICES=0 vllm serve $VLLM_MODEL; vllm serve n"),
            "vllm: [CUDA_VISIBLE_DEVICES=0][VLLM_B=2][vllm][serve][m]\n"
            "vllm: [VLLM_B=2][VLLM_MODEL=m][vllm][serve][n]");
}

TEST(Shell, ReadsTheReleaseAndTheGpus) {
  EXPECT_EQ(followed("pip install 'vllm[audio]==0.9.1'; vllm serve m"),
            "vllm@0.9.1: [vllm][serve][m]");
  EXPECT_EQ(followed("docker run -itp 80:80 --rm --gpus '\"device=0,2\"' --shm-size 1g "
                     "mirror:5000/vllm/vllm-openai:v0.10.2-x86_64 m"),
            "vllm@0.10.2 gpu_count=2: [python][-m][vllm.entrypoints.openai.api_server][m]");
  EXPECT_EQ(followed("docker run --gpus all --entrypoint sh lmsysorg/sglang:v0.5.9-cu129 -c "
                     "'python3 -u -m sglang.launch_server --model m'"),
            "sglang@0.5.9: [python][-m][sglang.launch_server][--model][m]");
  EXPECT_EQ(followed("docker run vllm/vllm-openai:$TAG m"), "vllm: [vllm][serve][m] !TAG");
  EXPECT_EQ(
      followed(
          "#SBATCH -N 2 --gpus-per-node=l40s:4 # four\n##SBATCH -G 1\nvllm serve $SLURM_NNODES"),
      "vllm gpu=L40S gpu_count=4 node_count=2: [vllm][serve][2]");
  EXPECT_EQ(followed("#SBATCH -n 4 --gpus-per-task 1\nvllm serve m"), "vllm: [vllm][serve][m]");
  EXPECT_EQ(followed("#SBATCH --gres=gpu:v100:8\nsrun --gres gpu:1 vllm serve m"),
            "vllm generation=Volta gpu_count=1: [vllm][serve][m]");
}

TEST(Shell, RefusesWhatIsPastItsLimits) {
  for (const std::string& script :
       {std::string("f() { f; }; f"), std::string("a=xx; for i in {1..99}; do a=$a$a; done"),
        std::string("for a in {1..99}; do for b in {1..99}; do : '" + std::string(4096, 'x') +
                    "'; done; done"),
        std::string(300, '(') + "x" + std::string(300, ')'), "#" + std::string(1 << 18, 'x')}) {
    EXPECT_TRUE(followed(script + "\nvllm serve m").ends_with(" !serve.sh"))
        << script.substr(0, 40);
  }
}

}  // namespace
}  // namespace kvcontract
