#include <gtest/gtest.h>

#include "launch/test_launches.h"

namespace kvcontract {
namespace {

// What the file spells at the place of the last word's value.
std::string last_value(const std::string& path, const std::string& text) {
  const Word word = launches_of(path, text).at(0).request.runtime_flags.back();
  const TextSpan span = (word.value_place.span ? word.value_place : word.place).span.value();
  return std::to_string(span.line) + ':' + span.line_text->substr(span.first_byte, span.byte_count);
}

std::string pod(const std::string& container, const std::string& rest = "") {
  return "kind: Pod\nspec:\n  containers:\n  - {" + container + "}\n" + rest;
}

TEST(LaunchFiles, KeepThePlaceWhereAValueIsSet) {
  EXPECT_EQ(last_value("a.sh", "\xEF\xBB\xBFN=\"${N:-12}\"\r\nM=$N\r\nvllm serve m --a=\"$M\"\r\n"),
            "1:12");
  for (const char* command :
       {">-\n      m\n      --a 12", "\"m \\\"b\\\" \\\n\n      --a 12\"",
        "&x |\n      m\n      --a='12'", "\n      - 'it''s'\n      - --a=${N:-12}"}) {
    EXPECT_EQ(last_value("c.yaml", std::string("services:\n  a:\n    image: vllm/vllm-openai\n"
                                               "    command: ") +
                                       command),
              "6:12")
        << command;
  }
  EXPECT_EQ(
      last_value("p.yaml", pod("command: [sh, -c], args: ['vllm serve m $(A)'],\n"
                               "     env: [{name: B, value: \"12\"}, {name: A, value: $(B)}]")),
      "5:12");
}

TEST(LaunchFiles, PassOverTheDefinitionOfAResourceUnparsed) {
  const std::string definition = "apiVersion: v1\nkind: CustomResourceDefinition\n";
  const std::string server = pod("command: [vllm, serve, m]");
  EXPECT_EQ(lines_of("a.yaml", definition + "spec: [\n---\n" + server), lines_of("a.yaml", server));
  EXPECT_EQ(launches_of("a.yaml", definition + server).size(), 1U);
}

TEST(LaunchFiles, Dockerfiles) {
  const std::string base = "ARG TAG=v0.9.1\nFROM vllm/vllm-openai:$TAG AS base\n";
  EXPECT_EQ(lines_of("Dockerfile", base), "");
  EXPECT_EQ(lines_of("Dockerfile", base + "CMD [\"--model\", \\\n # why\n \"m\"]"),
            "vllm@0.9.1: [python][-m][vllm.entrypoints.openai.api_server][--model][m]");
  EXPECT_EQ(lines_of("Dockerfile", base + "ARG N=2\nENV A=\"a b\" T=${N}\nCMD [\"x\"]\nFROM base\n"
                                          "ENV M m\nENTRYPOINT vllm serve $M \"$A\" $T $N"),
            "vllm@0.9.1: [vllm][serve][m][a b][2][${N}]");
  EXPECT_EQ(lines_of("Dockerfile",
                     "FROM python\nRUN --mount=type=cache pip install vllm==0.8.5\n"
                     "COPY <<EOF /run.sh\nvllm serve \"$@\"\nEOF\n"
                     "ENTRYPOINT [\"/run.sh\"]\nCMD [\"m\"]"),
            "vllm@0.8.5: [vllm][serve][m]");
}

TEST(LaunchFiles, Compose) {
  EXPECT_EQ(lines_of("c.yaml", R"(
x-base: &base {image: "vllm/vllm-openai:${TAG:-v0.19.1}", command: m}
services:
  a: {<<: *base, gpus: [{count: 2}], environment: [VLLM_A=1, VLLM_B]}
  b: {extends: a, entrypoint: [sh, -c], command: ["vllm serve $$M ${N}"], environment: {M: n}}
  c: {image: nginx, command: [--port, 1]}
  d: {image: private/engine, command: [--max-model-len, 1]}
  e: {image: private/vllm, command: [--max-model-len, 1]})"),
            "vllm@0.19.1 gpu_count=2: [VLLM_A=1][vllm][serve][m]\n"
            "vllm@0.19.1 gpu_count=2: [VLLM_A=1][vllm][serve][n][${N}]\n"
            ":  !c.yaml\n"
            "vllm: [vllm][serve][--max-model-len][1]");
}

TEST(LaunchFiles, ACommandEntersTheContainerThatItNames) {
  const std::string start = "docker run -d --name a --entrypoint sleep -e VLLM_A=1 --gpus 2 ";
  EXPECT_EQ(lines_of("a.sh", start + R"(vllm/vllm-openai:v0.19.1 1d
docker exec -e VLLM_B=1 a sh -c 'echo vllm serve m > /run.sh'
docker exec a sh /run.sh
docker exec b vllm serve n)"),
            "vllm@0.19.1 gpu_count=2: [VLLM_A=1][vllm][serve][m]\nvllm: [vllm][serve][n]");
  EXPECT_EQ(lines_of("a.sh", "if lspci; then " + start + "x 1d; else " + start +
                                 "y 1d; fi\ndocker exec a vllm serve m"),
            "vllm: [vllm][serve][m]");
}

TEST(LaunchFiles, Kubernetes) {
  const std::string image = "image: vllm/vllm-openai, ";
  EXPECT_EQ(
      lines_of("p.yaml",
               pod(image + "args: [$(M), $(N), '${O}'], envFrom: [{configMapRef: {name: c}}], "
                           "resources: {limits: {nvidia.com/gpu: 2}}",
                   "  nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-40GB}\n"
                   "---\nkind: ConfigMap\nmetadata: {name: c}\ndata: {M: m}")),
      "vllm gpu=A100-40GB gpu_count=2: [vllm][serve][m][${N}][${O}]");
  EXPECT_EQ(lines_of("p.yaml", pod(image + "args: [m], envFrom: [{configMapRef: {name: c}}]")),
            "vllm: [vllm][serve][m] !c");
  EXPECT_EQ(
      lines_of("p.yaml", pod("command: [/s/run.sh], volumeMounts: [{name: v, mountPath: /s}]",
                             "  volumes: [{name: v, configMap: {name: c}}]\n---\nkind: ConfigMap\n"
                             "metadata: {name: c}\ndata: {run.sh: vllm serve m}")),
      "vllm: [vllm][serve][m]");
  EXPECT_EQ(lines_of("p.yaml", pod(image + "args: [m, --port, '{{ .Values.port }}']")),
            "vllm: [vllm][serve][m][--port][${the template}]");
  EXPECT_EQ(lines_of("p.yaml", "{{- if .Values.on }}\n" + pod(image + "args: [m]")), ":  !p.yaml");
  EXPECT_EQ(lines_of("a.sh", "N=2\ncat <<EOF | kubectl apply -f -\n" +
                                 pod(image + "args: [m, $N]") + "EOF"),
            "vllm: [vllm][serve][m][2]");
  EXPECT_EQ(lines_of("p.yaml",
                     "kind: InferenceService\nspec: {predictor: {model: {modelFormat: {name: "
                     "huggingface}, args: [--model_name, a, --max_length=9]}}}"),
            "vllm: [vllm][serve][--model=/mnt/models][--max-model-len=9]");
}

TEST(LaunchFiles, ControllersSetVariablesAndPatchPods) {
  EXPECT_EQ(lines_of("p.yaml", R"(
kind: RoleBasedGroup
spec:
  roleTemplates:
  - name: t
    template: {spec: {containers: [{name: a, image: "vllm/vllm-openai:v0.19.1", args: [no]}]}}
  roles:
  - leaderWorkerPattern:
      size: 2
      templateRef:
        name: t
        patch: {spec: {containers: [{name: a, args: [$(RBG_LWP_GROUP_SIZE), $(RBG_LWP_WORKER_INDEX)]}]}}
      workerTemplatePatch: {spec: {containers: [{name: a, resources: {limits: {nvidia.com/gpu: 4}}}]}})"),
            "vllm@0.19.1: [vllm][serve][2][0]\n"
            "vllm@0.19.1 gpu_count=4 node_count=2: [vllm][serve][2][1]");
  const std::string server =
      "{spec: {containers: [{command: [vllm, serve, $(GROUP_SIZE), $(WORKER_INDEX)]}]}}";
  EXPECT_EQ(lines_of("p.yaml", "kind: ModelServing\nspec: {workerReplicas: 2, entryTemplate: " +
                                   server + ", workerTemplate: " + server + "}"),
            "vllm: [vllm][serve][3][0]\nvllm: [vllm][serve][3][1]");
  EXPECT_EQ(lines_of("p.yaml", R"(
kind: StormService
spec: {template: {spec: {roles: [{name: a, podGroupSize: 2, template: {spec: {containers: [
  {command: [vllm, serve, $(ROLE_NAME), $(POD_GROUP_SIZE), $(POD_GROUP_INDEX)]}]}}}]}}})"),
            "vllm: [vllm][serve][a][2][0]\nvllm: [vllm][serve][a][2][1]");
}

TEST(LaunchFiles, KServeWritesTheCommand) {
  const std::string service = R"(
kind: LLMInferenceService
spec:
  model: {uri: "hf://org/m", lora: {maxRank: 8, adapters: [{name: a, uri: "hf://org/a"}]}}
  template:
    containers: [{name: main, args: [--seed, 1], env: [{name: VLLM_ADDITIONAL_ARGS, value: --a 'b c'}]}]
  parallelism: {tensor: 2)";
  EXPECT_EQ(lines_of("p.yaml", service + "}"),
            "vllm: [vllm][serve][/mnt/models][--tensor-parallel-size][2][--a][b c][--enable-lora]"
            "[--max-lora-rank=8][--lora-modules][a=org/a][--seed][1]");
  EXPECT_EQ(lines_of("p.yaml", service + ", data: 2}"), ":  !p.yaml");
}

TEST(LaunchFiles, AServerInAnUnknownKindOfFileIsDeclined) {
  EXPECT_EQ(lines_of("sky.yaml", "name: a\nrun: |\n  cd x && uv run vllm serve org/m\n"),
            ":  !sky.yaml");
  EXPECT_EQ(lines_of("a.yaml", "kind: Own\nspec: {command: [vllm, serve, m, -tp, 2]}"),
            ":  !a.yaml");
  EXPECT_EQ(lines_of("a.yaml", "- start: {image: vllm/vllm-openai, command: --model m}"),
            ":  !a.yaml");
  EXPECT_EQ(lines_of("Makefile", "up:\n\t$(PYTHON) -m sglang.launch_server --model m"),
            ":  !Makefile");
  EXPECT_EQ(lines_of("a.yaml", "kind: Own\nname: vllm serve is down\n# vllm serve org/m"), "");
  EXPECT_EQ(lines_of("a.conf", "[program:a]\ncommand=sh -c \"/bin/vllm serve org/m\""),
            ":  !a.conf");
  EXPECT_EQ(lines_of("Makefile", "all:\n\t@echo vllm serve org/m\n\tvllm serve --help"), "");
  EXPECT_EQ(lines_of("a.sh.j2", "vllm serve m -tp {{ shards }}"), ":  !a.sh.j2");
  EXPECT_EQ(lines_of("p.yaml", pod("image: own/vllm, args: [--model, m]")),
            "vllm: [vllm][serve][--model][m]");
  EXPECT_EQ(lines_of("p.yaml", pod("image: own/vllm-router, args: [--port, 1]")), "");
}

TEST(LaunchFiles, PresetsHaveLimits) {
  const Library library;
  const auto refusal = [&](const std::string& text) {
    const Launch first = preset_launches_in(library, "llama-cpp", "m.ini", text).at(0);
    return first.unchecked.empty() ? "" : first.unchecked[0].reason;
  };
  std::string keys;
  for (int key = 0; key < 128; ++key) keys += "k" + std::to_string(key) + " = 1\n";
  EXPECT_EQ(refusal(keys), "");
  EXPECT_EQ(refusal(keys + "c = 1"), "a preset of more than 128 keys is not read");
  EXPECT_EQ(refusal("[a]" + std::string(65536, '\n')), "presets of more than 64 KiB are not read");
}

TEST(LaunchFiles, Systemd) {
  EXPECT_EQ(lines_of("a.service",
                     "[Unit]\nExecStart=vllm serve no\n[Service]\n"
                     "Environment=\"A=--a 1\" B=2\nExecStart=vllm serve old\nExecStart=\n"
                     "ExecStart=-/bin/vllm serve $A \\\n# why\n  ${A} x${B} x$B %i 5%%"),
            "vllm: [vllm][serve][--a][1][--a 1][x2][x$B][${%i}][5%]");
}

TEST(LaunchFiles, Markdown) {
  EXPECT_EQ(
      lines_of("a.md",
               "Run `vllm serve no`.\n```sh\nexport M=m VLLM_A=1\n```\n- Then:\n  ```console\n"
               "  $ vllm serve $M \\\n      -tp 2\n  INFO vllm serve no\n  ```\n"
               "```\nclient ──> server (vllm serve no)\n```\n```\n# --max-model-len 9\nTime (s): "
               "2\n```\n"
               "```python\nvllm serve no\n```\n~~~\nvllm serve <your model> ...\n~~~"),
      "vllm: [VLLM_A=1][vllm][serve][m][-tp][2]\n"
      "vllm: [vllm][serve][${the placeholder}][${the placeholder}]");
  for (const std::string start : {"<<EOF > a.sh", "<<EOF>a.sh"}) {
    EXPECT_EQ(lines_of("a.md", "```sh\ncat " + start + "\nvllm serve m\nEOF\nsh a.sh\n```"),
              "vllm: [vllm][serve][m]");
  }
}

}  // namespace
}  // namespace kvcontract
