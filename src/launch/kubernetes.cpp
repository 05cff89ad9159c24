// Kubernetes manifests: a pod's specification wherever it stands, and KServe's predictors.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/lists.h"
#include "core/text.h"
#include "launch/commands.h"
#include "launch/launch_files.h"
#include "launch/variables.h"

namespace kvcontract {
namespace {

const std::string kserve_model_path = "/mnt/models";

// `$(NAME)` is filled in if the container has that variable, and `$$` is a dollar.
PlacedText with_references(const PlacedText& text, const Environment& variables,
                           LaunchReading& reading) {
  PlacedText filled;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_reference = text[at] == '$' && text[at + 1] == '(';
    const std::size_t length =
        is_reference ? name_length(std::string_view(text.str()).substr(at + 2)) : 0;
    const auto found = length > 0 && text[at + 2 + length] == ')'
                           ? variables.find(text.str().substr(at + 2, length))
                           : variables.end();
    if (found != variables.end()) {
      reading.spend(found->second.size());
      filled += found->second;
      at += length + 2;
    } else {
      if (text[at] == '$' && text[at + 1] == '$') ++at;
      filled.append(text, at);
    }
  }
  return filled;
}

// With no shell to read it, `${NAME}` is for a program that fills the manifest in.
PlacedText with_placeholders(const PlacedText& text, LaunchReading& reading) {
  PlacedText braced;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool opens = text[at] == '$' && text[at + 1] == '(';
    const std::size_t length = opens ? name_length(std::string_view(text.str()).substr(at + 2)) : 0;
    braced.append(text, at);
    if (length == 0 || text[at + 2 + length] != ')') continue;
    braced += "{" + text.sub(at + 2, length) + "}";
    at += length + 2;
  }
  return interpolated(braced, reading.context.given, reading);
}

bool names_gpus(const std::string& label) {
  const std::string key = in_lower_case(label);
  return key.find("gpu") != std::string::npos || key.find("accelerator") != std::string::npos ||
         key.find("instance") != std::string::npos;
}

std::size_t size_of(const YamlNode& node) {
  std::size_t bytes = sizeof node + node.text.size();
  for (const YamlNode& item : node.items) bytes += size_of(item);
  return bytes;
}

// The variables by which a controller tells each pod of a group where it stands.
struct GroupVariables {
  std::string size;
  std::string leader;
  std::string index;
};

GroupVariables prefixed(const std::string& prefix) {
  return {prefix + "GROUP_SIZE", prefix + "LEADER_ADDRESS", prefix + "WORKER_INDEX"};
}

class Workload {
 public:
  Workload(const YamlNode& root, LaunchReading& reading)
      : namespace_(root["metadata"]["namespace"].text.str()), reading_(reading) {
    pod_ = Host::container({});
    pod_.label = root["metadata"]["name"].text.spelling();
    model_uri_ = root["spec"]["model"]["uri"].text;
    // Its pods share their GPUs.
    if (root["kind"].text.starts_with("Ray")) pod_.node_count = {};
  }

  bool has_pods() const { return has_pods_; }

  void search(const YamlNode& node) {
    if (node["containers"].kind == YamlNode::Kind::list)
      return read_pod(node, node["containers"].items);
    if (node["container"]["image"]) return read_pod(node, {node["container"]});  // Argo's
    if (node["model"]["modelFormat"]) return read_predictor(node);
    if (node.key == "leaderWorkerTemplate" || (node["workerTemplate"]["spec"] && node["size"])) {
      return read_group(prefixed("LWS_"), node["size"] ? node["size"].text : "1",
                        node[node["leaderTemplate"] ? "leaderTemplate" : "workerTemplate"],
                        node["workerTemplate"]);
    }
    if (node["entryTemplate"]) return read_entry_and_workers(node);
    for (const YamlNode& child : node.items) search(child);
  }

