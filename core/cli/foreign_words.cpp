#include "core/cli/foreign_words.hpp"

#include <fmt/format.h>

#include <span>

namespace reprise {
namespace {

struct ForeignWords {
  std::string_view words;  ///< Each is between two bars.
  const char* advice;
};

constexpr ForeignWords kForeignFlags[] = {
    {"|-ngl|--gpu-layers|--n-gpu-layers|-cmoe|--cpu-moe|-ncmoe|--n-cpu-moe|-ot|--override-tensor|"
     "-fit|--fit|",
     "leave it out, since a GPU takes all that fits; --set use.backend=cpu uses none"},
    {"|-dev|--device|-mg|--main-gpu|-sm|--split-mode|-ts|--tensor-split|",
     "one card is used, which --set plugin.cuda.device=N or plugin.vulkan.device=N chooses"},
    {"|-np|--parallel|", "use --set server.slots=N"},
    {"|--jinja|--no-jinja|", "leave it out, since the model's template is always used"},
    {"|--chat-template|--chat-template-file|", "use --set model.template=FILE"},
    {"|-fa|--flash-attn|-cb|--cont-batching|-b|--batch-size|-ub|--ubatch-size|-kvu|--kv-unified|"
     "--mlock|--mmap|--no-mmap|--swa-full|--no-warmup|--cache-prompt|--cache-reuse|--metrics|"
     "--reasoning-format|--no-context-shift|--embedding|--embeddings|--pooling|",
     "leave it out, since that needs no setting here"},
    {"|-ctk|--cache-type-k|-ctv|--cache-type-v|", "use --set use.kv=q8, or q4"},
    {"|-cram|--cache-ram|", "use --set memory.cache=SIZE"},
    {"|--slot-save-path|",
     "conversations are saved without it; see plugin.disk in `reprise config`"},
    {"|-tb|--threads-batch|", "use -t, which is for prompts too"},
    {"|-a|--alias|--models-preset|--models-dir|",
     "name each model in a profile's table [models.NAME], and give --profile FILE"},
    {"|--models-max|", "use --set memory.limit=SIZE; the models that fit in it stay loaded"},
    {"|--sleep-idle-seconds|--keepalive|", "use --set server.idle_unload=DURATION"},
    {"|-hff|--hf-file|", "use -hf OWNER/NAME:FILE.gguf"},
    {"|-hft|--hf-token|", "set the variable HF_TOKEN"},
    {"|--offline|", "set the variable HF_HUB_OFFLINE=1"},
    {"|-mm|--mmproj|", "leave it out, and keep that file beside the model's"},
    {"|--no-mmproj|", "use --set model.picture_tokens=0"},
    {"|-md|--model-draft|-hfd|--spec-type|--spec-default|",
     "use --set use.drafter=suffix, mtp or model"},
    {"|--api-key-file|", "use a profile's table [server.keys], or set REPRISE_SERVER_API_KEY"},
    {"|-v|--verbose|-lv|--verbosity|", "use --set log.level=debug"},
    {"|--temp|-s|-n|--predict|--n-predict|-sys|--system-prompt|",
     "each request sets that; `reprise chat` has --temperature, --seed, --max-tokens and --system"},
    {"|--top-k|--top-p|--min-p|--repeat-penalty|--presence-penalty|--frequency-penalty|"
     "--chat-template-kwargs|--reasoning-budget|",
     "each request sets that, and otherwise the model's own files do"},
};

constexpr ForeignWords kForeignCommands[] = {
    {"|reprise run|", "use `reprise chat MODEL` to talk to it, or `reprise serve MODEL`"},
    {"|reprise ps|reprise ls|reprise models|",
     "use `reprise list`, which also says what is loaded"},
    {"|reprise start|", "use `reprise serve`"},
    {"|reprise stop|",
     "end the server with Ctrl-C, or serve with --set server.idle_unload=DURATION"},
    {"|reprise show|", "use `reprise doctor MODEL`"},
    {"|reprise rm|", "delete the files that `reprise list --json` names, or use `hf cache rm`"},
    {"|reprise create|reprise cp|", "give a model's settings in a profile's table [models.NAME]"},
    {"|reprise download|", "use `reprise pull MODEL`"},
    {"|reprise help|", "use `reprise --help`"},
    {"|reprise version|", "use `reprise --version`"},
    {"|reprise cache list|", "use `reprise cache ls`"},
    {"|reprise cache rm|reprise cache clear|reprise cache clean|", "use `reprise cache prune`"},
};

std::optional<std::string> find_advice(std::span<const ForeignWords> table, std::string_view word) {
  const std::string barred = fmt::format("|{}|", word);
  for (const ForeignWords& row : table) {
    if (row.words.find(barred) != row.words.npos) return row.advice;
  }
  return {};
}

}  // namespace

std::optional<std::string> advice_for_flag(std::string_view flag) {
  return find_advice(kForeignFlags, flag);
}

std::optional<std::string> advice_for_command(std::string_view command) {
  return find_advice(kForeignCommands, command);
}

}  // namespace reprise
