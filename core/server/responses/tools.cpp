#include "core/server/responses/tools.hpp"

#include <utility>

#include "core/server/openai/custom_tools.hpp"
#include "core/server/responses/builtin_tools.hpp"

namespace reprise::responses {
namespace {

std::string flat_name(const std::string& space, const std::string& name) {
  return space.empty() || space.ends_with("__") ? space + name : space + "__" + name;
}

class ToolReader {
 public:
  ToolReader(RequestBody& body, ChatRequest& chat) : body_(body), chat_(chat) {}

  /// `preface` goes before the description of the first of them. With `are_loaded`, a name that is
  /// taken is the same tool.
  void add(const Field& tools, bool are_loaded, const std::string& space = {},
           std::string preface = {}) {
    using Kind = ClientTool::Kind;
    for (std::size_t i = 0; i < tools.size(); ++i) {
      const Field tool = tools.at(i);
      const std::string type = tool["type"].string();
      if (type == "namespace" && space.empty()) {
        add(tool["tools"], are_loaded, tool["name"].string(),
            tool["description"].string_or_empty());
        continue;
      }
      const Kind kind = type == "function" ? Kind::function
                        : type == "custom" ? Kind::custom
                                           : Kind::builtin;
      std::optional<ToolDefinition> definition =
          kind == Kind::function ? parse_tool(tool, "parameters")
          : kind == Kind::custom ? openai::parse_custom_tool(body_, tool)
                                 : define_builtin_tool(tool);
      if (!definition) {
        warn_of_hosted_tool(body_, tool);
        continue;
      }
      tool.accept({"defer_loading"});  // It is shown from the start, which costs no re-read later.
      ClientTool theirs{definition->name, space, kind};
      definition->name = flat_name(space, definition->name);
      if (are_loaded && known_.contains(definition->name)) continue;
      if (!preface.empty()) definition->description.insert(0, std::exchange(preface, {}) + "\n\n");
      known_[definition->name] = std::move(theirs);
      add_tool(chat_, tool, std::move(*definition));
    }
  }

  ClientTools take() && { return std::move(known_); }

 private:
  RequestBody& body_;
  ChatRequest& chat_;
  ClientTools known_;
};

}  // namespace

ClientTools parse_tools(RequestBody& body, std::span<const std::string> loaded, ChatRequest& chat) {
  ToolReader reader(body, chat);
  reader.add(body["tools"], false);
  for (const std::string& list : loaded) {
    RequestBody item(R"({"loaded tools": )" + list + "}");
    reader.add(item["loaded tools"], true);
  }
  return std::move(reader).take();
}

std::vector<std::string> model_names(const Field& tools) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < tools.size(); ++i) {
    const Field tool = tools.at(i);
    if (!tool["tools"]) names.push_back(model_name(tool));
    for (const std::string& inner : model_names(tool["tools"])) {
      names.push_back(flat_name(tool["name"].string(), inner));
    }
    tool.accept_members();
  }
  return names;
}

std::string model_name(const Field& reference) {
  const Field type = reference["type"];
  const bool is_named = reference["name"] || type.is(R"("function")") || type.is(R"("custom")");
  return flat_name(reference["namespace"].string_or_empty(),
                   (is_named ? reference["name"] : type).string());
}

}  // namespace reprise::responses