  // A role of a RoleBasedGroup, whose pods may be patches to one of the group's templates.
  void read_role(const YamlNode& role, const YamlNode& templates) {
    const YamlNode& pattern = role["leaderWorkerPattern"] ? role["leaderWorkerPattern"]
                              : role["standalonePattern"] ? role["standalonePattern"]
                                                          : role;
    const YamlNode& reference = pattern["templateRef"];
    const auto shared = std::ranges::find_if(templates.items, [&](const YamlNode& each) {
      return each["name"].text.str() == reference["name"].text.str();
    });
    const YamlNode& own = shared == templates.items.end() ? pattern : *shared;
    if (!own["template"]) return search(role);
    reading_.spend(size_of(own));
    const YamlNode pod = patched(patched(own["template"], reference["patch"], reading_),
                                 role["templatePatch"], reading_);
    // The first version of its API made a LeaderWorkerSet.
    const bool is_set = static_cast<bool>(role["leaderWorkerSet"]);
    const YamlNode& group = role[is_set ? "leaderWorkerSet" : "leaderWorkerPattern"];
    if (!group) return search(pod);
    read_group(
        prefixed(is_set ? "LWS_" : "RBG_LWP_"), group["size"] ? group["size"].text : "1",
        patched(pod, group[is_set ? "patchLeaderTemplate" : "leaderTemplatePatch"], reading_),
        patched(pod, group[is_set ? "patchWorkerTemplate" : "workerTemplatePatch"], reading_));
  }

  // A role of AIBrix's StormService or RoleSet, whose pods may come in groups.
  void read_storm_role(const YamlNode& role) {
    for (const char* name : {"STORM_SERVICE_NAME", "ROLESET_NAME"}) given_[name] = pod_.label;
    for (const char* name : {"ROLESET_INDEX", "ROLE_REPLICA_INDEX"}) given_[name] = "0";
    given_["ROLE_NAME"] = role["name"].text;
    if (!role["podGroupSize"] || role["podGroupSize"].text == "1") return search(role);
    read_group({"POD_GROUP_SIZE", "PODSET_NAME", "POD_GROUP_INDEX"}, role["podGroupSize"].text,
               role["template"], role["template"]);
  }

  // One side of KServe's LLMInferenceService. Returns false if we cannot tell its command.
  bool read_controlled(const YamlNode& side, const YamlNode& model, const ControllerRules& rules) {
    const YamlNode& specification = side["template"];
    const std::vector<YamlNode>& containers = specification["containers"].items;
    const auto main = std::ranges::find_if(
        containers, [](const YamlNode& each) { return each["name"].text == "main"; });
    if (main != containers.end() && (*main)["command"]) {
      search(specification);
      search(side["worker"]);
      return true;
    }
    const YamlNode& shards = side["parallelism"]["tensor"];
    if (side["worker"] || side["baseRefs"] || side["kvCacheOffloading"] ||
        side["parallelism"].items.size() > (shards ? 1 : 0))
      return false;

    const Host pod = place_pod(specification);
    Container container = new_container(pod);
    container.host.image = model["uri"].text.derived(rules.image);
    if (main != containers.end()) apply(*main, pod, container);
    Environment& variables = container.variables;
    variables["tensor"] = shards.text;
    for (const char* limit : {"maxRank", "maxAdapters", "maxCpuAdapters"})
      variables[limit] = model["lora"][limit].text;
    PlacedWords adapters;
    for (const YamlNode& adapter : model["lora"]["adapters"].items) {
      const PlacedText& name = adapter["name"].text;
      const PlacedText& uri = adapter["uri"].text;
      const bool is_on_hub = uri.starts_with(hub_scheme);
      adapters.push_back(name + "=" +
                         (is_on_hub ? uri.sub(hub_scheme.size()) : "/mnt/lora/" + name));
    }
    variables["adapters"] = joined(adapters);
    container.entrypoint = {"sh", "-c", model["uri"].text.derived(rules.script), "--"};
    mount_storage(model_uri_, container.host);
    start_container(container, reading_);
    return true;
  }

