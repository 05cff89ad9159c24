#include "language/launch_rules.h"

#include <re2/re2.h>

namespace kvcontract {
namespace {

ImageRules read_image_rules(const Table& table) {
  table.allow({"names", "tags", "entrypoint", "command", "release", "variables", "model_formats",
               "renames", "drops"});
  ImageRules image{.names = table.texts("names"),
                   .tags = table.texts("tags"),
                   .entrypoint = table.text("entrypoint"),
                   .command = table.text("command"),
                   .release = table.text("release"),
                   .variables = table.texts("variables"),
                   .model_formats = table.texts("model_formats"),
                   .drops = table.texts("drops")};
  if (image.names.empty()) refuse_at(table.required("names"), "this list is empty");
  for (const auto& [own, runtimes] : table.members("renames"))
    image.renames[own] = require_type(runtimes, Value::Type::text).text();
  // A built-in pattern is compiled only when it is used.
  if (!image.release.empty() && !table["release"].origin_or().file.starts_with("contracts/") &&
      RE2(image.release, RE2::Quiet).NumberOfCapturingGroups() != 1)
    refuse_at(table["release"], "this must be an RE2 pattern with one group");
  return image;
}

RouterRules read_router_rules(const Table& table) {
  table.allow({"presets_flag", "folder_flag", "name_flag", "own_keys", "off_words", "companions"});
  RouterRules router{table.text("presets_flag"), table.text("folder_flag"), table.text("name_flag"),
                     table.texts("own_keys"), table.texts("off_words")};
  for (const auto& [flag, patterns] : table.members("companions"))
    router.companions[flag] = Table(table["companions"]).texts(flag);
  return router;
}

}  // namespace

LaunchRules read_launch_rules(const Table& runtime) {
  const Table table(runtime["launch"]);
  table.allow({"packages", "variables", "telling_flags", "server_flags", "other_launchers",
               "images", "controllers", "router"});
  LaunchRules rules{.launchers = Table(runtime["command_line"]).texts("launchers"),
                    .packages = table.texts("packages"),
                    .variables = table.texts("variables"),
                    .telling_flags = table.texts("telling_flags"),
                    .server_flags = table.texts("server_flags"),
                    .other_launchers = table.texts("other_launchers"),
                    .router = read_router_rules(Table(table["router"]))};
  for (const auto& [name, image] : table.entries("images"))
    rules.images.push_back(read_image_rules(Table(image)));
  for (const auto& [kind, value] : table.entries("controllers")) {
    const Table controller(value);
    controller.allow({"image", "script"});
    controller.required("script");
    rules.controllers[kind] = {controller.text("image"), controller.text("script")};
  }
  return rules;
}

}  // namespace kvcontract
