// The models as clients see them: their list, and which of them a request means.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "core/lib/base/json.hpp"
#include "core/server/route.hpp"

namespace reprise {

/// The model that a request with this `model` goes to. If there is only one, that takes any name.
/// A request without a name goes to the only model of its kind. Throws ApiError, with the names.
std::size_t choose_model(const Roster& roster, const std::optional<std::string>& name,
                         ModelKind kind);

/// The model of this name or alias. Throws ApiError, with the names.
std::size_t find_model(const Roster& roster, std::string_view name);

/// What /v1/models and /health both say of a model.
Json standing_json(const Roster::Status& model);

const char* state_name(Roster::State state);

/// GET /v1/models, and GET /v1/models/{id}.
http::Response list_models(const ReportCall& call);
http::Response show_model(const ReportCall& call);

/// The value of a parameter in a URL's query, decoded.
std::optional<std::string> query_value(const http::Request& request, std::string_view name);

}  // namespace reprise