 private:
  // In this stream; or else the only one in the other files, or in those of this folder.
  const YamlNode* object(const std::string& kind, const YamlNode& name) {
    const auto search_in = [&](const KubernetesObjects& objects, bool is_beside) {
      std::vector<const YamlNode*> found;
      for (auto [each, end] = objects.equal_range(kind + '/' + name.text.str()); each != end;
           ++each) {
        reading_.spend(0);
        const auto& [path, root] = each->second;
        const std::string& its_namespace = (*root)["metadata"]["namespace"].text.str();
        if ((its_namespace == namespace_ || its_namespace.empty() || namespace_.empty()) &&
            (!is_beside || std::filesystem::path(path).parent_path() ==
                               std::filesystem::path(reading_.path).parent_path()))
          found.push_back(root.get());
      }
      return found.size() == 1 ? found[0] : nullptr;
    };
    const YamlNode* found = search_in(reading_.objects, false);
    for (const bool is_beside : {true, false}) {
      if (found == nullptr && reading_.context.objects)
        found = search_in(reading_.context.objects(), is_beside);
    }
    return found;
  }

  void read_group(const GroupVariables& names, const PlacedText& size, const YamlNode& leader,
                  const YamlNode& worker) {
    const PlacedText outer_count = std::exchange(pod_.node_count, size);
    const Environment outer = given_;
    given_[names.size] = size;
    given_[names.leader] = "leader";
    given_[names.index] = "0";
    search(leader);
    given_[names.index] = "1";
    if (!(size == "1")) search(worker);
    pod_.node_count = outer_count;
    given_ = outer;
  }

  // A role of Kthena's ModelServing.
  void read_entry_and_workers(const YamlNode& role) {
    const PlacedText workers = role["workerReplicas"] ? role["workerReplicas"].text : "0";
    const std::optional<std::int64_t> count = parse_integer(workers.str());
    read_group(
        {"GROUP_SIZE", "ENTRY_ADDRESS", "WORKER_INDEX"},
        count >= 0 && count < INT32_MAX ? workers.derived(std::to_string(*count + 1)) : workers,
        role["entryTemplate"], role["workerTemplate"]);
  }

  // KServe makes a container of the serving runtime's, and then of the model's own keys.
  void read_predictor(const YamlNode& predictor) {
    const YamlNode& model = predictor["model"];
    const YamlNode* runtime = object("ServingRuntime", model["runtime"]);
    Servers& servers = reading_.context.servers;
    const ImageRules* usual =
        servers.image_of_model_format(model["modelFormat"]["name"].text.str());
    Host pod = place_pod(predictor);
    Container container = new_container(pod);
    if (runtime != nullptr && !(*runtime)["spec"]["containers"].items.empty()) {
      apply((*runtime)["spec"]["containers"].items[0], pod, container);
    } else if (usual != nullptr) {
      container.host.image = model["modelFormat"]["name"].text.derived(usual->names[0]);
      container.arguments = quoted_words(usual->command);
    }
    const PlacedWords first = container.arguments.value_or(PlacedWords());
    container.arguments.reset();
    apply(model, pod, container);
    PlacedWords& arguments =
        container.arguments ? *container.arguments : container.arguments.emplace();
    arguments.insert(arguments.begin(), first.begin(), first.end());
    if (predictor["workerSpec"]) container.host.node_count = {};
    mount_storage(model["storageUri"].text, container.host);
    start_container(container, reading_);
  }

  static void mount_storage(const PlacedText& uri, Host& host) {
    if (!uri.starts_with(hub_scheme) || uri.gap() != nullptr) return;
    std::string id = uri.str().substr(hub_scheme.size());
    std::ranges::replace(id, ':', '@');
    host.site.mounts.push_back({kserve_model_path, "", id});
  }

