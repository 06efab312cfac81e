#include "core/chat/roster/tenant.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/chat/service/model_files.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {

Tenant::Tenant(Runtime runtime) : runtime_(std::move(runtime)) {
  card_.info.name = configured_name(runtime_.models.front());
  card_.aliases = runtime_.models.front().aliases;
}

void Tenant::locate() {
  try {
    located_ = locate_served_model(runtime_);
  } catch (const Error& error) {
    unavailable_ = error.what();
    throw;
  }
  card_.source = located_->path.string();
  std::string& name = runtime_.models.front().name;
  // Of a list of sources, any may be the one that is there; but once listed, a name stays.
  if (name.empty() && unavailable_.empty()) card_.info.name = located_->name;
  name = card_.info.name;
}

const LocatedModel& Tenant::located() const {
  if (!located_) throw Error(unavailable_);
  return *located_;
}

void Tenant::survey() { survey_ = survey_model(runtime_, located(), card_); }

std::vector<Room> Tenant::needs() {
  offers_ = survey_->offers(tenancy_);
  std::vector<Room> needs;
  needs.reserve(offers_.size());
  for (const Survey::Offer& offer : offers_) needs.push_back(offer.need);
  return needs;
}

void Tenant::choose_context(std::size_t index) {
  const Survey::Offer& offer = offers_.at(index);
  fit_ = survey_->fit(offer, tenancy_);
  runtime_.settings.model.context = card_.info.context = offer.context;
  is_sized_ = true;
}

void Tenant::prepare() {
  const std::lock_guard lock(ModelHost::main_calls());
  if (!located_) {
    // A download would hold up the loading of every other model.
    const auto is_on_hub = [](const std::string& it) { return parse_hub_id(it).has_value(); };
    if (std::ranges::any_of(runtime_.settings.model.source, is_on_hub)) {
      throw Error(unavailable_ + "; then start the server again");
    }
    locate();
  }
  // Its headers show most of what can have happened to it since.
  open_checkpoint(located().path);
  if (is_sized_) return;
  survey();
  choose_context(needs().size() - 1);
}

std::shared_ptr<LoadedModel> Tenant::load(const Room& share) {
  log::info(fmt::format("loading {}, with a share of {} of memory.limit", card_.info.name,
                        format_size(share.host())));
  Tenancy tenancy = tenancy_;
  tenancy.share = share;
  const std::lock_guard lock(ModelHost::main_calls());
  is_sized_ = false;
  std::unique_ptr<LoadedModel> model = survey_->load(runtime_, located(), tenancy);
  is_sized_ = true;
  return {model.release(), [](LoadedModel* ending) {
            // Its own threads may be waiting for the lock.
            ending->stop();
            const std::lock_guard relock(ModelHost::main_calls());
            delete ending;
          }};
}

}  // namespace reprise
