// What apis.yaml and prices.yaml say. Each is read when it is first needed.
#pragma once

#include <unordered_map>

#include "model/host.h"
#include "policy/budget.h"
#include "policy/path.h"

namespace keymoat::inline policy {

struct ModelApis {
  struct Call {
    PathPatterns paths;
    Strings limits;  // as `plain_field_name` spells them, like all the fields of requests
    std::string model_after;
    bool streams_without_usage = false;
    bool has_output = true;
  };
  // What a field of a reply tells.
  enum class Field {
    input,
    more_input,
    cache_read_within,
    cache_write_within,
    cache_read,
    cache_write,
    long_cache_write,
    output,
    more_output,
    step_input,
    step_output,
    total,
    model,
  };

  // Quickly, by the path as it is written.
  const Call* call_at(std::string_view path) const;
  // By any way in which a server may read the path.
  const Call* call_in_any_reading(std::string_view path) const;

  Strings hosts;  // patterns, as is the next
  Strings never_asked_for_usage;
  std::vector<Call> calls;
  PathPatterns free;
  uint64_t max_output = 0;
  uint64_t max_input = 0;
  Strings prompts;
  Strings copies;
  Strings references;
  Strings tiers;
  Strings usual_tiers;
  std::string reply_mark;
  std::unordered_map<std::string, Field> reply_fields;  // by path, with dots
};

const ModelApis& model_apis();

// The operator's price for the model or, failing that, ours. `tier` is empty for the usual one.
const Price* find_price(const PriceTable& operators, const std::string& model,
                        const std::string& tier);
// When our prices were read.
const std::string& date_of_prices();

}  // namespace keymoat::inline policy