  // The pod's volumes are at /volumes/NAME.
  Host place_pod(const YamlNode& specification) {
    has_pods_ = true;
    Host pod = pod_;
    for (const YamlNode& label : specification["nodeSelector"].items) {
      if (names_gpus(label.key)) pod.gpu_labels.push_back(label.text);
    }
    const std::vector<YamlNode>& terms =
        specification["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
                     ["nodeSelectorTerms"]
                         .items;
    for (const YamlNode& term : std::span(terms).first(terms.size() == 1 ? 1 : 0)) {
      for (const YamlNode& test : term["matchExpressions"].items) {
        if (names_gpus(test["key"].text.str()) && test["operator"].text == "In" &&
            test["values"].items.size() == 1)
          pod.gpu_labels.push_back(test["values"].items[0].text);
      }
    }
    for (const YamlNode& volume : specification["volumes"].items) {
      const std::string folder = "/volumes/" + volume["name"].text.str();
      if (volume["hostPath"])
        pod.mount(folder, volume["hostPath"]["path"].text, reading_.own_host());
      add_files(volume["configMap"], folder, pod);
      for (const YamlNode& source : volume["projected"]["sources"].items)
        add_files(source["configMap"], folder, pod);
    }
    return pod;
  }

  void add_files(const YamlNode& reference, const std::string& folder, Host& pod) {
    const YamlNode* map = reference ? object("ConfigMap", reference["name"]) : nullptr;
    if (map == nullptr) return;
    const auto add = [&](const std::string& name, const YamlNode& data) {
      reading_.spend(data.text.size());
      pod.files[fmt::format("{}/{}", folder, name)] = std::make_shared<const PlacedText>(data.text);
    };
    for (const YamlNode& data : (*map)["data"].items) add(data.key, data);
    for (const YamlNode& item : reference["items"].items)
      add(item["path"].text.str(), (*map)["data"][item["key"].text.str()]);
  }

  Container new_container(const Host& pod) const {
    Container container{Host::container({}), given_};
    container.host.label = pod.label;
    container.host.gpu_labels = pod.gpu_labels;
    container.host.node_count = pod.node_count;
    return container;
  }

  static PlacedText volume_of(const YamlNode& mount) {
    return "/volumes/" + mount["name"].text + "/" + mount["subPath"].text;
  }

  void read_pod(const YamlNode& specification, const std::vector<YamlNode>& containers) {
    Host pod = place_pod(specification);
    for (const YamlNode& each : specification["initContainers"].items) {
      const Container done = start(each, pod);
      for (const YamlNode& mount : each["volumeMounts"].items) {
        reading_.spend(64 * (done.host.site.mounts.size() + done.host.files.size()));
        pod.mount(volume_of(mount), mount["mountPath"].text, done.host);
      }
    }
    for (const YamlNode& each : containers) start(each, pod);
  }

  Container start(const YamlNode& specification, const Host& pod) {
    Container container = new_container(pod);
    apply(specification, pod, container);
    mount_storage(model_uri_, container.host);
    if (const auto uri = container.variables.find("STORAGE_URI"); uri != container.variables.end())
      mount_storage(uri->second, container.host);
    start_container(container, reading_);
    return container;
  }

  void apply(const YamlNode& specification, const Host& pod, Container& container) {
    Host& host = container.host;
    if (specification["image"])
      host.image = with_placeholders(specification["image"].text, reading_);
    host.site.folder = specification["workingDir"].text.str();
    for (const YamlNode& source : specification["envFrom"].items) add_all(source, container);
    for (const YamlNode& variable : specification["env"].items)
      container.variables[variable["name"].text.str()] = value_of(variable, container.variables);
    for (const YamlNode& mount : specification["volumeMounts"].items) {
      reading_.spend(64 * (pod.site.mounts.size() + pod.files.size()));
      host.mount(mount["mountPath"].text, volume_of(mount), pod);
    }
    for (const char* bound : {"requests", "limits"}) {
      for (const YamlNode& resource : specification["resources"][bound].items) {
        if (resource.key.ends_with("/gpu") || resource.key.find("/mig-") != std::string::npos)
          host.gpu_count = with_placeholders(resource.text, reading_);
        if (resource.key.find("/mig-") != std::string::npos) host.gpu_labels.clear();
        if (resource.key == "amd.com/gpu")
          host.gpu_labels.push_back(resource.text.derived(resource.key));
      }
    }
    bool has_shell = false;
    const auto words_of = [&](const YamlNode& list) {
      PlacedWords words;
      for (const YamlNode& item : list.items) {
        const PlacedText word = with_references(item.text, container.variables, reading_);
        words.push_back(has_shell ? word : with_placeholders(word, reading_));
        has_shell = has_shell || is_shell(word);
      }
      return words;
    };
    if (specification["command"]) container.entrypoint = words_of(specification["command"]);
    if (specification["args"]) container.arguments = words_of(specification["args"]);
  }

  void add_all(const YamlNode& source, Container& container) {
    const bool is_secret = static_cast<bool>(source["secretRef"]);
    const YamlNode& reference = source[is_secret ? "secretRef" : "configMapRef"];
    const PlacedText& name = reference["name"].text;
    if (const YamlNode* map = is_secret ? nullptr : object("ConfigMap", reference["name"])) {
      for (const YamlNode& data : (*map)["data"].items) {
        reading_.spend(data.text.size());
        container.variables[source["prefix"].text.str() + data.key] = data.text;
      }
    } else if (!is_secret && !(reference["optional"].text == "true")) {
      container.host.unchecked.push_back(unmodelled(
          name.spelling(), "this ConfigMap may set any variable, and is not among the files",
          name.place()));
    }
  }

  PlacedText value_of(const YamlNode& variable, const Environment& earlier) {
    const YamlNode& source = variable["valueFrom"];
    if (!source)
      return with_placeholders(with_references(variable["value"].text, earlier, reading_),
                               reading_);
    const YamlNode& reference = source["configMapKeyRef"];
    const YamlNode* map = reference ? object("ConfigMap", reference["name"]) : nullptr;
    if (map != nullptr && (*map)["data"][reference["key"].text.str()])
      return (*map)["data"][reference["key"].text.str()].text;
    const PlacedText& name = variable["name"].text;
    if (source["fieldRef"]["fieldPath"].text.str().find("/worker-index") != PlacedText::npos &&
        given_.contains("LWS_WORKER_INDEX"))
      return given_["LWS_WORKER_INDEX"];
    return reading_.gap(name.str(), name,
                        reference                ? "is from a ConfigMap that is not among the files"
                        : source["secretKeyRef"] ? "is from a Secret, which we never read"
                                                 : "is set by the cluster");
  }

  std::string namespace_;
  PlacedText model_uri_;
  LaunchReading& reading_;
  Host pod_;           // what its pods have in common
  Environment given_;  // by its controller
  bool has_pods_ = false;
};

}  // namespace

