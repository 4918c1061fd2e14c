// The fields of one audit record, as JSON text.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/buffer.h"
#include "base/text.h"

namespace keymoat::inline audit {

class Fields {
 public:
  // Longer text is cut, and ends in "...".
  static constexpr size_t max_text = 2048;

  Fields& text(std::string_view name, std::string_view value);
  Fields& number(std::string_view name, uint64_t value);
  Fields& flag(std::string_view name, bool value);
  Fields& millionths(std::string_view name, uint64_t value);
  Fields& map(std::string_view name, const std::map<std::string, std::string>& values);
  Fields& add(const Fields& more);
  Fields& list(std::string_view name, const Strings& values);

  // Each field with a comma before it.
  std::string_view json() const { return json_.view(); }

 private:
  // `value` is JSON.
  Fields& field(std::string_view name, std::string_view value);
  void append_text(std::string_view value);

  Buffer json_;
};

}  // namespace keymoat::inline audit
