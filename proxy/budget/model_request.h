// What the body of a call to a model asks for, and the most that it could take.
#pragma once

#include <boost/json/fwd.hpp>

#include "policy/models/model_apis.h"

namespace keymoat::inline proxy {

struct ModelRequest {
  bool has_prompt = false;
  std::string model;  // empty if it names none
  std::string tier;   // empty for the usual one
  Usage most;
  // If it would stream without counts: the same body, but asking for them.
  std::optional<std::string> with_usage;
};

Result<ModelRequest> read_model_request(const ModelApis::Call& call, std::string_view body);
// The same for a body that has been parsed, which this may change.
Result<ModelRequest> read_model_request(const ModelApis::Call& call, std::string_view body,
                                        boost::json::value& parsed);

// Empty if the API does not name the model there.
std::string model_in_path(const ModelApis::Call& call, std::string_view path);

}  // namespace keymoat::inline proxy