void index_kubernetes(const YamlDocument& document, const std::string& path,
                      KubernetesObjects& objects) {
  const YamlNode& root = *document.root;
  const std::string& kind = root["kind"].text.str();
  const bool is_runtime = kind.ends_with("ServingRuntime");
  if (!document.directive.empty() || (kind != "ConfigMap" && !is_runtime)) return;
  objects.emplace(
      (is_runtime ? "ServingRuntime" : kind) + '/' + root["metadata"]["name"].text.str(),
      std::pair(path, document.root));
}

bool read_kubernetes(const YamlNode& root, LaunchReading& reading) {
  const std::string& kind = root["kind"].text.str();
  // These start nothing until another resource names them.
  if (kind.ends_with("ServingRuntime") || kind == "LLMInferenceServiceConfig" ||
      kind == "CustomResourceDefinition" || kind == "ConfigMap")
    return true;
  if (kind.ends_with("List")) {
    for (const YamlNode& item : root["items"].items) read_kubernetes(item, reading);
    return true;
  }
  Workload workload(root, reading);
  const YamlNode& specification = root["spec"];
  if (kind == "RoleBasedGroup") {
    for (const YamlNode& role : specification["roles"].items)
      workload.read_role(role, specification["roleTemplates"]);
  } else if (kind == "StormService" || kind == "RoleSet") {
    const YamlNode& set = kind == "RoleSet" ? specification : specification["template"]["spec"];
    for (const YamlNode& role : set["roles"].items) workload.read_storm_role(role);
  } else if (kind == "LLMInferenceService") {
    const ControllerRules* rules = reading.context.servers.controller(kind);
    const auto reads = [&](const YamlNode& side) {
      return !side || workload.read_controlled(side, specification["model"], *rules);
    };
    if (rules == nullptr || !reads(specification) || !reads(specification["prefill"])) {
      reading.decline(unmodelled(
          reading.path, "its controller writes the command; check the Deployment that it makes",
          root["kind"].text.place()));
    }
  } else {
    workload.search(specification);
  }
  return workload.has_pods();
}

}  // namespace kvcontract
